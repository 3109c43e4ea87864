"""The null model, which has the offset and at most an intercept."""

import math

from jax import Array

from jaxglm.core import totals
from jaxglm.core.observations import Observations
from jaxglm.data.rows import Rows
from jaxglm.families import Family
from jaxglm.model.estimators import Settings, estimate


def null_deviance(rows: Rows, family: Family, settings: Settings, has_intercept: bool) -> float:
    """Return the null deviance of rows whose X is a column of ones."""
    if has_intercept:
        return float(estimate(rows, family, settings._replace(max_iter=100)).solution.deviance)
    deviance = float(rows.total(_offset_deviance, family))
    return math.inf if math.isnan(deviance) else deviance  # The offset alone may be out of range.


def _offset_deviance(block: Observations, positions: Array, family: Family) -> Array:
    return totals.close(block, positions, family, block.offsets()).deviance
