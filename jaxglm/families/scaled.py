"""Numbers with a separate exponent, which follow a mean into tails where floats underflow."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxglm.pytree import PyTree

Number = Any  # A float, or a NumPy or JAX array.


class Scaled(PyTree):
    """The number ``factor * exp(exponent)``.

    A probit mean at eta = -45 is 1e-442, and so are its slope and variance, but the score is a
    ratio of these and quite ordinary. Keeping the exponents apart lets them cancel first. Unlike
    working in logarithms, it allows signs and takes no logarithm, the slowest step of a sweep.
    """

    factor: Number = 1.0
    exponent: Number = 0.0

    @property
    def value(self) -> Array:
        return self.factor * jnp.exp(self.exponent)

    def log(self) -> Array:
        return jnp.log(self.factor) + self.exponent

    def sqrt(self) -> "Scaled":
        return Scaled(jnp.sqrt(self.factor), self.exponent / 2)

    def __neg__(self) -> "Scaled":
        return Scaled(-self.factor, self.exponent)

    def __mul__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.factor * other.factor, self.exponent + other.exponent)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.factor / other.factor, self.exponent - other.exponent)

    def __pow__(self, power: Number) -> "Scaled":
        return Scaled(exponent=power * self.log())
