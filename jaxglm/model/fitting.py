"""`fit` and `glm`: from arrays or a formula to a `Fit`."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from jaxglm.data import arrays
from jaxglm.data.site import Site
from jaxglm.families import Family
from jaxglm.model.fitting_batches import fit_tables
from jaxglm.model.request import Request, caller_names
from jaxglm.model.result import Fit
from jaxglm.model.schema import Schema, find_intercept

# Beside reading a table a little padding costs nothing, and rival formulas then share their code.
_LEAST_WIDTH = 16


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
    device: Any = None,
    mesh: Any = None,
) -> Fit:
    """Fit the model link(mu) = X coef + offset, with Var(y) = dispersion * V(mu) / weights.

    Parameters
    ----------
    X
        Shape (n, p), used as given: no intercept is added. Large arrays, memory-mapped
        ones too, are shared and not copied.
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
        it does so on a terminal and in a notebook.
    device, mesh
        One of ``jax.devices()``, or a ``jax.sharding.Mesh`` to spread the rows over. By default,
        wherever JAX arrays already are, or else JAX's default device. If the mesh spans processes,
        each passes its own rows.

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
    given = {"weights": weights, "offset": offset, "exposure": exposure}
    site = Site.of(device, mesh, X, y)
    request = Request.of(family, method, start, max_iter, progress, site)
    with site.active():
        rows = site.checked(
            lambda: site.dataset(X, request.family, {"y": y, "frequencies": frequencies, **given})
        )
        rows = request.joined(rows, rows.count)
        schema = Schema.of_arrays(arrays.column_names(X), rows.columns, find_intercept(rows), given)
        return request.fit(rows, schema)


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
    device: Any = None,
    mesh: Any = None,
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

    site, context = Site.of(device, mesh), caller_names() if context is None else context
    given = {"weights": weights, "frequencies": frequencies, "offset": offset, "exposure": exposure}
    request = Request.of(family, method, start, max_iter, progress, site)
    if site.hosts:  # The levels must be learned from all their tables.
        return fit_tables(lambda: [data], formula, given, context, request)
    table = Table(data)
    parsed = Parsed.of(formula, table, context)
    selection = parsed.select(table, given)
    with site.active():
        with selection.restating(y=parsed.responses[0].text):
            vectors, success = parsed.vectors(selection, request.family)
            encoder, values = parsed.learn(selection)
            X = encoder.build(values, selection.size)
            rows = site.dataset(X, request.family, vectors, _LEAST_WIDTH)
        schema = Schema.of_formula(formula, encoder, given, success, table.count - selection.size)
        return request.fit(rows, schema, selection._replace(columns={}, extras={}))
