"""Driving the solver to an optimum, a proven limit or an error."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxglm.core import solver
from jaxglm.core.state import Options, Solution, Status
from jaxglm.data.arrays import check_finite, check_scales, column_sizes, no_weight
from jaxglm.data.dataset import Dataset
from jaxglm.data.rows import Rows
from jaxglm.data.source import plain
from jaxglm.errors import BadValue, ConvergenceError, Infeasible
from jaxglm.families import Family
from jaxglm.model.large import solve_large
from jaxglm.model.rank import excluded_mask
from jaxglm.model.separation import (
    Separation,
    completed_limits,
    count_marked,
    prove,
    separations,
    suspects,
)
from jaxglm.parcel import caller

_STATUSES = np.array([status.name.lower() for status in Status])
_call = caller(32)


class Optimum(NamedTuple):
    """A solution in NumPy values, with any parameter set in `family` and any limits in `rows`."""

    rows: Any
    family: Family
    solution: Solution
    separation: Separation | None = None

    @property
    def status(self) -> Any:
        codes = self.solution.status
        return plain(
            _STATUSES[np.full_like(codes, Status.SEPARATION) if self.separation else codes]
        )

    @property
    def rank(self) -> Any:
        aliased = (self.separation or self.solution.basis).aliased
        return plain((~aliased).sum(axis=-1) + np.zeros(np.shape(self.solution.status), int))

    def again(self, family: Family, options: Options, progress: bool | None = False) -> "Optimum":
        """Refit from here, with a family of the same range and link, and so the same separation."""
        options = options._replace(start=self.solution.coef, wary=False)
        optimum = maximize(self.rows, family, options, progress)
        solution = optimum.solution._replace(n_iter=self.solution.n_iter + optimum.solution.n_iter)
        return optimum._replace(solution=solution, separation=self.separation)


def maximize(rows: Dataset, family: Family, options: Options, progress: bool | None) -> Optimum:
    if options.wary and (limit := _guessed_limit(rows, family, options, progress)):
        return limit
    solution, separation = _solve(rows, family, options, progress), None
    if solution.failed and not np.isnan(options.start).any():
        options = options._replace(start=math.nan)  # A bad start must not cost the answer.
        solution = _solve(rows, family, options, progress)
    if options.wary and solution.feasible and not solution.succeeded:
        spent = solution.n_iter
        for proven in separations(rows, family, solution.coef, options.excluded):
            separation, rows = proven
            solution = _solve(rows, family, options, progress)
            if solution.succeeded:
                break
        if solution.status == Status.FADED:  # A false alarm, unless it sounds again.
            resumed = options._replace(start=solution.coef, wary=False)
            solution = _solve(rows, family, resumed, progress)
        solution = solution._replace(n_iter=solution.n_iter + spent * solution.succeeded)
    if not solution.succeeded:
        raise (ConvergenceError if solution.feasible else Infeasible)(_explain(solution, family))
    return Optimum(rows, completed(family, solution), solution, separation)


def _guessed_limit(
    rows: Dataset, family: Family, options: Options, progress: bool | None
) -> Optimum | None:
    """Try any separation that is already suspected. The proof can then use the basis of the fit."""
    if (marked := suspects(rows, family)) is None:
        return None
    rest = _solve(marked, family, options, progress)
    if not rest.succeeded:
        return None
    separation, proven = prove(marked, rest.basis, options.excluded)
    if separation is None or count_marked(proven) != count_marked(marked):
        return None
    return Optimum(completed_limits(marked, separation), completed(family, rest), rest, separation)


def completed(family: Family, solution: Solution) -> Family:
    if not solution.theta:
        return family
    with np.errstate(divide="ignore"):
        return family.given(plain(1 / np.abs(solution.theta.alpha)))


def _solve(rows: Dataset, family: Family, options: Options, progress: bool | None) -> Solution:
    start = rows.padded(np.full(rows.columns, options.start))
    options = options._replace(
        start=start, excluded=excluded_mask(rows, options.excluded), own=rows.own
    )
    with rows.computing():
        if isinstance(rows, Rows) and rows.layout.small:
            solution = _call(solver.solve_slab, rows.slab(rows.spans[0]), family, options)
        else:
            solution = solve_large(rows, family, options, progress)
    basis = solution.basis.resized(rows.columns)
    if solution.succeeded and not solution.n_obs:
        raise no_weight()
    invalid = int(solution.status) == Status.INVALID
    if not rows.coding and (invalid or (basis.lengths < 1e-200).any()):
        check_scales(rows.reduce(_finite_sizes, np.maximum))
    return solution._replace(coef=solution.coef[: rows.columns], basis=basis)


def _finite_sizes(piece: Dataset) -> np.ndarray:
    X = piece.whole().X
    try:
        check_finite(X, "X")
    except BadValue as error:
        raise error.restated(row=int(piece.numbers()[error.args[3]])) from None
    return column_sizes(X)


def _explain(solution: Solution, family: Family) -> str:
    if solution.status == Status.INVALID:
        return (
            "The score or the information is not finite where the fit starts. Rescale any column, "
            "weight or response that is beyond 1e100, and check that V can be evaluated there."
        )
    if not solution.feasible:
        return (
            f"No coefficients were found that keep every mean inside {family.means} under the "
            f"{family.link.name} link. Add an intercept, check the offset, or choose another link."
        )
    if solution.status == Status.FADED:
        return (
            "The information on some combination of coefficients has faded to rounding error, so "
            "the optimum is at infinity or as good as. If the data are all but separated, use "
            "method='firth' or drop a column. Otherwise look for a group of rows whose responses "
            f"the {family.link.name} link cannot reach."
        )
    if solution.status == Status.ITERATION_LIMIT:
        return (
            f"The fit did not converge in {solution.n_iter} iterations. Raise max_iter; if that "
            "does not help, the optimum may be at infinity, and the family or link may not suit."
        )
    return (
        f"The fit stalled after {solution.n_iter} iterations: no step improves it, yet the score "
        "is not zero. The optimum may be at infinity. Check the offset and any extreme rows, or "
        "choose another family or link."
    )
