"""Firth's (1993) adjustment of the score, which removes the leading term of the bias."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxglm.core import influence
from jaxglm.core.basis import Basis
from jaxglm.core.observations import Observations
from jaxglm.families import Family


class Penalty(NamedTuple):
    """The term ``sum(h * log |d mu / d eta|) / 2`` in the objective, with the leverages h fixed.

    They are those of an earlier fit, given by its `coef` and `basis`, or else all
    `uniform`. A fit that reproduces its own leverages solves Firth's equations.
    """

    coef: Any
    basis: Basis
    uniform: Any

    def leverages(self, block: Observations, positions: Array, family: Family) -> Array:
        eta = block.linear_predictor(self.coef)
        earlier = influence.leverage(block, positions, family, eta, self.basis)
        return jnp.where(self.uniform > 0, self.uniform, earlier) * block.copies(positions)


def adjustment(family: Family, eta: Array) -> Array:
    """Return the slope in eta of a row's penalty, at unit leverage."""
    slope, change = jax.jvp(lambda eta: family.mean(eta).slope, (eta,), (jnp.ones_like(eta),))
    return (change.factor / slope.factor + change.exponent) / 2
