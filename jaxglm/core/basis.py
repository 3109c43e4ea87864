"""A triangular basis in which the design's columns are orthonormal: the inverse of QR's R.

Each sweep measures the information in the current basis, and `refine` corrects the basis by
Cholesky elimination. Forming X'WX loses half the digits of an ill-conditioned X, but then the next
sweep rotates the rows first, and sees a matrix near the identity. Two or three rounds give the
accuracy of a QR factorization (this is CholeskyQR), and an ordinary design needs no rotation.

A factor with very many levels is absorbed. Its columns are orthogonal already, so they are
eliminated first and need only a scale each, and no matrix has a row and a column for every level.

The elimination is written in JAX because LAPACK's cannot skip a column, and its threads would
compete with the sweep's.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxglm.core.design import Dense, Design
from jaxglm.precision import ByPrecision
from jaxglm.pytree import Tensor, anywhere

# A column is aliased if what is left of it, after projecting out the earlier ones, is this small
# beside the column itself, or beside the terms that cancelled to leave it.
RANK_TOLERANCE, _CANCELLATION = ByPrecision(1e-12, 1e-5), ByPrecision(1e-14, 1e-6)
_GRAM_ERROR = ByPrecision(1e-14, 1e-6)  # Relative to the diagonal.
_ROTATE_ABOVE = ByPrecision(1e6, 1e2)
_PANEL = 32
# A basis is accurate once a correction magnifies rounding by less. Each round gains 14 digits.
ACCURATE, MAX_ROUNDS = 100, 20


class Basis(NamedTuple):
    """Coefficient vectors t, one a column, for which the X t are orthonormal under the weights.

    Attributes
    ----------
    vectors
        Upper triangular, but for the rows of absorbed columns. For an aliased column, t is instead
        a null vector of X.
    lengths
        The squared lengths of X's columns under the weights.
    condition
        About the condition number of the information, with X's columns scaled to unit length.
    own, scales
        If a factor is absorbed: the other columns, which alone have `vectors`, and the one entry of
        each absorbed column's t. Otherwise None.
    """

    vectors: Tensor
    aliased: Tensor
    lengths: Tensor
    condition: Tensor
    own: Tensor = None
    scales: Tensor = None

    @classmethod
    def identity(cls, excluded: Tensor, own: Tensor = None) -> "Basis":
        """Start a basis, in which some columns may be left out as if they were aliased."""
        width, one = len(excluded), jnp.ones(())
        if own is None:
            return cls(jnp.eye(width), excluded, jnp.zeros(width), one)
        vectors = (jnp.arange(width)[:, None] == own[None]) * one
        return cls(vectors, excluded, jnp.zeros(width), one, own, 1 - vectors.sum(axis=1))

    @property
    def kept(self) -> Tensor:
        """The `vectors`, with zeros for aliased columns."""
        return self.vectors * ~self._of_own(self.aliased)[..., None, :]

    @property
    def rotates(self) -> Tensor:
        """Whether X'WX would lose too many digits, so that rows are first rotated."""
        return self.condition > _ROTATE_ABOVE()

    @property
    def diagonal(self) -> Array:
        if self.own is None:
            return _diagonal(self.vectors)
        return self.scales.at[self.own].set(_diagonal(self.vectors[self.own]))

    def whiten(self, values: Tensor) -> Tensor:
        """Return T' values, where T has a t for each column and T T' inverts the information."""
        whitened = values @ self.kept if values.ndim == 1 else self.kept.mT @ values
        if self.own is None:
            return whitened
        return self._place(whitened) + self._scaled(values)

    def unwhiten(self, values: Tensor) -> Tensor:
        """Return T values."""
        result = self.kept @ self._of_own(values)
        return result if self.own is None else result + self._scaled(values)

    def norms(self, X: Design) -> Array:
        """Return each row's x' T T' x."""
        norms = (X.times(self.kept) ** 2).sum(axis=1)
        return norms if self.own is None else norms + X.times(self.scales**2)

    def null_vectors(self, among: Tensor) -> np.ndarray:
        """Return the null vectors of the aliased columns among those marked. NumPy.

        For many models, the other columns get vectors of zeros.
        """
        if self.aliased.ndim > 1:
            return self.vectors * (self.aliased & among)[:, None]
        columns = np.flatnonzero(self.aliased & among)
        if self.own is None:
            return self.vectors[:, columns]
        null = (np.arange(len(self.aliased))[:, None] == columns).astype(float)
        null[:, np.isin(columns, self.own)] = self.vectors[:, np.isin(self.own, columns)]
        return null

    def resized(self, width: int) -> "Basis":
        """Cut off, or put back, the padding that small designs get. NumPy."""
        if width == self.aliased.shape[-1]:
            return self
        extra, some = max(width - len(self.aliased), 0), slice(width)
        aliased = np.concatenate([self.aliased, np.ones(extra, bool)])[some]
        vectors, lengths = np.zeros((width, width)), np.zeros(width)
        vectors[: width - extra, : width - extra] = self.vectors[some, some]
        lengths[: width - extra] = self.lengths[some]
        return Basis(vectors, aliased, lengths, self.condition)

    def measure(self, X: Design, weights: Array) -> tuple[Array, Array]:
        """Return a block's terms of the information and of the columns' squared lengths."""

        def plain() -> tuple[Array, Array]:
            gram = X.gram(weights)
            return gram, _diagonal(gram) if self.own is None else X.squares(weights)

        def rotated() -> tuple[Array, Array]:
            unchanged = Basis.identity(self.aliased, self.own).vectors
            images = X.times(jnp.where(self.rotates, self.vectors, unchanged))
            gram = Dense(images).gram(weights)
            if self.own is not None:
                gram = X.transpose_times(images * weights[:, None]).at[self.own].set(gram)
            return gram, X.squares(weights)

        return lax.cond(anywhere(self.rotates), rotated, plain)

    def express(self, gram: Array, lengths: Array) -> tuple[Array, Array | None]:
        """Turn the sums of `measure` into V' G V for the `vectors` V, and G V's absorbed rows."""
        old, rotated = self.vectors, self.rotates
        if self.own is None:
            return lax.cond(rotated, lambda: gram, lambda: old.T @ gram @ old), None
        absorbed = (self.scales > 0)[:, None]
        image = gram @ old[self.own] + absorbed * lengths[:, None] * old
        inner = old.T @ image + old[self.own].T @ (gram.T @ (absorbed * old))
        return jnp.where(rotated, gram[self.own], inner), absorbed * jnp.where(rotated, gram, image)

    def refine(self, gram: Array, lengths: Array, find_rank: Array) -> tuple["Basis", Array]:
        """Correct the basis from the sums of `measure`, and with `find_rank` drop aliased columns.

        Also returns the factor by which the correction magnified rounding error. It is infinite if
        the information is not positive definite, or if it must be measured again to tell.
        """
        (gram, cross), old = self.express(gram, lengths), self.vectors
        active, scales, aliased = ~self._of_own(self.aliased), self.scales, self.aliased
        sizes, definite = active * jnp.abs(_diagonal(gram)), jnp.ones((), bool)
        if cross is not None:
            present = (scales > 0) & ~aliased
            aliased |= present & (lengths == 0) & find_rank
            definite = ((lengths > 0) | ~present | aliased).all()
            scales = jnp.where(present & (lengths > 0), lax.rsqrt(lengths), scales) * ~aliased
            shares = scales[:, None] ** 2 * cross * active[None]
            gram, old = gram - cross.T @ shares, old - shares

        gram, lengths = jnp.where(active[:, None] & active[None], gram, 0), jnp.abs(lengths)
        negligible = find_rank * jnp.maximum(
            RANK_TOLERANCE() ** 2 * self._of_own(lengths * self.diagonal**2),
            _CANCELLATION() ** 2 * (lengths @ old**2),
        )
        change, pivots = _orthogonalize(gram, jnp.maximum(negligible, 100 * _GRAM_ERROR() * sizes))

        terms = sizes @ change**2
        resolved = pivots > jnp.maximum(negligible, 100 * _GRAM_ERROR() * terms)
        dropped = find_rank & (jnp.maximum(pivots, 0) + _GRAM_ERROR() * terms <= negligible)
        gone = ~active | dropped
        aliased = gone if self.own is None else aliased.at[self.own].set(gone)
        pivots = jnp.where(resolved, pivots, 1)
        vectors = old @ (change * lax.rsqrt(pivots)[None])

        # A column may have served as a pivot before a more accurate round found it aliased.
        stale = aliased[:, None] & ~gone[None] & (vectors != 0)
        settled = (resolved | gone).all() & ~stale.any() & definite

        def worst(values: Array) -> Array:
            return jnp.where(settled, jnp.where(gone, 1, values).max(), jnp.inf)

        condition = worst(lengths @ vectors**2)
        basis = Basis(jnp.where(stale, 0, vectors), aliased, lengths, condition, self.own, scales)
        return basis, worst(terms / pivots)

    def _of_own(self, values: Tensor) -> Tensor:
        return values if self.own is None else values[self.own]

    def _place(self, values: Tensor) -> Tensor:
        """Spread a row for each of the `own` columns among zeros."""
        xp = values.__array_namespace__()
        slots = xp.searchsorted(self.own, xp.arange(len(self.scales))).clip(max=len(self.own) - 1)
        return _by_row(self.own[slots] == xp.arange(len(self.scales)), values[slots])

    def _scaled(self, values: Tensor) -> Tensor:
        return _by_row(self.scales, values)


def _diagonal(matrix: Array) -> Array:
    """`jnp.diagonal` is a gather, which XLA compiles apart from the code around it."""
    rows, columns = matrix.shape
    return lax.slice(
        matrix.ravel(), [0], [min(rows, columns) * (columns + 1) - columns], [columns + 1]
    )


def _by_row(factors: Tensor, values: Tensor) -> Tensor:
    return factors.reshape(-1, *[1] * (values.ndim - 1)) * values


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
    return stack[size : size + width, :width], _diagonal(stack)[:width]


def _orthogonalize_panel(gram: Array, floors: Array) -> tuple[Array, Array]:
    size = len(gram)

    def eliminate(j: Array, stack: Array) -> Array:
        wanted = (stack[j, j] > floors[j]) & (jnp.arange(size) > j)
        return stack - jnp.outer(stack[:, j], jnp.where(wanted, stack[j] / stack[j, j], 0))

    stack = lax.fori_loop(0, size, eliminate, jnp.concatenate([gram, jnp.eye(size)]))
    return stack[size:], _diagonal(stack)
