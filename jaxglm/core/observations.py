"""The arrays that a model is fitted to, and their fingerprint."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxglm.core.design import Design


class Observations(NamedTuple):
    """The data: whole arrays, a slab's windows on them, or one block. The last three may be None."""

    X: Any
    y: Any
    weights: Any = None
    frequencies: Any = None
    offset: Any = None

    def prior_weights(self, positions: Array) -> Array:
        """Return the weight of one copy of each row, and zero for padding."""
        return jnp.where(positions >= 0, 1.0 if self.weights is None else self.weights, 0.0)

    def copies(self, positions: Array) -> Array:
        """Return how many observations each row counts for."""
        frequencies = 1.0 if self.frequencies is None else self.frequencies
        return jnp.where(self.prior_weights(positions) > 0, frequencies, 0.0)

    def total_weights(self, positions: Array) -> Array:
        return self.prior_weights(positions) * self.copies(positions)

    def offsets(self) -> Array:
        return jnp.zeros_like(self.y) if self.offset is None else self.offset

    def linear_predictor(self, coef: Array) -> Array:
        return self.X.times(coef) + self.offsets()


def fingerprint(block: Observations, positions: Array) -> Array:
    """Hash each of the five arrays, in a way that depends on order but not on the block size."""
    return jnp.stack([_hash(values, positions) for values in block])


def _hash(values: Array | Design | None, positions: Array) -> Array:
    if values is None:
        return jnp.uint64(0)
    table = values.dense() if isinstance(values, Design) else values[:, None]
    rows = (positions[:, None] + 1).astype(jnp.uint64)
    places = rows * table.shape[1] + jnp.arange(table.shape[1], dtype=jnp.uint64)[None]
    # The multipliers are odd, so changing any one value is certain to change the sum.
    bits = lax.bitcast_convert_type(table, jnp.uint64) + places * jnp.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 32)) * jnp.uint64(0xD6E8FEB86659FD93)
    return jnp.where(rows > 0, bits ^ (bits >> 29), 0).sum()
