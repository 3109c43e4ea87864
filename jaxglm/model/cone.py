"""The cone of directions that move no row against its sign, explored by linear programs.

A program sees only a working set of rows. Its answer is checked on all rows by a sweep, and those
that contradict it join the set.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxglm.core.span import generic
from jaxglm.data.source import Source
from jaxglm.errors import ConvergenceError

_TIE = 1e-10  # The sine of an angle that counts as none. It is the least tolerance HiGHS takes.


class Signed(NamedTuple):
    """Rows, each with the sign that x'd must have, or zero if it does not matter, and a number."""

    X: Any
    signs: Any
    numbers: Any

    def used_weights(self, positions: Array) -> Array:
        return jnp.where(positions >= 0, jnp.abs(self.signs), 0)


class Cone(NamedTuple):
    """The directions d = `axes` c for which `faces` c >= 0."""

    axes: np.ndarray
    faces: np.ndarray

    def sign_of(self, X: Any, interior: np.ndarray) -> np.ndarray:
        """Return the sign that x'd has throughout the interior, or NaN if the faces allow both."""
        points, inverse = np.unique(_unit(X @ self.axes), axis=0, return_inverse=True)
        signs = np.sign(points @ interior)
        fixed = [s != 0 and self.refute(s * z) is None for s, z in zip(signs, points, strict=True)]
        return np.where(fixed, signs, np.nan)[inverse]

    def refute(self, point: np.ndarray) -> np.ndarray | None:
        """Return a c in the cone with point'c < 0, unless Farkas's lemma shows there is none."""
        weights, distance = scipy.optimize.nnls(self.faces.T, point)
        return weights @ self.faces - point if distance > 1e3 * _TIE else None


class _Found(NamedTuple):
    """Some rows, with how far a direction moves each."""

    numbers: np.ndarray
    margins: np.ndarray
    faces: np.ndarray

    def join(self, other: "_Found") -> "_Found":
        return _Found._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


class Search:
    """A cone known through a growing working set of the rows."""

    def __init__(self, rows: Source, axes: np.ndarray) -> None:
        self._rows, self.axes = rows, axes
        self._working = _Found(np.empty(0), np.empty(0), np.empty((0, axes.shape[1])))
        self._batch = max(20 * axes.shape[1], 1000)

    @property
    def cone(self) -> Cone:
        return Cone(self.axes, np.unique(self._working.faces, axis=0))

    def find_interior(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a c that moves every row with its sign, or else some rows that no c can move."""
        direction, tied = np.zeros(self.axes.shape[1]), np.empty(0)
        while not tied.size and self._add_rows_below(direction, _TIE):
            faces, inverse = np.unique(self._working.faces, axis=0, return_inverse=True)
            direction, moves = _move_most(faces)
            tied = self._working.numbers[~moves[inverse]]
        return direction, tied

    def settle(self, points: np.ndarray, interior: np.ndarray) -> None:
        """Add rows until the cone leaves the sign of each point'c open only if all the rows do."""
        cone = self.cone
        for point in _unit(points):
            point *= 1 if point @ interior >= 0 else -1
            while (against := cone.refute(point)) is not None:
                if not self._add_rows_below(against, -_TIE):
                    break
                cone = self.cone

    def _add_rows_below(self, direction: np.ndarray, least: float) -> bool:
        """Add some of the rows that a direction moves too little, and say if there were any."""
        vectors = np.column_stack(
            [self.axes @ _unit(direction), self.axes @ generic(len(direction))]
        )

        def find(piece: Any) -> Any:
            margins = piece.map(_margins, piece.padded(vectors))[1]
            rows = np.flatnonzero(margins < least)
            rows = rows[~np.isin(piece.vectors().numbers[rows], self._working.numbers)]
            if not rows.size:
                return None
            X, signs, numbers = piece.take(rows := rows[self._choose(margins[rows])])
            faces = _unit(X @ self.axes * signs[:, None]) + 0.0  # Not -0.0.
            return _Found(numbers, margins[rows], faces)

        def merge(a: _Found, b: _Found) -> _Found:
            both = a.join(b)
            return _Found._make(values[self._choose(both.margins)] for values in both)

        if found := self._rows.reduce(find, merge):
            self._working = self._working.join(found)
        return bool(found)

    def _choose(self, margins: np.ndarray) -> np.ndarray:
        """Take the worst rows, and a spread of others."""
        if len(margins) <= self._batch:
            return np.arange(len(margins))
        worst = np.argpartition(margins, self._batch // 2)[: self._batch // 2]
        spread = np.random.default_rng(0).choice(len(margins), self._batch // 2, replace=False)
        return np.union1d(worst, spread)


def _margins(block: Signed, positions: Array, vectors: Array) -> tuple[None, Array]:
    """Return each row's move along the first vector, over its length as the others estimate it."""
    images = block.X.times(vectors)
    margins = block.signs * images[:, 0] / jnp.abs(images[:, 1:]).mean(axis=1)
    return None, jnp.where(block.signs != 0, margins, jnp.inf)


def _move_most(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maximize sum(t) subject to faces c >= t and 0 <= t <= 1. A row that can move gets t = 1."""
    count, width = faces.shape
    guess = np.linalg.lstsq(faces, np.ones(count), rcond=1e-6)[0]
    if (moves := faces @ guess > 1e-3).all():  # This is usual, and far quicker.
        return guess, moves
    result = scipy.optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        A_ub=scipy.sparse.hstack([scipy.sparse.csr_array(-faces), scipy.sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
        options={"dual_feasibility_tolerance": _TIE},
    )
    if not result.success:
        raise ConvergenceError(
            "The data are so nearly separated that rounding hides whether they are. Centre the "
            f"columns, or use method='firth'. The linear program reported: {result.message}"
        )
    return result.x[:width], result.x[width:] > 0.5


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)
