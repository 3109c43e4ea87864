"""`fit`: from arrays to a `Fit`."""

import warnings

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.errors import InputError, SeparationWarning
from jaxglm.families import Family
from jaxglm.families.catalog import as_family
from jaxglm.families.options import choose
from jaxglm.model.estimators import Settings, estimate
from jaxglm.model.null import column_names
from jaxglm.model.result import Fit
from jaxglm.model.summary import describe_separation


def fit(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Family,
    *,
    weights: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    method: str = "ml",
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
    method
        ``"ml"`` for maximum likelihood or quasi-likelihood. ``"firth"`` for Firth's reduction of
        bias in a binomial or Poisson model, which keeps estimates finite under separation.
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

    Warns
    -----
    SeparationWarning
        If some coefficients are infinite. The fit returned is the limit.

    Examples
    --------
    >>> import jaxglm as jg
    >>> X = [[1, 0], [1, 0], [1, 1], [1, 1]]
    >>> jg.fit(X, [1, 3, 5, 7], "poisson").fitted.round(9)
    array([2., 2., 6., 6.])
    """
    family = as_family(family)
    data = arrays.observations(X, y, family, weights, frequencies, offset, exposure)
    choose(method, dict.fromkeys(["ml", "firth"]), "method")
    settings = Settings(method, arrays.as_count(max_iter, "max_iter"), progress)
    rows, columns = Rows(data), data.X.shape[1]
    if rows.layout.small:  # A copy costs little, and cannot be overwritten.
        rows = Rows(jax.tree.map(np.copy, data))
    optimum = estimate(rows, family, settings, _as_start(start, columns))
    names, has_intercept = column_names(X, rows)
    model = Fit(optimum, family, settings, names, has_intercept=has_intercept)
    if model.status == "separation":
        warnings.warn(describe_separation(model), SeparationWarning, stacklevel=2)
    return model


def _as_start(start: ArrayLike | None, columns: int) -> np.ndarray | float:
    if start is None:
        return np.nan
    coef = arrays.as_numbers(start, "start")
    if coef.shape != (columns,):
        raise InputError(
            f"start needs a value for each of X's {columns} columns, but has shape {coef.shape}."
        )
    # Another fit's coefficients will do, even if some are aliased or infinite.
    return np.where(np.isfinite(coef), coef, 0)
