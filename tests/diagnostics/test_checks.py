import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxglm as jg
from tests.models import counts, design


def simulated(n, seed=0):
    rng = np.random.default_rng(seed)
    X = design(rng, n)
    return rng, X, np.exp(X @ [1, 0.5, -0.3])


@pytest.mark.parametrize(
    ("family", "change", "absent"),
    [
        ("poisson", lambda y: y, ""),
        ("negative_binomial", lambda y: y, "dispersion"),
        ("binomial", lambda y: y > 0, "variance dispersion zeros"),
        (jg.Gamma(link="log"), lambda y: y + 1, "dispersion zeros"),
        ("quasi_poisson", lambda y: y, "dispersion zeros outliers"),
    ],
)
def test_only_the_checks_that_apply_are_made(family, change, absent):
    X, y = counts()
    table = jg.fit(X, change(y), family).check()
    every = ["trend", "link", "variance", "dispersion", "zeros", "outliers"]
    assert list(table.index) == [name for name in every if name not in absent]
    assert list(table) == ["effect", "statistic", "p_value", "advice"]
    assert table.p_value.between(0, 1).all()


@pytest.mark.parametrize(
    ("check", "draw", "advice"),
    [
        ("trend", lambda rng, X, mu: rng.poisson(mu * np.exp(-0.2 * X[:, 2] ** 2)), "with x2"),
        ("link", lambda rng, X, mu: rng.poisson((2 + np.log(mu)) ** 2), "the sqrt link"),
        ("variance", lambda rng, X, mu: rng.poisson(rng.gamma(2, mu / 2)), "NegativeBinomial"),
        ("dispersion", lambda rng, X, mu: 4 * rng.poisson(mu / 4), "Overdispersed"),
        ("zeros", lambda rng, X, mu: rng.poisson(mu) * (rng.random(len(mu)) > 0.1), "zeros where"),
        ("outliers", lambda rng, X, mu: rng.poisson(mu) + 40 * (np.arange(len(mu)) == 7), "Row 7 "),
    ],
)
def test_each_fault_gets_its_own_advice(check, draw, advice):
    rng, X, mu = simulated(2000)
    row = jg.fit(X, draw(rng, X, mu), "poisson").check().loc[check]
    assert row.p_value < 1e-4
    assert advice in row.advice


def test_a_significant_but_tiny_effect_is_called_so():
    rng, X, mu = simulated(2000)
    y = rng.poisson(mu)
    table = jg.fit(X, y, "poisson", frequencies=10**6).check()
    assert (table.p_value[:5] < 1e-4).all()
    assert set(table.advice[["link", "dispersion"]]) == {"Detectable, but too small to matter."}


def test_right_models_give_uniform_p_values():
    rng, X, mu = simulated(200)
    draws = rng.poisson(rng.gamma(2, mu / 2, (150, len(mu))))
    p_values = np.array([jg.fit(X, y, "negative_binomial").check().p_value for y in draws])
    assert stats.kstest(p_values[:, :4], "uniform").pvalue.min() > 0.001


def test_the_link_check_is_the_f_test_of_an_added_column():
    rng, X, mu = simulated(50)
    y = mu + rng.standard_normal(50)
    model = jg.fit(X, y, "gaussian")
    z = stats.zscore(model.fitted)
    larger = jg.fit(np.c_[X, z**2 / (1 + z**2 / 9)], y, "gaussian")
    assert_allclose(model.check().p_value["link"], larger.p_value[-1], rtol=1e-8)


def test_frequencies_scales_and_rows_of_no_weight_change_no_check():
    (X, y), copies = counts(), np.arange(60) % 4
    repeated = jg.fit(X.repeat(copies, 0) * [1, 1e6, 1e-6], y.repeat(copies), "poisson").check()
    X[0], y[0] = 1e6, 1e9
    table = jg.fit(X, y, "poisson", frequencies=copies).check()
    assert_allclose(table.iloc[:, :3], repeated.iloc[:, :3], rtol=1e-7, atol=1e-12)
