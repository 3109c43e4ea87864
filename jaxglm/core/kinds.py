"""Residuals as functions of a response and its mean. None contains the dispersion."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxglm.families import Family
from jaxglm.families.domain import Mean

Residual = Callable[[Family, Array, Mean, Array], Array]


def response(family: Family, y: Array, mean: Mean, weights: Array) -> Array:
    """y - mu."""
    return mean.difference(y)


def working(family: Family, y: Array, mean: Mean, weights: Array) -> Array:
    """(y - mu) g'(mu)."""
    return (mean.gap(y) / mean.slope).value


def pearson(family: Family, y: Array, mean: Mean, weights: Array) -> Array:
    """(y - mu) sqrt(w / V(mu))."""
    return _weigh((mean.gap(y) / family.variance(mean).sqrt()).value, weights)


def deviance(family: Family, y: Array, mean: Mean, weights: Array) -> Array:
    """sign(y - mu) sqrt(w d(y, mu))."""
    y = jnp.where(weights > 0, y, mean.value)  # An unused row may be out of range.
    return _weigh(family.variance.deviance_residual(y, mean), weights)


def anscombe(family: Family, y: Array, mean: Mean, weights: Array) -> Array:
    """(A(y) - A(mu)) sqrt(w) / V(mu) ** (1 / 6), where A is the integral of V ** (-1 / 3)."""
    y = jnp.where(weights > 0, y, mean.value)
    return _weigh(family.variance.anscombe_residual(y, mean), weights)


def _weigh(residuals: Array, weights: Array) -> Array:
    return jnp.where(weights > 0, residuals * jnp.sqrt(jnp.where(weights > 0, weights, 1)), 0)


KINDS: dict[str, Residual] = {
    kind.__name__: kind for kind in (deviance, pearson, response, working, anscombe)
}
