"""Driving the solver: as one program for small data, and from Python, sweep by sweep, for large."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core import approach, solver
from jaxglm.core.observations import Observations
from jaxglm.core.solver import Solution, State, Status
from jaxglm.core.totals import Totals
from jaxglm.data.arrays import check_finite
from jaxglm.data.rows import Rows
from jaxglm.errors import ConvergenceError
from jaxglm.families import Family

_RUN = 8  # The sample takes rows in runs, which fill a cache line in Fortran order too.


def solve(
    rows: Rows,
    family: Family,
    start: np.ndarray | None = None,
    max_iter: int = 100,
    progress: bool | None = False,
) -> Solution:
    """Find the optimum and return NumPy values for X's own columns, or raise an error."""
    columns = rows.arrays.X.shape[1]
    padded = np.zeros(rows.width)
    padded[:columns] = np.nan if start is None else start
    with jax.enable_x64(True):
        if rows.small:
            solution = solver.solve_slab(family, rows.slab(0, rows.count), padded, max_iter)
        else:
            solution = _solve_large(rows, family, padded, max_iter)
        solution = Solution._make(map(np.asarray, solution))
    if int(solution.status) not in (Status.CONVERGED, Status.BOUNDARY):
        check_finite(rows.arrays.X, "X")
        raise ConvergenceError(str(solution.status))
    return solution._replace(
        coef=solution.coef[:columns],
        vectors=solution.vectors[:columns, :columns],
        aliased=solution.aliased[:columns],
    )


def _solve_large(rows: Rows, family: Family, start: np.ndarray, max_iter: int) -> Solution:
    state = _warm_start(rows, family, start, max_iter)
    if state is not None:
        solution = Solution.of(*_iterate(rows, family, state))
        if int(solution.status) in (Status.CONVERGED, Status.BOUNDARY):
            return solution
    return Solution.of(*_iterate(rows, family, _begin(rows, family, start, max_iter)))


def _begin(rows: Rows, family: Family, start: np.ndarray, max_iter: int) -> State:
    return solver.begin(family, rows.total(solver.survey, family), start, max_iter)


def _iterate(
    rows: Rows, family: Family, state: State, until: Callable[[State], bool] = lambda state: False
) -> tuple[State, Totals]:
    while True:
        totals = rows.total(solver.measure_next, family, state)
        state = solver.step(family, state, totals)
        if int(state.status) != Status.RUNNING or until(state):
            return state, totals


def _warm_start(rows: Rows, family: Family, start: np.ndarray, max_iter: int) -> State | None:
    """Approach the optimum from a fit to a sample, or return None if the sample is no guide."""
    size = max(min(rows.count // 16, 2**18), 100 * rows.width, 8192)
    if size > rows.count // 3:
        return None
    sample = rows.take(_spread(rows.count, size))

    def within_sampling_error(state: State) -> bool:
        settled = int(state.unsettled) == 0 and float(state.length) == 1
        return settled and float(state.decrement) < rows.width

    sampled, _ = _iterate(sample, family, _begin(sample, family, start, max_iter), within_sampling_error)
    if int(sampled.status) != Status.RUNNING or float(sampled.barrier.strength) > 0:
        return None
    if np.any(sampled.basis.aliased) and not _aliased_in_all(rows, sampled):
        return None
    state = approach.begin(sampled, sample.count / rows.count)
    while not state.finished:
        state = approach.step(state, rows.total(approach.score, family, state.coef))
    return approach.hand_over(sampled, state)


def _spread(count: int, size: int) -> np.ndarray:
    """Choose about `size` rows, evenly but not periodically, so as to miss no pattern."""
    runs = size // _RUN
    stride = count // runs
    starts = np.arange(runs) * count // runs + np.random.default_rng(0).integers(stride - _RUN + 1, size=runs)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def _aliased_in_all(rows: Rows, sampled: State) -> bool:
    """Test whether a generic mixture of the sample's null vectors is null on all the rows."""
    basis = jax.device_get(sampled.basis)
    null = basis.vectors[:, basis.aliased]
    left, terms = rows.total(_cancellation, null @ np.random.default_rng(0).uniform(1, 2, null.shape[1]))
    return bool(left <= 1e-28 * terms)


def _cancellation(block: Observations, positions: Array, vector: Array) -> Array:
    weights = block.total_weights(positions)
    return jnp.stack([block.X.times(vector) ** 2, block.X.dense() ** 2 @ vector**2]) @ weights
