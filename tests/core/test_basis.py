import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.models import assert_poisson_optimum, counts, seeds


@pytest.mark.parametrize("p", [8, 75])
@given(seed=seeds)
def test_the_later_of_dependent_columns_is_dropped_at_any_scale(p, seed):
    rng = np.random.default_rng(seed)
    X, y = counts(seed, 400, p)
    dependent = np.sort(rng.choice(np.arange(2, p), 3, replace=False))
    for j in dependent:
        X[:, j] = X[:, :j] @ (rng.normal(size=j) * (rng.random(j) < 0.6))
    X *= 10.0 ** rng.uniform(-9, 9, p)
    model = jg.fit(X, y, "poisson")
    assert np.array_equal(np.flatnonzero(np.isnan(model.coef)), dependent)
    assert model.df_resid == 400 - p + 3
    assert_poisson_optimum(model, X, y)


def test_a_small_difference_of_large_columns_is_aliased_with_them():
    X, y = counts(p=5)
    X[:, 1] = 1.7e9 + 1e6 * X[:, 1]
    X[:, 2] = X[:, 1] + 100 * X[:, 2]
    X[:, 3] = X[:, 2] - X[:, 1]
    assert jg.fit(X, y, "poisson").aliased.tolist() == [False, False, False, True, False]


def test_columns_beyond_the_number_of_rows_are_aliased():
    X, y = counts(n=5, p=8)
    X[:, 2] = X[:, 1]
    model = jg.fit(X, y + 1, "poisson")
    assert np.flatnonzero(model.aliased).tolist() == [2, 6, 7]
    assert_allclose(model.fitted, y + 1, rtol=1e-10)


def test_a_design_too_ill_conditioned_for_the_normal_equations_is_solved():
    year = np.arange(1950.0, 2020)
    X, y = np.vander(year, 5, increasing=True), np.sin(year / 9)
    with mp.workdps(80):
        A = mp.matrix(X)
        inverse = (A.T * A) ** -1
        coef = np.array(inverse * A.T * mp.matrix(y), float).ravel()
        unscaled = np.array([mp.sqrt(inverse[j, j]) for j in range(5)], float)
    model = jg.fit(X, y, "gaussian")
    # The scaled columns have condition 1e10, so rounding X alone moves the answer by 1e-6.
    assert_allclose(model.coef, coef, rtol=1e-5)
    assert_allclose(model.se / model.dispersion**0.5, unscaled, rtol=1e-5)
