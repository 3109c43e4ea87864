"""Variance functions: what follows from any V, and closed forms for the classical ones."""

import math
from typing import ClassVar, final

import jax.numpy as jnp
from jax import Array, lax

from jaxglm.families.domain import POSITIVE, REAL, UNIT, Domain, Mean
from jaxglm.families.links import Cloglog, Identity, Link, Log, Logit, Loglog, Probit
from jaxglm.families.quadrature import integrate
from jaxglm.families.scaled import Number, Scaled
from jaxglm.precision import ByPrecision
from jaxglm.pytree import PyTree, anywhere, select

# Within this relative distance of mu, y - mu would cancel in the deviance's usual forms.
_NEAR = ByPrecision(1e-4, 2e-2)
_DEEP, _HUGE = ByPrecision(600, 70), ByPrecision(1e100, 1e15)
# The two-point Gauss rule on (0, 1) for the weight function 2 (1 - s).
_NODES = (0.4 - math.sqrt(6) / 10, 0.4 + math.sqrt(6) / 10)
_WEIGHTS = (0.5 + math.sqrt(6) / 18, 0.5 - math.sqrt(6) / 18)
_KNOTS = tuple(map(float, range(-7, 8, 2)))


class Variance(PyTree):
    """A variance function V on a domain.

    A subclass needs only `domain` and `__call__`. It may replace `scale` and `_deviance`, which
    integrate V numerically, with closed forms.
    """

    canonical_link: ClassVar[type[Link] | None] = None
    stabilizing_link: ClassVar[type[Link] | None] = None
    concave_links: ClassVar[tuple[type[Link], ...]] = ()  # Others than the canonical.

    @property
    def domain(self) -> Domain:
        return POSITIVE

    def __call__(self, mean: Mean) -> Scaled:
        raise NotImplementedError

    def score(self, y: Array, mean: Mean) -> Scaled:
        """Return the slope of the log quasi-likelihood in the mean's coordinate."""
        return mean.gap(y) * (mean.slope / self(mean))

    def information(self, mean: Mean) -> Scaled:
        """Return the variance of the score at unit dispersion."""
        return mean.slope * (mean.slope / self(mean))

    def deviance_residual(self, y: Array, mean: Mean) -> Array:
        """Return sign(y - mu) sqrt(d), where d = 2 * integral from mu to y of (y - u) / V(u) du."""
        gap, near = self._gap(y, mean)
        # Next to mu, d / (y - mu)^2 is a weighted mean of 1 / V, which is smooth through y = mu.
        first, second = (1 / self(mean.shifted(s * jnp.where(near, gap, 0))).value for s in _NODES)
        near &= jnp.abs(second - first) < 10 * _NEAR() * first
        precision = _WEIGHTS[0] * first + _WEIGHTS[1] * second
        root = jnp.sqrt(jnp.where(near, precision, self._deviance(y, mean, ~near)))
        return root * jnp.where(near, gap, jnp.sign(gap))

    def anscombe_residual(self, y: Array, mean: Mean) -> Array:
        """Return the integral of V ** (-1 / 3) from mu to y, over V(mu) ** (1 / 6)."""

        def integrand(t: Array) -> tuple[Number, Scaled]:
            point = self.domain.chart(t)
            return 1.0, point.slope * self(point) ** (-1 / 3)

        (gap, near), start = self._gap(y, mean), mean.coordinate()
        far = integrate(integrand, start, jnp.where(near, start, self.domain.mean(y).coordinate()))
        shifts = (0.5 + side / math.sqrt(12) for side in (-1, 1))
        heights = (
            (self(mean.shifted(s * jnp.where(near, gap, 0))) ** (-1 / 3)).value for s in shifts
        )
        return jnp.where(near, gap * sum(heights) / 2, far) * (self(mean) ** (-1 / 6)).value

    def _gap(self, y: Array, mean: Mean) -> tuple[Array, Array]:
        """Return y - mu, and whether it is so small that two points of V span it."""
        gap, reach = mean.difference(y), jnp.minimum(mean.above.value, mean.below.value)
        reach = jnp.abs(mean.value) if self.domain == REAL else reach
        return gap, jnp.abs(gap) <= _NEAR() * reach

    def scale(self, mean: Mean) -> Array:
        """Return the integral of V ** -0.5, from the domain's lower end if it converges there."""

        def integrand(t: Array) -> tuple[Number, Scaled]:
            return 1.0, self.information(self.domain.chart(t)).sqrt()

        t, centre = mean.coordinate(), jnp.zeros(1)
        if not self.domain.has_low:
            return integrate(integrand, jnp.zeros_like(t), t)
        up_to_centre = -integrate(integrand, centre, centre - jnp.inf)
        converges = jnp.isfinite(up_to_centre)
        downward = converges & (t < 0)
        part = integrate(integrand, jnp.where(downward, t, 0), jnp.where(downward, -jnp.inf, t))
        return jnp.where(downward, -part, part + jnp.where(converges, up_to_centre, 0))

    def _deviance(self, y: Array, mean: Mean, wanted: Array) -> Array:
        """Return d for y not next to mu. Rows that are not `wanted` may have any value."""

        def integral(y: Array, start: Array, stop: Array) -> Array:
            def integrand(t: Array) -> tuple[Number, Scaled]:
                point, inner = self.domain.chart(t), self.domain.contains(y)[None]
                gap = point.gap(y[None])
                size = Scaled(jnp.where(inner, 1, jnp.abs(gap.factor)), gap.exponent)
                smooth = jnp.where(inner, gap.factor, jnp.sign(gap.factor))
                return smooth, size * point.slope / self(point)

            return 2 * integrate(integrand, start, stop)

        start = mean.coordinate()
        stop = jnp.where(wanted, self.domain.mean(y).coordinate(), start)
        if self.domain == REAL:
            return integral(y, start, stop)
        # Many rows have y on an end, and the way there is long. So it is integrated once from each
        # of a few knots, and those rows go only as far as the next knot.
        ends = [
            (end, limit) for end, limit in zip(self.domain, REAL, strict=True) if math.isfinite(end)
        ]
        ys, limits = jnp.repeat(jnp.array(ends).T, len(_KNOTS), axis=1)
        table = integral(ys, jnp.tile(jnp.array(_KNOTS), len(ends)), limits).reshape(len(ends), -1)
        place = (start - _KNOTS[0]) / (_KNOTS[1] - _KNOTS[0])
        knot = jnp.where(stop > 0, jnp.ceil(place), jnp.floor(place)).astype(int)
        joins = jnp.isinf(stop) & (knot >= 0) & (knot < len(_KNOTS))
        rest = jnp.where(joins, jnp.where(stop > 0, table[-1][knot], table[0][knot]), 0)
        return integral(y, start, jnp.where(joins, jnp.array(_KNOTS)[knot], stop)) + rest


def _log_ratio(y: Array, mu: Scaled, gap: Array) -> Array:
    """Return log(y / mu) to full relative precision, given y - mu. It is zero where y = 0."""
    tiny = mu.exponent < -_DEEP()  # Further down, mu would underflow.
    smaller = jnp.where(gap > 0, jnp.where(tiny, mu.factor * math.exp(-_DEEP()), mu.value), y)
    excess = jnp.where(gap > 0, gap, -gap) / jnp.where(y > 0, smaller, 1)
    size = jnp.log1p(excess)
    return jnp.where(
        y > 0, jnp.where(gap > 0, size, -size) - jnp.where(tiny, mu.exponent + _DEEP(), 0), 0
    )


def _poisson_deviance(y: Array, mu: Scaled, gap: Array) -> Array:
    return 2 * (y * _log_ratio(y, mu, gap) - gap)


@final
class ConstantVariance(Variance):
    """V = 1."""

    domain = REAL
    canonical_link = stabilizing_link = Identity

    def __call__(self, mean: Mean) -> Scaled:
        return Scaled()

    def deviance_residual(self, y: Array, mean: Mean) -> Array:
        return y - mean.value

    def scale(self, mean: Mean) -> Array:
        return mean.value


@final
class PoissonVariance(Variance):
    """V = mu."""

    canonical_link = Log

    def __call__(self, mean: Mean) -> Scaled:
        return mean.above

    def scale(self, mean: Mean) -> Array:
        return 2 * mean.above.sqrt().value

    def _deviance(self, y: Array, mean: Mean, wanted: Array) -> Array:
        return _poisson_deviance(y, mean.above, y - mean.value)


@final
class BinomialVariance(Variance):
    """V = mu (1 - mu)."""

    domain = UNIT
    canonical_link = Logit
    concave_links = (Probit, Cloglog, Loglog)

    def __call__(self, mean: Mean) -> Scaled:
        return mean.above * mean.below

    def scale(self, mean: Mean) -> Array:
        return 2 * jnp.arctan2(mean.above.sqrt().value, mean.below.sqrt().value)

    def _deviance(self, y: Array, mean: Mean, wanted: Array) -> Array:
        gap = mean.difference(y)

        def general() -> Array:
            successes = _poisson_deviance(y, mean.above, gap)
            return successes + _poisson_deviance(1 - y, mean.below, -gap)

        def binary() -> Array:  # One logarithm instead of two.
            chance = select(y > 0, mean.above, mean.below)
            return 2 * _log_ratio(jnp.ones_like(y), chance, jnp.abs(gap))

        return lax.cond(anywhere(((y != 0) & (y != 1) & wanted).any()), general, binary)


@final
class GammaVariance(Variance):
    """V = mu ** 2."""

    stabilizing_link = Log
    concave_links = (Log,)

    def __call__(self, mean: Mean) -> Scaled:
        return mean.above * mean.above

    def scale(self, mean: Mean) -> Array:
        return mean.above.log()

    def _deviance(self, y: Array, mean: Mean, wanted: Array) -> Array:
        gap = y - mean.value
        return 2 * (gap / mean.value - _log_ratio(y, mean.above, gap))


@final
class InverseGaussianVariance(Variance):
    """V = mu ** 3."""

    def __call__(self, mean: Mean) -> Scaled:
        return mean.above * mean.above * mean.above

    def deviance_residual(self, y: Array, mean: Mean) -> Array:
        return (y - mean.value) / (mean.value * jnp.sqrt(y))

    def scale(self, mean: Mean) -> Array:
        return -2 / mean.above.sqrt().value


@final
class PowerVariance(Variance):
    """V = mu ** power."""

    power: Number

    def __call__(self, mean: Mean) -> Scaled:
        return mean.above**self.power

    def scale(self, mean: Mean) -> Array:
        k = 1 - self.power / 2
        return jnp.where(k == 0, mean.above.log(), (mean.above**k).value / jnp.where(k == 0, 1, k))

    def _deviance(self, y: Array, mean: Mean, wanted: Array) -> Array:
        log_ratio = _log_ratio(y, mean.above, y - mean.value)

        def growth(k: Array) -> Array:
            """((y / mu) ** k - 1) / k, which passes smoothly through the powers 1 and 2."""
            return jnp.where(k == 0, log_ratio, jnp.expm1(k * log_ratio) / jnp.where(k == 0, 1, k))

        positive = jnp.exp(log_ratio) * growth(1 - self.power) - growth(2 - self.power)
        at_zero = 1 / jnp.maximum(2 - self.power, 0)
        return 2 * (mean.above ** (2 - self.power)).value * jnp.where(y > 0, positive, at_zero)


@final
class NegativeBinomialVariance(Variance):
    """V = mu + mu ** 2 / theta, which is the Poisson variance at theta = inf."""

    theta: Number
    concave_links = (Log,)

    def __call__(self, mean: Mean) -> Scaled:
        excess = mean.value / self.theta
        # With a small theta, real optima have means whose squares overflow.
        huge = Scaled(mean.above.factor / self.theta, mean.above.exponent)
        return mean.above * select(excess > _HUGE(), huge, Scaled(1 + excess))

    def scale(self, mean: Mean) -> Array:
        root = jnp.sqrt(jnp.minimum(self.theta, _HUGE()))
        return 2 * root * jnp.arcsinh(mean.above.sqrt().value / root)

    def _deviance(self, y: Array, mean: Mean, wanted: Array) -> Array:
        # This is the binomial deviance of y successes in y + theta trials. Its two terms are
        # positive, while those of the usual form cancel when theta is small.
        theta = jnp.minimum(self.theta, _HUGE())
        share = theta / (mean.value + theta)
        trials, gap = Scaled((y + theta) / (mean.value + theta)), (y - mean.value) * share
        successes = _poisson_deviance(y, mean.above * trials, gap)
        return successes + _poisson_deviance(theta, Scaled(theta) * trials, -gap)
