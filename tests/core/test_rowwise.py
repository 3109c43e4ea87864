import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from jaxglm import core
from tests.models import Model, negative_binomial, tweedie

MODELS = [
    Model(jg.Gaussian(), lambda mu: 1 + 0 * mu),
    Model(jg.Poisson(), lambda mu: mu),
    Model(jg.Binomial(), lambda mu: mu * (1 - mu)),
    tweedie(1.5),
    negative_binomial(2.0),
    Model(jg.Quasi(lambda mu: mu**1.2 + mu**3), lambda mu: mu**1.2 + mu**3),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.family.name)
def test_derivatives_are_right_at_the_mean_and_at_zero(model):
    (family, V), y, mu = model, np.array([0, 0.3, 0.3 + 1e-9, 0.31, 1]), np.full(5, 0.3)
    r = jg.residuals(family, y, mu)
    with jax.enable_x64(True):
        slope = jax.jit(jax.vmap(jax.grad(lambda y, mu: core.residuals(family, y, mu), 1)))(y, mu)
        bend = jax.grad(jax.grad(core.unit_deviance, 2), 2)(family, 0.3, 0.3)
        scale = jax.grad(core.information_scale, 1)(family, 0.3)
    ratio = np.divide(y - mu, r, out=np.sqrt(V(mu)), where=r != 0)
    assert_allclose(slope, -ratio / V(mu), rtol=1e-8)
    assert_allclose([bend, scale], [2 / V(0.3), V(0.3) ** -0.5], rtol=1e-8)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.family.name)
def test_single_precision_keeps_most_of_its_digits(model):
    y, mu = np.float32([0, 1e-6, 0.299, 0.3, 0.31, 1]), np.float32(0.3)
    result = core.residuals(model.family, y, mu, dtype=jnp.float32)
    assert_allclose(result, jg.residuals(model.family, y, mu), rtol=2e-5)


def test_an_array_that_a_variance_reads_is_exact_in_each_precision():
    factors, y = np.array([0.1, 1 / 3]), 2.0
    jnp.asarray(factors).sum()  # JAX has now seen it in single precision.
    family = jg.Quasi(lambda mu: (mu * factors).sum())
    expected = jg.unit_deviance("poisson", y, 1.0) / factors.sum()
    assert_allclose(core.unit_deviance(family, y, 1.0, dtype=jnp.float32), expected, rtol=1e-5)
    assert_allclose(jg.unit_deviance(family, y, 1.0), expected, rtol=1e-12)


def test_results_have_the_type_of_the_inputs():
    with jax.enable_x64(True):
        assert core.unit_deviance("poisson", np.float32([1, 2]), 3.0).dtype == jnp.float32
        assert core.unit_deviance("poisson", [1, 2], 3).dtype == jnp.float64
