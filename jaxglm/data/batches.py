"""A user's batches of arrays, checked one at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import jax
import numpy as np

from jaxglm.data import arrays
from jaxglm.data.stream import Batch
from jaxglm.errors import BadValue, InputError
from jaxglm.families import Family
from jaxglm.precision import is_double

Parse = Callable[[Any], tuple[Batch | None, int]]  # Also gives the number of rows read.


class Reader:
    """Calling it starts a pass. `extent` is the number of rows that the last pass read."""

    def __init__(self, source: Any, parse: Parse) -> None:
        self._source, self._parse, self.extent = source, parse, 0
        self._settings = _settings()

    def __call__(self) -> Iterator[Batch]:
        start = 0
        for batch, count in _under(*self._settings, each(self._source, self._parse)):
            if batch:
                yield batch[0], batch[1] + start
            start += count
        self.extent = start


def _settings() -> tuple[bool, Any]:
    return is_double(), jax.sharding.get_mesh()


def _under(double: bool, mesh: Any, batches: Iterator[Any]) -> Iterator[Any]:
    """A source that uses JAX must see its owner's settings, or those that it makes, never ours."""
    while True:
        with jax.enable_x64(double), jax.set_mesh(mesh):
            batch, (double, mesh) = next(batches, None), _settings()
        if batch is None:
            return
        yield batch


def each(source: Any, function: Callable[[Any], Any]) -> Iterator[Any]:
    """Apply a function to the batches of a new pass, and say in which an error lies.

    A batch that has not even columns is passed over.
    """
    if not callable(source):
        raise InputError(
            "source must be a function that returns a fresh iterator of batches, because a fit "
            f"reads them several times. It is a {type(source).__name__}. For a list, pass "
            "lambda: batches."
        )
    batches = source()
    table = hasattr(batches, "columns") and not isinstance(batches, Iterator)
    if table or isinstance(batches, Mapping) or not isinstance(batches, Iterable):
        raise InputError(
            f"source must return an iterator of batches, but returned a {type(batches).__name__}. "
            "Put a single batch in a list."
        )
    for index, batch in enumerate(batches):
        if isinstance(batch, Sized) and not len(getattr(batch, "columns", batch)):
            continue
        try:
            result = function(batch)
        except BadValue as error:
            raise error.restated(place=f" of batch {index}") from None
        except InputError as error:
            raise InputError(f"In batch {index}: {error}") from None
        yield result


class ArrayBatches:
    """Parses mappings of arrays, which must all have the keys and columns of the first."""

    def __init__(self, family: Family) -> None:
        self.family, self.first = family, dict[str, Any]()

    def __call__(self, batch: Any) -> tuple[Batch | None, int]:
        if not isinstance(batch, Mapping):
            raise InputError(
                f"A batch is a mapping with X and y, not a {type(batch).__name__}. For tables, "
                "pass formula=."
            )
        if not {"X", "y"} <= batch.keys() <= {"X", "y", *arrays.ROLES}:
            raise InputError(
                f"A batch has X, y and any of {', '.join(arrays.ROLES)}, not {list(batch)}."
            )
        empty = not np.size(batch["y"]) and not np.size(batch["X"])
        if empty and (self.first or np.ndim(batch["X"]) < 2):
            return None, 0
        data = arrays.observations(family=self.family, **batch, partial=True)
        own = {
            "keys": sorted(key for key, values in batch.items() if values is not None),
            "width": data.X.shape[1],
            "names": arrays.column_names(batch["X"]),
        }
        self.first = self.first or own
        for name, first in self.first.items():
            if own[name] != first:
                raise InputError(
                    f"Batches must be alike, but this has the {name} {own[name]}, and the first "
                    f"had {first}."
                )
        data = jax.tree.map(lambda values: np.asarray(values, float), data)
        return (data, np.arange(len(data.y))), len(data.y)
