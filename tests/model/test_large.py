"""A sample may cost time, but never changes an answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.models import assert_poisson_optimum, counts

N, RARE = 150_001, [11, 40_000, 70_001, 99_999, 150_000]


def sort_rows(X, y):
    order = np.lexsort((X[:, 1], y))
    X[:], y[:] = X[order], y[order]


def uncentre(X, y):
    X[:, 1:] += np.geomspace(10, 1e5, X.shape[1] - 1)


def add_rare_level(X, y):
    X[:, 3] = 0
    X[RARE, 3], y[RARE] = 1, [40, 55, 0, 61, 38]


def alias(X, y):
    X[:, 3] = 0.1 * X[:, 1] - 0.7 * X[:, 2]


def alias_but_for_a_few_rows(X, y):
    alias(X, y)
    X[RARE, 3] += 1e-2


def add_outliers(X, y):
    X[RARE, 2], y[RARE] = 40, 1e5


@pytest.mark.parametrize(
    "change", [sort_rows, uncentre, add_rare_level, alias, alias_but_for_a_few_rows, add_outliers]
)
def test_awkward_large_data_reach_the_optimum(change):
    X, y = counts(n=N, p=10)
    change(X, y)
    model = jg.fit(X, y, "poisson")
    assert np.flatnonzero(model.aliased).tolist() == [3] * (change is alias)
    assert_poisson_optimum(model, X, y)


def test_weights_that_the_sample_misses_are_found():
    X, y = counts(n=N, p=10)
    weights, offset = np.zeros(N), np.cos(np.arange(N))
    weights[70_003:70_043] = 2
    model = jg.fit(X, y, "poisson", weights=weights, offset=offset)
    assert model.df_resid == 30
    assert_poisson_optimum(model, X, y, weights, offset)


def test_a_large_fit_equals_the_small_one_that_it_repeats():
    X, y = counts(n=500, p=10)
    family = jg.Gamma(link="log")
    large, small = (
        jg.fit(X.repeat(300, 0), y.repeat(300) + 0.1, family),
        jg.fit(X, y + 0.1, family, frequencies=300),
    )
    assert_allclose(large.coef, small.coef, rtol=0, atol=1e-8 * small.se.min())
    for name in ("se", "dispersion", "deviance", "null_deviance", "df_resid", "df_null"):
        assert_allclose(getattr(large, name), getattr(small, name), rtol=1e-9)


@pytest.mark.parametrize("row", [0, 70_001, N - 1])
def test_one_bad_value_in_a_large_matrix_is_named(row):
    X, y = counts(n=N, p=10)
    X[row, 9] = np.nan
    with pytest.raises(jg.InputError, match=f"X is NaN in row {row}, column 9"):
        jg.fit(X, y, "poisson")


def test_max_iter_may_be_as_good_as_endless():
    X, y = counts(n=N, p=10)
    assert_poisson_optimum(jg.fit(X, y, "poisson", max_iter=2**63 - 1), X, y)
