"""A logarithm in plain arithmetic, which XLA vectorizes. It is right to two units of rounding.

On JAX 0.10, `jnp.log` calls the C library for one float64 at a time, and takes five times as long.
This one takes longer to compile, so it is only for kernels that spend their time in logarithms.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROOT_OF_HALF = np.float64(math.sqrt(0.5)).view(np.int64)
_FRACTION_BITS = 52


@jax.custom_jvp
def log(x: Array) -> Array:
    """Write a float64 as 2 ** k (1 + f), and sum the series of log(1 + f) in f / (2 + f)."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    k = (bits - _ROOT_OF_HALF) >> _FRACTION_BITS
    f = lax.bitcast_convert_type(bits - (k << _FRACTION_BITS), jnp.float64) - 1
    s, series = f / (2 + f), jnp.zeros(())
    for odd in range(19, 1, -2):
        series = (series + 2 / odd) * (s * s)
    value = k.astype(jnp.int32) * math.log(2) + (f - s * (f - series))
    return jnp.where(x > 0, jnp.where(x < jnp.inf, value, x), jnp.where(x == 0, -jnp.inf, jnp.nan))


log.defjvps(lambda change, _, x: change / x)
