"""The null model, which has the offset and at most an intercept."""

from typing import Any

import numpy as np
from jax import Array

from jaxglm.core import totals
from jaxglm.core.observations import Observations
from jaxglm.data.source import plain, without_design
from jaxglm.families import Family
from jaxglm.model.estimators import Settings, estimate
from jaxglm.model.many import optima


def null_deviance(rows: Any, family: Family, settings: Settings, has_intercept: bool) -> Any:
    rows = rows.like(without_design(rows)) if rows.shape else rows.edit(without_design)
    settings = settings._replace(max_iter=100)
    if not has_intercept:  # The offset alone may be out of range.
        return plain(np.nan_to_num(rows.total(_offset_deviance, family), nan=np.inf, posinf=np.inf))
    if not rows.shape:
        return float(estimate(rows, family, settings).solution.deviance)
    deviances = np.full(rows.shape, np.nan)
    for models, optimum in optima(rows, family, settings):
        deviances[models] = optimum.solution.deviance
    return deviances


def _offset_deviance(block: Observations, positions: Array, family: Family) -> Array:
    return totals.close(block, positions, family, block.offsets()).deviance
