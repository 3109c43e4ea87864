"""The arrays that a model is fitted to, and their fingerprint."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Observations(NamedTuple):
    """Whole arrays, a slab's windows on them, or one block. All but X and y may be None.

    `limit` is the infinite eta of each separated row, zero for other rows, and NaN for a row of no
    weight whose limit is open. A separated row is fitted exactly, and so adds to no sum but n.
    """

    X: Any
    y: Any
    weights: Any = None
    frequencies: Any = None
    offset: Any = None
    limit: Any = None

    def prior_weights(self, positions: Array) -> Array:
        """Return the weight of one copy of each row, and zero for padding."""
        return jnp.where(positions >= 0, 1.0 if self.weights is None else self.weights, 0.0)

    def copies(self, positions: Array) -> Array:
        """Return how many observations each row counts for."""
        frequencies = 1.0 if self.frequencies is None else self.frequencies
        return jnp.where(self.prior_weights(positions) > 0, frequencies, 0.0)

    def total_weights(self, positions: Array) -> Array:
        return self.unless_separated(self.prior_weights(positions) * self.copies(positions))

    def used_weights(self, positions: Array) -> Array:
        """Return 1 for each row that has weight and is not separated."""
        return (self.total_weights(positions) > 0).astype(float)

    def unless_separated(self, values: Array) -> Array:
        return values if self.limit is None else jnp.where(self.limit == 0, values, 0)

    def offsets(self) -> Array:
        return jnp.zeros_like(self.y) if self.offset is None else self.offset

    def linear_predictor(self, coef: Array) -> Array:
        return self.X.times(coef) + self.offsets() + (0 if self.limit is None else self.limit)


def fingerprint(block: Observations, positions: Array) -> Array:
    """Hash each array that a caller passed, and the order of its values.

    The vectors' hashes do not depend on how the rows are cut into blocks, but X's does.
    """
    vectors = (
        0 if v is None else jnp.where(positions >= 0, _mix(v, positions), 0).sum()
        for v in block[1:-1]
    )
    stored = [lax.optimization_barrier(leaf).ravel() for leaf in block.X.shared()]
    matrix = sum(
        _mix(values, positions[0] * values.size + jnp.arange(values.size)).sum()
        for values in stored
    )
    return jnp.array([matrix, *vectors], dtype=jnp.uint64)


def _mix(values: Array, places: Array) -> Array:
    """Scramble each value's bits, one to one, in a way that depends on its place."""
    salt = places.astype(jnp.uint64) * jnp.uint64(0x9E3779B97F4A7C15)
    bits = lax.bitcast_convert_type(values, jnp.uint64) + salt
    bits = (bits ^ (bits >> 32)) * jnp.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> 29)
