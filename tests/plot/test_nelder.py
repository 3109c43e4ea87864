import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.models import counts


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


@pytest.mark.parametrize("unit", [1e-7, 1, 1e9])
def test_points_and_ticks_are_on_the_information_scale(unit):
    X, y = counts()
    model, settings = jg.fit(X, unit * (y + 0.5), jg.Gamma(link="log")), dict(plt.rcParams)
    _, ax = plt.subplots()
    assert jg.plot.residuals(model, ax=ax) is ax
    assert_allclose(
        ax.collections[-1].get_offsets(), np.c_[np.log(model.fitted), model.residuals()]
    )
    ticks = [float(label.get_text().replace(",", "")) for label in ax.get_xticklabels()]
    assert len(ticks) >= 4
    assert_allclose(ax.get_xticks(), np.log(ticks), atol=1e-12)
    assert dict(plt.rcParams) == settings


def test_contours_need_a_common_weight():
    X, y = counts()
    x, r = jg.plot.residuals(jg.fit(X, y, "poisson", weights=4)).lines[0].get_data()
    assert_allclose(r, -2 * x / np.sqrt(2), rtol=1e-12)
    assert not jg.plot.residuals(jg.fit(X, y, "poisson", weights=y + 1)).lines


def test_infinite_residuals_are_counted_on_the_edge():
    X, y = counts()
    ax = jg.plot.residuals(jg.fit(X, y, jg.Quasi(lambda mu: mu**2)))
    assert ax.get_legend().get_texts()[0].get_text() == f"{(y == 0).sum()} at -∞"


def test_many_rows_are_shaded_and_an_outlier_stays_visible():
    X, y = counts(n=30_000)
    y[7] = 40
    model = jg.fit(X, y, "poisson")
    ax = jg.plot.residuals(model)
    points = ax.collections[-1].get_offsets()
    assert ax.images[0].get_array().sum() + len(points) == 30_000
    assert points[:, 1].max() == model.residuals()[7]
