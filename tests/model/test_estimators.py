import json
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxglm as jg
from tests.models import counts, design

CASES = json.loads((Path(__file__).parents[1] / "reference" / "estimators.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c['family']}-{c['link']}-{c['method']}")
def test_estimates_agree_with_r(case):
    family = getattr(jg, case["family"])(link=case["link"])
    options = {name: case[name] for name in ("weights", "offset", "method")}
    model = jg.fit(case["X"], case["y"], family, **options)
    for name, expected in case["expected"].items():
        assert_allclose(getattr(model, name), expected, rtol=1e-6, err_msg=name)


def test_firth_adds_half_a_count_to_each_cell_at_any_size():
    X = np.repeat(np.eye(3), [5, 60_000, 40_000], axis=0)
    y = np.r_[np.zeros(5), np.arange(60_000) % 3 == 0, np.ones(40_000)]
    model = jg.fit(X, y, "binomial", method="firth")
    assert_allclose(np.exp(model.coef), [0.5 / 5.5, 20_000.5 / 40_000.5, 40_000.5 / 0.5], 1e-9)


def test_firth_is_refused_for_other_families():
    with pytest.raises(jg.InputError, match="Binomial and Poisson"):
        jg.fit(*counts(), "quasi_poisson", method="firth")


@pytest.mark.parametrize(("theta", "size"), [(0.02, 3), (1.5, 3), (300, 1e3), (1e8, 1e9)])
def test_theta_zeroes_the_score_in_fifty_digits(theta, size):
    rng = np.random.default_rng(0)
    X, w = design(rng, 200), rng.integers(1, 4, 200)
    y = rng.poisson(rng.gamma(w * theta, size * np.exp(X[:, 1] / 3) / theta)) / w
    model = jg.fit(X, y, "negative_binomial", weights=w)

    def loglik(theta):
        rows = zip(np.rint(w * y), w * model.fitted, (int(k) * theta for k in w), strict=True)
        return sum(
            mp.log(mp.binomial(k + r - 1, k) * (r / (r + m)) ** r * (m / (r + m)) ** k)
            for k, m, r in rows
        )

    with mp.workdps(50):
        value, slope, bend = map(float, mp.diffs(loglik, mp.mpf(model.theta), 2))
    assert abs(slope) * model.theta_se < 1e-8
    assert_allclose([model.loglik, model.theta_se], [value, (-bend) ** -0.5], rtol=1e-9)


@pytest.mark.parametrize("n", [80, 100_000])
def test_underdispersed_counts_give_the_poisson_limit(n):
    rng = np.random.default_rng(0)
    X = design(rng, n)
    y = rng.binomial(10, special.expit(X[:, 1] / 3))
    model, poisson = jg.fit(X, y, "negative_binomial"), jg.fit(X, y, "poisson")
    assert model.theta == np.inf
    assert "the Poisson limit" in model.summary()
    assert_allclose([*model.coef, model.aic], [*poisson.coef, poisson.aic + 2], atol=1e-9)


@pytest.mark.parametrize("large", [2, 12])
def test_theta_is_the_higher_of_two_peaks(large):
    """Equal large counts favour the Poisson limit, and ragged small ones a small theta."""
    y = np.r_[np.full(large, 1e6), np.tile([0, 0, 0, 1, 9, 0, 2, 12], 3)]
    model = jg.fit(np.c_[y > 100, y < 100], y, "negative_binomial")
    thetas = np.geomspace(0.01, 1e9, 400)[:, None]
    profile = stats.nbinom.logpmf(y, thetas, thetas / (thetas + model.fitted)).sum(axis=1)
    assert model.loglik >= profile.max() - 1e-4
    assert (model.theta == np.inf) == (large == 12)


def test_theta_on_large_data_equals_theta_on_the_rows_that_they_repeat():
    X, y = counts(n=500)
    y *= 1 + np.arange(500) % 3
    large = jg.fit(np.tile(X, (301, 1)), np.tile(y, 301), "negative_binomial")
    small = jg.fit(X, y, "negative_binomial", frequencies=301)
    assert abs(large.theta - small.theta) < 1e-8 * small.theta_se
    assert_allclose(large.coef, small.coef, rtol=0, atol=1e-8 * small.se.min())


def test_the_power_and_dispersion_maximize_an_independent_likelihood():
    rng = np.random.default_rng(0)
    X, w, terms = design(rng, 150), rng.uniform(0.5, 2, 150), np.arange(1, 150)[:, None]
    mu = np.exp(X[:, 1] / 2)
    y = rng.gamma(1.5 * rng.poisson(w * mu**0.6 / 0.6), 0.4 * mu**0.4 / w)
    model = jg.fit(X, y, "tweedie", weights=w)

    def loss(point):
        p, phi = point
        mu = jg.fit(X, y, jg.Tweedie(p), weights=w).fitted
        rate, scale = w * mu ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mu ** (p - 1) / w
        sums = stats.gamma.pdf(np.where(y > 0, y, 1), terms * (2 - p) / (p - 1), scale=scale)
        density = (stats.poisson.pmf(terms, rate) * sums).sum(axis=0)
        return -np.where(y > 0, np.log(density), -rate).sum()

    best = optimize.minimize(loss, [1.4, 1], method="Nelder-Mead", tol=1e-7)
    assert_allclose([model.power, model.ml_dispersion], best.x, rtol=1e-6)
    assert_allclose(model.aic, 2 * best.fun + 2 * 5, rtol=1e-11)


def test_a_power_above_two_is_found():
    rng = np.random.default_rng(0)
    X = design(rng, 3000)
    model = jg.fit(X, rng.wald(np.exp(X[:, 1] / 2), 4), "tweedie")
    assert abs(model.power - 3) < 0.15  # About three standard errors.


def test_a_power_at_the_limit_of_the_search_is_not_returned():
    with pytest.raises(jg.ConvergenceError, match="QuasiPoisson"):
        jg.fit(*counts(), "tweedie")


def test_only_a_fit_takes_an_unknown_parameter():
    with pytest.raises(jg.InputError, match="needs a value of theta"):
        jg.residuals("negative_binomial", 1, 2)
