"""The solver driven from Python, a sweep at a time, in as few passes over the rows as it can be."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from jaxglm.core import approach, solver
from jaxglm.core.observations import Observations
from jaxglm.core.solver import Options, Solution, State, Status
from jaxglm.core.span import Span
from jaxglm.core.totals import Totals
from jaxglm.data.rows import Rows, Sample, Source
from jaxglm.families import Family

T = TypeVar("T")


def solve_large(rows: Rows, family: Family, options: Options, progress: bool | None) -> Solution:
    """Start from a fit to a sample if that helps. Everything is decided on all the rows."""
    hidden = None if progress is None else not progress
    with tqdm(desc="Fitting", unit=" passes", delay=5, leave=False, disable=hidden) as bar:
        search = _Search(rows, family, bar.update)
        state = _start_from_sample(rows, search, options)
        if state is not None and (solution := search.finish(state)).status <= Status.FADED:
            return solution
        return search.finish(search.begin(options))


@dataclasses.dataclass(frozen=True)
class _Search:
    rows: Source
    family: Family
    on_pass: Callable[[], Any] = lambda: None

    def sweep(self, kernel: Callable[..., T], *arguments: Any) -> T:
        self.on_pass()
        return self.rows.total(kernel, self.family, *arguments)

    def begin(self, options: Options) -> State:
        return solver.begin(self.family, self.sweep(solver.survey), options)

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
            state = (
                state if state.closing or state.options.penalty else self.approach(state, totals)
            )
            state, totals = self.iterate(state, until_near=False)
        return Solution.of(*jax.tree.map(np.asarray, (state, totals)))

    def approach(self, state: State, totals: Totals) -> State:
        path = approach.begin(state, totals)
        while not path.arrived:
            path = approach.step(path, self.sweep(approach.score, path.point), state.dispersion)
            if path.failed:
                return state
        return path.hand_back(state)


def _start_from_sample(rows: Rows, search: _Search, options: Options) -> State | None:
    """Return a state at the optimum of a sample of the rows, or None if the sample is no guide."""
    positions = rows.spread(max(min(rows.count // 32, 2**17), 4096))
    if positions is None or options.penalty:
        return None
    in_sample = _Search(Sample(rows, positions), search.family)
    state, _ = in_sample.iterate(in_sample.begin(options._replace(wary=True)), until_near=True)
    state = jax.tree.map(np.asarray, state._replace(options=options))
    if state.status != Status.RUNNING:
        return None
    coef = state.coef + state.direction
    if state.basis.aliased.any() and search.sweep(_count_outside, Span.of(state.basis)):
        return search.begin(options._replace(start=coef))
    return state.moved_to(coef, closing=False)


def _count_outside(block: Observations, positions: Array, family: Family, span: Span) -> Array:
    return (span.excludes(block.X) & (block.total_weights(positions) > 0)).sum()
