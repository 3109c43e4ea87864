import numpy as np
from numpy.testing import assert_allclose

import jaxglm as jg


def test_poisson_contours_are_those_of_nelders_first_figure():
    levels = [0, 1, 2, 4, 8, 16]
    ax = jg.plot.contours("poisson", y=levels)
    assert [text.get_text() for text in ax.texts] == [f"y = {y}" for y in levels]
    x, r = ax.lines[0].get_data()
    assert_allclose(r, -x / np.sqrt(2), rtol=1e-12)
    for y, line in zip(levels[1:], ax.lines[1:], strict=True):
        left, right = np.interp(2 * np.sqrt(y) + np.array([-0.05, 0.05]), *line.get_data())
        assert_allclose([left, right], [0.05, -0.05], atol=1e-3)  # The line is a polygon.


def test_binary_contours_are_those_of_nelders_second_figure():
    (x, failure), (_, success) = (
        line.get_data() for line in jg.plot.contours("binomial", [0, 1]).lines
    )
    assert_allclose(success, np.sqrt(-4 * np.log(np.sin(x / 2))), atol=1e-8)
    assert_allclose(failure, -np.sqrt(-4 * np.log(np.cos(x / 2))), atol=1e-8)
