"""Tests and intervals from the coefficients and their covariance alone."""

from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from jaxglm.data import arrays
from jaxglm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from jaxglm.model.result import Fit

RATIOS = {"log": "ratio", "logit": "odds ratio", "cloglog": "hazard ratio"}


class Test(NamedTuple):
    """A chi-square statistic if the dispersion is fixed, and otherwise an F statistic."""

    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, chi_square: float, df: int, df_resid: int | None) -> "Test":
        """Take a statistic that is already divided by the dispersion."""
        if df == 0:
            return cls(np.nan, 0, np.nan)
        chi_square = np.maximum(chi_square, 0)
        if df_resid is None:
            return cls(float(chi_square), df, float(scipy.special.chdtrc(df, chi_square)))
        return cls(
            float(chi_square / df), df, float(scipy.special.fdtrc(df, df_resid, chi_square / df))
        )


def reference_df(fit: "Fit") -> int | None:
    return None if fit.family.fixed_dispersion else fit.df_resid


def critical_value(fit: "Fit", level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    df, tail = reference_df(fit), (1 - level) / 2
    return -(scipy.special.ndtri(tail) if df is None else scipy.special.stdtrit(df, tail))


def p_values(fit: "Fit", statistic: np.ndarray) -> np.ndarray:
    df, tail = reference_df(fit), -np.abs(statistic)
    return 2 * (scipy.special.ndtr(tail) if df is None else scipy.special.stdtr(df, tail))


def coefficients(
    fit: "Fit", cov: str, cluster: Any, exponentiate: bool, level: float
) -> dict[str, np.ndarray]:
    if exponentiate and fit.family.link.name not in RATIOS:
        raise InputError(
            f"exp(coef) is a ratio under the {', '.join(RATIOS)} links, not the "
            f"{fit.family.link.name} link."
        )
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        plain = cov == "model" and cluster is None
        coef, se = fit.coef, fit.se if plain else np.sqrt(np.diag(fit.cov(cov, cluster=cluster)))
        statistic, reach = coef / se, critical_value(fit, level) * se
        lower, upper = coef - reach, coef + reach
        if exponentiate:
            coef, se, lower, upper = np.exp(coef), np.exp(coef) * se, np.exp(lower), np.exp(upper)
    p_value = p_values(fit, statistic)
    return {
        "coef": coef,
        "se": se,
        "statistic": statistic,
        "p_value": p_value,
        "lower": lower,
        "upper": upper,
    }


def wald_test(fit: "Fit", hypothesis: Any, value: Any, cov: np.ndarray) -> Test:
    matrix, target = _constraints(fit, hypothesis)
    finite = np.isfinite(fit.coef)
    if (involved := np.flatnonzero(matrix.any(axis=0) & ~finite)).size:
        raise InputError(
            f"{fit.names[involved[0]]} is aliased or infinite, and has no Wald test. Use drop1."
        )
    matrix = matrix[:, finite]
    gap, cov = (
        matrix @ fit.coef[finite] - target - value,
        matrix @ cov[np.ix_(finite, finite)] @ matrix.T,
    )
    se = np.sqrt(np.abs(np.diag(cov)))
    if not (se > 0).all() or np.linalg.eigvalsh(cov / np.outer(se, se)).min(initial=1) < 1e-13:
        raise InputError(
            "The constraints are redundant, or there are too few clusters to test so many."
        )
    return Test.of(
        gap / se @ np.linalg.solve(cov / np.outer(se, se), gap / se), len(gap), reference_df(fit)
    )


def _constraints(fit: "Fit", hypothesis: Any) -> tuple[np.ndarray, Any]:
    names, schema = list(fit.names), fit.schema
    wanted = (
        schema.effects
        if hypothesis is None
        else [hypothesis]
        if isinstance(hypothesis, str)
        else hypothesis
    )
    if not all(isinstance(item, str) for item in wanted):
        matrix = np.atleast_2d(arrays.as_numbers(hypothesis, "The hypothesis"))
        if matrix.shape[1:] != (len(names),):
            raise InputError(
                f"A hypothesis needs a column for each of the {len(names)} coefficients, but has "
                f"shape {matrix.shape}."
            )
        return matrix, 0
    known = {name: [j] for j, name in enumerate(names)} | schema.terms
    if all(item in known for item in wanted):
        columns = sorted({j for item in wanted for j in known[item] if not fit.aliased[j]})
        return (np.array(columns, int)[:, None] == np.arange(len(names))).astype(float), 0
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
    return np.asarray(constraints.constraint_matrix, float), constraints.constraint_values


def frame(columns: dict[str, Any], index: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns, index=index)
