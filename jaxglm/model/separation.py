"""Proving separation: that some rows can be fitted exactly, at infinity, at no cost to the rest."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import scipy
from jax import Array

from jaxglm.core.basis import Basis
from jaxglm.core.design import Dense
from jaxglm.core.observations import Observations
from jaxglm.core.span import Span
from jaxglm.data.arrays import used_rows
from jaxglm.data.rows import Rows
from jaxglm.families import Family
from jaxglm.model.cone import Cone, Search, Signed

from jaxglm.model.rank import orthogonalize


class Separation(NamedTuple):
    """How the coefficients diverge.

    Attributes
    ----------
    aliased
        The columns that are aliased on all the rows.
    span
        That of the rows which are not separated.
    cone, interior
        The directions of divergence, and one that moves every separated row.
    """

    aliased: np.ndarray
    span: Span
    cone: Cone
    interior: np.ndarray

    def limits(self, X: np.ndarray) -> np.ndarray:
        """Return what the divergence adds to each x'coef: 0, an infinity, or NaN if open."""
        limits, moved = np.zeros(len(X)), self.span.excludes(Dense(X))
        limits[moved] = np.inf * self.cone.sign_of(X[moved], self.interior)
        return limits


def separations(rows: Rows, family: Family, coef: np.ndarray) -> Iterator[tuple[Separation, Rows]]:
    """Yield proven separations, with rows that carry their limits. The last is the largest.

    The first looks only among rows that `coef` has already brought near their limits. That is
    usually all of them, and makes the linear programs small.
    """
    data = rows.arrays
    used, signs = used_rows(data), np.zeros(rows.count, dtype=np.int8)
    for end, limit in family.asymptotes().items():
        signs[used & (data.y == end)] = np.sign(limit)
    if not signs.any():
        return
    whole = orthogonalize(data.X, used)
    information = rows.map(_information, family, rows.padded(coef))[1]
    faded = information < 1e-3 * information.mean(where=used)
    for candidates in (signs * faded, signs):
        if found := _prove(Signed(data.X, candidates), used, whole):
            separation, moving = found
            limits = np.where(moving, np.copysign(np.inf, moving), 0)
            limits[~used] = separation.limits(data.X[~used])
            yield separation, Rows(data._replace(limit=limits))


def _prove(
    candidates: Signed, used: np.ndarray, whole: Basis
) -> tuple[Separation, np.ndarray] | None:
    """Find the most candidates that a direction can move while all other rows stay still."""
    X, signs = candidates
    while signs.any():
        still = orthogonalize(X, used & (signs == 0))
        free = still.aliased & ~whole.aliased
        if not free.any():
            break
        span, rows = Span.of(still, among=free), Rows(Signed(X, signs))
        signs = rows.map(_signs_outside, jax.tree.map(rows.padded, span))[1].astype(np.int8)
        search = Search(Rows(Signed(X, signs)), _whiten(still.vectors[:, free], whole))
        interior, tied = search.find_interior()
        if signs.any() and not tied.size:
            columns = np.eye(X.shape[1])
            search.settle(columns[span.excludes(Dense(columns))], interior)
            return Separation(whole.aliased, span, search.cone, interior), signs
        signs[tied] = 0
    return None


def _whiten(vectors: np.ndarray, whole: Basis) -> np.ndarray:
    """Recombine vectors so that their images under X are orthonormal, which frees them of units."""
    kept = ~whole.aliased
    images = scipy.linalg.solve_triangular(whole.vectors[np.ix_(kept, kept)], vectors[kept])
    return scipy.linalg.solve_triangular(np.linalg.qr(images, "r"), vectors.T, trans="T").T


def _signs_outside(block: Signed, positions: Array, span: Span) -> tuple[None, Array]:
    return None, block.signs * span.excludes(block.X)


def _information(
    block: Observations, positions: Array, family: Family, coef: Array
) -> tuple[None, Array]:
    return None, family.information(block.linear_predictor(coef))
