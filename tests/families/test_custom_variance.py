import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.models import counts, design


@pytest.mark.parametrize(
    ("V", "domain"),
    [
        (lambda mu: mu * (1 - mu), (0, np.inf)),
        (lambda mu: mu, (-np.inf, np.inf)),
        (lambda mu: mu**1.5, (-np.inf, np.inf)),
        (lambda mu: 0 * mu, (0, np.inf)),
        (lambda mu: jnp.maximum(mu - 0.2, 0), (0, 1)),
    ],
)
def test_a_variance_that_is_not_positive_is_refused(V, domain):
    with pytest.raises(jg.InputError, match="must be positive on its domain"):
        jg.Quasi(V, domain)


@pytest.mark.parametrize(
    "V", [np.sqrt, math.exp, lambda mu: mu if mu > 1 else 1, lambda mu, k: mu, "mu"]
)
def test_a_variance_that_cannot_be_traced_is_refused(V):
    with pytest.raises(jg.InputError, match="cannot be traced"):
        jg.Quasi(V)


@pytest.mark.parametrize("kind", ["float", "array", "long array"])
def test_a_variable_that_changes_affects_only_later_families(kind):
    values = np.full(2000 if kind == "long array" else 2, 0.5)

    def V(mu):
        return mu + mu**2 * (values[-1] if kind == "float" else jnp.asarray(values)[-1])

    early = jg.Quasi(V)
    values[-1] += 2.0**-30
    late = jg.Quasi(V)
    for family, k in [(early, 0.5), (late, 0.5 + 2.0**-30)]:
        assert_allclose(jg.residuals(family, 3, 2, kind="pearson"), (2 + 4 * k) ** -0.5, rtol=1e-14)


def test_compiled_functions_that_read_different_tables_differ():
    for k in (1.0, 4.0):
        V = jax.jit(lambda mu, table=np.full(2000, k): (mu * table).mean())  # noqa: B008
        assert_allclose(jg.residuals(jg.Quasi(V), 3, 1, kind="pearson"), 2 / k**0.5)


def test_an_equal_function_or_new_params_compile_nothing(compilations):
    X, y = counts()
    first = jg.fit(X, y, jg.Quasi(lambda mu, k: mu**k, params=(1.0,)))
    compilations.clear()
    second = jg.fit(X, y, jg.Quasi(lambda m, power: m**power, params=(1.5,)))
    assert not compilations
    assert_allclose(first.coef, jg.fit(X, y, "poisson").coef, rtol=1e-10)
    assert_allclose(second.se, jg.fit(X, y, jg.Tweedie(1.5)).se, rtol=1e-9)


def test_a_variance_is_followed_past_where_the_mean_rounds_to_an_end():
    rng = np.random.default_rng(0)
    X = design(rng, 100, 2)
    y = rng.random(100) < 1 / (1 + np.exp(-X[:, 1]))
    X[:6, 1], y[:6] = [30, 60, 900, -30, -60, -900], [1, 1, 1, 0, 0, 0]
    derived = jg.fit(X, y, jg.Quasi(lambda mu: mu * (1 - mu), (0, 1), "logit"))
    closed = jg.fit(X, y, "quasi_binomial")
    assert_allclose([*derived.coef, *derived.se], [*closed.coef, *closed.se], rtol=1e-9)
    assert_allclose(derived.residuals(), closed.residuals(), rtol=1e-9, atol=1e-150)


def test_a_fit_works_when_the_deviance_is_infinite():
    X, y = counts()
    model = jg.fit(X, y, jg.Quasi(lambda mu, k: mu**k, params=(2.0,)))
    assert_allclose(X.T @ (y / model.fitted - 1), 0, atol=1e-10)
    assert model.deviance == model.null_deviance == np.inf
    assert np.array_equal(np.isinf(model.residuals()), y == 0)
    assert "deviance is infinite" in model.summary()
