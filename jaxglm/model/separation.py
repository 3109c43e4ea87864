"""Proving separation: that some rows can be fitted exactly, at infinity, at no cost to the rest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxglm.core.basis import RANK_TOLERANCE, Basis
from jaxglm.core.observations import Observations
from jaxglm.core.span import Span, generic
from jaxglm.data.arrays import used_rows
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.rows import Rows
from jaxglm.families import Family
from jaxglm.model.cone import Cone, Search, Signed
from jaxglm.model.rank import orthogonalize, orthogonalize_images, squares


class Separation(NamedTuple):
    """How the coefficients diverge.

    Attributes
    ----------
    aliased, null
        The columns that are aliased on all the rows, and their null vectors.
    whole, span
        That of all the rows, and that of those which are not separated.
    cone, interior
        The directions of divergence, and one that moves every separated row.
    """

    aliased: np.ndarray
    null: np.ndarray
    whole: Span
    span: Span
    cone: Cone
    interior: np.ndarray

    def limits(self, X: Any) -> np.ndarray:
        """Return what the divergence adds to each x'coef: 0, an infinity, or NaN if open."""
        limits, moved = np.zeros(X.shape[0]), self.span.excludes(X.__matmul__)
        limits[moved] = np.inf * self.cone.sign_of(X[moved], self.interior)
        return limits


def signs_of(data: Observations, family: Family) -> np.ndarray:
    """Return the way that each row's eta could diverge with its fit improving, or zero."""
    used, signs = used_rows(data), np.zeros(data.y.shape, dtype=np.int8)
    for end, limit in family.asymptotes().items():
        signs[used & (data.y == end)] = np.sign(limit)
    return signs


def empty_levels(data: Observations, family: Family) -> np.ndarray | None:
    """Return the signs of the rows in levels whose responses are all on one end, or None."""
    if not isinstance(data.X, CodedMatrix) or data.limit is not None:
        return None
    used, signs = used_rows(data), np.zeros(len(data.y), dtype=np.int8)
    for end, limit in family.asymptotes().items():
        signs[used & data.X.levels_without(used & (data.y != end))] = np.sign(limit)
    return signs if signs.any() else None


def separations(
    rows: Rows, family: Family, coef: np.ndarray, excluded: Any
) -> Iterator[tuple[Separation, Rows]]:
    """Yield proven separations, with rows that carry their limits. The last is the largest.

    The first looks only among rows that `coef` has already brought near their limits. That is
    usually all of them, and makes the linear programs small.
    """
    data, signs = rows.arrays, signs_of(rows.arrays, family)
    if not signs.any():
        return
    used = used_rows(data)
    for candidates in (signs * have_faded(rows, family, coef, used), signs):
        while candidates.any():
            still = orthogonalize(data.X, used & (candidates == 0), excluded)
            separation, candidates = prove(data.X, candidates, still, excluded)
            if separation:
                yield separation, with_limits(data, candidates, separation)
                break


def have_faded(rows: Any, family: Family, coef: np.ndarray, used: np.ndarray) -> np.ndarray:
    information = rows.map(_information, family, rows.padded(coef))[1]
    return information < 1e-3 * information.mean(axis=-1, keepdims=True, where=used)


def with_limits(data: Observations, signs: np.ndarray, separation: Separation | None) -> Rows:
    limits, unused = np.where(signs, np.copysign(np.inf, signs), 0), ~used_rows(data)
    if separation and unused.any():
        limits[unused] = separation.limits(data.X[unused])
    return Rows(data._replace(limit=limits))


def prove(
    X: Any, signs: np.ndarray, still: Basis, excluded: Any
) -> tuple[Separation | None, np.ndarray]:
    """Find a direction that moves the signed rows and is null on those that made `still`.

    Returns the signs too, less those of any rows that no such direction can move.
    """
    null, signs = still.null_vectors(~np.asarray(excluded)), signs.copy()
    if not null.size:
        return None, 0 * signs
    some = np.flatnonzero(signs) if 4 * np.count_nonzero(signs) < len(signs) else slice(None)
    X, span = X[some], Span.of(still, null)
    rows = Rows(Signed(X, signs[some]))
    signs[some] = part = rows.map(_signs_outside, jax.tree.map(rows.padded, span))[1]
    if not part.any():
        return None, signs

    lengths = still.lengths + squares(X, part != 0)
    images = orthogonalize_images(X, part != 0, null, lengths)
    search = Search(Rows(Signed(X, part)), null @ images.vectors[:, ~images.aliased])
    interior, tied = search.find_interior()
    if tied.size:
        part[tied] = 0
        signs[some] = part
        return None, signs
    span = Span.of(still, null[:, ~images.aliased])  # Aliased columns are held at zero.
    search.settle(search.axes[span.excludes(lambda vectors: vectors)], interior)
    aliased = still.aliased.copy()
    aliased[still.aliased & ~np.asarray(excluded)] = images.aliased
    lasting = null @ images.vectors[:, images.aliased]
    whole = Span.of(still._replace(lengths=lengths), lasting)
    whole = whole._replace(
        slack=whole.slack + RANK_TOLERANCE.double * search.axes @ generic(len(interior))
    )
    return Separation(aliased, lasting, whole, span, search.cone, interior), signs


def _signs_outside(block: Signed, positions: Array, span: Span) -> tuple[None, Array]:
    return None, block.signs * span.excludes(block.X.times)


def _information(
    block: Observations, positions: Array, family: Family, coef: Array
) -> tuple[None, Array]:
    return None, family.information(block.linear_predictor(coef))
