"""The null model, which has the offset and at most an intercept."""

import functools
import math
from typing import Any

import numpy as np
from jax import Array

from jaxglm.core import totals
from jaxglm.core.observations import Observations
from jaxglm.data.arrays import used_rows
from jaxglm.data.rows import Rows
from jaxglm.families import Family
from jaxglm.model.estimators import Settings, estimate


def column_names(X: Any, rows: Rows) -> tuple[tuple[str, ...], bool]:
    """Name the columns of the matrix that a user passed, and say whether one is an intercept."""
    intercept, width = find_intercept(rows), rows.arrays.X.shape[1]
    numbered = ("Intercept" if j == intercept else f"x{j}" for j in range(width))
    return tuple(map(str, getattr(X, "columns", numbered))), intercept is not None


def find_intercept(rows: Rows) -> int | None:
    """Return the first column that is constant and not zero on the rows with weight."""
    X, used = rows.arrays.X, used_rows(rows.arrays)
    first = X[np.argmax(used)]

    def varies(some: slice, columns: slice | int) -> np.ndarray:
        return (X[some, columns] != first[columns]).T.any(axis=-1, where=used[some])

    candidates = (first != 0) & ~varies(slice(None, None, rows.count // 64 + 1), slice(None))
    for column in np.flatnonzero(candidates).tolist():
        if not rows.sum(functools.partial(varies, columns=column)):
            return column
    return None


def null_deviance(rows: Rows, family: Family, settings: Settings, has_intercept: bool) -> float:
    """Return the null deviance of rows whose X is a column of ones."""
    if has_intercept:
        return float(estimate(rows, family, settings._replace(max_iter=100)).solution.deviance)
    deviance = float(rows.total(_offset_deviance, family))
    return math.inf if math.isnan(deviance) else deviance  # The offset alone may be out of range.


def _offset_deviance(block: Observations, positions: Array, family: Family) -> Array:
    return totals.deviance(block, positions, family, block.offsets())
