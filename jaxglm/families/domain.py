"""The interval in which means lie, and means described by their distances from its ends."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxglm.families.scaled import Number, Scaled
from jaxglm.pytree import PyTree, select, static


class Domain(NamedTuple):
    """An open interval. Either end may be infinite."""

    low: float
    high: float

    @property
    def has_low(self) -> bool:
        return self.low > -math.inf

    @property
    def has_high(self) -> bool:
        return self.high < math.inf

    def __str__(self) -> str:
        return f"({self.low:g}, {self.high:g})"

    def __and__(self, other: "Domain") -> "Domain":
        return Domain(max(self.low, other.low), min(self.high, other.high))

    @property
    def inner(self) -> float:
        """Some point inside."""
        if self.has_low and self.has_high:
            return (self.low + self.high) / 2
        return self.low + 1 if self.has_low else self.high - 1 if self.has_high else 0.0

    def contains(self, values: Number) -> Number:
        return (self.low < values) & (values < self.high)

    def mean(self, mu: Number) -> "Mean":
        """Describe a mean that is given as a plain number."""
        return Mean(self, mu, Scaled(mu - self.low), Scaled(self.high - mu), Scaled())

    def chart(self, t: Number) -> "Mean":
        """Map the whole line onto the domain, nearing each finite end exponentially.

        In these coordinates a variance that vanishes like a power has no singularity.
        """
        far = Scaled(math.inf)
        if self.has_low and self.has_high:
            width = Scaled(self.high - self.low)
            share, rest = logistic(t)
            above = width * share
            return Mean(self, self.low + above.value, above, width * rest, above * rest)
        if self.has_low:
            above = Scaled(exponent=t)
            return Mean(self, self.low + above.value, above, far, above)
        if self.has_high:
            below = Scaled(exponent=-t)
            return Mean(self, self.high - below.value, far, below, below)
        return Mean(self, jnp.sinh(t), far, far, Scaled(jnp.cosh(t)))


REAL = Domain(-math.inf, math.inf)
POSITIVE = Domain(0.0, math.inf)
UNIT = Domain(0.0, 1.0)


def logistic(t: Array) -> tuple[Scaled, Scaled]:
    """Return 1 / (1 + exp(-t)) and its complement."""
    up, down = jnp.where(t < 0, t, 0), jnp.where(t < 0, 0, -t)
    factor = 1 / (jnp.exp(up) + jnp.exp(down))
    return Scaled(factor, up), Scaled(factor, down)


def _plus_change(number: Scaled, y: Array) -> Scaled:
    """Return the same number, but with a derivative of 1 in y."""
    return Scaled(number.factor + _zero(y, jnp.asarray(number.exponent, float)), number.exponent)


@jax.custom_jvp
def _zero(y: Array, exponent: Array) -> Array:
    return jnp.zeros(jnp.broadcast_shapes(jnp.shape(y), exponent.shape))


@functools.partial(_zero.defjvp, symbolic_zeros=True)
def _zero_slope(arguments: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    zero, still = _zero(*arguments), isinstance(tangents[0], SymbolicZero)
    return zero, jnp.zeros_like(zero) if still else tangents[0] * jnp.exp(-arguments[1])


class Mean(PyTree):
    """A mean mu, with what rounding it to a float would lose.

    Attributes
    ----------
    above, below
        mu - low and high - mu, accurate however small they are.
    slope
        The derivative of mu with respect to the coordinate that gave it, usually eta.
    """

    domain: Domain = static()
    value: Array
    above: Scaled
    below: Scaled
    slope: Scaled

    def coordinate(self) -> Array:
        """Invert `Domain.chart`."""
        if self.domain.has_low and self.domain.has_high:
            return (self.above / self.below).log()
        if self.domain.has_low:
            return self.above.log()
        return -self.below.log() if self.domain.has_high else jnp.arcsinh(self.value)

    def room(self) -> Scaled:
        """Return the distance to zero or to an end, whichever is least: mu is accurate to that."""
        room = self.above if self.domain.low == 0 else Scaled(jnp.abs(self.value))
        if self.domain.has_low and self.domain.low != 0:
            room = select(self.above.value < room.value, self.above, room)
        if self.domain.has_high:
            room = select(self.below.value <= room.value, self.below, room)
        return room

    def difference(self, y: Array) -> Array:
        """Return y - mu, measured from an end of the domain where that is more accurate."""
        (low, high), size = self.domain, jnp.abs(self.value)
        difference = y - self.value
        if self.domain.has_low and low != 0:
            difference = jnp.where(self.above.value < size, y - low - self.above.value, difference)
        if self.domain.has_high and high != 0:
            difference = jnp.where(self.below.value < size, y - high + self.below.value, difference)
        return difference

    def gap(self, y: Array) -> Scaled:
        """Return y - mu in a form that cannot underflow when y is on an end."""
        (low, high), gap = self.domain, Scaled(self.difference(y))
        if self.domain.has_low:
            gap = select(y == low, _plus_change(-self.above, y), gap)
        if self.domain.has_high:
            gap = select(y == high, _plus_change(self.below, y), gap)
        return gap

    def shifted(self, distance: Array) -> "Mean":
        above, below = Scaled(self.above.value + distance), Scaled(self.below.value - distance)
        return self.replace(value=self.value + distance, above=above, below=below)
