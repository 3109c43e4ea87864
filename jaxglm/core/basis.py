"""A triangular basis in which the design's columns are orthonormal: the inverse of QR's R.

Each sweep measures the information in the current basis, and `refine` corrects the basis by
Cholesky elimination. Forming X'WX loses half the digits of an ill-conditioned X, but then the next
sweep rotates the rows first, and sees a matrix near the identity. Two or three rounds give the
accuracy of a QR factorization (this is CholeskyQR), and an ordinary design needs no rotation.

The elimination is written in JAX because LAPACK's cannot skip a column, and its threads would
compete with the sweep's.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxglm.core.design import Dense, Design
from jaxglm.pytree import Tensor

# A column is aliased if what is left of it, after projecting out the earlier ones, is this small
# beside the column itself, or beside the terms that cancelled to leave it.
RANK_TOLERANCE, _CANCELLATION = 1e-12, 1e-14
_GRAM_ERROR = 1e-14  # Relative to the diagonal.
_ROTATE_ABOVE = 1e6
_PANEL = 32


class Basis(NamedTuple):
    """Coefficient vectors t, one a column, for which the X t are orthonormal under the weights.

    Attributes
    ----------
    vectors
        Upper triangular. For an aliased column, t is instead a null vector of X.
    lengths
        The squared lengths of X's columns under the weights.
    condition
        About the condition number of the information, with X's columns scaled to unit length.
    """

    vectors: Tensor
    aliased: Tensor
    lengths: Tensor
    condition: Array

    @classmethod
    def identity(cls, width: int) -> "Basis":
        return cls(jnp.eye(width), jnp.zeros(width, bool), jnp.zeros(width), jnp.ones(()))

    @property
    def kept(self) -> Tensor:
        """The vectors T, with zeros for aliased columns. The inverse information is T T'."""
        return self.vectors * ~self.aliased[None]

    def first(self, count: int) -> "Basis":
        """Return the basis of the first columns alone."""
        some = slice(count)
        return Basis(
            self.vectors[some, some], self.aliased[some], self.lengths[some], self.condition
        )

    def measure(self, X: Design, weights: Array) -> tuple[Array, Array]:
        """Return a block's terms of the information and of the columns' squared lengths."""

        def plain() -> tuple[Array, Array]:
            gram = X.gram(weights)
            return gram, jnp.diagonal(gram)

        def rotated() -> tuple[Array, Array]:
            return Dense(X.dense() @ self.vectors).gram(weights), weights @ X.dense() ** 2

        return lax.cond(self.condition > _ROTATE_ABOVE, rotated, plain)

    def refine(self, gram: Array, lengths: Array, find_rank: Array) -> tuple["Basis", Array]:
        """Correct the basis from the sums of `measure`, and with `find_rank` drop aliased columns.

        Also returns the factor by which the correction magnified rounding error. It is infinite if
        the information is not positive definite, or if it must be measured again to tell.
        """
        old, active = self.vectors, ~self.aliased
        gram = lax.cond(self.condition > _ROTATE_ABOVE, lambda: gram, lambda: old.T @ gram @ old)
        gram = jnp.where(active[:, None] & active[None], gram, 0)
        sizes, lengths = jnp.abs(jnp.diagonal(gram)), jnp.abs(lengths)
        negligible = find_rank * jnp.maximum(
            RANK_TOLERANCE**2 * lengths * jnp.diagonal(old) ** 2,
            _CANCELLATION**2 * (lengths @ old**2),
        )
        change, pivots = _orthogonalize(gram, jnp.maximum(negligible, 100 * _GRAM_ERROR * sizes))

        terms = sizes @ change**2
        resolved = pivots > jnp.maximum(negligible, 100 * _GRAM_ERROR * terms)
        dropped = find_rank & (jnp.maximum(pivots, 0) + _GRAM_ERROR * terms <= negligible)
        aliased = self.aliased | dropped
        pivots = jnp.where(resolved, pivots, 1)
        vectors = old @ (change * lax.rsqrt(pivots)[None])

        # A column may have served as a pivot before a more accurate round found it aliased.
        stale = aliased[:, None] & ~aliased[None] & (vectors != 0)
        settled = (resolved | aliased).all() & ~stale.any()

        def worst(values: Array) -> Array:
            return jnp.where(settled, jnp.where(aliased, 1, values).max(), jnp.inf)

        basis = Basis(jnp.where(stale, 0, vectors), aliased, lengths, worst(lengths @ vectors**2))
        return basis, worst(terms / pivots)


def _orthogonalize(gram: Array, floors: Array) -> tuple[Array, Array]:
    """Return a unit upper triangular U and the diagonal of U' gram U, eliminating left to right.

    A column whose pivot is not above its floor is not eliminated from the later ones.
    """
    width = len(gram)
    if width <= _PANEL:
        return _orthogonalize_panel(gram, floors)
    padding = -width % _PANEL
    gram, floors, size = jnp.pad(gram, (0, padding)), jnp.pad(floors, (0, padding)), width + padding

    def eliminate(index: Array, stack: Array) -> Array:
        start = index * _PANEL
        rows = lax.dynamic_slice_in_dim(stack, start, _PANEL)
        floor = lax.dynamic_slice_in_dim(floors, start, _PANEL)
        change, pivots = _orthogonalize_panel(
            lax.dynamic_slice_in_dim(rows, start, _PANEL, 1), floor
        )
        panel = lax.dynamic_slice_in_dim(stack, start, _PANEL, 1) @ change
        wanted = (pivots > floor)[:, None] & (jnp.arange(size) >= start + _PANEL)[None]
        multiples = jnp.where(wanted, change.T @ rows / pivots[:, None], 0)
        return lax.dynamic_update_slice_in_dim(stack - panel @ multiples, panel, start, 1)

    stack = lax.fori_loop(0, size // _PANEL, eliminate, jnp.concatenate([gram, jnp.eye(size)]))
    return stack[size : size + width, :width], jnp.diagonal(stack)[:width]


def _orthogonalize_panel(gram: Array, floors: Array) -> tuple[Array, Array]:
    size = len(gram)

    def eliminate(j: Array, stack: Array) -> Array:
        wanted = (stack[j, j] > floors[j]) & (jnp.arange(size) > j)
        return stack - jnp.outer(stack[:, j], jnp.where(wanted, stack[j] / stack[j, j], 0))

    stack = lax.fori_loop(0, size, eliminate, jnp.concatenate([gram, jnp.eye(size)]))
    return stack[size:], jnp.diagonal(stack)
