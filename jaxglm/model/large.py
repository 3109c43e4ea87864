"""The solver driven from Python, a sweep at a time, in as few passes over the rows as it can be."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from jax import Array

from jaxglm.core import approach, solver
from jaxglm.core.observations import Observations
from jaxglm.core.solver import TOLERANCE
from jaxglm.core.span import Span
from jaxglm.core.state import Options, Solution, State, Status
from jaxglm.core.totals import Totals
from jaxglm.data.dataset import Dataset
from jaxglm.data.source import Source
from jaxglm.families import Family
from jaxglm.model.progress import progress_bar
from jaxglm.parcel import caller

T = TypeVar("T")

_call = caller(48)
_LAST_ERROR = 2e-10  # In standard errors, so as to agree to 1e-9 with a fit by Newton's steps.


def solve_large(rows: Dataset, family: Family, options: Options, progress: bool | None) -> Solution:
    """Start from a fit to a sample if that helps. Everything is decided on all the rows."""
    with progress_bar(progress, "passes") as bar:
        search = _Search(rows, family, bar.update, cheap_scores=not rows.streamed)
        if (state := _start_from_sample(rows, search, options)) is not None:
            solution = search.finish(state)
            if not solution.failed:
                return solution
        return search.finish(search.begin(options))


class _Stage(NamedTuple):
    """A sweep, between the state that asked for it and the one that followed."""

    before: State
    totals: Totals
    after: State

    @property
    def running(self) -> bool:
        return int(self.after.status) == Status.RUNNING


@dataclasses.dataclass(frozen=True)
class _Search:
    rows: Source
    family: Family
    on_pass: Callable[[], Any] = lambda: None
    cheap_scores: bool = True

    def sweep(self, kernel: Callable[..., T], *arguments: Any) -> T:
        self.on_pass()
        return self.rows.total(kernel, self.family, *arguments)

    def begin(self, options: Options) -> State:
        return _call(solver.begin, self.family, self.sweep(solver.survey), options)

    def step(self, state: State, totals: Totals) -> State:
        return _call(solver.step, self.family, state, totals)

    def measure(self, state: State, *, gram_wanted: bool = True) -> Totals:
        return self.sweep(solver.measure_next, state, gram_wanted)

    def iterate(self, state: State, *, until_near: bool) -> _Stage:
        while True:
            totals = self.measure(state)
            before, state = state, self.step(state, totals)
            if int(state.status) != Status.RUNNING or (until_near and state.near):
                return _Stage(before, totals, state)

    def finish(self, state: State) -> Solution:
        """Take Newton steps until the optimum is near, then cheaper ones, and then confirm it."""
        stage = self.iterate(state, until_near=True)
        plain = self.cheap_scores and state.options.penalty is None and state.options.own is None
        for _ in range(3):
            if stage.running and plain and not stage.before.closing and not stage.after.closing:
                stage = self.approach(stage)
        if stage.running:
            stage = self.iterate(stage.after, until_near=False)
        closed: Any = stage.totals.closed
        return Solution.of(stage.after, closed)

    def approach(self, stage: _Stage) -> _Stage:
        """Take quasi-Newton steps, one of whose scores comes from the closing sweep."""
        first, dispersion = stage.totals, stage.after.dispersion

        def advance(path: approach.Approach, error: float) -> approach.Approach:
            while not path.failed and path.error > error:
                score = self.sweep(approach.score, path.point)
                path = _call(approach.step, path, score, dispersion)
            return path

        # The deviance is not stationary in theta, so with theta the closing sweep must come last.
        early = not self.family.unknown
        path = _call(approach.begin, stage.after, first)
        path = advance(path, 20 * TOLERANCE if early else _LAST_ERROR)
        if path.failed:  # Measure the information again, at the best point so far.
            best = path.hand_back(stage.after, closing=False) if path.progress > 1 else stage.after
            return self.iterate(best, until_near=True)
        state = path.hand_back(stage.after, closing=True)
        if self.family.stabilized and stage.before.expected:
            state = state._replace(basis=stage.before.basis)
            totals = self.measure(state, gram_wanted=False)
            totals = totals._replace(gram=first.gram, lengths=first.lengths)
        else:
            totals = self.measure(state)
        if early and not self.family.canonical:  # Otherwise the solver's last step is Newton's own.
            path = advance(_call(approach.step, path, totals.score, dispersion), _LAST_ERROR)
            state = state if path.failed else path.hand_back(state, closing=True)
        sure: Any = early and (self.family.canonical or not path.failed)
        return _Stage(state, totals, self.step(state._replace(sure=sure), totals))


def _start_from_sample(rows: Dataset, search: _Search, options: Options) -> State | None:
    """Return a state at the optimum of a sample of the rows, or None if the sample is no guide."""
    if options.penalty or (data := rows.draw(max(min(rows.size // 32, 2**17), 4096))) is None:
        return None
    if rows.coding and search.family.asymptotes():  # By chance, a level might be all zeros.
        data = data._replace(y=data.y + 0.01 * (data.y.mean() - data.y))
    in_sample = _Search(rows.hold(data), search.family)
    start = in_sample.begin(options._replace(wary=True))
    state = in_sample.iterate(start, until_near=True).after._replace(options=options)
    if state.status != Status.RUNNING:
        return None
    coef = state.coef + state.direction
    null = state.basis.null_vectors(~options.excluded)
    if null.size and search.sweep(_count_outside, Span.of(state.basis, null)):
        return search.begin(options._replace(start=coef))
    if search.family.stabilized:  # The first pass's information then serves to the end.
        return state.moved_to(coef, expected=True)
    # The first pass only steers, and can spare four more digits before it must rotate the rows.
    basis = state.basis._replace(condition=state.basis.condition / 1e4)
    return state._replace(basis=basis).moved_to(coef, expected=False)


def _count_outside(block: Observations, positions: Array, family: Family, span: Span) -> Array:
    return (span.excludes(block.X.times) & (block.total_weights(positions) > 0)).sum()
