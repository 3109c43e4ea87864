"""Refits without some columns, and the tests of `anova` and `drop1` that compare them."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxglm.data.rows import Rows
from jaxglm.diagnostics import unit_deviance
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import InputError
from jaxglm.families.options import choose
from jaxglm.model import rank
from jaxglm.model.estimators import estimate, loglik
from jaxglm.model.many import optima
from jaxglm.model.schema import Schema
from jaxglm.model.wald import Test, reference_df

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates


class Refit(Fitted):
    """The model without some columns, and perhaps with an `edit` to its rows. See `Dataset`."""

    def __init__(
        self, fit: "Estimates", excluded: np.ndarray, edit: Any = None, start: Any = math.nan
    ) -> None:
        if fit.method == "firth":
            raise InputError(
                "Firth's estimates maximize no plain likelihood. Use Wald tests and intervals."
            )
        rows = fit.optimum.rows.unlimited or fit.optimum.rows
        rows, family = rows.edit(edit) if edit else rows, fit.refitted_family
        optimum = estimate(rows, family, fit.settings, start, excluded)
        rows, solution = optimum.rows, optimum.solution
        super().__init__(
            optimum.family, rows, solution, fit.names, rank=optimum.rank, estimated=family.unknown
        )
        self.optimum = optimum

    @property
    def greatest_loglik(self) -> float:
        return loglik(self.optimum)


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
        refit = _Refits if fit.shape else Refit
        return refit(fit, fit.schema.mask(list(terms))) if terms else fit

    table = np.empty((*fit.shape, len(plan), len(COLUMNS)))
    for row, (fewer, more) in enumerate(plan.values()):
        smaller, larger = without(*fewer), without(*more)
        df = larger.rank - smaller.rank
        change = np.where(df, np.maximum(deviance_change(smaller, larger), 0), 0)
        size = _score_statistic(smaller, fit.schema.mask(more)) if test == "score" else change
        result = Test.of(size / np.where(scale, scale, np.nan), df, df_resid)
        table[..., row, :] = np.stack([df, change, result.statistic, result.p_value], axis=-1)
    return table


def _score_statistic(smaller: Refit, excluded: Any) -> float:
    X, weights = smaller.observations.X, smaller.frequencies * smaller.working_weights
    basis = rank.orthogonalize(Rows(rank.Weighted(X, np.where(smaller.used, weights, 0))), excluded)
    scores = rank.transpose_times(Rows(rank.Weighted(X, smaller.scores())))
    return float((basis.whiten(scores) ** 2).sum())
