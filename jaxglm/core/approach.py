"""Quasi-Newton steps that carry a sample's fit close to the optimum of all the rows.

They need only the score, which costs a third of the information at 20 columns and an eighth at 100.
Nothing is decided here: the solver takes over from wherever they end.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxglm.core.observations import Observations
from jaxglm.core.solver import TOLERANCE, State
from jaxglm.families import Family
from jaxglm.pytree import select

_LEAST_PROGRESS = 9  # Steps that shrink the decrement less, on average, are not worth their sweeps.


class Approach(NamedTuple):
    """The state of BFGS, in coordinates where the sample's information is the identity.

    Attributes
    ----------
    coef
        The point to measure next or, when `finished`, to hand to the solver.
    previous, score, step
        The point before it, the score there, and the step between them.
    allowance
        The largest decrement at `coef` that would justify going on.
    """

    coef: Array
    previous: Array
    score: Array
    step: Array
    vectors: Array
    inverse: Array
    dispersion: Array
    allowance: Array
    finished: Array
    arrived: Array


def score(block: Observations, positions: Array, family: Family, coef: Array) -> Array:
    weights = block.total_weights(positions)
    scores = family.score(block.y, block.linear_predictor(coef))
    return block.X.transpose_times(jnp.where(weights > 0, weights * scores, 0))


@jax.jit
def begin(sampled: State, share: float) -> Approach:
    """Start from the fit to a sample that has the given share of the rows."""
    coef, no = sampled.trial().coef, jnp.zeros((), bool)
    zeros, vectors = jnp.zeros_like(coef), sampled.basis.kept * jnp.sqrt(share)
    inverse, allowance = jnp.eye(len(coef)), jnp.zeros(()) + jnp.inf
    return Approach(coef, coef, zeros, zeros, vectors, inverse, sampled.dispersion, allowance, no, no)


@jax.jit
def step(approach: Approach, total_score: Array) -> Approach:
    score = total_score @ approach.vectors
    last, change, inverse = approach.step, approach.score - score, approach.inverse
    curvature, image = last @ change, inverse @ change
    cross = jnp.outer(last, (1 + change @ image / curvature) * last / 2 - image) / curvature
    inverse = jnp.where(curvature > 0, inverse + cross + cross.T, inverse)

    step = inverse @ score
    decrement, earlier = score @ step, approach.score @ last
    first = earlier == 0
    # The step about to be taken should shrink the decrement about as much as the last one did.
    predicted = decrement * jnp.where(first, 1, 2 * decrement / earlier)
    arrived = predicted <= TOLERANCE**2 * approach.dispersion
    onward = approach._replace(
        coef=approach.coef + approach.vectors @ step,
        previous=approach.coef,
        score=score,
        step=step,
        inverse=inverse,
        allowance=jnp.where(first, decrement, jnp.minimum(approach.allowance / _LEAST_PROGRESS, decrement)),
        finished=arrived,
        arrived=arrived,
    )
    abandoned = approach._replace(
        coef=jnp.where(decrement < earlier, approach.coef, approach.previous), finished=jnp.ones((), bool)
    )
    return select(decrement < approach.allowance, onward, abandoned)


@jax.jit
def hand_over(sampled: State, approach: Approach) -> State:
    """Return the state from which the solver goes on, with all the rows."""
    return sampled._replace(
        coef=approach.coef,
        length=jnp.zeros(()),
        promise=jnp.zeros(()),
        expected=approach.arrived,
        closing=approach.arrived,
        n_iter=jnp.zeros_like(sampled.n_iter),
    )
