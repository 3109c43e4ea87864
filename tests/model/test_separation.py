import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxglm as jg
from tests.models import counts, design

INF, NAN = np.inf, np.nan
SIZES = [200, 150_001]


def separated_fit(X, y, family, **options):
    with pytest.warns(jg.SeparationWarning) as caught:
        model = jg.fit(X, y, family, **options)
    assert len(caught) == 1
    assert model.status == "separation"
    assert all(
        (name in str(caught[0].message)) == diverges
        for name, diverges in zip(model.names, model.separated, strict=True)
    )
    return model


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("reference", [False, True])
def test_a_level_of_five_zeros_leaves_the_fit_to_the_other_rows(n, reference):
    X, y = counts(n=n, p=4)
    level = np.isin(np.arange(n), np.linspace(3, n - 1, 5).astype(int))
    X[:, 3], y[level] = level != reference, 0
    model, rest = separated_fit(X, y, "poisson"), jg.fit(X[~level, :3], y[~level], "poisson")
    expected = [-INF, *rest.coef[1:], INF] if reference else [*rest.coef, -INF]
    assert_allclose(model.coef, expected, rtol=1e-9)
    assert_allclose(model.se, np.where(np.isinf(expected), NAN, [*rest.se, 0]), rtol=1e-9)
    assert_allclose(model.fitted[~level], rest.fitted, rtol=1e-9)
    assert_allclose([model.deviance, model.loglik], [rest.deviance, rest.loglik], rtol=1e-10)
    assert model.df_resid == n - 4
    assert_allclose(model.null_deviance, jg.unit_deviance("poisson", y, y.mean()).sum())
    for kind, limit in {"deviance": 0, "pearson": 0, "response": 0, "working": -1}.items():
        assert_array_equal(model.residuals(kind)[level], limit)
    assert_array_equal(model.simulate()[0, level], 0)


@pytest.mark.parametrize("n", SIZES)
def test_complete_separation_leaves_open_only_the_signs_that_the_data_do(n):
    X = design(np.random.default_rng(0), n // 2, 4)
    X = np.r_[X, X * [1, 1, 1, -1]]
    y = X @ [0.5, 1, -2, 0] > 0
    model = separated_fit(X, y, "binomial")
    assert_array_equal(model.coef, [INF, INF, -INF, NAN])
    assert_array_equal(model.fitted, y)
    assert model.deviance == model.loglik == 0


@pytest.mark.parametrize("n", SIZES)
def test_one_overlapping_pair_is_not_separation(n):
    X = np.c_[np.ones(n), np.arange(n) - n // 2]
    y = X[:, 1] > 0
    y[n // 2 : n // 2 + 2] = True, False
    model = jg.fit(X, y, "binomial")
    assert model.status == "converged"
    assert_allclose(model.coef, [-0.655065, 1.31013], rtol=1e-5)
    assert_allclose(model.residuals("response") @ X, 0, atol=1e-8)


@pytest.mark.parametrize("n", SIZES)
def test_ties_are_found_among_timestamps(n):
    rng = np.random.default_rng(0)
    day, z = rng.integers(-3, 4, n), rng.standard_normal(n)
    y = np.where(day == 0, rng.random(n) < 0.5, day > 0)
    model = separated_fit(np.c_[np.ones(n), 1.7e9 + 60 * day, z], y, "binomial")
    tied = jg.fit(np.c_[np.ones(n), z][day == 0], y[day == 0], "binomial")
    assert_allclose(model.coef, [-INF, INF, tied.coef[1]], rtol=1e-8)


def test_aliasing_does_not_make_a_coefficient_diverge():
    X = np.c_[np.ones(6), np.repeat(np.eye(3), 2, axis=0)[:, [1, 2, 2]]]
    model = separated_fit(X, [1, 3, 0, 0, 5, 7], "poisson")
    assert_allclose(model.coef, [np.log(2), -INF, np.log(3), NAN])


def test_a_row_of_no_weight_gets_its_limit_if_it_has_one():
    X, y = np.c_[np.ones(7), [1, 2, 3, 4, 0, 2.5, 9], np.ones(7)], [0, 0, 1, 1, 1, 1, 0]
    model = separated_fit(X, y, "binomial", weights=[1, 1, 1, 1, 0, 0, 0])
    assert_array_equal(model.aliased, [False, False, True])
    assert_array_equal(model.fitted, [0, 0, 1, 1, 0, NAN, 1])


@pytest.mark.parametrize(
    "family",
    ["negative_binomial", jg.Tweedie(1.9), jg.Quasi(lambda mu: mu**2), jg.Poisson(link="inverse")],
    ids=repr,
)
def test_responses_that_are_all_zero_are_fitted_exactly(family):
    model = separated_fit(np.ones((9, 1)), np.zeros(9), family)
    assert model.deviance == model.null_deviance == 0
    assert_array_equal(model.fitted, 0)
    assert "inf" in model.summary()


@pytest.mark.parametrize("depth", [-40, -800])
def test_separation_is_found_however_deep_the_fit_starts(depth):
    X, y = counts()
    X[:, 2], y[:4] = np.arange(60) >= 4, 0
    model = separated_fit(X, y, "poisson", offset=depth * (1 - X[:, 2]), start=[0, 0, 0])
    assert_array_equal(model.separated, [True, False, True])
