"""The row kernels behind a fit's results for each row."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxglm.core import influence
from jaxglm.core.kinds import KINDS
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations, fingerprint
from jaxglm.families import Family


@functools.cache
def checked(kernel: Callable[..., Any], hashed: bool) -> Callable[..., Any]:
    return lambda block, positions, *rest: (
        fingerprint(block, positions) if hashed else None,
        kernel(block, positions, *rest),
    )


def linear_predictor(block: Observations, positions: Array, point: Point) -> Array:
    return block.linear_predictor(point.coef)


def eta_and_leverage(block: Observations, positions: Array, point: Point) -> tuple[Array, Array]:
    eta = block.linear_predictor(point.coef)
    return eta, influence.leverage(block, positions, point.family, eta, point.basis)


def product(block: Observations, positions: Array, point: Point, coef: Array) -> Array:
    return block.X.times(coef)


class Points(NamedTuple):
    eta: Any
    y: Any
    weights: Any


@functools.cache
def pointwise(quantity: str) -> Callable[..., Any]:
    def kernel(block: Points, positions: Array, family: Family) -> tuple[None, Array]:
        # A separated row's working residual has a limit, which infinity would turn into NaN.
        eta = jnp.clip(block.eta, -1e150, 1e150) if quantity == "working" else block.eta
        weights = jnp.where(jnp.isfinite(eta), 1.0 if block.weights is None else block.weights, 0)
        mean, information = family.mean(eta), weights * family.information(eta)
        if quantity in KINDS:
            return None, KINDS[quantity](family, block.y, mean, weights)
        values = {
            "working_weights": jnp.where(weights > 0, information, 0),
            "working_variance": jnp.where(weights > 0, 1 / information, jnp.inf),
            "response_variance": jnp.where(
                weights > 0, family.variance(mean).value / weights, jnp.inf
            ),
            "score": jnp.where(weights > 0, weights * family.score(block.y, eta), 0),
        }
        return None, values[quantity]

    return kernel
