"""Conversion and checking of the arrays that users pass."""

from numbers import Integral
from typing import Any

import numpy as np

from jaxglm.core.observations import Observations
from jaxglm.data.coded import CodedMatrix
from jaxglm.errors import BadValue, InputError
from jaxglm.families import Family
from jaxglm.families.options import is_traced

MAX_COLUMNS = 10_000
ROLES = ("weights", "frequencies", "offset", "exposure")
_CHUNK_VALUES = 2**20


def observations(
    X: Any,
    y: Any,
    family: Family,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    partial: bool = False,
) -> Observations:
    """Check everything but X's values, which the first sweep checks at no cost.

    A `partial` set of the rows may be empty, or have no weight.
    """
    X = X if isinstance(X, CodedMatrix) else as_matrix(X)
    check_shape((max(len(X), partial), X.shape[1]))
    if y is None:
        raise InputError("y is None. Pass a response for each row of X.")
    named = zip(("y", *ROLES), (y, weights, frequencies, offset, exposure), strict=True)
    y, weights, frequencies, offset, exposure = (as_column(v, name, len(X)) for name, v in named)

    def check(rows: slice) -> bool:
        part = Observations(None, *(v if v is None else v[rows] for v in (y, weights, frequencies)))
        check_row_weights(part.weights, part.frequencies)
        check_responses(part.y, family, used := used_rows(part))
        return bool(used.any())

    try:
        weighty = [check(slice(i, i + _CHUNK_VALUES)) for i in range(0, len(y), _CHUNK_VALUES)]
    except BadValue:
        weighty = [check(slice(None))]  # It raises again, with the row and count in the whole.
    if not (any(weighty) or partial):
        raise no_weight()
    return Observations(X, y, weights, frequencies, total_offset(offset, exposure, family))


def no_weight() -> InputError:
    return InputError(
        "Every row has zero weight or frequency, or there are none. Give some a positive one."
    )


def check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        missing = "columns" if shape[-1] == 0 else "rows"
        raise InputError(f"X has no {missing}: its shape is {shape}. Pass at least one.")
    if shape[-1] > MAX_COLUMNS:
        raise InputError(
            f"X has {shape[-1]:,} columns, and the limit is {MAX_COLUMNS:,}: a fit holds about "
            "ten matrices with a row and a column for each. Drop columns, or transpose X if its "
            "rows are not the observations."
        )


def check_row_weights(weights: Any, frequencies: Any) -> None:
    if weights is not None:
        check_weights(weights, "weights")
    if frequencies is not None:
        check_weights(frequencies, "frequencies")
        rule, remedy = "frequencies must be whole numbers", "For precisions, use weights instead."
        refuse(frequencies != np.floor(frequencies), frequencies, "frequencies", rule, remedy)


def as_matrix(values: Any) -> np.ndarray:
    X = as_numbers(values, "X")
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise InputError(f"X must be a matrix with a row per observation, but has shape {X.shape}.")
    return X


def column_names(X: Any) -> list[str]:
    """Return a table's names, or none for an array. pyarrow's `columns` are the values."""
    return list(map(str, getattr(X, "column_names", getattr(X, "columns", []))))


def used_rows(data: Observations) -> np.ndarray:
    """Return which rows have weight, and are not fitted exactly at infinity."""
    used = np.ones(data.y.shape, dtype=bool) if data.limit is None else data.limit == 0
    for values in (data.weights, data.frequencies):
        if values is not None:
            used &= values > 0
    return used


def as_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return a view of real numbers, of whatever type they have. Missing values become NaN."""
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix. Pass {name}.toarray() instead.")
    if is_traced(values):
        raise InputError(f"{name} is being traced. Under jit, vmap or grad, use jaxglm.core.")
    try:
        array = np.asarray(values)
        if np.ma.is_masked(values):
            array = np.where(values.mask, np.nan, array)
        if array.dtype.kind in "OV":
            import pandas as pd

            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold real numbers, but its type is {array.dtype}. Convert it to numbers."
        )
    return array.view()


def as_column(values: Any, name: str, length: int, *, finite: bool = True) -> Any:
    if values is None:
        return None
    array = as_numbers(values, name)
    if array.ndim == 0 and name not in ("y", "mu"):
        array = np.broadcast_to(array, length)
    if array.shape not in [(length,), (length, 1)]:
        pairs = name == "y" and array.shape == (length, 2)
        remedy = " For successes and failures, pass proportions with the trials as weights."
        raise InputError(
            f"{name} must have one value for each of X's {length} rows, but has shape "
            f"{array.shape}.{remedy * pairs}"
        )
    array = array.reshape(length)
    if finite:
        check_finite(array, name)
    return array


def check_finite(values: np.ndarray, name: str) -> None:
    if values.dtype.kind != "f":
        return
    rows = max(_CHUNK_VALUES * len(values) // max(values.size, 1), 1)
    if not all(np.isfinite(values[i : i + rows]).all() for i in range(0, len(values), rows)):
        refuse(~np.isfinite(values), values, name, "Values must be finite")


def column_sizes(X: np.ndarray) -> np.ndarray:
    return np.maximum(X.max(axis=-2), -X.min(axis=-2).astype(float))


def too_small(sizes: np.ndarray) -> np.ndarray:
    """Return which columns have squares that underflow, and so would pass for zeros."""
    return (sizes > 0) & (sizes < 1e-100)


def check_scales(sizes: np.ndarray) -> None:
    for column in np.flatnonzero(too_small(sizes)).tolist():
        raise InputError(
            f"Column {column} of X is no larger than {sizes[column]:.1e}, which is too small to "
            "square. Rescale it to above 1e-100."
        )


def extremes(values: np.ndarray) -> tuple[float, ...]:
    """Return the least and greatest of any values. If both are in a range, so are the rest."""
    return (float(values.min()), float(values.max())) if values.size else ()


def all_whole(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (np.floor(values) == values)).all())


def check_weights(weights: np.ndarray, name: str) -> None:
    refuse(weights < 0, weights, name, f"{name.capitalize()} cannot be negative")


def check_responses(y: np.ndarray, family: Family, used: Any = True) -> None:
    """Refuse a response outside the family's range, unless its row has no weight."""
    if all(map(family.allows, extremes(y))):
        return
    (low, high), closed = family.variance.domain, family.allows_ends
    remedy = "Correct or drop that row."
    if (low, high) == (0, np.inf):
        rule = "cannot be negative" if closed else "must be positive"
        remedy += " Tweedie(1.5) and Quasi allow zeros." * (not closed)
    else:
        rule = f"must lie between {low:g} and {high:g}"
        remedy += " For counts, pass proportions with the trials as weights." * (high == 1)
    refuse(~family.allows(y) & used, y, "y", f"{family.name} responses {rule}", remedy)


def total_offset(offset: Any, exposure: Any, family: Family, strict: bool = True) -> Any:
    """A bad exposure is an error if `strict`, and otherwise makes an offset that is not finite."""
    if exposure is None:
        return offset
    if family.link.name not in ("log", "cloglog"):
        raise InputError(
            f"exposure multiplies a rate, which needs the log or cloglog link, not the "
            f"{family.link.name} link. Pass offset= on the scale of the link instead."
        )
    if strict:
        refuse(exposure <= 0, exposure, "exposure", "Exposures must be positive")
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = exposure.__array_namespace__().log(exposure.astype(float, copy=False))
    return logs if offset is None else logs + offset


def refuse(
    wrong: np.ndarray,
    values: np.ndarray,
    name: str,
    rule: str,
    remedy: str = "Correct or drop that row.",
) -> None:
    """If any value is wrong, raise an error that names the first."""
    if wrong.any():
        index = np.unravel_index(np.argmax(wrong), wrong.shape)
        value = "NaN" if np.isnan(values[index]) else f"{float(values[index]):.16g}"
        count = int(np.count_nonzero(wrong))
        others = f" (the first of {count:,})" * (count > 1)
        place = "".join(f", column {column}" for column in index[1:]) + others
        raise BadValue(rule, name, value, int(index[0]), f"{place}. {remedy}")
