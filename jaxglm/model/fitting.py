"""`fit`: from arrays to a `Fit`."""

from numbers import Integral
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.catalog import as_family
from jaxglm.model import driver
from jaxglm.model.null import find_intercept
from jaxglm.model.result import Fit


def fit(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Family,
    *,
    weights: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    start: ArrayLike | None = None,
    max_iter: int = 100,
    progress: bool | None = None,
) -> Fit:
    """Fit the model link(mu) = X coef + offset, with Var(y) = dispersion * V(mu) / weights.

    Parameters
    ----------
    X
        Shape (n, p), used as given: no intercept is added. Large arrays are shared, not copied.
    y
        Shape (n,). A binomial response is a proportion, with its trials as `weights`.
    family
        A family, or its name in snake case.
    weights
        Precisions. A row of zero weight is left out of the estimates and degrees of freedom.
    frequencies
        How many times each row was observed.
    offset
        Added to the linear predictor.
    exposure
        Its logarithm is added to the offset. Needs the log or cloglog link.
    start
        Coefficients to start from. None are ever needed.
    max_iter
        The most steps to take.
    progress
        Whether a fit that lasts over five seconds counts its passes on standard error. By default
        it does so on a terminal.

    Raises
    ------
    InputError
        If the input is invalid.
    ConvergenceError
        If no optimum is found.

    Examples
    --------
    >>> import jaxglm as jg
    >>> X = [[1, 0], [1, 0], [1, 1], [1, 1]]
    >>> jg.fit(X, [1, 3, 5, 7], "poisson").fitted.round(9)
    array([2., 2., 6., 6.])
    """
    family = as_family(family)
    data = arrays.observations(X, y, family, weights, frequencies, offset, exposure)
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise InputError(f"max_iter must be a positive integer, not {max_iter!r}.")
    rows, columns = Rows(data), data.X.shape[1]
    solution = driver.solve(rows, family, _as_start(start, columns), int(max_iter), progress)
    intercept = find_intercept(rows)
    names = _names(X, columns, intercept)
    if rows.layout.small:  # A copy costs little, and cannot be overwritten.
        rows = Rows(jax.tree.map(np.copy, data))
    return Fit(family, rows, solution, names, has_intercept=intercept is not None)


def _as_start(start: ArrayLike | None, columns: int) -> np.ndarray | None:
    if start is None:
        return None
    coef = arrays.as_numbers(start, "start")
    if coef.shape != (columns,):
        raise InputError(
            f"start needs a value for each of X's {columns} columns, but has shape {coef.shape}."
        )
    # Another fit's coefficients will do, even if some are aliased.
    return np.where(np.isfinite(coef), coef, 0)


def _names(X: Any, columns: int, intercept: int | None) -> tuple[str, ...]:
    if hasattr(X, "columns"):
        return tuple(map(str, X.columns))
    return tuple("Intercept" if j == intercept else f"x{j}" for j in range(columns))
