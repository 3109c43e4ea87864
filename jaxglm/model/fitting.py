"""`fit` and `glm`: from arrays or a formula to a `Fit`."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxglm.core.observations import Observations
from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.errors import InputError, SeparationWarning
from jaxglm.families import Family
from jaxglm.families.catalog import as_family
from jaxglm.families.options import choose
from jaxglm.model.estimators import Settings, estimate
from jaxglm.model.result import Fit
from jaxglm.model.schema import Schema, find_intercept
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
    family, settings = as_family(family), as_settings(method, max_iter, progress)
    rows = _as_rows(arrays.observations(X, y, family, weights, frequencies, offset, exposure))
    optimum = estimate(rows, family, settings, as_start(start, rows.arrays.X.shape[1]))
    given = {"weights": weights, "offset": offset, "exposure": exposure}
    schema = Schema.of_arrays(X, rows.columns, find_intercept(rows), given)
    return _announced(Fit(optimum, schema, settings, family.unknown))


def glm(
    formula: str,
    data: Any,
    family: str | Family,
    *,
    weights: str | ArrayLike | None = None,
    frequencies: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    exposure: str | ArrayLike | None = None,
    method: str = "ml",
    start: ArrayLike | None = None,
    max_iter: int = 100,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a model given as a formula. The other arguments are those of `fit`.

    Rows with a missing value in any column that is used are dropped, and left out of `Fit.rows`.

    Parameters
    ----------
    formula
        In formulaic's syntax. A binomial response may be 0 or 1, boolean, two labels (the second in
        order is success), a proportion with `weights`, or ``successes + failures``.
    data
        A pandas, polars or pyarrow table, or a dict of columns.
    weights, frequencies, offset, exposure
        A column's name, or values in the order of the rows.
    context
        Where to find the functions and constants that the formula names. By default, wherever the
        caller would find them.

    Examples
    --------
    >>> import jaxglm as jg
    >>> data = {"claims": [1, 3, 5, 7], "area": ["a", "a", "b", "b"], "years": [1, 1, 2, 2]}
    >>> model = jg.glm("claims ~ area", data, "poisson", exposure="years")
    >>> model.predict({"area": ["b"], "years": [10]}).round(9)
    array([30.])
    """
    from jaxglm.formulas.frame import Parsed
    from jaxglm.formulas.table import Table

    family, settings, table = (
        as_family(family),
        as_settings(method, max_iter, progress),
        Table(data),
    )
    caller = sys._getframe(1)
    parsed = Parsed.of(
        formula, table, ChainMap(caller.f_locals, caller.f_globals) if context is None else context
    )
    given = {"weights": weights, "frequencies": frequencies, "offset": offset, "exposure": exposure}
    selection = parsed.select(table, given)
    with selection.restating(y=parsed.responses[0].text):
        vectors, success = parsed.vectors(selection, family)
        encoder, values = parsed.learn(selection)
        X = encoder.build(values, selection.size)
        rows = _as_rows(arrays.observations(X, family=family, **vectors))
    optimum = estimate(rows, family, settings, as_start(start, X.shape[1]))
    schema = Schema.of_formula(formula, encoder, given, success, table.count - selection.size)
    kept = selection._replace(columns={}, extras={})
    return _announced(Fit(optimum, schema, settings, family.unknown, kept))


def as_settings(method: str, max_iter: int, progress: bool | None) -> Settings:
    choose(method, dict.fromkeys(["ml", "firth"]), "method")
    return Settings(method, arrays.as_count(max_iter, "max_iter"), progress)


def _as_rows(data: Observations) -> Rows:
    rows = Rows(data)  # A small copy costs little, and cannot be overwritten.
    return Rows(jax.tree.map(np.copy, data)) if rows.layout.small else rows


def _announced(model: Fit) -> Fit:
    if model.status == "separation":
        warnings.warn(describe_separation(model), SeparationWarning, stacklevel=3)
    return model


def as_start(start: ArrayLike | None, columns: int, models: int = 1) -> np.ndarray | float:
    if start is None:
        return np.nan
    coef = arrays.as_numbers(start, "start")
    if coef.shape != (columns,) and (models == 1 or coef.shape != (models, columns)):
        raise InputError(
            f"start needs a value for each of X's {columns} columns, but has shape {coef.shape}."
        )
    # Another fit's coefficients will do, even if some are aliased or infinite.
    return np.where(np.isfinite(coef), coef, 0)
