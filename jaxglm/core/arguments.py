"""The precision and the arguments of the public core functions."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxglm.errors import InputError
from jaxglm.precision import is_double


def result_type(dtype: Any, *inputs: Any) -> Any:
    """Return the type that was asked for, or else that of the inputs."""
    if dtype is None and is_double():
        return jnp.result_type(*(jnp.asarray(v) for v in inputs if v is not None), 1.0)
    if dtype is None or (jnp.dtype(dtype) != jnp.float32 and not is_double()):
        raise InputError(
            "JAX is in single precision, and would round float64 inputs without a word. Call "
            "jax.config.update('jax_enable_x64', True) first, or pass dtype=jnp.float32."
        )
    return dtype


def floats(tree: Any) -> Any:
    return jax.tree.map(lambda values: jnp.asarray(values, float), tree)


def as_rows(X: Any, **columns: Any) -> tuple[Array, list[Any]]:
    X = jnp.asarray(X, float)
    if X.ndim != 2 or not X.size:
        raise InputError(f"X must be a matrix, but has shape {X.shape}. For a batch, use jax.vmap.")
    for name, values in columns.items():
        if values is not None and jnp.shape(jnp.asarray(values)) not in [(), (len(X),)]:
            raise InputError(
                f"{name} must have one value for each of X's {len(X)} rows, but has shape "
                f"{jnp.shape(jnp.asarray(values))}. For a batch, use jax.vmap."
            )
    return X, [
        v if v is None else jnp.broadcast_to(jnp.asarray(v, float), len(X))
        for v in columns.values()
    ]
