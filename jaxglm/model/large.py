"""The solver driven from Python, a sweep at a time, in as few passes over the rows as it can be."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from jaxglm.core import approach, solver
from jaxglm.core.basis import Basis
from jaxglm.core.observations import Observations
from jaxglm.core.solver import Solution, State, Status
from jaxglm.core.totals import Totals
from jaxglm.data.rows import Rows, Sample, Source
from jaxglm.families import Family

T = TypeVar("T")


def solve_large(
    rows: Rows, family: Family, start: np.ndarray, max_iter: int, progress: bool | None
) -> Solution:
    """Start from a fit to a sample if that helps. Everything is decided on all the rows."""
    hidden = None if progress is None else not progress
    with tqdm(desc="Fitting", unit=" passes", delay=5, leave=False, disable=hidden) as bar:
        search = _Search(rows, family, max_iter, bar.update)
        state = _start_from_sample(rows, search, start)
        if state is not None and (solution := search.finish(state)).succeeded:
            return solution
        return search.finish(search.begin(start))


@dataclasses.dataclass(frozen=True)
class _Search:
    rows: Source
    family: Family
    max_iter: int
    on_pass: Callable[[], Any] = lambda: None

    def sweep(self, kernel: Callable[..., T], *arguments: Any) -> T:
        self.on_pass()
        return self.rows.total(kernel, self.family, *arguments)

    def begin(self, start: Any) -> State:
        return solver.begin(self.family, self.sweep(solver.survey), start, self.max_iter)

    def iterate(self, state: State, *, until_near: bool) -> tuple[State, Totals]:
        while True:
            totals = self.sweep(solver.measure_next, state)
            state = solver.step(self.family, state, totals)
            if int(state.status) != Status.RUNNING or (until_near and state.near):
                return state, totals

    def finish(self, state: State) -> Solution:
        """Take Newton steps until the optimum is near, then cheaper ones, and then confirm it."""
        state, totals = self.iterate(state, until_near=True)
        if int(state.status) == Status.RUNNING:
            state = state if state.closing else self.approach(state, totals)
            state, totals = self.iterate(state, until_near=False)
        return Solution.of(*jax.tree.map(np.asarray, (state, totals)))

    def approach(self, state: State, totals: Totals) -> State:
        path = approach.begin(state, totals.score)
        while not path.arrived:
            path = approach.step(state, path, self.sweep(approach.score, path.coef))
            if path.failed:
                return state
        return state.moved_to(path.coef, closing=True)._replace(n_iter=path.n_iter)


def _start_from_sample(rows: Rows, search: _Search, start: np.ndarray) -> State | None:
    """Return a state at the optimum of a sample of the rows, or None if the sample is no guide."""
    size = max(min(rows.count // 32, 2**17), 50 * rows.layout.width, 4096)
    if size > rows.count // 4:
        return None
    in_sample = _Search(Sample(rows, size), search.family, search.max_iter)
    state, _ = in_sample.iterate(in_sample.begin(start), until_near=True)
    state = jax.tree.map(np.asarray, state)
    if state.status != Status.RUNNING:
        return None
    coef = state.coef + state.direction
    if state.basis.aliased.any() and not _aliased_in_all(search, state.basis):
        return search.begin(coef)
    return state.moved_to(coef, closing=False)


def _aliased_in_all(search: _Search, basis: Basis) -> bool:
    """Test whether a generic mixture of the sample's null vectors is null on all the rows."""
    null = basis.vectors[:, basis.aliased]
    mixture = (null * np.random.default_rng(0).uniform(1, 2, null.shape[1])).sum(axis=1)
    return not search.sweep(_count_uncancelled, mixture)


def _count_uncancelled(
    block: Observations, positions: Array, family: Family, vector: Array
) -> Array:
    """Count the rows where x' vector is more than rounding error."""
    terms = jnp.abs(block.X.dense()) @ jnp.abs(vector)
    cancelled = jnp.abs(block.X.times(vector)) <= 1e-13 * terms
    return (~cancelled & (block.copies(positions) > 0)).sum()
