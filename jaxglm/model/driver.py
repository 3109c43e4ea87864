"""Driving the solver to an answer or an error."""

import jax
import numpy as np

from jaxglm.core import solver
from jaxglm.core.solver import Solution, Status
from jaxglm.core.sweep import COMPILER_OPTIONS
from jaxglm.data.arrays import check_finite
from jaxglm.data.rows import Rows
from jaxglm.errors import ConvergenceError
from jaxglm.families import Family
from jaxglm.model.large import solve_large

_solve_slab = jax.jit(solver.solve_slab, compiler_options=COMPILER_OPTIONS)


def solve(
    rows: Rows,
    family: Family,
    start: np.ndarray | None = None,
    max_iter: int = 100,
    progress: bool | None = False,
) -> Solution:
    """Find the optimum, and return NumPy values for X's own columns."""
    columns = rows.arrays.X.shape[1]
    padded = np.zeros(rows.layout.width)
    padded[:columns] = np.nan if start is None else start
    with jax.enable_x64(True):
        if rows.layout.small:
            solution = _solve_slab(family, rows.slab(rows.spans[0]), padded, max_iter)
        else:
            solution = solve_large(rows, family, padded, max_iter, progress)
        solution = Solution._make(map(np.asarray, solution))
    if not solution.succeeded:
        check_finite(rows.arrays.X, "X")
        raise ConvergenceError(_explain(solution, family))
    return solution._replace(
        coef=solution.coef[:columns],
        vectors=solution.vectors[:columns, :columns],
        aliased=solution.aliased[:columns],
    )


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
    if solution.status == Status.ITERATION_LIMIT:
        return (
            f"The fit did not converge in {solution.n_iter} iterations. Raise max_iter; if that "
            "does not help, the optimum may be at infinity, and the family or link may not suit."
        )
    return (
        f"The fit stalled after {solution.n_iter} iterations: no step improves it, yet the score "
        "is not zero. Check the offset and any extreme rows, or choose another family or link."
    )
