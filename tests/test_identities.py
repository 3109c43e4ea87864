"""The identities that tie together V, the deviance, residuals, the scale and a fit.

The first twelve are after Nelder (1990), The American Statistician 44, and the rest after Wood
(2017), Generalized Additive Models, chapter 3.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxglm as jg
from jaxglm.core import kinds
from tests.models import MODELS, counts, design, interior_data, negative_binomial, seeds, tweedie

each_model = pytest.mark.parametrize("name", MODELS)
places = st.floats(-4, 4)
positive = places.map(np.exp)


def draw_point(data, name):
    model = data.draw(MODELS[name])
    return model, model.mean(data.draw(places)), model.mean(data.draw(places))


@jax.jit
def _differentiate(family, y, mu, weight):
    def quantities(mu):
        mean = family.variance.domain.mean(mu)
        r_D, r_P = (f(family, y, mean, weight) for f in (kinds.deviance, kinds.pearson))
        return {"d": r_D**2, "r_D": r_D, "r_P": r_P, "f": family.variance.scale(mean)}

    return jax.jvp(quantities, (mu,), (jnp.ones(1),))


def with_slopes(model, y, mu, weight=1.0):
    """Return d, r_D, r_P and f, and their derivatives in mu by autodiff."""
    with jax.enable_x64(True):
        results = _differentiate(model.family, *np.array([[y], [mu], [weight]]))
        return jax.tree.map(lambda value: value.item(), results)


@each_model
@given(data=st.data())
def test_1_the_deviance_is_its_defining_integral(name, data):
    model, y, mu = draw_point(data, name)
    inner, _ = integrate.quad(
        lambda s: (1 - s) / model.V(mu + s * (y - mu)), 0, 1, epsabs=0, epsrel=1e-11
    )
    assert_allclose(
        jg.unit_deviance(model.family, y, mu), 2 * (y - mu) ** 2 * inner, rtol=1e-9, atol=1e-300
    )


@given(y=st.integers(0, 12), mu=positive, phi=st.floats(0.1, 3))
def test_1_the_deviance_is_a_log_likelihood_ratio(y, mu, phi):
    for family, value, mean, scale, log_density in [
        ("poisson", y, mu, 1, lambda m: stats.poisson.logpmf(y, m)),
        ("binomial", y / 12, mu / (1 + mu), 1 / 12, lambda m: stats.binom.logpmf(y, 12, m)),
        (
            jg.NegativeBinomial(phi),
            y,
            mu,
            1,
            lambda m: stats.nbinom.logpmf(y, phi, phi / (phi + m)),
        ),
        ("gaussian", y, mu, phi, lambda m: stats.norm.logpdf(y, m, np.sqrt(phi))),
        ("gamma", y + 1, mu, phi, lambda m: stats.gamma.logpdf(y + 1, 1 / phi, scale=m * phi)),
        (
            "inverse_gaussian",
            y + 1,
            mu,
            phi,
            lambda m: stats.invgauss.logpdf(y + 1, m * phi, scale=1 / phi),
        ),
    ]:
        expected = 2 * scale * (log_density(value) - log_density(mean))
        assert_allclose(jg.unit_deviance(family, value, mean), expected, rtol=1e-9, atol=1e-12)


@each_model
@given(data=st.data())
def test_2_to_5_derivatives_follow_from_the_variance(name, data):
    model, y, mu = draw_point(data, name)
    assume(abs(y - mu) > 1e-9)
    value, slope = with_slopes(model, y, mu)
    assert_allclose(slope["d"], -2 * (y - mu) / model.V(mu), rtol=1e-7)
    assert_allclose(slope["f"], model.V(mu) ** -0.5, rtol=1e-7)
    assert_allclose(slope["r_D"], -(y - mu) / (model.V(mu) * value["r_D"]), rtol=1e-7)
    assert slope["r_D"] < 0
    assert_allclose(slope["r_D"] / slope["f"], -value["r_P"] / value["r_D"], rtol=1e-7)


@each_model
@given(data=st.data(), weight=positive)
def test_2_and_6_residuals_have_slope_minus_one_at_the_response(name, data, weight):
    model, y, _ = draw_point(data, name)
    _, slope = with_slopes(model, y, y, weight)
    assert_allclose(2 * slope["r_D"] ** 2, 2 * weight / model.V(y), rtol=1e-9)
    assert_allclose([slope["r_D"], slope["r_P"]], -np.sqrt(weight) * slope["f"], rtol=1e-7)


@each_model
@given(data=st.data(), gap=st.sampled_from([1e-4, -1e-4, 1e-7, -1e-7]))
def test_7_deviance_and_pearson_residuals_agree_to_first_order(name, data, gap):
    model, t = data.draw(MODELS[name]), data.draw(places)
    mu, y = model.mean(t), model.mean(t + gap)
    ratio = jg.residuals(model.family, y, mu) / jg.residuals(model.family, y, mu, kind="pearson")
    derivative = model.V(complex(mu, 1e-30)).imag / 1e-30
    assert_allclose(
        ratio, 1 - derivative * (y - mu) / (6 * model.V(mu)), atol=5 * gap**2, rtol=1e-10
    )


@pytest.mark.parametrize(
    "name", [n for n in MODELS if n not in ("binomial", "drawn_on_interval", "drawn_on_line")]
)
@given(data=st.data())
def test_8_an_increasing_variance_orders_the_residuals(name, data):
    model, y, mu = draw_point(data, name)
    on_scale = np.diff(jg.information_scale(model.family, [mu, y]))[0]
    r_D, r_P = (jg.residuals(model.family, y, mu, kind=kind) for kind in ("deviance", "pearson"))
    slack = 1e-9 * (1 + abs(r_D) + abs(jg.information_scale(model.family, y)))
    assert on_scale - slack <= r_D <= r_P + slack
    if name == "gaussian":
        assert on_scale == r_D == r_P


def power_families(power):
    return jg.Tweedie(power), jg.Quasi(lambda mu, p: mu**p, params=(power,))


@given(power=st.floats(1, 1.99), mu=positive)
def test_9_the_zero_contour_of_a_power_is_straight(power, mu):
    for family in power_families(power):
        slope = jg.residuals(family, 0, mu) / jg.information_scale(family, mu)
        assert_allclose(slope, -np.sqrt((2 - power) / 2), rtol=1e-9)
    for family in ("poisson", "binomial", jg.NegativeBinomial(mu)):
        slope = jg.residuals(family, 0, 1e-12) / jg.information_scale(family, 1e-12)
        assert_allclose(slope, -np.sqrt(0.5), rtol=1e-9)


@given(power=st.floats(1, 3.5), y=positive, mu=positive, doublings=st.integers(-40, 40))
def test_10_the_deviance_of_a_power_is_homogeneous(power, y, mu, doublings):
    c = 2.0**doublings
    for family in power_families(power):
        expected = c ** (2 - power) * jg.unit_deviance(family, y, mu)
        assert_allclose(jg.unit_deviance(family, c * y, c * mu), expected, rtol=1e-9)


@given(y=st.integers(0, 1024), mu=st.integers(1, 1023))
def test_11_symmetric_variances_have_antisymmetric_residuals(y, mu):
    y, mu = y / 1024, mu / 1024
    for family in ("binomial", jg.Quasi(lambda mu: mu**2 * (1 - mu) ** 2, (0, 1), "logit")):
        assert_allclose(
            jg.residuals(family, 1 - y, 1 - mu), -jg.residuals(family, y, mu), rtol=1e-9
        )


@given(y=st.integers(0, 50), mu=positive, theta=positive)
def test_12_the_negative_binomial_score_is_a_quasi_score(y, mu, theta):
    def log_density(mu):
        return jax.scipy.stats.nbinom.logpmf(y, theta, theta / (theta + mu))

    with jax.enable_x64(True):
        expected = float(jax.grad(log_density)(mu))
    _, slope = with_slopes(negative_binomial(theta), y, mu)
    assert_allclose(-slope["d"] / 2, expected, rtol=1e-8, atol=1e-12)


def link_slope(model, mu):
    """Return g'(mu) for the links that `MODELS` use."""
    return {"identity": 1 + 0 * mu, "log": 1 / mu, "logit": 1 / (mu * (1 - mu))}[
        model.family.link.name
    ]


@each_model
@given(data=st.data(), seed=seeds)
def test_13_14_17_18_hold_at_any_fit(name, data, seed):
    model = data.draw(MODELS[name])
    X, y, w = interior_data(model, seed)
    fit = jg.fit(X, y, model.family, weights=w)
    mu, r_P = fit.fitted, fit.residuals("pearson")
    g, V = link_slope(model, mu), model.V(mu)

    score = X.T @ (w * (y - mu) / (V * g))
    assert np.abs(fit.cov() @ score / fit.dispersion / fit.se).max() < 1e-8
    assert_allclose((fit.residuals() ** 2).sum(), fit.deviance, rtol=1e-9)
    leverage = w / (V * g**2) * np.einsum("ij,jk,ik->i", X, fit.cov(), X) / fit.dispersion
    assert_allclose(leverage.sum(), 3, rtol=1e-8)

    assert_allclose(np.sqrt(w) * fit.residuals("working"), g * np.sqrt(V) * r_P, rtol=1e-9)

    if not model.family.fixed_dispersion:
        c = data.draw(st.sampled_from([1e-9, 0.3, 1e9]))
        scaled = jg.fit(X, y, model.family, weights=c * w)
        assert_allclose(scaled.coef, fit.coef, atol=1e-9)
        assert_allclose(scaled.cov(), fit.cov(), rtol=1e-7, atol=1e-12)
        assert_allclose(
            scaled.residuals() / scaled.dispersion**0.5,
            fit.residuals() / fit.dispersion**0.5,
            atol=1e-7,
        )

    k = np.ceil(2 * w).astype(int)
    weighted = jg.fit(X, y, model.family, weights=k)
    repeated = jg.fit(X.repeat(k, 0), y.repeat(k), model.family, weights=1)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-9)
    assert_allclose(weighted.deviance, repeated.deviance, rtol=1e-9)
    assert repeated.df_resid - weighted.df_resid == k.sum() - 60


@pytest.mark.parametrize(
    ("family", "c"),
    [
        (jg.Gamma(link="log"), 1),
        (jg.Poisson(link="sqrt"), 0.5),
        (jg.InverseGaussian(link=jg.PowerLink(-0.5)), -0.5),
    ],
    ids=repr,
)
@given(seed=seeds)
def test_14_and_15_a_stabilizing_link_has_constant_information(family, c, seed):
    X, y, w = interior_data(tweedie(2), seed)
    fit = jg.fit(X, y + 1, family, weights=w)
    assert_allclose(np.sqrt(w) * fit.residuals("working"), c * fit.residuals("pearson"), rtol=1e-9)
    assert_allclose(fit.cov(), fit.dispersion * c**2 * np.linalg.inv(X.T * w @ X), rtol=1e-9)


@given(seed=seeds)
def test_16_only_a_canonical_link_balances_the_total(seed):
    X, y, w = interior_data(tweedie(2), seed)
    y = y / (1 + y)
    for family in ("gaussian", "poisson", "binomial", "gamma", "inverse_gaussian"):
        assert_allclose(w @ jg.fit(X, y, family, weights=w).fitted, w @ y, rtol=1e-10)
    assert abs(w @ jg.fit(X, y, jg.Gamma(link="log"), weights=w).fitted - w @ y) > 1e-8


@given(seed=seeds)
def test_19_counts_with_exposure_are_rates_with_weights(seed):
    X, y = counts(seed)
    exposure = np.random.default_rng(seed).uniform(0.2, 5, 60)
    fit = functools.partial(jg.fit, X, family="poisson")
    rates = fit(y / exposure, weights=exposure)
    for totals in (fit(y, offset=np.log(exposure)), fit(y, exposure=exposure)):
        assert_allclose(totals.coef, rates.coef, atol=1e-10)
        for kind in ("pearson", "deviance"):
            assert_allclose(totals.residuals(kind), rates.residuals(kind), atol=1e-9)


@given(seed=seeds)
def test_20_grouping_binary_data_changes_only_the_deviance(seed):
    rng = np.random.default_rng(seed)
    X = design(rng, 40)
    binary = rng.random((40, 5)) < 1 / (1 + np.exp(-X[:, 1:2]))
    grouped = jg.fit(X, binary.mean(axis=1), "binomial", weights=5)
    expanded = jg.fit(X.repeat(5, 0), binary.ravel(), "binomial")
    assert_allclose(grouped.coef, expanded.coef, atol=1e-10)
    assert_allclose(grouped.cov(), expanded.cov(), rtol=1e-8)
    assert grouped.deviance < expanded.deviance
