"""The one solver: safeguarded Newton steps, as a pure function from state to state.

A fit passes through three phases, all made of the same sweep and the same `step`.

1. From a constant, valid eta it finds the rank and the coefficients nearest to that eta.
2. It takes Newton steps, or Fisher steps where the observed information is indefinite. A step is
   halved until it stays in range and raises the quasi-likelihood.
3. When a step has become tiny, a closing sweep confirms the optimum, and measures the expected
   information and the deviance there.

An optimum at infinity shows as information that fades away in some direction. The solver then
stops, and leaves it to its caller to prove separation or to have it go on.
"""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxglm.core.barrier import Barrier
from jaxglm.core.basis import Basis
from jaxglm.core.firth import Penalty
from jaxglm.core.observations import Observations
from jaxglm.core.sweep import Slab
from jaxglm.core.theta import Theta
from jaxglm.core.totals import Totals, Trial, measure
from jaxglm.families import Family
from jaxglm.pytree import Tensor, select

TOLERANCE = 1e-8  # The longest step, in standard errors, that counts as having converged.
_CLOSE_AFTER = 1e-6  # Newton's method squares this, which is well inside the tolerance.
_ROUNDING = 16  # A bound on the relative error of eta and of a sum, in units of epsilon.
_SUFFICIENT_GAIN = 0.1
_MAX_IDLE_SWEEPS = 250
_SUSPECT, _LOST = 1e6, 1e14  # Factors by which the information has faded. The second is rounding.


class Status(enum.IntEnum):
    CONVERGED = 0
    BOUNDARY = 1
    SEPARATION = 2
    FADED = 3
    ITERATION_LIMIT = 4
    STALLED = 5
    INVALID = 6
    RUNNING = 7


class Options(NamedTuple):
    """How to search.

    Attributes
    ----------
    start
        Coefficients to head for once the rank is known, or NaN.
    wary
        Whether to stop at the first sign of separation.
    excluded, own
        Columns to leave out, and the design's columns that are not absorbed. See `Basis.identity`.
    alpha
        Where 1 / theta starts, if the family leaves it unknown.
    """

    start: Any
    max_iter: Any = 100
    wary: Any = True
    penalty: Penalty | None = None
    alpha: Any = None
    excluded: Any = False
    own: Any = None


class State(NamedTuple):
    """The last accepted point, and the search from it.

    Attributes
    ----------
    direction, length
        The next trial is at ``coef + length * direction``, with that share of the shift gone.
    promise
        The initial slope of the objective along the direction, or zero to accept any valid step.
    first_diagonal
        The basis's diagonal at the anchor. Its growth since shows how the information has faded.
    dispersion
        A rough estimate, which makes the tolerances free of units.
    near
        Whether the objective is by now nearly quadratic, so the information will change little.
    sure
        Whether the last step was a Newton step, and within the tolerance.
    settled
        Whether the last step was taken in full, and changed no row's information markedly.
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
    first_diagonal: Array
    dispersion: Array
    near: Array
    sure: Array
    settled: Array
    idle: Array
    n_iter: Array
    status: Array
    theta: Theta | None
    options: Options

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
            penalty=self.options.penalty,
            alpha=self.theta.alpha if self.theta else None,
        )

    def moved_to(self, coef: Tensor, *, expected: bool, closing: bool = False) -> "State":
        """Go on from a point that was found by other means. The solver has yet to measure it."""
        zero: Any = np.zeros((), self.length.dtype)
        flags: Any = {"expected": expected, "closing": closing, "sure": False}
        return self._replace(coef=coef, length=zero, promise=zero, **jax.tree.map(np.bool_, flags))


def survey(block: Observations, positions: Array, family: Family) -> Array:
    """Sum the weights, the responses and their distances from an end of the range of means."""
    low, high = means = family.means
    end = low if means.has_low else high if means.has_high else 0
    terms = jnp.stack([jnp.ones_like(block.y), block.y, jnp.abs(block.y - end)])
    return terms @ block.total_weights(positions)


@jax.jit
def begin(family: Family, surveyed: Array, options: Options) -> State:
    """Anchor the fit at the mean response, or at a mean of like size if that is out of range."""
    low, high = means = family.means
    mean, distance = surveyed[1:] / surveyed[0]
    distance = jnp.where(distance > 0, distance, 1)
    if means.has_low and means.has_high:
        substitute = jnp.asarray((low + high) / 2)
    else:
        substitute = low + distance if means.has_low else high - distance
    zero, count, no = jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), bool)
    width = len(options.start)
    return State(
        coef=jnp.zeros(width),
        shift=jnp.ones(()),
        anchor=family.link(jnp.where(means.contains(mean), mean, substitute)),
        basis=Basis.identity(options.excluded, options.own),
        barrier=Barrier.down(),
        expected=no,
        closing=no,
        ranked=no,
        direction=jnp.zeros(width),
        length=zero,
        promise=zero,
        first_diagonal=jnp.ones(width),
        dispersion=jnp.ones(()),
        near=no,
        sure=no,
        settled=no,
        idle=count,
        n_iter=count,
        status=count + Status.RUNNING,
        theta=Theta.at(options.alpha, width) if family.unknown else None,
        options=options,
    )


@jax.jit
def step(family: Family, state: State, totals: Totals) -> State:
    """Accept or reject the trial that `totals` measured, and choose the next."""
    finite = jnp.isfinite(totals.score).all() & jnp.isfinite(totals.gram).all()
    valid = finite & (totals.sums.outside == 0)
    promised = state.length * state.promise
    # Past a peak, a slope that rises again is too rough for the quadrature to be trusted.
    rough = (totals.path.min() < 0) & (
        jnp.diff(totals.path, prepend=promised).max() > 1e-6 * promised
    )
    enough = (promised == 0) | ((totals.gain >= _SUFFICIENT_GAIN * promised) & ~rough)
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
            new.n_iter >= state.options.max_iter,
        ],
        [new.status, Status.INVALID, Status.STALLED, Status.ITERATION_LIMIT],
        Status.RUNNING,
    )
    return new._replace(status=status)


def _retreat(family: Family, state: State, totals: Totals) -> State:
    length = state.length / jnp.select([state.length > 0.1, state.length > 1e-6], [2, 4], 32)
    barrier = state.barrier
    if family.edges():
        collided = (totals.sums.outside > 0) & (state.shift == 0)
        barrier = select(collided, barrier.collide(), barrier)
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
    gentle = (totals.moving == 0) & (state.length == 1) & (state.shift == 0)
    here = state._replace(
        coef=trial.coef,
        shift=trial.shift,
        settled=jnp.where(moved, gentle, state.settled),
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

    whitened = basis.whiten(totals.score)
    direction, decrement = basis.unwhiten(whitened), whitened @ whitened
    to_start = ~state.ranked & ~jnp.isnan(state.options.start).any()
    direction = jnp.where(to_start, jnp.where(basis.aliased, 0, state.options.start), direction)
    dispersion = _dispersion(family, totals)
    noise = _noise(trial.coef, basis, totals, dispersion)
    barrier, staged = state.barrier.follow(decrement, noise, totals.sums.crowding)
    noise = jnp.maximum(noise, 1e-4 * barrier.holds * barrier.strength)  # It biases by far more.
    stake = totals.sums.squared_score / totals.sums.information
    barrier = barrier._replace(stake=jnp.where(state.ranked, barrier.stake, stake))

    def within(tolerance: float, decrement: Array) -> Array:
        small = decrement <= jnp.maximum(tolerance**2 * dispersion, noise)
        return small & fitting & ~state.barrier.shrinking

    judged = fitting & ~within(_CLOSE_AFTER, decrement) & ~staged
    diagonal = basis.diagonal
    onward = here._replace(
        basis=basis,
        barrier=barrier,
        ranked=jnp.ones((), bool),
        direction=direction,
        length=jnp.ones(()),
        promise=jnp.where(judged, decrement, 0),
        first_diagonal=jnp.where(state.ranked, state.first_diagonal, diagonal),
        dispersion=dispersion,
        near=fitting & here.settled & (barrier.strength == 0),
    )
    if state.theta and totals.slopes:
        theta, extra = state.theta.follow(totals.slopes, basis, whitened)
        ready = fitting & here.settled & (state.near | (decrement < 1))
        waiting = onward._replace(near=jnp.zeros((), bool))
        onward = select(ready, _with_theta(onward, theta, leap=jnp.isinf(extra)), waiting)
        decrement += jnp.where(ready, extra, jnp.inf)

    closing, arrived = within(_CLOSE_AFTER, decrement), within(TOLERANCE, decrement)
    confirmed = arrived | (state.sure & closing)
    done = confirmed & state.closing & here.settled & (magnification < 100)
    faded = jnp.where(basis.aliased, 0, diagonal / onward.first_diagonal).max() ** 2
    lost = closing & (faded > _LOST) & (basis.condition > _LOST)
    status = jnp.select(
        [lost | (state.options.wary & fitting & (faded > _SUSPECT)), done & barrier.holds, done],
        [Status.FADED, Status.BOUNDARY, Status.CONVERGED],
        state.status,
    )
    # Fisher steps can lead away from an optimum, so a closing sweep that fails goes back to Newton.
    back = state.closing & state.settled & ~arrived & (not family.canonical)
    polish = done & ~barrier.holds & family.canonical
    onward = onward._replace(
        coef=here.coef + jnp.where(polish, onward.direction, 0),
        length=jnp.where(back, 0, onward.length),
        promise=jnp.where(back, 0, onward.promise),
        expected=closing & ~back,
        closing=closing & ~back,
        sure=arrived & ~state.expected,
        status=status,
    )
    return select(usable, onward, again)


def _with_theta(state: State, theta: Theta, leap: Array) -> State:
    """Move theta with the coefficients, or alone if it leaps. Neither move can be judged."""
    return state._replace(
        theta=theta,
        direction=state.direction + theta.stride * theta.vector[:-1],
        length=jnp.where(leap, 0, state.length),
        promise=jnp.zeros(()),
        settled=~leap,
        near=state.near & ~leap,
    )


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

    coef: Tensor
    basis: Basis
    deviance: Array
    pearson: Array
    n_obs: Array
    fingerprint: Array
    feasible: Array
    n_iter: Array
    status: Array
    theta: Theta | None

    @property
    def succeeded(self) -> Array:
        return self.status <= Status.SEPARATION

    @classmethod
    def of(cls, state: State, totals: Totals) -> "Solution":
        return cls(
            coef=state.coef,
            basis=state.basis,
            deviance=totals.deviance,
            pearson=totals.sums.pearson,
            n_obs=totals.sums.n_obs,
            fingerprint=totals.fingerprint,
            feasible=state.shift == 0,
            n_iter=state.n_iter,
            status=state.status,
            theta=state.theta,
        )


def measure_next(
    block: Observations, positions: Array, family: Family, state: State, gram_wanted: Any = True
) -> Totals:
    return measure(block, positions, family, state.trial(), gram_wanted)


def solve_slab(family: Family, slab: Slab, options: Options) -> Solution:
    """Fit data that are all in one slab, as a single program."""

    @jax.jit  # So that finding the totals' shapes does not trace the sweep a second time.
    def sweep(state: State) -> Totals:
        return slab.total(measure_next, family, state)

    def iterate(carry: tuple[State, Totals]) -> tuple[State, Totals]:
        totals = sweep(carry[0])
        return step(family, carry[0], totals), totals

    state = begin(family, slab.total(survey, family), options)
    totals = jax.tree.map(jnp.zeros_like, sweep.eval_shape(state))
    return Solution.of(
        *lax.while_loop(lambda c: c[0].status == Status.RUNNING, iterate, (state, totals))
    )
