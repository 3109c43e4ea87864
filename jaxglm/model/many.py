"""Driving the solver for a stack of models: together where that works, and alone where not."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxglm.core import solver
from jaxglm.core.state import Options, Solution, Status
from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.data.stack import Stack
from jaxglm.errors import ConvergenceError, InputError
from jaxglm.families import Family
from jaxglm.model.driver import Optimum, completed
from jaxglm.model.estimators import Settings, estimate, loglik
from jaxglm.model.separation import Separation, near_limits, signs_of

# The position of one model and its optimum or error, or those of several and their optimum.
Outcome = tuple[Any, Any]

_STRAGGLERS = 1 / 16  # The share of a chunk that is put off, to be fitted among other slow models.


def outcomes(
    stack: Stack, family: Family, settings: Settings, start: Any = math.nan, excluded: Any = False
) -> Iterator[Outcome]:
    """Yield, for every model once, what `estimate` would return or raise."""
    start = np.broadcast_to(start, (*stack.shape, stack.columns))
    excluded = np.broadcast_to(excluded, stack.columns)
    quiet = settings._replace(progress=False)
    job = _Job(np.arange(*stack.shape), stack, family, quiet, start, excluded)
    plain = settings.method == "ml" and family.unknown != "power"
    if plain and Stack.suits(stack.count, stack.columns):
        for part in stack.parts():
            yield from job.select(part).run()
    else:
        yield from map(job.alone, job.models)


def optima(*arguments: Any, **options: Any) -> Iterator[tuple[Any, Optimum]]:
    """Yield the `outcomes` that are not errors."""
    return (pair for pair in outcomes(*arguments, **options) if isinstance(pair[1], Optimum))


def take(tree: Any, models: Any) -> Any:
    return jax.tree.map(lambda values: values[models], tree)


class _Job(NamedTuple):
    models: np.ndarray
    stack: Stack
    family: Family
    settings: Settings
    start: np.ndarray
    excluded: np.ndarray

    def select(self, some: Any) -> "_Job":
        stack, family = self.stack.select(some), self.family.take(some)
        return self._replace(
            models=self.models[some], stack=stack, family=family, start=self.start[some]
        )

    def run(self) -> Iterator[Outcome]:
        solution, good = self.together()
        yield from self.found(solution, good, None)
        suspect = ~good & solution.feasible & (solution.status != Status.INVALID)
        suspect &= (solution.n_obs > 0) & bool(self.family.asymptotes())
        if suspect.any():
            yield from self.select(suspect).separate(solution.coef[suspect])
        yield from map(self.alone, np.flatnonzero(~good & ~suspect).tolist())

    def alone(self, position: int, hint: np.ndarray | None = None) -> Outcome:
        family, data = self.family.take(position), self.stack.one(position)
        try:
            if np.isnan(jax.tree.leaves(family)).any():
                raise InputError(
                    f"A parameter of the {family.name} family is missing or out of range."
                )
            rows = Rows.owning(arrays.observations(data.X, data.y, family, *data[2:-1]))
            rows.hint = hint
            result: Any = estimate(rows, family, self.settings, self.start[position], self.excluded)
        except (InputError, ConvergenceError) as error:
            result = error.with_traceback(None)
        return int(self.models[position]), result

    def separate(self, coef: np.ndarray) -> Iterator[Outcome]:
        """Prove separation once for the models in which the same rows of one X seem to diverge."""
        data, family = self.stack.vectors(), self.family
        signs, used = signs_of(data, family), arrays.used_rows(data)
        hints = near_limits(self.stack, family, coef)(self.stack)
        shared, alike = self.stack.arrays.X.shape[0] == 1, dict[Any, list[int]]()
        for position, pattern in enumerate(np.where(used, hints, np.int8(2))):
            alike.setdefault(pattern.tobytes() if shared else position, []).append(position)
        for rest in map(np.array, alike.values()):
            while rest.size:
                outcome, rest = self.alone(rest[0], hints[rest[0]]), rest[1:]
                yield outcome
                if rest.size and (separation := getattr(outcome[1], "separation", None)):
                    limit = outcome[1].rows.arrays.limit
                    agree = (signs[rest] == np.sign(limit)) | (limit == 0) | ~used[rest]
                    if (same := rest[agree.all(axis=1)]).size:
                        job = self._replace(stack=self.stack.limited(limit)).select(same)
                        solution, good = job.together()
                        yield from job.found(solution, good, separation)
                        rest = np.setdiff1d(rest, same[good])

    def found(
        self, solution: Solution, good: np.ndarray, separation: Separation | None
    ) -> Iterator[Outcome]:
        """Yield the good models, apart if their Tweedie powers differ, as their laws then do."""
        powers = np.broadcast_to(self.family.parameters.get("power", 0), good.shape)
        for power in np.unique(powers[good]):
            some = np.flatnonzero(good & (powers == power))
            job, part = self.select(some), take(solution, some)
            family = job.family.take(0) if power else completed(job.family, part)
            yield job.models, Optimum(job.stack, family, part, separation)

    def together(self) -> tuple[Solution, np.ndarray]:
        """Return the solutions, and which of them need nothing more."""
        solution = self.solve(1.0, np.full(len(self.models), np.inf))
        good = solution.succeeded & (solution.n_obs > 0)
        if (small := good & (solution.basis.lengths < 1e-200).any(axis=1)).any():
            stack = self.stack.select(small)
            sizes = arrays.column_sizes(stack.take(stack.arrays.X))
            good[small] = ~arrays.too_small(sizes).any(axis=1)
        if solution.theta and (spread := np.flatnonzero(good & (solution.theta.alpha > 0))).size:
            # A peak that is more standard errors from zero takes longer to reach.
            distance = (solution.theta.alpha**2 * solution.theta.information)[spread]
            spread = spread[np.argsort(distance)]
            self.select(spread).try_other_peak(solution, spread)
        return solution, good

    def try_other_peak(self, solution: Solution, places: np.ndarray) -> None:
        """Climb to theta from the other side too, as a single fit does, and keep the higher."""
        first = take(solution, places)
        other: Any = self._replace(start=first.coef).solve(0.0, first.theta.alpha)
        other = other._replace(n_iter=other.n_iter + first.n_iter)
        same = np.isclose(first.theta.alpha, other.theta.alpha, rtol=1e-3, atol=0)
        if (apart := other.succeeded & ~same).any():
            job, both = self.select(apart), take((first, other), apart)
            before, after = (loglik(Optimum(job.stack, completed(job.family, s), s)) for s in both)
            _put(solution, places[apart][after >= before], take(both[1], after >= before))

    def solve(self, alpha: float, peaks: np.ndarray) -> Solution:
        """Start theta from 1 / alpha. Only the first climb, from above, looks for separation."""

        def attempt(some: Any, stragglers: float, hasty: bool) -> Solution:
            job, start = self.select(some), alpha if self.family.unknown else None
            options = Options(job.start, job.settings.max_iter, alpha > 0, alpha=start)
            options = options._replace(excluded=job.excluded[None], peak=peaks[some], hashed=True)
            return job.stack.apply(solver.solve_slab, job.family, options, stragglers, hasty)

        numerous = len(self.models) > 8 * self.stack.chunk
        solution = attempt(slice(None), _STRAGGLERS * numerous, hasty=numerous)
        if (slow := solution.status == Status.RUNNING).any():
            _put(solution, slow, attempt(slow, 0.0, hasty=False))
        return solution


def _put(whole: Any, places: np.ndarray, part: Any) -> None:
    jax.tree.map(lambda old, new: old.__setitem__(places, new), whole, part)
