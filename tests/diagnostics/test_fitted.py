import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxglm as jg
from jaxglm.diagnostics import spread
from tests.models import counts, design


def test_dfbetas_and_studentized_residuals_are_exact_for_least_squares():
    (X, y), w = counts(), np.linspace(1, 3, 60)
    model, rest = jg.fit(X, y, "gaussian", weights=w), np.arange(60) != 9
    without = jg.fit(X[rest], y[rest], "gaussian", weights=w[rest])
    assert_allclose(model.dfbetas()[9], (model.coef - without.coef) / model.se, rtol=1e-9)
    own = jg.fit(np.c_[X, ~rest], y, "gaussian", weights=w)
    assert_allclose(model.residuals("studentized")[9], own.statistic[-1], rtol=1e-9)


def test_influence_on_large_data_is_that_of_the_rows_that_they_repeat():
    X, y = counts(n=500)
    large = jg.fit(np.asfortranarray(np.tile(X, (101, 1))), np.tile(y, 101), "poisson")
    small = jg.fit(X, y, "poisson", frequencies=101)
    assert_allclose(large.leverage().sum(), 3)
    for name in ("leverage", "cooks_distance", "dfbetas"):
        assert_allclose(getattr(large, name)()[-500:], getattr(small, name)(), rtol=1e-7)


def test_a_row_that_fits_itself_has_no_standardized_residual():
    X, y = counts()
    model = jg.fit(np.c_[X, np.arange(60) == y.argmax()], y, "poisson")
    assert model.leverage()[y.argmax()] == 1
    for values in (model.cooks_distance(), model.residuals(standardized=True)):
        assert np.flatnonzero(np.isnan(values)).tolist() == [y.argmax()]


@pytest.mark.parametrize("y", [0, 0.01, 0.3 + 1e-12, 0.30002, 0.9, 1])
def test_anscombe_residuals_are_the_integral_for_any_variance(y):
    V = lambda mu: mu**1.5 * (1 - mu)  # noqa: E731
    area = integrate.quad(lambda u: V(u) ** (-1 / 3), 0.3, y, epsabs=0, epsrel=1e-11)[0]
    got = jg.residuals(jg.Quasi(V, (0, 1), "logit"), y, 0.3, kind="anscombe", weights=4)
    assert_allclose(got, 2 * area / V(0.3) ** (1 / 6), rtol=1e-9)


def test_partial_residuals_have_the_coefficient_as_their_slope():
    X, y = counts()
    model = jg.fit(X, y, "poisson")
    expected = model.residuals("working") + model.coef[1] * (X[:, 1] - X[:, 1].mean())
    assert_allclose(model.partial_residuals("x1"), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "phi"),
    [("poisson", 1), ("binomial", 1), (jg.NegativeBinomial(2), 1), (jg.Tweedie(1.5), 3)],
)
def test_quantile_residuals_are_normal_with_weights(family, phi):
    rng = np.random.default_rng(0)
    mu, w = rng.uniform(0.05, 0.9, 20_000), rng.integers(1, 5, 20_000)
    y = jg.Distribution(family, mu, dispersion=phi, weights=w).sample(seed=1)[0]
    diagnosis = jg.diagnose(family, y, mu, weights=w)
    assert stats.kstest(diagnosis.residuals("quantile"), "norm").pvalue > 0.01
    plot = spread.quantile_plot(diagnosis, seed=0)
    assert ((plot.envelope[0] < plot.observed) & (plot.observed < plot.envelope[1])).all()


def test_quantile_residuals_of_far_outliers_are_finite():
    diagnosis = jg.diagnose("poisson", [1e6, 0, 3], [2, 1e5, 3])
    assert_allclose(diagnosis.residuals("quantile")[:2], diagnosis.residuals()[:2], rtol=1e-4)


def test_a_diagnosis_with_the_design_is_the_fit():
    X, y = counts()
    model = jg.fit(X, y, jg.Tweedie(1.5), weights=np.arange(60) % 3)
    diagnosis = jg.diagnose(model.family, y, model.fitted, weights=model.weights, X=X)
    assert_allclose(diagnosis.residuals("studentized"), model.residuals("studentized"), rtol=1e-9)
    assert_allclose(diagnosis.check().p_value, model.check().p_value, rtol=1e-6)


def test_a_diagnosis_without_the_design_sees_that_predictions_are_too_low():
    y = np.random.default_rng(0).poisson(3, 1000)
    assert jg.diagnose("poisson", y, np.full(1000, 2.5)).check().p_value["trend"] < 1e-9
    with pytest.raises(jg.InputError, match="mu is 0 in row 1"):
        jg.diagnose("poisson", [0, 1], [0, 0])


def test_the_binned_variance_finds_the_true_one():
    rng = np.random.default_rng(0)
    X = design(rng, 100_000, 2)
    bins = spread.binned_variance(jg.fit(X, 3 * rng.poisson(np.exp(X[:, 1])), "poisson"))
    assert len(bins.mu) == 20
    assert ((bins.limits[0] < 3 * bins.mu) & (3 * bins.mu < bins.limits[1])).sum() >= 17
