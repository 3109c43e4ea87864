import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from jaxglm.core.logarithm import log


def test_the_logarithm_and_its_slope_are_right_to_rounding():
    rng = np.random.default_rng(0)
    near_one = 1 + rng.uniform(-1, 1, 5000) * 10 ** rng.uniform(-16, 0, 5000)
    x = np.r_[np.exp(rng.uniform(-700, 700, 5000)), near_one, 2 ** np.arange(-9, 9, 0.5)]
    with jax.enable_x64(True):
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(log)))(x)
    assert_allclose(values, np.log(x), rtol=2 * np.finfo(float).eps)
    assert_allclose(slopes, 1 / x, rtol=np.finfo(float).eps)


def test_the_logarithm_has_the_usual_limits():
    with jax.enable_x64(True):
        values = jax.jit(log)(np.array([0, -0.0, np.inf, -1, -np.inf, np.nan]))
    assert_array_equal(values, [-np.inf, -np.inf, np.inf, np.nan, np.nan, np.nan])
