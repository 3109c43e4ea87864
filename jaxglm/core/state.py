"""What the solver is given, what it carries from step to step, and what it leaves."""

import enum
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxglm.core.barrier import Barrier
from jaxglm.core.basis import Basis
from jaxglm.core.firth import Penalty
from jaxglm.core.theta import Theta
from jaxglm.core.totals import Closed, Trial
from jaxglm.pytree import Tensor


class Status(enum.IntEnum):
    CONVERGED = 0
    BOUNDARY = 1
    SEPARATION = 2
    FADED = 3
    ITERATION_LIMIT = 4
    STALLED = 5
    INVALID = 6
    RUNNING = 7
    JOINED = 8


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
    hashed
        Anything but None, if a slab's solution needs the data's fingerprint.
    alpha, peak
        Where 1 / theta starts, if the family leaves it unknown, and where it has a peak already
        known. A climb that gets half way there has `Status.JOINED` the one that found it.
    """

    start: Any
    max_iter: Any = 100
    wary: Any = True
    penalty: Penalty | None = None
    alpha: Any = None
    excluded: Any = False
    own: Any = None
    peak: Any = math.inf
    hashed: Any = None


class State(NamedTuple):
    """The last accepted point, and the search from it.

    Attributes
    ----------
    direction, length
        The next trial is at ``coef + length * direction``, with that share of the shift gone.
    promise
        The initial slope of the objective along the direction, or zero to accept any valid step.
    decrement
        The squared length of the last step chosen, in standard errors, or zero if that is unknown.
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
    closing: Any
    ranked: Array
    direction: Array
    length: Array
    promise: Array
    decrement: Array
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
            fitted=self.shift == 0,
            judged=self.promise != 0,
            basis=self.basis,
            barrier=self.barrier,
            expected=self.expected,
            closing=self.closing,
            penalty=self.options.penalty,
            alpha=self.theta.alpha if self.theta else None,
        )

    def moved_to(self, coef: Tensor, *, expected: bool, closing: bool = False) -> "State":
        """Go on from a point that was found by other means. The solver has yet to measure it."""
        changes: Any = {"length": 0.0, "promise": 0.0, "sure": False}
        changes |= {"coef": coef, "expected": expected, "closing": closing}
        return self._replace(**changes)


class Solution(NamedTuple):
    """What is kept of the last state and sweep."""

    coef: Tensor
    basis: Basis
    deviance: Tensor
    pearson: Tensor
    n_obs: Tensor
    fingerprint: Tensor
    feasible: Tensor
    n_iter: Tensor
    status: Tensor
    theta: Theta | None

    @property
    def succeeded(self) -> Tensor:
        return self.status <= Status.SEPARATION.value

    @property
    def failed(self) -> bool:
        """Whether it stopped for a reason that another start might avoid."""
        return Status.FADED < int(self.status) < Status.JOINED

    @classmethod
    def of(cls, state: State, closed: Closed) -> "Solution":
        return cls(
            coef=state.coef,
            basis=state.basis,
            **closed._asdict(),
            feasible=state.shift == 0,
            n_iter=state.n_iter,
            status=state.status,
            theta=state.theta,
        )
