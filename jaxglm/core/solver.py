"""The one solver: safeguarded Newton steps, as a pure function from state to state.

A fit passes through three phases, all made of the same sweep and the same `step`.

1. From a constant, valid eta it finds the rank, and coefficients that are valid too.
2. It takes Newton steps, or Fisher steps where the observed information is indefinite. A step is
   halved until it stays in range and raises the quasi-likelihood.
3. When a step has become tiny, a closing sweep confirms the optimum, and measures the expected
   information and the deviance there.

An optimum at infinity shows as information that fades away in some direction. The solver then
stops, and leaves it to its caller to prove separation or to have it go on.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxglm.core.barrier import Barrier
from jaxglm.core.basis import ACCURATE, Basis
from jaxglm.core.observations import Observations
from jaxglm.core.state import Options, Solution, State, Status
from jaxglm.core.sweep import Slab
from jaxglm.core.theta import Theta
from jaxglm.core.totals import Closed, Totals, close, measure
from jaxglm.families import Family
from jaxglm.precision import ByPrecision
from jaxglm.pytree import first_true, select, share

TOLERANCE = 1e-8  # The longest step, in standard errors, that counts as having converged.
_CLOSE_AFTER = 1e-6  # Newton's method squares this, which is well inside the tolerance.
_FORETOLD = 1e-10  # A step that is expected to be this short can be measured by a closing sweep.
_ROUNDING = 16  # A bound on the relative error of eta and of a sum, in units of epsilon.
_SUFFICIENT_GAIN = 0.1
_MAX_IDLE_SWEEPS = 250
# Factors by which the information has faded. The second is rounding.
_SUSPECT, _LOST = 1e6, ByPrecision(1e14, 1e6)


def survey(block: Observations, positions: Array, family: Family) -> Array:
    """Sum the weights, the responses and their distances from an end of the range of means.

    Also count the rows with an invalid value. One in X shows later, in the information.
    """
    low, high = means = family.means
    end = low if means.has_low else high if means.has_high else 0
    terms = jnp.stack([jnp.ones_like(block.y), block.y, jnp.abs(block.y - end)])
    valid = (block.copies(positions) == 0) | family.allows(block.y)
    for values in jax.tree.leaves(block[1:-1]):
        valid &= jnp.isfinite(values)
    for values in jax.tree.leaves((block.weights, block.frequencies)):
        valid &= values >= 0
    if block.frequencies is not None:
        valid &= block.frequencies == jnp.floor(block.frequencies)
    return jnp.append(terms @ block.total_weights(positions), (~valid).sum())


def begin(family: Family, surveyed: Array, options: Options) -> State:
    """Anchor the fit at the mean response, or at a mean of like size if that is out of range."""
    low, high = means = family.means
    mean, distance = surveyed[1:3] / surveyed[0]
    distance = jnp.where(distance > 0, distance, 1)
    if means.has_low and means.has_high:
        substitute = jnp.asarray((low + high) / 2)
    else:
        substitute = low + distance if means.has_low else high - distance
    # If every response is on an end, their mean may be a few roundings inside it.
    margin = jnp.sqrt(jnp.finfo(mean.dtype).eps) * mean
    inside = means.contains(mean - margin) & means.contains(mean + margin)
    zero, count, no = jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), bool)
    width = len(options.start)
    return State(
        coef=jnp.zeros(width),
        shift=jnp.ones(()),
        anchor=family.link(jnp.where(inside, mean, substitute)),
        basis=Basis.identity(options.excluded, options.own),
        barrier=Barrier.down(),
        expected=no,
        closing=no,
        ranked=no,
        direction=jnp.zeros(width),
        length=zero,
        promise=zero,
        decrement=zero,
        first_diagonal=jnp.ones(width),
        dispersion=jnp.ones(()),
        near=no,
        sure=no,
        settled=no,
        idle=count,
        n_iter=count,
        status=count + jnp.where(surveyed[3] > 0, Status.INVALID, Status.RUNNING),
        theta=Theta.at(options.alpha, width) if family.unknown else None,
        options=options,
    )


def step(family: Family, state: State, totals: Totals) -> State:
    """Accept or reject the trial that `totals` measured, and choose the next."""
    finite = jnp.isfinite(totals.score).all() & jnp.isfinite(totals.gram).all()
    valid = finite & (totals.sums.outside == 0)
    promised = state.length * state.promise
    # Past a peak, a slope that rises again is too rough for the quadrature to be trusted.
    rough = (totals.path.min() < 0) & (
        jnp.diff(totals.path, prepend=promised).max() > 1e-3 * promised
    )
    enough = (promised == 0) | ((totals.gain >= _SUFFICIENT_GAIN * promised) & ~rough)
    new = lax.cond(
        valid & enough,
        lambda: _advance(family, state, totals),
        lambda: _retreat(family, state, totals),
    )
    status = first_true(
        [
            new.status != Status.RUNNING,
            ~valid & (state.length == 0),
            new.idle > _MAX_IDLE_SWEEPS,
            new.n_iter >= state.options.max_iter,
            2 * new.theta.alpha > state.options.peak if new.theta else False,
        ],
        [new.status, Status.INVALID, Status.STALLED, Status.ITERATION_LIMIT, Status.JOINED],
        Status.RUNNING,
    )
    return new._replace(status=status)


def _retreat(family: Family, state: State, totals: Totals) -> State:
    length = state.length / first_true([state.length > 0.1, state.length > 1e-6], [2, 4], 32)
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
    if family.edges():  # Fisher steps would creep to within rounding of an edge, and never hit it.
        indefinite = fitting & ~state.expected
        again = again._replace(barrier=select(indefinite, here.barrier.collide(), here.barrier))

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

    def limit(tolerance: float) -> Array:
        possible = fitting & ~state.barrier.shrinking
        return jnp.where(possible, jnp.maximum(tolerance**2 * dispersion, noise), -1)

    judged = fitting & (decrement > limit(_CLOSE_AFTER)) & ~staged
    onward = here._replace(
        basis=basis,
        barrier=barrier,
        ranked=jnp.ones((), bool),
        direction=direction,
        length=jnp.ones(()),
        promise=jnp.where(judged, decrement, 0),
        first_diagonal=jnp.where(state.ranked, state.first_diagonal, basis.diagonal),
        dispersion=dispersion,
        near=fitting & here.settled & (barrier.strength == 0),
    )
    if state.theta and totals.slopes:
        theta, extra, clear = state.theta.follow(totals.slopes, basis, whitened, state.expected)
        leap = jnp.isinf(extra)
        leaps_on = leap & clear & ~moved & (state.theta.step != 0)
        ready = fitting & (leaps_on | (here.settled & (state.near | (decrement < 1))))
        waiting = onward._replace(near=jnp.zeros((), bool))
        onward = select(ready, _with_theta(onward, theta, leap), waiting)
        decrement += jnp.where(ready, extra, jnp.inf)

    almost, arrived = decrement <= limit(_CLOSE_AFTER), decrement <= limit(TOLERANCE)
    confirmed = (arrived | (state.sure & almost)) & here.settled & (magnification < ACCURATE)
    # Newton's method squares the error, so the last two decrements foretell the next.
    foretold = decrement * (decrement / state.decrement) ** 2 <= _FORETOLD**2 * dispersion
    newton = onward.near & (state.length == 1) & (~state.expected | family.canonical)
    soon = almost | (newton & foretold & (decrement < 1e-6 * dispersion))
    onward = onward._replace(decrement=jnp.where(decrement < jnp.inf, decrement, 0))
    return select(usable, _conclude(family, state, onward, soon, arrived, confirmed), again)


def _conclude(
    family: Family, old: State, new: State, almost: Array, arrived: Array, confirmed: Array
) -> State:
    """Decide whether to stop, and whether the next sweep is a closing one."""
    basis, holds, done = new.basis, new.barrier.holds, confirmed & old.closing
    faded = jnp.where(basis.aliased, 0, basis.diagonal / new.first_diagonal).max() ** 2
    suspect = old.options.wary & (new.shift == 0) & (faded > _SUSPECT)
    lost = almost & (faded > _LOST()) & (basis.condition > _LOST())
    outcomes = [Status.FADED, Status.BOUNDARY, Status.CONVERGED]
    # Fisher steps can lead away from an optimum, so a closing sweep that fails goes back to Newton.
    back = old.closing & old.settled & ~arrived & (not family.canonical)
    return new._replace(
        coef=new.coef + jnp.where(done & ~holds & family.canonical, new.direction, 0),
        length=jnp.where(back, 0, new.length),
        promise=jnp.where(back, 0, new.promise),
        expected=almost & ~back,
        closing=almost & ~back,
        sure=arrived & ~old.expected,
        status=first_true([suspect | lost, done & holds, done], outcomes, old.status),
    )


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


def measure_next(
    block: Observations, positions: Array, family: Family, state: State, gram_wanted: Any = True
) -> Totals:
    return measure(block, positions, family, state.trial(), gram_wanted)


def solve_slab(
    slab: Slab, family: Family, options: Options, stragglers: Any = 0, hasty: Any = False
) -> Solution:
    """Fit data that are all in one slab, as a single program.

    Under `vmap`, a share of `stragglers` may be left running, so as not to hold up the rest. A
    `hasty` fit skips the closing sweep if the link is canonical. That would only measure the
    information again, less than the tolerance away.
    """

    def iterate(state: State) -> State:
        totals = slab.total(measure_next, family, state._replace(closing=None))
        ready = state._replace(closing=state.closing | (family.canonical & hasty))
        return step(family, ready, totals)

    def unfinished(state: State) -> Array:
        running = state.status == Status.RUNNING
        return running & (share(running) > stragglers)

    state = lax.while_loop(unfinished, iterate, begin(family, slab.total(survey, family), options))
    known = family.given(1 / state.theta.alpha) if state.theta else family
    return Solution.of(state, slab.total(_close, known, state.coef, options.hashed))


def _close(
    block: Observations, positions: Array, family: Family, coef: Array, hashed: Any
) -> Closed:
    return close(block, positions, family, block.linear_predictor(coef), hashed is not None)
