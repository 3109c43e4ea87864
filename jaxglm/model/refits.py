"""Tests and intervals that refit the model: `anova`, `drop1` and profile limits."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array

from jaxglm.core.observations import Observations
from jaxglm.data.rows import Rows
from jaxglm.diagnostics import unit_deviance
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import ConvergenceError, Infeasible, InputError
from jaxglm.families.options import choose
from jaxglm.model import rank
from jaxglm.model.estimators import estimate, loglik
from jaxglm.model.many import optima
from jaxglm.model.schema import Schema
from jaxglm.model.wald import Test, critical_value, reference_df

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates


class _Refit(Fitted):
    """The model without some columns, and perhaps with the `shift` of `_shifted` in its offset."""

    def __init__(
        self, fit: "Estimates", excluded: np.ndarray, shift: Any = None, start: Any = math.nan
    ) -> None:
        if fit.method == "firth":
            raise InputError(
                "Firth's estimates maximize no plain likelihood. Use Wald tests and intervals."
            )
        rows = fit.optimum.rows.unlimited or fit.optimum.rows
        if shift is not None:
            rows = rows.edit(functools.partial(_shifted, *shift))
        family = fit.refitted_family
        optimum = estimate(rows, family, fit.settings, start, excluded)
        rows, solution = optimum.rows, optimum.solution
        super().__init__(
            optimum.family, rows, solution, fit.names, rank=optimum.rank, estimated=family.unknown
        )
        self.optimum = optimum

    @property
    def greatest_loglik(self) -> float:
        return loglik(self.optimum)


def _shifted(column: int, value: float, piece: Any) -> Observations:
    """Add a multiple of a column to the offset."""
    coef = piece.padded(value * (np.arange(piece.columns) == column))
    return piece.arrays._replace(offset=piece.map(_linear_predictor, coef)[1])


def _linear_predictor(block: Observations, positions: Array, coef: Array) -> tuple[None, Array]:
    return None, block.linear_predictor(coef)


class _Refits:
    """What a likelihood ratio needs of many models without some columns."""

    def __init__(self, fit: "Estimates", excluded: np.ndarray) -> None:
        self.estimated, self.shape = fit.estimated, fit.shape
        self.rank, self.deviance, self.greatest_loglik = np.full((3, *fit.shape), np.nan)
        stack = fit.optimum.rows.limited(None)
        for models, found in optima(stack, fit.refitted_family, fit.settings, excluded=excluded):
            self.rank[models], self.deviance[models] = found.rank, found.solution.deviance
            if self.estimated == "theta":
                self.greatest_loglik[models] = loglik(found)


def deviance_change(smaller: Any, larger: Any) -> Any:
    """Return how much better the larger model fits, even if both deviances are infinite."""
    if "theta" in (smaller.estimated, larger.estimated):
        return 2 * (larger.greatest_loglik - smaller.greatest_loglik)
    if larger.shape or math.isfinite(smaller.deviance - larger.deviance):
        return smaller.deviance - larger.deviance
    return sum(larger.optimum.rows.everywhere(_change_in_rows(smaller, larger)))


def _change_in_rows(smaller: Any, larger: Any) -> float:
    """The change in d(y, mu) is linear in y, and is known at y equal to either mean."""
    rows = larger.used & (smaller.fitted != larger.fitted)
    y, before, after = larger.y[rows], smaller.fitted[rows], larger.fitted[rows]
    if not larger.family.means.contains(after).all():
        return math.inf
    at_after, at_before = unit_deviance(larger.family, [after, before], [before, after])
    changes = (at_after * (y - before) - at_before * (after - y)) / (after - before)
    return float(changes @ (larger.weights * larger.frequencies)[rows])


Plan = dict[str, tuple[list[str], list[str]]]  # For each term, what two models leave out.
COLUMNS = ("df", "deviance", "statistic", "p_value")


def anova(schema: Schema) -> Plan:
    effects = schema.effects
    return {term: (effects[i:], effects[i + 1 :]) for i, term in enumerate(effects)}


def drop1(schema: Schema) -> Plan:
    operands = {term: set(schema.operands[term]) for term in schema.effects}
    inner = {term for term, own in operands.items() if any(own < o for o in operands.values())}
    return {term: ([term], []) for term in operands if term not in inner}


def compare_terms(fit: "Estimates", test: str, plan: Plan) -> np.ndarray:
    """Return the `COLUMNS`, along the last axis, for each pair of models in the plan."""
    test = choose(str(test).lower(), {name: name for name in ("lr", "f", "score")}, "test")
    fit.verify()
    scale = fit.pearson_dispersion if test == "f" else fit.dispersion
    df_resid = fit.df_resid if test == "f" else reference_df(fit)

    @functools.lru_cache(2)
    def without(*terms: str) -> Any:
        return (
            (_Refits if fit.shape else _Refit)(fit, fit.schema.mask(list(terms))) if terms else fit
        )

    table = np.empty((*fit.shape, len(plan), len(COLUMNS)))
    for row, (fewer, more) in enumerate(plan.values()):
        smaller, larger = without(*fewer), without(*more)
        df = larger.rank - smaller.rank
        change = np.where(df, np.maximum(deviance_change(smaller, larger), 0), 0)
        size = _score_statistic(smaller, fit.schema.mask(more)) if test == "score" else change
        result = Test.of(size / np.where(scale, scale, np.nan), df, df_resid)
        table[..., row, :] = np.stack([df, change, result.statistic, result.p_value], axis=-1)
    return table


def _score_statistic(smaller: _Refit, excluded: Any) -> float:
    X, weights = smaller.observations.X, smaller.frequencies * smaller.working_weights
    basis = rank.orthogonalize(Rows(rank.Weighted(X, np.where(smaller.used, weights, 0))), excluded)
    scores = rank.transpose_times(Rows(rank.Weighted(X, smaller.scores())))
    return float((basis.whiten(scores) ** 2).sum())


def profile_limits(fit: "Estimates", level: float, columns: list[int]) -> np.ndarray:
    fit.verify()
    limits, cov, critical = (
        np.full((len(fit.names), 2), np.nan),
        fit.cov(),
        critical_value(fit, level),
    )
    for j in columns:
        if np.isfinite(fit.coef[j]):
            profile = _Profile(fit, j, np.nan_to_num(cov[j] / cov[j, j]))
            limits[j] = [profile.reach(critical, fit.coef[j], side * fit.se[j]) for side in (-1, 1)]
        elif np.isinf(fit.coef[j]):
            profile = _Profile(fit, j, np.zeros(len(cov)))
            limits[j] = np.sort(
                [fit.coef[j], profile.reach_from_infinity(critical, np.sign(fit.coef[j]))]
            )
        elif not fit.aliased[j]:
            limits[j] = -np.inf, np.inf
    return limits


class _Profile:
    """The root of the scaled change in deviance, as one coefficient is held at a value."""

    def __init__(self, fit: "Estimates", column: int, path: np.ndarray) -> None:
        self.fit, self.column, self.path = fit, column, path
        self.unit = np.arange(len(path)) == column
        self.solved = fit.parameters.recode(fit.parameters.solved)
        self.largest = fit.reduce(lambda part: np.abs(part.combine(self.unit)).max(), max)

    def root(self, value: float) -> float:
        fit, start = self.fit, self.solved + self.path * (value - self.solved[self.column])
        try:
            refit = _Refit(fit, fit.aliased | self.unit, (self.column, value), start)
        except Infeasible:
            return math.inf
        return math.sqrt(max(deviance_change(refit, fit), 0) / fit.dispersion)

    def reach(self, critical: float, start: float, se: float, at_start: float = 0.0) -> float:
        """Find where the root is critical, by secant steps kept inside a bracket."""
        low, high, last, at_last, t = 0.0, math.inf, 0.0, at_start, float(critical)
        furthest = 1e9 * (1 + abs(start)) * max(1, 1 / self.largest)
        for _ in range(200):
            root = self.root(start + t * se)
            low, high = (t, high) if root < critical else (low, t)
            rise = root - at_last
            new = (
                t + (critical - root) * (t - last) / rise if 0 < abs(rise) < math.inf else math.nan
            )
            # A secant's error is less than the product of the last two, on so straight a profile.
            if abs((new - t) * (new - last)) < 1e-9 * t**2:
                return start + new * se
            if high - low < 1e-9 * max(t, 1):
                return start + low * se
            if low * abs(se) > max(furthest, 1e3 * abs(se)):
                return se * math.inf
            last, at_last = t, root
            t = new if low < new < min(high, 10 * t) else min((low + high) / 2, 10 * t)
        raise ConvergenceError(
            f"The profile of {self.fit.names[self.column]} is not monotone. Use Wald intervals."
        )

    def reach_from_infinity(self, critical: float, sign: float) -> float:
        """Find the one finite limit of a coefficient that diverges."""
        step = sign / self.largest
        for start in step * (2.0 ** np.arange(60) - 1):
            if (root := self.root(start)) < critical:
                return self.reach(critical, start, -step, root)
        raise ConvergenceError(f"The profile of {self.fit.names[self.column]} has no finite limit.")
