"""Quasi-Newton steps, which cover the last stretch to the optimum without the information.

The score alone costs a third as much as a full sweep at 20 columns, and a fifth at 100. The
solver's closing sweep checks the point reached.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxglm.core import theta
from jaxglm.core.observations import Observations
from jaxglm.core.state import State
from jaxglm.core.totals import Totals
from jaxglm.families import Family

_LEAST_PROGRESS = 25  # If a step divides the decrement by less, Newton's method would be cheaper.


class Approach(NamedTuple):
    """The state of BFGS, in the solver's basis, where the information starts as the identity.

    Attributes
    ----------
    point
        What to measure next: the coefficients, followed by 1 / theta if that is being estimated.
    vectors
        The basis, extended to match.
    score, step
        The score at the point before, and the step between the two.
    progress
        The factor by which the last step divided the decrement.
    error
        A generous forecast of the point's distance from the optimum, in standard errors.
    """

    point: Array
    vectors: Array
    score: Array
    step: Array
    inverse: Array
    n_iter: Array
    progress: Array
    error: Array

    @property
    def failed(self) -> bool:
        return not float(self.progress) > _LEAST_PROGRESS

    def hand_back(self, state: State, *, closing: bool) -> State:
        state = state.moved_to(self.point[: len(state.coef)], expected=closing, closing=closing)
        search = state.theta and state.theta._replace(alpha=self.point[-1])
        return state._replace(n_iter=self.n_iter, theta=search)


def score(block: Observations, positions: Array, family: Family, point: Array) -> Array:
    if family.unknown:
        coef, alpha = point[:-1], point[-1]
        family = family.given(1 / alpha)
        mu = family.mean(block.linear_predictor(coef)).value
        in_alpha = theta.score(block, positions, mu, alpha)
        return jnp.append(score(block, positions, family, coef), in_alpha)
    weights = block.total_weights(positions)
    scores = family.score(block.y, block.linear_predictor(point))
    return block.X.transpose_times(jnp.where(weights > 0, weights * scores, 0))


def begin(state: State, totals: Totals) -> Approach:
    """Take over the solver's pending step, given the totals from which it came."""
    point, vectors, one = state.trial().coef, state.basis.kept, jnp.ones(())
    score = step = totals.score @ vectors
    if state.theta and totals.slopes:
        point, step = jnp.append(point, state.theta.alpha), jnp.append(step, state.theta.stride)
        vectors = jnp.pad(vectors, (0, 1)).at[:, -1].set(state.theta.vector)
        score = jnp.append(totals.score, totals.slopes.score) @ vectors
    return Approach(
        point, vectors, score, step, jnp.eye(len(step)), state.n_iter + 1, jnp.inf * one, one
    )


def step(approach: Approach, total_score: Array, dispersion: Array) -> Approach:
    score = total_score @ approach.vectors
    last, change = approach.step, approach.score - score
    curvature, image = last @ change, approach.inverse @ change
    cross = jnp.outer(last, (1 + change @ image / curvature) * last / 2 - image) / curvature
    inverse = approach.inverse + cross + cross.T

    step = inverse @ score
    decrement = score @ step
    progress = approach.score @ last / decrement
    return approach._replace(
        point=approach.point + approach.vectors @ step,
        score=score,
        step=step,
        inverse=inverse,
        n_iter=approach.n_iter + 1,
        progress=progress,
        # The step about to be taken should make about as much progress as the last one.
        error=2 * jnp.sqrt(decrement / progress / dispersion),
    )
