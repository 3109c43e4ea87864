"""`fit_many` and `glm_many`: from arrays or a formula to `Fits`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.data import batched
from jaxglm.data.arrays import column_names
from jaxglm.data.site import Site
from jaxglm.data.stack import Stack
from jaxglm.errors import BatchWarning, InputError, SeparationWarning
from jaxglm.families import Family
from jaxglm.families.catalog import as_families
from jaxglm.model.cohort import Cohort
from jaxglm.model.estimators import Settings, check_method
from jaxglm.model.fits import Fits
from jaxglm.model.many import outcomes
from jaxglm.model.progress import progress_bar
from jaxglm.model.request import as_settings, as_start, caller_names
from jaxglm.model.schema import Schema


def fit_many(
    X: ArrayLike,
    Y: ArrayLike,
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
) -> Fits:
    """Fit many models at once. The arguments are those of `fit`.

    Each array, and each parameter of the family, is shared or has a leading axis with an entry for
    each model. If Y is a pandas frame, its index labels the models. With a mesh, it is the models
    that are spread over the devices, and each process fits its own.

    Raises
    ------
    InputError
        If what the models share is invalid. A fault in one model only sets its `Fits.status`.

    Warns
    -----
    BatchWarning
        Once, with the counts, if any status is not ``"converged"``. If separation is the only
        cause, it is a `SeparationWarning` instead.

    Examples
    --------
    >>> import jaxglm as jg
    >>> X = [[1, 0], [1, 0], [1, 1], [1, 1]]
    >>> jg.fit_many(X, [[1, 3, 5, 7], [2, 2, 1, 1]], "poisson").fitted.round(9)
    array([[2., 2., 6., 6.],
           [2., 2., 1., 1.]])
    """
    family, settings = as_families(family), as_settings(method, max_iter, progress)
    given = {"weights": weights, "offset": offset, "exposure": exposure}
    site = Site.of(device, mesh, Y, X)
    own = {
        name: site.own_rows(v)
        for name, v in {"X": X, "y": Y, "frequencies": frequencies, **given}.items()
    }
    stack = Stack(*batched.stacked(family=family, **own)).at(site)
    intercepts, cohorts = batched.intercepts(stack), []
    for column in np.unique(intercepts).tolist():
        models = np.flatnonzero(intercepts == column)
        schema = Schema.of_arrays(
            column_names(X), stack.columns, None if column < 0 else column, given
        )
        present = np.broadcast_to(True, (len(models), stack.count))
        cohorts.append(Cohort(models, stack.select(models), schema, present))
    labels = Y.index if hasattr(Y, "iloc") and np.shape(Y) == (*stack.shape, stack.count) else None  # type: ignore[union-attr]
    return _fit(cohorts, family, settings, start, labels, ragged=False)


def glm_many(
    formula: str,
    data: Any,
    family: str | Family,
    *,
    by: str | Sequence[str] | None = None,
    responses: Sequence[str] | None = None,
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
) -> Fits:
    """Fit a formula to each group of rows, or to each of many responses. See `glm` and `fit_many`.

    Levels, knots and centres are learned from all the rows, so that every model has the same
    columns. A level that a model lacks is aliased in it. If that is the reference, its first level
    takes that place, as in a fit to its rows alone.

    Parameters
    ----------
    by
        The column, or columns, whose values define the groups.
    responses
        The names of numeric columns. The formula then has no left side, as in ``"~ x"``. A missing
        response drops its row from that model alone.

    Examples
    --------
    >>> import jaxglm as jg
    >>> data = {"y": [1, 3, 5, 7, 6], "site": ["a", "a", "b", "b", "b"]}
    >>> jg.glm_many("y ~ 1", data, "poisson", by="site").table(exponentiate=True).coef.round(9)
    site  name
    a     Intercept    2.0
    b     Intercept    6.0
    Name: coef, dtype: float64
    """
    from jaxglm.formulas.table import Table
    from jaxglm.model import tables

    if (by is None) == (responses is None):
        raise InputError(
            "Pass by=, for a model of each group, or responses=, for one of each column."
        )
    family, settings = as_families(family), as_settings(method, max_iter, progress)
    site, names = Site.of(device, mesh), responses if by is None else by
    names = [names] if isinstance(names, str | int) else list(names)  # type: ignore[arg-type]
    if not names:
        raise InputError(
            f"{'responses' if by is None else 'by'} is empty. Name at least one column."
        )
    context = caller_names() if context is None else context
    given = {"weights": weights, "frequencies": frequencies, "offset": offset, "exposure": exposure}
    divide = tables.by_response if by is None else tables.by_group
    cohorts, labels = divide(formula, Table(data), family, names, given, context)
    cohorts = [cohort._replace(stack=cohort.stack.at(site)) for cohort in cohorts]
    if family.shape not in [(), (len(labels),)]:
        raise InputError(
            f"There are {len(labels):,} models, but the family has {family.shape[0]:,}."
        )
    return _fit(cohorts, family, settings, start, labels, ragged=by is not None)


def _fit(
    cohorts: list[Cohort],
    family: Family,
    settings: Settings,
    start: Any,
    labels: Any,
    *,
    ragged: bool,
) -> Fits:
    check_method(settings, family)
    size, found = sum(len(cohort.models) for cohort in cohorts), []
    family = family.take(0) if family.shape == (1,) else family
    start = np.broadcast_to(
        as_start(start, cohorts[0].stack.columns, size), (size, cohorts[0].stack.columns)
    )
    with progress_bar(settings.progress, "models", size) as bar:
        for cohort in cohorts:
            models = cohort.models
            for members, result in outcomes(
                cohort.stack, family.take(models), settings, start[models]
            ):
                found.append((cohort, members, result))
                bar.update(np.size(members))
    fits = Fits(cohorts, found, family, settings, labels, ragged=ragged)
    if unusual := set(fits.status.tolist()) - {"converged"}:
        message = f"Of {size:,} models: {fits.describe_status()}. See status"
        if fits.errors:
            first = min(fits.errors)
            message += f" and errors. That of model {first} is: {fits.errors[first]}"
        kind = SeparationWarning if unusual == {"separation"} else BatchWarning
        warnings.warn(message.removesuffix(".") + ".", kind, stacklevel=3)
    return fits
