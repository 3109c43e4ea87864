"""Which families have a distribution, and the likelihood of a fit."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxglm import families
from jaxglm.core.observations import Observations
from jaxglm.data.arrays import used_rows
from jaxglm.data.source import Source, across, plain
from jaxglm.distributions import laws, tweedie
from jaxglm.errors import InputError
from jaxglm.families import Family


def _negative_binomial(theta: Any) -> laws.Law:
    if np.ndim(theta):
        return laws.NegativeBinomial(across(np.minimum(theta, laws.HUGE_THETA)))
    return laws.NegativeBinomial(theta) if theta < math.inf else laws.Poisson()


def _tweedie(power: float) -> laws.Law | None:
    general = tweedie.CompoundPoisson if power < 2 else tweedie.TiltedStable
    named: dict[float, type[tweedie.PowerLaw]] = {2: tweedie.Gamma, 3: tweedie.InverseGaussian}
    return named.get(power, general)(power) if power > 1 else None


_LAWS: dict[type[Family], Callable[..., laws.Law | None]] = {
    families.Gaussian: laws.Normal,
    families.Poisson: laws.Poisson,
    families.Binomial: laws.Binomial,
    families.NegativeBinomial: _negative_binomial,
    families.Gamma: lambda: _tweedie(2),
    families.InverseGaussian: lambda: _tweedie(3),
    families.Tweedie: _tweedie,
}


def law_of(family: Family) -> laws.Law | None:
    return _LAWS[type(family)](**family.parameters) if type(family) in _LAWS else None


def require_law(family: Family) -> laws.Law:
    if (law := law_of(family)) is None:
        raise InputError(
            f"{family!r} gives a mean and a variance but no distribution, so it has no density, "
            "likelihood or samples. Use a family that has one."
        )
    return law


def is_proper(law: laws.Law, data: Observations) -> Any:
    """Return whether every response that has weight is possible."""
    w = np.ones(()) if data.weights is None else data.weights
    return (law.supports(data.y, w) | ~used_rows(data._replace(limit=None))).all(axis=-1)


class Likelihood(NamedTuple):
    """The greatest log likelihood over the dispersion, and whether the responses are possible."""

    value: Any
    dispersion: Any
    proper: Any

    @classmethod
    def of(cls, family: Family, rows: Source, deviance: Any) -> "Likelihood":
        law = require_law(family)
        peaks = rows.reduce(
            lambda piece: _Peaks.of(law, jax.tree.map(np.float64, piece.vectors())), _Peaks.merge
        )
        if family.fixed_dispersion:
            value, dispersion = peaks.constant - deviance / 2, np.ones(rows.shape)
        else:
            exact = np.equal(deviance, 0)
            value, dispersion = peaks.maximize(np.where(exact, 1, deviance))
            value, dispersion = np.where(exact, np.inf, value), np.where(exact, 0, dispersion)
        return cls(plain(value), plain(dispersion), plain(peaks.proper))


class _Peaks(NamedTuple):
    """All that a likelihood needs of the responses, in a size that does not grow with their number.

    At mu = y it is ``constant + sum(masses * law.unit_peak(exp(points) / dispersion))``.
    """

    law: laws.Law
    n_obs: np.ndarray
    proper: Any
    constant: np.ndarray
    points: np.ndarray
    masses: np.ndarray

    @classmethod
    def of(cls, law: laws.Law, data: Observations) -> "_Peaks":
        w, copies = (1.0 if values is None else values for values in data[2:4])
        used = np.broadcast_to((w > 0) & (copies > 0), data.y.shape)
        y, w, copies = np.where(used, data.y, 1), np.where(used, w, 1), used * copies
        if law.discrete:
            rest, points, masses = law.peak(y, w), y[..., :0], y[..., :0]
        else:
            rest, points = law.split_peak(y, w)
            points, masses = _condense(law, points, copies * ~np.isnan(points))
        proper = is_proper(law, data)
        return cls(law, copies.sum(axis=-1), proper, (copies * rest).sum(axis=-1), points, masses)

    def merge(self, other: "_Peaks") -> "_Peaks":
        points, masses = np.r_[self.points, other.points], np.r_[self.masses, other.masses]
        sums = self.n_obs + other.n_obs, self.proper & other.proper, self.constant + other.constant
        return _Peaks(self.law, *sums, *_condense(self.law, points, masses))

    def maximize(self, deviance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take Newton steps in log(dispersion), from the best of a grid as fine as any ripple."""

        def heights(logs: np.ndarray) -> np.ndarray:
            w = np.exp(self.points - across(logs))
            peaks = self.law.unit_peak(w.ravel()).reshape(w.shape)
            return (self.masses * peaks).sum(axis=-1) - deviance * np.exp(-logs) / 2

        grid, radius = np.linspace(-1.5, 1.5, 2 * int(self.law.ripple) + 3, retstep=True)
        at, h = np.log(deviance / self.n_obs), 1e-4 * radius
        at = at + grid[np.argmax([heights(at + shift) for shift in grid], axis=0)]
        for _ in range(100):
            below, here, above = heights(np.add.outer([-h, 0, h], at))
            slope, bend = (above - below) / (2 * h), (2 * here - above - below) / h**2
            step = slope / np.maximum(bend, np.abs(slope) * 2 / radius + 1e-300)
            at = at + step
            if not (np.abs(step) > h / 10).any():
                break
        return self.constant + here + slope * step / 2, np.exp(at)


def _condense(law: laws.Law, points: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Move masses onto a grid, if it is smaller, so that sums of any cubic stay the same."""
    if not points.size:
        return points, masses
    step = 0.01 / (1 + law.ripple)
    low = np.nan_to_num(points.min(-1, keepdims=True, where=masses != 0, initial=np.inf), posinf=0)
    points = np.where(masses != 0, points, low)
    if (points == low).all():
        return low, masses.sum(axis=-1, keepdims=True)
    first = np.floor(low / step)
    t, cells = np.modf(points / step - first)
    if (size := int(cells.max()) + 4) > points.shape[-1]:
        return points, masses
    cells = (cells + size * np.arange(low.size).reshape(low.shape)).astype(int).ravel()
    lagrange = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True))
    moments = [np.bincount(cells, (masses * t**k).ravel(), size * low.size) for k in range(4)]
    grid = np.sum([np.roll(shares, shift) for shift, shares in enumerate(lagrange.T @ moments)], 0)
    return step * (first + np.arange(size) - 1), grid.reshape(*low.shape[:-1], size)
