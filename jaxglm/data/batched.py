"""Checking the arrays of many models. Shared ones are checked here, and the rest by the solver."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxglm.core.observations import Observations
from jaxglm.data import arrays
from jaxglm.data.layout import is_accelerator
from jaxglm.data.source import AXIS, own_settings
from jaxglm.data.stack import Designs, Stack
from jaxglm.errors import InputError
from jaxglm.families import Family

_WORTH_COPYING = 2**22  # Values. A small copy costs little, and cannot be overwritten.


def stacked(X: Any, family: Family, **vectors: Any) -> tuple[Observations, int]:
    """Give every array a leading axis, and return them with the number of models."""
    if vectors["y"] is None:
        raise InputError("Y is None. Pass a row of responses for each model.")
    if not isinstance(X, Designs):
        X = _as_numbers(X, "X", 3)
        X = X if X.ndim == 3 else arrays.as_matrix(X)
    arrays.check_shape(X.shape)
    count, shared = X.shape[-2], dict.fromkeys(vectors)
    for name, values in vectors.items():
        if values is not None:
            vectors[name] = values = _as_numbers(values, name, 2)
            if values.ndim < 2:
                vectors[name] = shared[name] = arrays.as_column(values, name, count)
            elif values.ndim > 2 or values.shape[1] not in (count, count if name == "y" else 1):
                hint = " Transpose it." * (values.shape[0] == count)
                raise InputError(
                    f"{name.replace('y', 'Y')} must have a row for each model and a column for "
                    f"each of X's {count} rows, but has shape {values.shape}.{hint}"
                )
    _check_shared(X, family, vectors, shared)
    exposure = vectors.pop("exposure")
    with own_settings():
        vectors["offset"] = arrays.total_offset(
            vectors["offset"], exposure, family, shared["exposure"] is not None
        )
    given = {
        name: _owned(v if v.ndim == 2 else v[None]) for name, v in vectors.items() if v is not None
    }
    given = {
        name: values if values.shape[1] == count else np.broadcast_to(values, (len(values), count))
        for name, values in given.items()
    }
    X = X if isinstance(X, Designs) else _owned(X if X.ndim == 3 else X[None])
    sizes = {name: values.shape[0] for name, values in {"X": X, **given}.items()}
    return Observations(X, **given), _common(sizes | {"the family": (*family.shape, 1)[0]})


def intercepts(stack: Stack) -> np.ndarray:
    """Return each model's first column that is constant and not zero on its rows, or -1."""
    data, found = stack.arrays, np.full(stack.shape, -1)
    if data.X.shape[0] == 1 and (common := _constant(np.asarray(data.X), np.True_)[0]).any():
        return np.broadcast_to(common.argmax(), stack.shape)
    few = slice(None, None, stack.count // 16 + 1)
    for part in map(stack.select, stack.parts()):
        weights = (np.ones((1, stack.count)) if v is None else part.take(v) for v in data[2:4])
        used = np.logical_and(*(values > 0 for values in weights))
        # A few rows rule out most columns, so that the rest of X need not be read.
        possible = _constant(part.take(data.X, few), used[:, few]).any(axis=0)
        for column in np.flatnonzero(possible)[::-1].tolist():
            values = part.take(data.X, slice(None), slice(column, column + 1))
            found[part.models] = np.where(_constant(values, used)[:, 0], column, found[part.models])
    return found


def _constant(X: np.ndarray, used: Any) -> np.ndarray:
    """Return whether each column of each model has one value, not zero, in any rows used."""
    X, used = np.broadcast_arrays(X, used[..., None])
    first = np.take_along_axis(X, used[..., :1].argmax(axis=1, keepdims=True), 1)
    return ((first == X) & (first != 0) | ~used).all(axis=1)


def _check_shared(X: Any, family: Family, vectors: dict[str, Any], shared: dict[str, Any]) -> None:
    if len(X.shape) == 2:
        arrays.check_finite(X, "X")
        arrays.check_scales(arrays.column_sizes(X))
    arrays.check_row_weights(shared["weights"], shared["frequencies"])
    used = np.ones(X.shape[-2], bool)
    for name in ("weights", "frequencies"):
        if vectors[name] is not None:
            used &= np.atleast_2d(vectors[name] > 0).all(axis=0)
    if shared["y"] is not None:
        # Of a grid of Tweedie powers, the least allows the most.
        arrays.check_responses(shared["y"], _most_lenient(family), used)


def _most_lenient(family: Family) -> Family:
    return family.take(int(np.argmax(family.allows_ends))) if family.shape else family


def _common(sizes: dict[str, int]) -> int:
    own = {"Y" if name == "y" else name: size for name, size in sizes.items() if size != 1}
    if len(set(own.values())) > 1 or 0 in own.values():
        counts = ", ".join(f"{name} has {size:,}" for name, size in own.items())
        raise InputError(
            f"The number of models must be the same throughout, and not zero, but {counts}."
        )
    return max(sizes.values())


def _as_numbers(values: Any, name: str, ndim: int) -> Any:
    """Leave on its devices an array that has an entry for each model. Others are small."""
    if isinstance(values, jax.Array) and values.ndim == ndim and values.dtype.kind != "c":
        devices = sorted(values.devices(), key=lambda device: device.id)
        if len(devices) > 1 or is_accelerator(devices[0]):
            mesh = Mesh(np.array(devices), (AXIS,))
            spec = PartitionSpec() if len(values) % len(devices) else PartitionSpec(AXIS)
            with own_settings():
                return jax.device_put(values, NamedSharding(mesh, spec))
    return arrays.as_numbers(values, name)


def _owned(values: Any) -> Any:
    small = isinstance(values, np.ndarray) and values.size <= _WORTH_COPYING
    return values.copy() if small else values
