"""Fits, residuals and leverage as pure JAX functions, for use under `jit`, `vmap` and `grad`.

They need JAX's `jax_enable_x64`, or else ``dtype=jnp.float32``. Results have their inputs' type.
"""

from jaxglm.core.fitting import Result, fit, leverage
from jaxglm.core.rowwise import information_scale, residuals, unit_deviance
from jaxglm.core.state import Status

__all__ = ["Result", "Status", "fit", "information_scale", "leverage", "residuals", "unit_deviance"]
