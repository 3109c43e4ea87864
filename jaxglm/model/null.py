"""The null model, which has the offset and at most an intercept."""

from typing import Any

import numpy as np
from jax import Array

from jaxglm.core import totals
from jaxglm.core.observations import Observations
from jaxglm.core.solver import survey
from jaxglm.data.source import plain, without_design
from jaxglm.families import Family
from jaxglm.model.estimators import Settings, estimate
from jaxglm.model.many import optima
from jaxglm.model.schema import Schema


def null_deviance(rows: Any, family: Family, settings: Settings, schema: Schema) -> Any:
    rows = rows.like(without_design(rows)) if rows.shape else rows.edit(without_design)
    if not schema.intercept:  # The offset alone may be out of range.
        return plain(np.nan_to_num(rows.total(_deviance, family, None), nan=np.inf, posinf=np.inf))
    # A small fit has compiled the solver already, and would gain nothing by a short cut.
    costly = rows.shape or not rows.layout.small
    if costly and settings.method == "ml" and not schema.roles.keys() & {"offset", "exposure"}:
        weight, total, *_ = rows.total(survey, family).T
        if family.means.contains(mean := total / weight).all():
            return plain(rows.total(_deviance, family, mean))
    settings = settings._replace(max_iter=100)
    if not rows.shape:
        return float(estimate(rows, family, settings).solution.deviance)
    deviances = np.full(rows.shape, np.nan)
    for models, optimum in optima(rows, family, settings):
        deviances[models] = optimum.solution.deviance
    return deviances


def _deviance(block: Observations, positions: Array, family: Family, mean: Array | None) -> Array:
    eta = block.offsets() + (0 if mean is None else family.link(mean))
    return totals.close(block, positions, family, eta, hashed=False).deviance
