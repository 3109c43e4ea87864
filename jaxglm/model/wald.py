"""Tests and intervals from the coefficients and their covariance alone."""

from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from jaxglm.data import arrays
from jaxglm.data.source import across, plain
from jaxglm.errors import InputError, NoAnswer

if TYPE_CHECKING:
    import pandas as pd

    from jaxglm.model.estimates import Estimates

COLUMNS = ("coef", "se", "statistic", "p_value", "lower", "upper")
RATIOS = {"log": "ratio", "logit": "odds ratio", "cloglog": "hazard ratio"}


class Test(NamedTuple):
    """A chi-square statistic if the dispersion is fixed, and otherwise an F statistic."""

    statistic: Any
    df: Any
    p_value: Any

    @classmethod
    def of(cls, chi_square: Any, df: Any, df_resid: Any) -> "Test":
        """Take a statistic that is already divided by the dispersion."""
        statistic = np.where(np.greater(df, 0), np.maximum(chi_square, 0), np.nan)
        if df_resid is None:
            p_value = scipy.special.chdtrc(df, statistic)
        else:
            statistic = statistic / df
            p_value = scipy.special.fdtrc(df, df_resid, statistic)
        return cls(plain(statistic), plain(df), plain(p_value))


def reference_df(fit: "Estimates") -> Any:
    return None if fit.family.fixed_dispersion else fit.df_resid


def upper_tail(level: float) -> float:
    """Return the chance that a two-sided interval leaves on each side."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2


def critical_value(fit: "Estimates", level: float) -> Any:
    df, tail = reference_df(fit), upper_tail(level)
    return -(scipy.special.ndtri(tail) if df is None else scipy.special.stdtrit(df, tail))


def p_values(fit: "Estimates", statistic: np.ndarray) -> np.ndarray:
    df, tail = reference_df(fit), -np.abs(statistic)
    return 2 * (scipy.special.ndtr(tail) if df is None else scipy.special.stdtr(across(df), tail))


def q_values(p: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's (1995) adjustment of the p-values that are not NaN."""
    q, known = np.full(len(p), np.nan), ~np.isnan(p)
    q[known] = scipy.stats.false_discovery_control(p[known])
    return q


def coefficients(
    fit: "Estimates", cov: str, cluster: Any, exponentiate: bool, level: float
) -> dict[str, np.ndarray]:
    if exponentiate and fit.family.link.name not in RATIOS:
        raise InputError(
            f"exp(coef) is a ratio under the {', '.join(RATIOS)} links, not the "
            f"{fit.family.link.name} link."
        )
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        coef, se = fit.coef, fit.se
        if cov != "model" or cluster is not None:
            se = np.sqrt(np.linalg.diagonal(fit.cov(cov, cluster=cluster)))
        statistic, reach = coef / se, across(critical_value(fit, level)) * se
        lower, upper = coef - reach, coef + reach
        if exponentiate:
            coef, se, lower, upper = np.exp(coef), np.exp(coef) * se, np.exp(lower), np.exp(upper)
    values = coef, se, statistic, p_values(fit, statistic), lower, upper
    return dict(zip(COLUMNS, values, strict=True))


def limits(fit: "Estimates", level: float) -> np.ndarray:
    table = coefficients(fit, "model", None, False, level)
    return np.stack([table["lower"], table["upper"]], axis=-1)


def wald_test(fit: "Estimates", hypothesis: Any, value: Any, cov: np.ndarray) -> Test:
    matrix, target, active = _constraints(fit, hypothesis)
    finite = np.isfinite(fit.coef)
    involved = (active @ (matrix != 0)) & ~finite
    if involved.any() and not fit.shape:
        name = fit.names[np.argmax(involved)]
        raise NoAnswer(f"{name} is aliased or infinite, and has no Wald test. Use drop1.")
    gap = (np.where(finite, fit.coef, 0) @ matrix.T - target - value) * active
    cov, pairs = matrix @ np.nan_to_num(cov) @ matrix.T, across(active) & active[..., None, :]
    se = np.sqrt(np.abs(np.linalg.diagonal(cov))) + 1e-150
    correlation = np.where(pairs, cov / across(se) / se[..., None, :], np.eye(len(matrix)))
    sizes, axes = np.linalg.eigh(correlation)
    sound = (sizes.min(axis=-1, initial=1) >= 1e-13) & ~involved.any(axis=-1)
    if not (fit.shape or sound):
        raise NoAnswer(
            "The constraints are redundant, or there are too few clusters to test so many."
        )
    parts = (across(gap / se) * axes).sum(axis=-2) ** 2 / np.where(across(sound), sizes, np.nan)
    return Test.of(parts.sum(axis=-1), active.sum(axis=-1), reference_df(fit))


def _constraints(fit: "Estimates", hypothesis: Any) -> tuple[np.ndarray, Any, np.ndarray]:
    """Return a matrix, its target, and which rows count. Those for aliased names do not."""
    names, schema = list(fit.names), fit.schema
    wanted = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    wanted = schema.effects if wanted is None else wanted
    if not all(isinstance(item, str) for item in wanted):
        matrix = np.atleast_2d(arrays.as_numbers(hypothesis, "The hypothesis"))
        if matrix.shape[1:] != (len(names),):
            raise InputError(
                f"A hypothesis needs a column for each of the {len(names)} coefficients, but has "
                f"shape {matrix.shape}."
            )
        return matrix, 0, np.ones((*fit.shape, len(matrix)), bool)
    known = {name: [j] for j, name in enumerate(names)} | schema.terms
    if all(item in known for item in wanted):
        columns = sorted({j for item in wanted for j in known[item]})
        matrix = np.array(columns, int)[:, None] == np.arange(len(names))
        return matrix.astype(float), 0, ~fit.aliased[..., columns]
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    try:
        constraints = LinearConstraints.from_spec(list(wanted), names)
    except (FormulaicError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{hypothesis!r} is not a term, a coefficient or a linear equation in coefficients. "
            f"The terms are {', '.join(schema.terms)}. In an equation, put backticks around names "
            "with brackets."
        ) from error
    matrix = np.asarray(constraints.constraint_matrix, float)
    return matrix, constraints.constraint_values, np.ones((*fit.shape, len(matrix)), bool)


def frame(columns: dict[str, Any], index: Any, *, copy: bool = True) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns, index=index, copy=copy)
