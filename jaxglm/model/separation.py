"""Proving separation: that some rows can be fitted exactly, at infinity, at no cost to the rest."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core.basis import RANK_TOLERANCE, Basis
from jaxglm.core.observations import Observations
from jaxglm.core.span import Span, generic
from jaxglm.data.arrays import used_rows
from jaxglm.data.dataset import Dataset
from jaxglm.data.rows import Rows
from jaxglm.data.source import Source, across
from jaxglm.families import Family
from jaxglm.model.cone import Cone, Search, Signed
from jaxglm.model.rank import orthogonalize, orthogonalize_images, squares

_LIMITS = np.array([0, np.inf, -np.inf])  # By sign.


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


def suspects(rows: Dataset, family: Family) -> Dataset | None:
    """Mark the rows that have a `hint`, or those in levels whose responses are all on one end."""
    if (hint := rows.hint) is not None:
        return rows.with_limits(lambda _: _LIMITS[hint]) if hint.any() else None
    if not (isinstance(rows, Rows) and rows.coding) or rows.unlimited:
        return None
    data, limits = rows.arrays, np.zeros(rows.count)
    used = used_rows(data)
    for end, limit in family.asymptotes().items():
        limits[used & data.X.levels_without(used & (data.y != end))] = limit
    return rows.with_limits(lambda _: limits) if limits.any() else None


def near_limits(rows: Source, family: Family, coef: np.ndarray) -> Callable[[Any], np.ndarray]:
    """Return a function that gives a piece's `signs_of`, where the information has faded."""
    family, coef = family.given(1.0) if family.unknown else family, rows.padded(coef)
    total, count = rows.total(_mean_information, family, coef).T

    def signs(piece: Source) -> np.ndarray:
        faded = piece.map(_information, family, coef)[1] < across(1e-3 * total / count)
        return signs_of(piece.vectors(), family) * faded

    return signs


def separations(
    rows: Dataset, family: Family, coef: np.ndarray, excluded: Any
) -> Iterator[tuple[Separation, Dataset]]:
    """Yield proven separations, with rows that carry their limits. The last is the largest.

    The first looks only among rows that `coef` has already brought near their limits. That is
    usually all of them, and makes the linear programs small.
    """
    if not family.asymptotes():
        return
    near = near_limits(rows, family, coef)
    for limits in (lambda p: _LIMITS[near(p)], lambda p: _LIMITS[signs_of(p.vectors(), family)]):
        marked = rows.with_limits(limits)
        while count_marked(marked):
            separation, marked = prove(marked, orthogonalize(marked, excluded), excluded)
            if separation:
                yield separation, completed_limits(marked, separation)
                break


def count_marked(rows: Dataset) -> int:
    return rows.reduce(lambda piece: np.count_nonzero(piece.vectors().limit), operator.add)


def completed_limits(marked: Dataset, separation: Separation) -> Dataset:
    """Give the rows that have no weight their limits too."""

    def limits(piece: Any) -> np.ndarray:
        data = piece.vectors()
        limit, unused = data.limit.copy(), np.flatnonzero(~used_rows(data._replace(limit=None)))
        if unused.size:
            limit[unused] = separation.limits(piece.take(unused).X)
        return limit

    return marked.with_limits(limits)


def prove(marked: Dataset, still: Basis, excluded: Any) -> tuple[Separation | None, Dataset]:
    """Find a direction that moves the rows marked with a limit, and is null on those of `still`.

    Returns the rows too, with the marks taken off any that no such direction can move.
    """
    null = still.null_vectors(~np.asarray(excluded))
    if not null.size:
        return None, marked.with_limits(lambda piece: np.zeros(piece.count))
    marked = marked.with_limits(functools.partial(_limits_outside, Span.of(still, null)))
    if not count_marked(marked):
        return None, marked
    signed = marked.edit(lambda piece: _signed(piece)[1])
    lengths = still.lengths + squares(signed)
    images = orthogonalize_images(signed, null, lengths)
    search = Search(signed, null @ images.vectors[:, ~images.aliased])
    interior, tied = search.find_interior()
    if tied.size:
        return None, marked.with_limits(
            lambda p: np.where(np.isin(p.numbers(), tied), 0, p.vectors().limit)
        )
    span = Span.of(still, null[:, ~images.aliased])  # Aliased columns are held at zero.
    search.settle(search.axes[span.excludes(lambda vectors: vectors)], interior)
    aliased = still.aliased.copy()
    aliased[still.aliased & ~np.asarray(excluded)] = images.aliased
    lasting = null @ images.vectors[:, images.aliased]
    whole = Span.of(still._replace(lengths=lengths), lasting)
    whole = whole._replace(
        slack=whole.slack + RANK_TOLERANCE.double * search.axes @ generic(len(interior))
    )
    return Separation(aliased, lasting, whole, span, search.cone, interior), marked


def _signed(piece: Any) -> tuple[Any, Signed]:
    """Return some rows that include all the marked ones, and where they are in the piece."""
    signs = np.sign(piece.vectors().limit)
    if 4 * np.count_nonzero(signs) >= len(signs) > 0:
        return slice(None), Signed(piece.arrays.X, signs, piece.numbers())
    some = np.flatnonzero(signs)
    return some, Signed(piece.take(some).X, signs[some], piece.numbers()[some])


def _limits_outside(span: Span, piece: Any) -> np.ndarray:
    (some, signed), limits = _signed(piece), np.zeros(piece.count)
    rows = piece.edit(lambda _: signed)
    limits[some] = _LIMITS[rows.map(_signs_outside, jax.tree.map(rows.padded, span))[1].astype(int)]
    return limits


def _signs_outside(block: Signed, positions: Array, span: Span) -> tuple[None, Array]:
    return None, block.signs * span.excludes(block.X.times)


def _information(
    block: Observations, positions: Array, family: Family, coef: Array
) -> tuple[Array, Array]:
    information = family.information(block.linear_predictor(coef))
    used = block.used_weights(positions)
    return jnp.array([jnp.where(used, information, 0).sum(), used.sum()]), information


def _mean_information(block: Observations, positions: Array, family: Family, coef: Array) -> Array:
    return _information(block, positions, family, coef)[0]
