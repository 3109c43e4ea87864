"""Any number of points in a bounded space, by merging those that share a cell of a grid.

A grid's step is a power of two, so grids nest, and pieces of the data can be merged in any order.
"""

import math
from typing import NamedTuple

import numpy as np

MAX_POINTS = 5000
_CELLS = 320, 220  # At most, and more than half as many.


class Grid(NamedTuple):
    """Cells from ``first * step``, with one more on each side for infinite values."""

    first: float
    step: float
    size: int

    @classmethod
    def around(cls, values: np.ndarray, most: int) -> "Grid":
        low, high = extent(values)
        step = 2.0 ** math.ceil(math.log2(max((high - low) / most, abs(high) * 1e-14, 1e-300)))
        return cls(first := low // step, step, int(high // step - first) + 1)

    @property
    def limits(self) -> tuple[float, float]:
        return self.first * self.step, (self.first + self.size) * self.step

    def cells(self, values: np.ndarray) -> np.ndarray:
        places = values / self.step
        places -= self.first - 1
        return np.clip(places, 0, self.size + 1, out=places).astype(np.intp)


class Cloud(NamedTuple):
    """Points that each stand for `counts` of them. `values` has x, y, and any more rows."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, *values: np.ndarray, counts: np.ndarray | None = None, keep: int = 0) -> "Cloud":
        """The outermost points stand for their cells, and so do the `keep` of greatest size."""
        x, y, *_ = values
        if (missing := np.isnan(y)).any():
            return cls.of(*(v[~missing] for v in values), keep=keep)
        if (len(x) if counts is None else counts.sum()) <= MAX_POINTS:
            return cls(np.array(values, float), np.ones(len(x)))
        across, up = map(Grid.around, (x, y), _CELLS)
        cells = up.cells(y) * (across.size + 2) + across.cells(x)
        totals, sizes = np.bincount(cells, counts), np.nan_to_num(np.abs(y), posinf=0)
        largest = np.flatnonzero(
            sizes >= np.sort(sizes[:: len(y) // 1000 + 1])[-1 - min(keep, len(y) - 1)]
        )
        special = np.r_[
            x.argmin(), x.argmax(), y.argmin(), y.argmax(), largest[np.argsort(sizes[largest])]
        ]
        chosen = np.empty(len(totals), np.intp)
        chosen[cells], chosen[cells[special]] = np.arange(len(x)), special
        return cls(np.array([v[chosen[totals > 0]] for v in values], float), totals[totals > 0])

    def merge(self, other: "Cloud", keep: int = 0) -> "Cloud":
        values = np.hstack([self.values, other.values])
        return Cloud.of(*values, counts=np.r_[self.counts, other.counts], keep=keep)

    def image(self) -> tuple[np.ndarray, tuple[float, ...]]:
        """Return the counts of the finite points on their grid, and its limits."""
        across, up = map(Grid.around, self.values[:2], _CELLS)
        image = np.zeros((up.size + 2, across.size + 2))
        np.add.at(image, (up.cells(self.values[1]), across.cells(self.values[0])), self.counts)
        return image[1:-1, 1:-1], (*across.limits, *up.limits)


def extent(values: np.ndarray) -> tuple[float, float]:
    """Return the least and greatest finite values, or zeros."""
    if not (values.size and np.isfinite(ends := (values.min(), values.max())).all()):
        finite = values[np.isfinite(values)]
        ends = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    return ends
