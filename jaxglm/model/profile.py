"""Confidence limits from the profile of the likelihood."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array

from jaxglm.core.observations import Observations
from jaxglm.errors import ConvergenceError, Infeasible
from jaxglm.model.refits import Refit, deviance_change
from jaxglm.model.wald import critical_value

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates


def profile_limits(fit: "Estimates", level: float, columns: list[int]) -> np.ndarray:
    fit.verify()
    cov, critical = fit.cov(), critical_value(fit, level)
    limits = np.full((len(fit.names), 2), np.nan)
    for j in columns:
        if np.isfinite(fit.coef[j]):
            profile = _Profile(fit, j, np.nan_to_num(cov[j] / cov[j, j]))
            limits[j] = [profile.reach(critical, fit.coef[j], side * fit.se[j]) for side in (-1, 1)]
        elif np.isinf(fit.coef[j]):
            profile = _Profile(fit, j, np.zeros(len(cov)))
            finite = profile.reach_from_infinity(critical, np.sign(fit.coef[j]))
            limits[j] = sorted([fit.coef[j], finite])
        elif not fit.aliased[j]:
            limits[j] = -np.inf, np.inf
    return limits


class _Profile:
    """The root of the scaled change in deviance, as one coefficient is held at a value."""

    def __init__(self, fit: "Estimates", column: int, path: np.ndarray) -> None:
        self.fit, self.column, self.path = fit, column, path
        self.unit = np.arange(len(path)) == column
        self.solved = fit.parameters.recode(fit.parameters.solved)
        self.largest = fit.reduce(lambda part: np.abs(part.combine(self.unit)).max(), max)

    def root(self, value: float) -> float:
        fit, start = self.fit, self.solved + self.path * (value - self.solved[self.column])
        shift = functools.partial(_shifted, self.column, value)
        try:
            refit = Refit(fit, fit.aliased | self.unit, shift, start)
        except Infeasible:
            return math.inf
        return math.sqrt(max(deviance_change(refit, fit), 0) / fit.dispersion)

    def reach(self, critical: float, start: float, se: float, at_start: float = 0.0) -> float:
        """Find where the root is critical, by secant steps kept inside a bracket."""
        low, high, last, at_last, t = 0.0, math.inf, 0.0, at_start, float(critical)
        furthest = 1e9 * (1 + abs(start)) * max(1, 1 / self.largest)
        for _ in range(200):
            root = self.root(start + t * se)
            low, high = (t, high) if root < critical else (low, t)
            rise = root - at_last
            slope = (t - last) / rise if 0 < abs(rise) < math.inf else math.nan
            new = t + (critical - root) * slope
            # A secant's error is less than the product of the last two, on so straight a profile.
            if abs((new - t) * (new - last)) < 1e-9 * t**2:
                return start + new * se
            if high - low < 1e-9 * max(t, 1):
                return start + low * se
            if low * abs(se) > max(furthest, 1e3 * abs(se)):
                return se * math.inf
            last, at_last = t, root
            t = new if low < new < min(high, 10 * t) else min((low + high) / 2, 10 * t)
        raise ConvergenceError(
            f"The profile of {self.fit.names[self.column]} is not monotone. Use Wald intervals."
        )

    def reach_from_infinity(self, critical: float, sign: float) -> float:
        """Find the one finite limit of a coefficient that diverges."""
        step = sign / self.largest
        for start in step * (2.0 ** np.arange(60) - 1):
            if (root := self.root(start)) < critical:
                return self.reach(critical, start, -step, root)
        raise ConvergenceError(f"The profile of {self.fit.names[self.column]} has no finite limit.")


def _shifted(column: int, value: float, piece: Any) -> Observations:
    """Add a multiple of a column to the offset."""
    coef = piece.padded(value * (np.arange(piece.columns) == column))
    return piece.arrays._replace(offset=piece.map(_linear_predictor, coef)[1])


def _linear_predictor(block: Observations, positions: Array, coef: Array) -> tuple[None, Array]:
    return None, block.linear_predictor(coef)
