"""Quasi-Newton steps, which cover the last stretch to the optimum without the information.

The score alone costs half as much as a full sweep at 20 columns, and a fifth at 100. Nothing is
decided here: the solver's closing sweep checks the point reached.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxglm.core.observations import Observations
from jaxglm.core.solver import TOLERANCE, State
from jaxglm.families import Family

_LEAST_PROGRESS = 25  # If a step divides the decrement by less, Newton's method would be cheaper.


class Approach(NamedTuple):
    """The state of BFGS, in the solver's basis, where the information starts as the identity.

    Attributes
    ----------
    coef
        The point to measure next.
    score, step
        The score at the point before it, and the step between the two.
    """

    coef: Array
    score: Array
    step: Array
    inverse: Array
    n_iter: Array
    failed: Array
    arrived: Array


def score(block: Observations, positions: Array, family: Family, coef: Array) -> Array:
    weights = block.total_weights(positions)
    scores = family.score(block.y, block.linear_predictor(coef))
    return block.X.transpose_times(jnp.where(weights > 0, weights * scores, 0))


@jax.jit
def begin(state: State, total_score: Array) -> Approach:
    """Take over the solver's pending step, given the score from which it came."""
    score, no = total_score @ state.basis.kept, jnp.zeros((), bool)
    return Approach(state.trial().coef, score, score, jnp.eye(len(score)), state.n_iter + 1, no, no)


@jax.jit
def step(state: State, approach: Approach, total_score: Array) -> Approach:
    score = total_score @ state.basis.kept
    last, change = approach.step, approach.score - score
    curvature, image = last @ change, approach.inverse @ change
    cross = jnp.outer(last, (1 + change @ image / curvature) * last / 2 - image) / curvature
    inverse = approach.inverse + cross + cross.T

    step = inverse @ score
    decrement = score @ step
    progress = approach.score @ last / decrement
    # The step about to be taken should make about as much progress as the last one.
    arrived = 4 * decrement / progress <= TOLERANCE**2 * state.dispersion
    failed = ~(progress > _LEAST_PROGRESS)
    coef = approach.coef + state.basis.kept @ step
    return Approach(coef, score, step, inverse, approach.n_iter + 1, failed, arrived)
