"""The negative binomial's theta, estimated by maximum likelihood along with the coefficients.

The coordinate is alpha = 1 / theta, in which the likelihood is smooth at the Poisson limit, 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core.basis import Basis
from jaxglm.core.logarithm import log
from jaxglm.core.observations import Observations
from jaxglm.pytree import first_true

_LEAP = 0.1  # A longer step in log(alpha) is taken alone, and the coefficients follow.
_SHIFT = 10  # From here on, Stirling's series is exact to rounding.
_FACTORS = np.poly(-np.arange(1.0, _SHIFT))
_STIRLING = (-1 / 12, 691 / 32760, -1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12)


class Slopes(NamedTuple):
    """The log likelihood's slope in alpha, its curvature, and the coefficients' score's slope."""

    score: Array
    information: Array
    cross: Array


def score(block: Observations, positions: Array, mu: Array, alpha: Array) -> Array:
    """Return the slope of the log likelihood in alpha.

    The usual difference of digamma functions loses all its digits as theta grows. Here each has had
    its logarithm and the next term of its expansion taken out, and what is left does not cancel.
    """
    y, weights = block.y, 1.0 if block.weights is None else block.weights
    unit = 1 / jnp.maximum(mu, 1)  # Keeps the derivative from squaring a huge mean.
    shrinkage = unit / (unit + alpha * (mu * unit))
    spread, gap = 1 + alpha * y, (y - mu) * shrinkage
    remainders = _remainder(alpha / weights / spread) / spread**2 - _remainder(alpha / weights)
    curve = _log_curvature(alpha * gap, spread * shrinkage)
    terms = gap**2 * curve - (y / (2 * spread) + remainders / weights) / weights
    total_weights = block.total_weights(positions)
    return jnp.where(total_weights > 0, total_weights * terms, 0).sum()


def measure(
    block: Observations, positions: Array, mu: Array, alpha: Array, eta_score: Array
) -> Slopes:
    slope, bend = jax.jvp(lambda a: score(block, positions, mu, a), (alpha,), (jnp.ones(()),))
    cross = jnp.where(eta_score == 0, 0, -eta_score * mu / (1 + alpha * mu))
    return Slopes(slope, -bend, block.X.transpose_times(cross))


def _log_curvature(z: Array, successor: Array) -> Array:
    """Return (z - log(1 + z)) / z ** 2, given 1 + z too."""
    series = jnp.polyval(1 / jnp.arange(13.0, 1, -1), -z)
    return jnp.where(jnp.abs(z) < 0.05, series, (z - log(successor)) / z**2)


def _remainder(u: Array) -> Array:
    """Return x ** 2 (digamma(x) - log(x) + 1 / (2 x)) at x = 1 / u."""
    x = 1 / u
    small = x < _SHIFT
    v = jnp.where(small, 1 / (x + _SHIFT), u)
    series = jnp.polyval(jnp.array(_STIRLING), v**2)
    steps = jnp.polyval(np.polyder(_FACTORS), x) / jnp.polyval(_FACTORS, x)  # Of 1 / (x + j).
    return jnp.where(small, x**2 * (series * v**2 - log(x * v) - (u + v) / 2 - steps), series)


class Theta(NamedTuple):
    """The search for alpha, by Newton's method on the profile likelihood.

    Attributes
    ----------
    step, radius
        The last change in alpha, and a limit on changes in log(alpha) that shrinks on turning back.
    information
        The observed information on alpha with the coefficients held fixed.
    vector
        Extends the basis by a last coordinate, alpha: the move of one standard error along the
        profile. It is zero at the Poisson limit.
    """

    alpha: Array
    step: Array
    radius: Array
    information: Array
    vector: Array

    @classmethod
    def at(cls, alpha: Array, width: int) -> "Theta":
        zero = jnp.zeros(())
        return cls(zero + alpha, zero, zero + 2, zero, jnp.zeros(width + 1))

    def follow(
        self, slopes: Slopes, basis: Basis, whitened: Array, expected: Array
    ) -> tuple["Theta", Array, Array]:
        """Take a step. Also return its decrement, infinite for a leap, and whether it is clear.

        The profile's slope is wrong by up to the coefficients' decrement, and a clear one dwarfs
        that. The `expected` information has no cross term: with the observed one it could be
        indefinite at the very optimum.
        """
        alpha, cross = self.alpha, jnp.where(expected, 0, basis.whiten(slopes.cross))
        slope, bend = slopes.score + cross @ whitened, slopes.information - cross @ cross
        radius = self.radius / jnp.where(slope * self.step < -1e-3, 2, 1)

        # Far above the optimum the likelihood is convex in alpha, and far below it in log(alpha).
        overshoots = alpha * bend + slope <= 0
        in_logs = jnp.where(overshoots, 0, jnp.maximum(alpha * bend - slope, 0))
        factor = jnp.exp(jnp.clip(slope / in_logs, -radius, radius))
        new = first_true(
            [(slope <= 0) & overshoots & (alpha * slope > -1e-2), alpha == 0],
            [0, slope / jnp.abs(bend)],
            alpha * factor,
        )
        step, free = new - alpha, (new > 0) & (bend > 0)
        vector = jnp.where(free, jnp.append(basis.unwhiten(cross), 1) / jnp.sqrt(bend), 0)
        # A step within a small part of a standard error is no leap, even from zero.
        leap = (jnp.abs(step) > _LEAP * alpha) & ~(free & (slope * step < 1e-6))
        # Newton's step and this one must both be short, for the search to end.
        size = jnp.maximum(slope**2 / jnp.abs(bend), step**2 * jnp.abs(bend))
        decrement = jnp.where(leap, jnp.inf, jnp.where(new > 0, size, 0))
        clear = 4 * whitened @ whitened < jnp.abs(alpha * slope)
        return Theta(new, step, radius, slopes.information, vector), decrement, clear

    @property
    def stride(self) -> Array:
        """The last step, as a multiple of `vector`."""
        return jnp.where(self.vector[-1] > 0, self.step / self.vector[-1], 0)
