"""The row kernel of a fit: what one sweep measures at a trial point."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import legendre

from jaxglm.core import firth, kinds, theta
from jaxglm.core.barrier import Barrier
from jaxglm.core.basis import Basis
from jaxglm.core.observations import Observations, fingerprint
from jaxglm.families import Family
from jaxglm.pytree import T, anywhere, select


def _radau(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a rule on (0, 1] that has a node at 1.

    A score is large where a step begins and turns negative if it overshoots, sometimes abruptly.
    Leaving out the beginning and taking in the end errs towards rejecting the step.
    """
    nodes = (legendre.Legendre.basis(order) - legendre.Legendre.basis(order - 1)).roots().real
    return (nodes + 1) / 2, np.linalg.inv(legendre.legvander(nodes, order - 1))[0]


_NODES, _WEIGHTS = (values.tolist() for values in _radau(4))
_MARGIN = 1e-4  # The share of its distance from an edge that a step must leave to each row.


class Trial(NamedTuple):
    """A point to measure, and what to measure there.

    The point is ``eta = X coef + (1 - shift) offset + shift anchor``. A fit starts at shift = 1 and
    coef = 0, where every eta is the anchor and so is valid, and sheds the shift as soon as it can.

    Attributes
    ----------
    step
        The change in coef that led here, or zero if the shift changed too.
    fitted, judged
        Whether the shift had gone before this step, and whether its gain is needed.
    expected
        Measure the expected information instead of the observed.
    closing
        Measure also what is needed only at the optimum. With None, that is not even compiled.
    alpha
        1 / theta, if that is being estimated.
    """

    coef: Array
    shift: Array
    anchor: Array
    step: Array
    fitted: Array
    judged: Array
    basis: Basis
    barrier: Barrier
    expected: Array
    closing: Array | None
    penalty: firth.Penalty | None
    alpha: Array | None


class Sums(NamedTuple):
    """The scalar sums over rows.

    Attributes
    ----------
    n_obs
        Observations of positive weight.
    outside
        Rows whose mean is out of range, or all but.
    squared_score, information
        Their ratio estimates the dispersion, but unlike Pearson's ignores rows far in a tail.
    magnitude
        The weighted squares of the terms other than X coef whose rounding blurs eta.
    crowding
        See `Barrier`.
    """

    n_obs: Array
    outside: Array
    pearson: Array
    squared_score: Array
    information: Array
    magnitude: Array
    crowding: Array


class Closed(NamedTuple):
    """The sums that are needed only at the optimum."""

    deviance: Array
    pearson: Array
    n_obs: Array
    fingerprint: Array | None


class Totals(NamedTuple):
    """One sweep's results.

    Attributes
    ----------
    gram, lengths
        See `Basis.measure`.
    scalars
        The `Sums`, in one array because each array returned adds to the cost of a dispatch.
    path
        The objective's slope at the nodes of a quadrature rule along the step.
    moving
        Rows whose information the step changed markedly.
    """

    score: Array
    gram: Array
    lengths: Array
    scalars: Array
    path: Array
    moving: Array
    closed: Closed | None
    slopes: theta.Slopes | None

    @property
    def sums(self) -> Sums:
        return Sums(*self.scalars)

    @property
    def gain(self) -> Array:
        """The objective's rise. It is finite and free of cancellation where the deviance is not."""
        return jnp.array(_WEIGHTS) @ self.path


def measure(
    block: Observations, positions: Array, family: Family, trial: Trial, gram_wanted: Any
) -> Totals:
    family = family if trial.alpha is None else family.given(1 / trial.alpha)
    weights, offset = block.total_weights(positions), block.offsets()
    used, y, variance, edges = weights > 0, block.y, family.variance, family.edges()
    eta = block.X.times(trial.coef) + (1 - trial.shift) * offset + trial.shift * trial.anchor
    leverages = trial.penalty and trial.penalty.leverages(block, positions, family)

    def weighted(values: Array | float) -> Array:
        return jnp.where(used, weights * values, 0)

    def repulsion(eta: Array, power: int) -> Array:
        terms = ((eta - e) ** -power - (eta - e + (trial.anchor - e)) ** -power for e in edges)
        return jnp.where(used, sum(terms), 0)

    def scores(eta: Array) -> Array:
        score = weighted(family.score(y, eta))
        if leverages is None:
            return score
        return score + jnp.where(used, leverages * firth.adjustment(family, eta), 0)

    def objective_slope(eta: Array) -> Array:
        return scores(eta) + trial.barrier.strength * repulsion(eta, 1)

    mean = family.mean(eta)
    score, slope = jax.jvp(scores, (eta,), (jnp.ones_like(eta),))
    information, crowding = weighted(family.information(eta)), repulsion(eta, 2)
    pull = score + trial.barrier.strength * repulsion(eta, 1)
    curvature = jnp.where(trial.expected, information, -slope) + trial.barrier.stiffness * crowding

    def unshifted() -> tuple[Array, Array]:
        """Until the shift is gone the aim is to lose it, moving least the rows nearest an edge."""
        if family.concave:  # Any start leads to the one peak, so aim halfway to the responses.
            aim = family.link((y + family.mean(trial.anchor).value) / 2)
            resistance = weighted(family.information(aim))
            extra = weighted(family.information(aim) * (aim - eta) + family.score(y, aim))
        else:
            nearness = crowding / repulsion(trial.anchor, 2) if edges else 1
            resistance = weighted(family.information(trial.anchor) * nearness)
            extra = jnp.zeros(())
        return resistance, resistance * trial.shift * (trial.anchor - offset) + extra

    curvature, pull = select(
        trial.shift > 0, _if(anywhere(trial.shift > 0), unshifted), (curvature, pull)
    )

    inside = information >= 0
    for edge in edges:
        # A step can land exactly on an edge, and rounding would then decide which side it is on.
        margin = _MARGIN * jnp.abs(eta - block.X.times(trial.step) - edge)
        inside &= jnp.where(trial.anchor > edge, eta - edge, edge - eta) > margin
    gap = mean.gap(y)
    sums = Sums(
        n_obs=block.copies(positions),
        outside=used & ~inside,
        pearson=weighted(0 if family.fixed_dispersion else (gap / variance(mean) * gap).value),
        squared_score=score**2 / jnp.maximum(block.copies(positions), 1),
        information=information,
        magnitude=jnp.abs(curvature) * (offset**2 + _resolution(family) ** 2),
        crowding=crowding,
    )

    def judge() -> tuple[Array, Array]:
        step, back = jnp.where(used, block.X.times(trial.step), 0), 1 - jnp.array(_NODES[:-1])
        before = weighted(family.information(eta - step))
        moving = jnp.abs(information - before) > 0.25 * before + 1e-280

        def path() -> Array:  # The slope at the last node follows from the score.
            return jax.vmap(objective_slope)(eta[None] - jnp.outer(back, step)) @ step

        return _if(anywhere(trial.judged), path), moving.sum(dtype=float)

    slopes, closed, basis, alpha = None, None, trial.basis, trial.alpha
    if alpha is not None:
        slopes = _if(
            anywhere(trial.fitted),
            lambda: theta.measure(block, positions, mean.value, alpha, score),
        )
    if trial.closing is not None:
        closed = _if(trial.closing, lambda: close(block, positions, family, eta))
    gram, lengths = _if(gram_wanted, lambda: basis.measure(block.X, curvature))
    path, moving = _if(anywhere(trial.step.any()), judge)
    total_score, scalars = block.X.transpose_times(pull), jnp.stack(sums).sum(axis=1)
    path = jnp.append(path, total_score @ trial.step)
    return Totals(total_score, gram, lengths, scalars, path, moving, closed, slopes)


def close(
    block: Observations, positions: Array, family: Family, eta: Array, hashed: bool = True
) -> Closed:
    weights, mean = block.total_weights(positions), family.mean(eta)
    pearson = (
        jnp.zeros(1) if family.fixed_dispersion else kinds.pearson(family, block.y, mean, weights)
    )
    return Closed(
        deviance=(kinds.deviance(family, block.y, mean, weights) ** 2).sum(),
        pearson=(pearson**2).sum(),
        n_obs=block.copies(positions).sum(),
        fingerprint=fingerprint(block, positions) if hashed else None,
    )


def _if(wanted: Array, compute: Callable[[], T]) -> T:
    """Return the result, or zeros without computing it."""
    compute = jax.jit(compute)  # So that finding the result's shapes does not trace it again.
    return lax.cond(wanted, compute, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(compute)))


def _resolution(family: Family) -> Array:
    """Return the change in eta, from zero, that changes mu by its own size. It is 1 for the log."""
    mean = family.mean(jnp.zeros(()))
    return jnp.nan_to_num((mean.room() / mean.slope).value, posinf=0, neginf=0)
