"""The operations on a block of the design matrix from which every statistic is built."""

from typing import final

import jax
import numpy as np
from jax import Array, lax

from jaxglm.pytree import PyTree, Tensor, static


class Design(PyTree):
    """Some rows of X, however they are stored."""

    def times(self, coef: Array) -> Array:
        """Return X @ coef, for a vector or a matrix."""
        raise NotImplementedError

    def transpose_times(self, values: Array) -> Array:
        """Return X' values, for a vector or a matrix."""
        raise NotImplementedError

    def gram(self, weights: Array) -> Array:
        """Return X' diag(weights) X, without the columns of any absorbed factor."""
        raise NotImplementedError

    def squares(self, weights: Array) -> Array:
        """Return the diagonal of X' diag(weights) X."""
        return weights @ self.dense() ** 2

    def dense(self) -> Array:
        """Return the rows as a matrix, if that is how they are stored."""
        raise NotImplementedError

    def numeric(self) -> Array:
        """Return the columns that do not come from a factor."""
        return self.dense()

    def shared(self) -> list[Array]:
        """Return the arrays that may be a caller's, and so may have been overwritten."""
        return jax.tree.leaves(self)


@final
class Dense(Design):
    """A block held row by row. It is `common` if, under `vmap`, it serves many weight vectors."""

    matrix: Tensor
    common: bool = static(default=False)

    def times(self, coef: Array) -> Array:
        return self.matrix @ coef

    def transpose_times(self, values: Array) -> Array:
        return (values.T @ self.matrix).T

    def gram(self, weights: Array) -> Array:
        if not self.common:
            return _product(self.matrix.T * weights[None], self.matrix)
        # With the columns' products formed once, all the models need just one matrix product.
        first, second = np.triu_indices(width := self.matrix.shape[1])
        places = np.zeros((width, width), int)
        places[first, second] = places[second, first] = np.arange(len(first))
        return (weights @ (self.matrix[:, first] * self.matrix[:, second]))[places]

    def dense(self) -> Array:
        return self.matrix


@final
class Transposed(Design):
    """A dense block held column by column."""

    columns: Array

    def times(self, coef: Array) -> Array:
        return (coef.T @ self.columns).T

    def transpose_times(self, values: Array) -> Array:
        return self.columns @ values

    def gram(self, weights: Array) -> Array:
        return _product(self.columns * weights[None], self.columns.T)

    def dense(self) -> Array:
        return self.columns.T


def _product(left: Array, right: Array) -> Array:
    # Left to itself XLA folds a transpose into the product, and then picks a slower kernel.
    return lax.optimization_barrier(left) @ right
