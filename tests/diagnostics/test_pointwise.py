import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg


def test_arguments_broadcast():
    y, mu = np.array([[0.0], [3.0]]), np.array([1.0, 2.0, 4.0])
    assert_allclose(
        jg.residuals("poisson", y, mu, kind="pearson", weights=4), 2 * (y - mu) / mu**0.5
    )
    assert_allclose(jg.residuals("poisson", y, mu, kind="working"), y / mu - 1)
    assert np.shape(jg.unit_deviance("poisson", 1, 2)) == ()
    assert jg.unit_deviance("poisson", [], 2).shape == (0,)


def test_many_points_give_what_few_do():
    mu = np.linspace(0.1, 9, 300_001)
    assert_allclose(jg.unit_deviance("poisson", 0, mu), 2 * mu, rtol=1e-14)


def test_a_mean_on_the_end_with_its_response_fits_perfectly():
    assert jg.residuals("binomial", [0, 1], [0, 1]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": -1, "mu": 1}, "cannot be negative"),
        ({"y": 1, "mu": [1, 0]}, "mu is 0 in row 1"),
        ({"y": 1, "mu": np.nan}, "mu is NaN"),
        ({"y": [1, 2], "mu": [1, 2, 3]}, "broadcast"),
        ({"y": 1, "mu": 1, "kind": "person"}, "Did you mean 'pearson'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jg.InputError, match=message):
        jg.residuals("poisson", **arguments)
