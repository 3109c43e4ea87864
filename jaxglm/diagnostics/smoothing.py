"""Cleveland's (1979) local linear smoother, in time linear in the number of rows.

There are no robustness steps: they would discard the rare events that a count model is about.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxglm.diagnostics.cloud import Grid
from jaxglm.errors import InputError

_POINTS, _BINS = 120, 8192


class Smooth(NamedTuple):
    x: np.ndarray
    value: np.ndarray
    se: np.ndarray


class Bins(NamedTuple):
    """What a smooth needs of the rows. Above 8,192, those in a narrow bin share its mean x.

    `sums` has a column for each bin. Its rows sum 1, the frequencies, the weights, the weighted
    variances, and then each weighted y.
    """

    x: np.ndarray
    sums: np.ndarray
    ends: tuple[float, float]

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        *,
        variances: Any = 1.0,
        weights: Any = 1.0,
        frequencies: Any = 1.0,
    ) -> "Bins":
        """`y` may have a row for each of several sets of responses."""
        masses = frequencies * weights
        terms = [1.0, frequencies, masses, masses * weights * variances, *np.atleast_2d(masses * y)]
        return cls._gather(x, terms, (x.min(), x.max()))

    def merge(self, other: "Bins") -> "Bins":
        ends = min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])
        return self._gather(np.r_[self.x, other.x], list(np.hstack([self.sums, other.sums])), ends)

    @classmethod
    def _gather(cls, x: np.ndarray, terms: list[Any], ends: tuple[float, float]) -> "Bins":
        cells = Grid.around(x, _BINS).cells(x) if len(x) > _BINS else np.arange(len(x))
        sizes = np.bincount(cells)
        # A term is usually one number, which saves a pass over the rows.
        sums = np.array(
            [np.bincount(cells, t) if np.ndim(t) else t * sizes for t in (x * terms[0], *terms)]
        )
        sums = sums[:, sizes > 0]
        return cls(sums[0] / sums[1], sums[1:], ends)

    def smooth(self, span: float, limits: tuple[float, float] = (-np.inf, np.inf)) -> Smooth:
        """Fit a line near each of a grid of points, to the nearest `span` of the rows.

        Rows count by their weights and by the tricube of their distance. Any beyond the limits are
        put on them. The values have a row for each set of responses.
        """
        if not 0 < span <= 1:
            raise InputError(f"span is a share of the rows, above 0 and at most 1, not {span!r}.")
        places, (low, high) = np.clip(self.x, *limits), np.clip(self.ends, *limits)
        (_, count, mass, noise), sums = self.sums[:4], self.sums[4:]
        grid = np.linspace(low, high, _POINTS) if len(np.unique(places)) > 10 else np.unique(places)
        offsets = places - grid[:, None]
        kernel = _tricube(np.abs(offsets), count, max(int(span * count.sum() + 1e-10), 2))
        kernel /= (kernel @ mass)[:, None]
        centre = (kernel * offsets) @ mass
        offsets -= centre[:, None]
        spread = (kernel * offsets**2) @ mass
        slope = np.divide(centre, spread, out=0 * centre, where=spread > 1e-20 * (high - low) ** 2)
        kernel *= 1 - slope[:, None] * offsets
        return Smooth(grid, sums @ kernel.T, np.sqrt(kernel**2 @ noise))


def _tricube(distances: np.ndarray, count: np.ndarray, neighbours: int) -> np.ndarray:
    """Return weights that fall to zero at the last of so many neighbours, or just take in ties."""
    order = np.argsort(distances, axis=1)
    last = (np.cumsum(count[order], axis=1) < min(neighbours, count.sum())).sum(axis=1)
    radius = np.take_along_axis(distances, order, 1)[np.arange(len(order)), last][:, None]
    nearest = distances.min(axis=1, keepdims=True)
    ratio = np.minimum(distances / np.maximum(radius, 1e-300), 1)
    return np.where(radius > nearest, (1 - ratio**3) ** 3, distances == nearest)
