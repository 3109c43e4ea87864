"""Cleveland's (1979) local linear smoother, in time linear in the number of rows.

There are no robustness steps: they would discard the rare events that a count model is about.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.errors import InputError

_POINTS, _BINS = 120, 8192


class Smooth(NamedTuple):
    x: np.ndarray
    value: np.ndarray
    se: np.ndarray


def smooth(
    x: np.ndarray,
    y: np.ndarray,
    *,
    span: float = 2 / 3,
    variances: ArrayLike = 1.0,
    weights: ArrayLike = 1.0,
    frequencies: ArrayLike = 1.0,
) -> Smooth:
    """Fit a line near each of a grid of points, to the nearest `span` of the rows.

    Rows count by their weights and by the tricube of their distance. Above 8,192 rows, those in one
    of as many equal bins are taken to share its mean x.
    """
    if not 0 < span <= 1:
        raise InputError(f"span is a share of the rows, above 0 and at most 1, not {span!r}.")
    low, high = x.min(), x.max()
    counts = np.asarray(frequencies, dtype=float)
    masses = counts * weights
    cells = np.arange(len(x))
    if len(x) > _BINS:
        cells = ((x - low) * (_BINS / (high - low or 1))).astype(np.intp)
    sizes = np.bincount(cells)

    def total(factor: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        if factor.ndim == 0:  # The usual case, which can save a pass over the rows.
            sums = factor * (sizes if values is None else np.bincount(cells, values))
        else:
            sums = np.bincount(cells, factor if values is None else factor * values)
        return sums[sizes > 0]

    places = total(np.ones(()), x) / total(np.ones(()))
    count, mass, sums = total(counts), total(masses), total(masses, y)
    noise = total(np.asarray(masses * weights * variances))

    grid = np.linspace(low, high, _POINTS) if len(np.unique(places)) > 10 else np.unique(places)
    offsets = places - grid[:, None]
    kernel = _tricube(np.abs(offsets), count, max(int(span * count.sum() + 1e-10), 2))
    kernel /= (kernel @ mass)[:, None]
    centre = (kernel * offsets) @ mass
    offsets -= centre[:, None]
    spread = (kernel * offsets**2) @ mass
    slope = np.divide(centre, spread, out=0 * centre, where=spread > 1e-20 * (high - low) ** 2)
    kernel *= 1 - slope[:, None] * offsets
    return Smooth(grid, kernel @ sums, np.sqrt(kernel**2 @ noise))


def _tricube(distances: np.ndarray, count: np.ndarray, neighbours: int) -> np.ndarray:
    """Return weights that fall to zero at the last of so many neighbours, or just take in ties."""
    order = np.argsort(distances, axis=1)
    last = (np.cumsum(count[order], axis=1) < min(neighbours, count.sum())).sum(axis=1)
    radius = np.take_along_axis(distances, order, 1)[np.arange(len(order)), last][:, None]
    nearest = distances.min(axis=1, keepdims=True)
    ratio = np.minimum(distances / np.maximum(radius, 1e-300), 1)
    return np.where(radius > nearest, (1 - ratio**3) ** 3, distances == nearest)
