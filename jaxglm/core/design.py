"""The operations on a block of the design matrix from which every statistic is built."""

from typing import final

import jax.numpy as jnp
from jax import Array

from jaxglm.pytree import PyTree


class Design(PyTree):
    """Some rows of X, however they are stored."""

    def times(self, coef: Array) -> Array:
        """Return X @ coef."""
        raise NotImplementedError

    def transpose_times(self, values: Array) -> Array:
        """Return X' values."""
        raise NotImplementedError

    def gram(self, weights: Array) -> Array:
        """Return X' diag(weights) X."""
        raise NotImplementedError

    def dense(self) -> Array:
        """Return the rows as a matrix."""
        raise NotImplementedError


@final
class Dense(Design):
    matrix: Array

    def times(self, coef: Array) -> Array:
        return self.matrix @ coef

    def transpose_times(self, values: Array) -> Array:
        return values @ self.matrix

    def gram(self, weights: Array) -> Array:
        return self.matrix.T @ (self.matrix * weights[:, None])

    def dense(self) -> Array:
        return jnp.asarray(self.matrix)
