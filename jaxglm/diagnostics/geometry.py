"""The geometry of Nelder's (1990) plot: its axis, and the curves on which residuals must lie."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from jaxglm.data.arrays import all_whole
from jaxglm.diagnostics.pointwise import information_scale, residuals
from jaxglm.families import Family
from jaxglm.families.domain import Domain

_MARGIN = 0.07


class Axis(NamedTuple):
    """A fine grid of means, and their places on the constant-information scale."""

    mu: np.ndarray
    scale: np.ndarray

    @classmethod
    def around(cls, family: Family, low: float, high: float) -> "Axis":
        """Cover the means from `low` to `high`, with a margin as far as the domain allows."""
        domain = family.variance.domain
        if math.isclose(low, high, rel_tol=1e-9):
            spread = min(low - domain.low, domain.high - high, abs(low) or 1) / 4 or 0.25
            low, high = max(low - spread, domain.low), min(high + spread, domain.high)
        reach = high - low
        outer = (
            max(low - reach, domain.low + (low - domain.low) * 1e-6 if domain.has_low else -np.inf),
            min(
                high + 9 * reach,
                domain.high - (domain.high - high) * 1e-6 if domain.has_high else np.inf,
            ),
        )
        mu = _grid(domain, *outer)
        scale, (left, right) = information_scale(family, mu), information_scale(family, [low, high])
        left, right = np.clip([left, right], scale[0], scale[-1])
        margin = _MARGIN * (right - left)
        limits = np.interp([left - margin, right + margin], scale, mu)
        mu = _grid(domain, min(limits[0], low), max(limits[1], high))
        return cls(mu, information_scale(family, mu))

    def ticks(self) -> np.ndarray:
        """Return round means that are about evenly spaced on the scale."""
        return round_values(self.mu, self.scale, 11)


def _grid(domain: Domain, low: float, high: float) -> np.ndarray:
    """Return means inside the domain, even in mu and in the log of the distance from each end."""
    points = [np.linspace(low, high, 300)]
    for end, inward in [(domain.low, 1), (domain.high, -1)]:
        if math.isfinite(end):
            near, far = sorted(np.abs([low - end, high - end]))
            points.append(end + inward * np.geomspace(near or 1e-12 * far, far, 300))
    grid = np.unique(points)
    return grid[domain.contains(grid)]


def round_values(
    values: np.ndarray, places: np.ndarray, count: int, *, whole: bool = False
) -> np.ndarray:
    """Choose round numbers from a grid's range, roundest first, at least 1 / count of it apart."""
    edges = np.interp(np.linspace(places[0], places[-1], 4 * count + 1), places, values)
    found = {_roundest(*window) for window in itertools.pairwise(edges)}
    chosen: dict[float, float] = {}
    most_digits = 1
    for (digits, _), value in sorted(found):
        if digits > most_digits and len(chosen) >= 5:
            break
        most_digits = digits
        place = np.interp(value, values, places)
        apart = all(abs(place - other) > np.ptp(places) / count for other in chosen.values())
        if apart and (value.is_integer() or not whole):
            chosen[value] = place
    return np.sort(list(chosen))


def _roundest(low: float, high: float) -> tuple[tuple[int, int], float]:
    """Return a rank, which is lower for rounder numbers, and the roundest number in a range."""
    if low <= 0 <= high:
        return (0, 0), 0.0
    top = math.ceil(math.log10(max(abs(low), abs(high))))
    for power, step in itertools.product(range(top, top - 17, -1), (5, 1)):
        digits = step * round((low + high) / 2 / (step * 10.0**power))
        if low <= (value := float(f"{digits}e{power}")) <= high:
            break
    return (len(str(abs(digits))), {1: 0, 5: 1, 2: 2}.get(abs(digits), 3 + (step == 1))), value


def contour_levels(
    family: Family, y: np.ndarray, counts: np.ndarray, mu: float, kind: str
) -> np.ndarray:
    """Choose responses whose contours are well spread where the mean is `mu`."""
    if len(few := np.unique(y)) <= 6:
        return few
    domain = family.variance.domain
    ends = [end for end in domain if math.isfinite(end) and family.allows_ends]
    inner = domain.contains(y)
    grid = _grid(domain, y.min(initial=np.inf, where=inner), y.max(initial=-np.inf, where=inner))
    heights = residuals(family, grid, mu, kind="response" if kind == "working" else kind)
    # Spend most of the levels where most of the rows are.
    bulk = np.interp(
        np.quantile(y, [0.05, 0.95], weights=counts, method="inverted_cdf"), grid, heights
    )
    heights = np.arcsinh(heights / (np.abs(bulk).max() or 1))
    levels = round_values(grid, heights, 9, whole=all_whole(few))
    return np.unique([*ends, *levels])
