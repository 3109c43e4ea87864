"""Checks of the small arguments from which families and links are built."""

import difflib
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxglm.errors import InputError
from jaxglm.families.domain import Domain

T = TypeVar("T")


def choose(name: Any, choices: Mapping[str, T], role: str) -> T:
    """Look a name up, or raise an error that suggests the nearest one."""
    if isinstance(name, str) and name in choices:
        return choices[name]
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {role} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def as_number(value: Any, role: str, *, allow_infinite: bool = False) -> Any:
    """Return a float, or a traced scalar as it is."""
    if is_traced(value) and not value.shape:
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if math.isnan(number) or (math.isinf(number) and not allow_infinite):
        kind = "number" if allow_infinite else "finite number"
        raise InputError(f"{role} must be a single {kind}, not {value!r}.")
    return number


def as_domain(ends: Any) -> Domain:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(
            f"A domain is a pair (low, high) with low < high, not {ends!r}. "
            "Write math.inf or -math.inf for an open side."
        )
    return Domain(low, high)


def as_parameter(value: Any, role: str, *, allow_infinite: bool = False) -> Any:
    """Return what `as_number` does, or a vector with a value for each model of a batch.

    In a vector a bad value becomes NaN, and spoils only its own model.
    """
    if is_traced(value) or np.ndim(value) != 1 or np.asarray(value).dtype.kind not in "iuf":
        return as_number(value, role, allow_infinite=allow_infinite)
    values = np.array(value, float)
    return np.where(np.isfinite(values) | allow_infinite, values, np.nan)


def require(value: Any, holds: Any, message: str) -> Any:
    """Refuse a parameter that breaks a rule. See `as_parameter`."""
    if isinstance(value, float) and not holds:
        raise InputError(message.format(value))
    return np.where(holds, value, np.nan) if isinstance(value, np.ndarray) else value
