"""The one solver: safeguarded Newton steps, as a pure function from state to state.

A fit passes through three phases, all made of the same sweep and the same `step`.

1. From a constant, valid eta it finds the rank and the coefficients nearest to that eta.
2. It takes Newton steps, or Fisher steps where the observed information is indefinite. A step is
   halved until it stays in range and raises the quasi-likelihood.
3. When a step has become tiny, a closing sweep confirms the optimum, and measures the expected
   information and the deviance there.
"""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxglm.core.barrier import Barrier
from jaxglm.core.basis import Basis
from jaxglm.core.observations import Observations
from jaxglm.core.sweep import Slab
from jaxglm.core.totals import Totals, Trial, measure
from jaxglm.families import Family
from jaxglm.pytree import select

TOLERANCE = 1e-8  # The longest step, in standard errors, that counts as having converged.
_CLOSE_AFTER = 1e-6  # Newton's method squares this, which is well inside the tolerance.
_ROUNDING = 16  # A bound on the relative error of eta and of a sum, in units of epsilon.
_SUFFICIENT_GAIN = 1e-4
_MAX_IDLE_SWEEPS = 120


class Status(enum.IntEnum):
    CONVERGED = 0
    BOUNDARY = 1
    ITERATION_LIMIT = 2
    STALLED = 3
    INVALID = 4
    RUNNING = 5


class State(NamedTuple):
    """The last accepted point, and the search from it.

    Attributes
    ----------
    direction, length
        The next trial is at ``coef + length * direction``, with that share of the shift gone.
    promise
        The initial slope of the objective along the direction, or zero to accept any valid step.
    start
        The caller's coefficients to head for once the rank is known, or NaN.
    dispersion
        A rough estimate, which makes the tolerances free of units.
    near
        Whether the objective is by now nearly quadratic, so the information will change little.
    unsettled
        How many steps in a row were shortened, or changed some row's information markedly.
    """

    coef: Array
    shift: Array
    anchor: Array
    basis: Basis
    barrier: Barrier
    expected: Array
    closing: Array
    ranked: Array
    direction: Array
    length: Array
    promise: Array
    start: Array
    dispersion: Array
    near: Array
    unsettled: Array
    idle: Array
    n_iter: Array
    max_iter: Array
    status: Array

    def trial(self) -> Trial:
        step = self.length * self.direction
        return Trial(
            coef=self.coef + step,
            shift=self.shift * (1 - self.length),
            anchor=self.anchor,
            step=jnp.where(self.shift > 0, 0, step),
            basis=self.basis,
            barrier=self.barrier,
            expected=self.expected,
            closing=self.closing,
        )

    def moved_to(self, coef: Array, *, closing: bool) -> "State":
        """Go on from a point that was found by other means. The solver has yet to measure it."""
        zero: Any = np.zeros((), self.length.dtype)
        flag: Any = np.bool_(closing)
        return self._replace(coef=coef, length=zero, promise=zero, expected=flag, closing=flag)


def survey(block: Observations, positions: Array, family: Family) -> Array:
    """Sum the weights, the responses and their distances from an end of the range of means."""
    low, high = means = family.means
    end = low if means.has_low else high if means.has_high else 0
    terms = jnp.stack([jnp.ones_like(block.y), block.y, jnp.abs(block.y - end)])
    return terms @ block.total_weights(positions)


@jax.jit
def begin(family: Family, surveyed: Array, start: Array, max_iter: int) -> State:
    """Anchor the fit at the mean response, or at a mean of like size if that is out of range."""
    low, high = means = family.means
    mean, distance = surveyed[1:] / surveyed[0]
    distance = jnp.where(distance > 0, distance, 1)
    if means.has_low and means.has_high:
        substitute = jnp.asarray((low + high) / 2)
    else:
        substitute = low + distance if means.has_low else high - distance
    zero, count, no = jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), bool)
    return State(
        coef=jnp.zeros_like(start),
        shift=jnp.ones(()),
        anchor=family.link(jnp.where(means.contains(mean), mean, substitute)),
        basis=Basis.identity(len(start)),
        barrier=Barrier.down(),
        expected=no,
        closing=no,
        ranked=no,
        direction=jnp.zeros_like(start),
        length=zero,
        promise=zero,
        start=start,
        dispersion=jnp.ones(()),
        near=no,
        unsettled=count,
        idle=count,
        n_iter=count,
        max_iter=count + max_iter,
        status=count + Status.RUNNING,
    )


@jax.jit
def step(family: Family, state: State, totals: Totals) -> State:
    """Accept or reject the trial that `totals` measured, and choose the next."""
    finite = jnp.isfinite(totals.score).all() & jnp.isfinite(totals.gram).all()
    valid = finite & (totals.sums.outside == 0)
    enough = (state.promise == 0) | (totals.gain >= _SUFFICIENT_GAIN * state.length * state.promise)
    new = lax.cond(
        valid & enough,
        lambda: _advance(family, state, totals),
        lambda: _retreat(family, state, totals),
    )
    status = jnp.select(
        [
            new.status != Status.RUNNING,
            ~valid & (state.length == 0),
            new.idle > _MAX_IDLE_SWEEPS,
            new.n_iter >= state.max_iter,
        ],
        [new.status, Status.INVALID, Status.STALLED, Status.ITERATION_LIMIT],
        Status.RUNNING,
    )
    return new._replace(status=status)


def _retreat(family: Family, state: State, totals: Totals) -> State:
    length = state.length / jnp.where(state.length > 0.1, 2, 4)
    barrier = state.barrier
    if family.edges():
        collided = (totals.sums.outside > 0) & (state.shift == 0)
        barrier = select(collided, barrier.collide(state.dispersion), barrier)
    # Raising the barrier changes the objective, so the last point must be measured again.
    same = barrier.strength == state.barrier.strength
    return state._replace(
        length=length * same,
        promise=state.promise * same,
        barrier=barrier,
        closing=jnp.zeros((), bool),
        near=jnp.zeros((), bool),
        idle=state.idle + 1,
    )


def _advance(family: Family, state: State, totals: Totals) -> State:
    trial, moved = state.trial(), state.length > 0
    basis, magnification = state.basis.refine(totals.gram, totals.lengths, ~state.ranked)
    usable, fitting = jnp.isfinite(magnification), trial.shift == 0
    unsettling = (totals.moving > 0) | (state.length < 1) | (state.shift > 0)
    here = state._replace(
        coef=trial.coef,
        shift=trial.shift,
        unsettled=jnp.where(moved, (state.unsettled + 1) * unsettling, state.unsettled),
        idle=jnp.where(moved, 0, state.idle + 1),
        n_iter=state.n_iter + moved,
    )
    # The observed information may be indefinite. Otherwise only the basis needs another round.
    again = here._replace(
        basis=select(fitting & ~state.expected, state.basis, basis),
        expected=jnp.ones((), bool),
        near=jnp.zeros((), bool),
        length=jnp.zeros(()),
        promise=jnp.zeros(()),
    )

    whitened = totals.score @ basis.kept
    direction, decrement = basis.kept @ whitened, whitened @ whitened
    to_start = ~state.ranked & ~jnp.isnan(state.start).any()
    direction = jnp.where(to_start, jnp.where(basis.aliased, 0, state.start), direction)
    dispersion = _dispersion(family, totals)
    noise = _noise(trial.coef, basis, totals, dispersion)
    barrier, staged = state.barrier.follow(decrement, noise, totals.sums.crowding)

    def within(tolerance: float) -> Array:
        small = decrement <= jnp.maximum(tolerance**2 * dispersion, noise)
        return small & fitting & ~state.barrier.shrinking

    closing = within(_CLOSE_AFTER)
    done = within(TOLERANCE) & state.closing & (here.unsettled == 0) & (magnification < 100)
    onward = here._replace(
        coef=here.coef + jnp.where(done & ~barrier.holds, direction, 0),
        basis=basis,
        barrier=barrier,
        expected=closing,
        closing=closing,
        ranked=jnp.ones((), bool),
        direction=direction,
        length=jnp.ones(()),
        promise=jnp.where(fitting & ~closing & ~staged, decrement, 0),
        dispersion=dispersion,
        near=fitting & (here.unsettled == 0) & (barrier.strength == 0),
        status=jnp.where(
            done, jnp.where(barrier.holds, Status.BOUNDARY, Status.CONVERGED), state.status
        ),
    )
    return select(usable, onward, again)


def _dispersion(family: Family, totals: Totals) -> Array:
    """Return a low estimate of the dispersion. Each candidate can be inflated by a few rows."""
    sums = totals.sums
    ceiling = 1 if family.fixed_dispersion else sums.pearson / sums.n_obs
    return jnp.fmin(sums.squared_score / sums.information, ceiling)


def _noise(coef: Array, basis: Basis, totals: Totals, dispersion: Array) -> Array:
    """Return the decrement that rounding alone could cause, in eta or in summing the score."""
    in_eta = jnp.abs(totals.lengths) @ coef**2 + totals.sums.magnitude
    in_score = len(coef) * basis.condition * dispersion
    return (_ROUNDING * jnp.finfo(coef.dtype).eps) ** 2 * (in_eta + in_score)


class Solution(NamedTuple):
    """What is kept of the last state and sweep."""

    coef: Array
    vectors: Array
    aliased: Array
    deviance: Array
    pearson: Array
    n_obs: Array
    fingerprint: Array
    feasible: Array
    n_iter: Array
    status: Array

    @property
    def succeeded(self) -> Array:
        return self.status <= Status.BOUNDARY

    @classmethod
    def of(cls, state: State, totals: Totals) -> "Solution":
        return cls(
            coef=state.coef,
            vectors=state.basis.vectors,
            aliased=state.basis.aliased,
            deviance=totals.deviance,
            pearson=totals.sums.pearson,
            n_obs=totals.sums.n_obs,
            fingerprint=totals.fingerprint,
            feasible=state.shift == 0,
            n_iter=state.n_iter,
            status=state.status,
        )


def measure_next(block: Observations, positions: Array, family: Family, state: State) -> Totals:
    return measure(block, positions, family, state.trial())


def solve_slab(family: Family, slab: Slab, start: Array, max_iter: int) -> Solution:
    """Fit data that are all in one slab, as a single program."""

    @jax.jit  # So that finding the totals' shapes does not trace the sweep a second time.
    def sweep(state: State) -> Totals:
        return slab.total(measure_next, family, state)

    def iterate(carry: tuple[State, Totals]) -> tuple[State, Totals]:
        totals = sweep(carry[0])
        return step(family, carry[0], totals), totals

    state = begin(family, slab.total(survey, family), start, max_iter)
    totals = jax.tree.map(jnp.zeros_like, sweep.eval_shape(state))
    return Solution.of(
        *lax.while_loop(lambda c: c[0].status == Status.RUNNING, iterate, (state, totals))
    )
