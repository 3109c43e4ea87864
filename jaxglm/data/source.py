"""What fits and diagnostics need of rows, wherever those are kept."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import Any, TypeVar

import jax
import numpy as np

from jaxglm.core.coded import Columns
from jaxglm.data.layout import WORKERS, Layout
from jaxglm.errors import InputError

T = TypeVar("T")

AXIS = "jaxglm"  # The name of the one axis of a mesh.


class Source:
    """A named tuple of equally long arrays or None, of which the first may be a matrix.

    Attributes
    ----------
    count, columns
        The shape of the first array.
    shape
        Empty for the rows of one model. For those of many it is their number, and the first axis of
        every argument and result.
    coding
        The `Columns` of a design that has factors as codes.
    exposed
        Whether a caller could overwrite the arrays without the source noticing.
    span
        For a piece of another source, which of its rows these are.
    """

    arrays: Any
    layout: Layout
    count: int
    columns: int
    shape: tuple[int, ...] = ()
    coding: Columns | None = None
    exposed: bool = False
    device: Any = None
    span: slice = slice(None)

    @property
    def numeric(self) -> Iterable[int]:
        """The columns that do not come from a factor."""
        return self.coding.numeric if self.coding else range(self.columns)

    @property
    def own(self) -> np.ndarray | None:
        """The columns that are not absorbed, if any are."""
        return self.coding.own if self.coding else None

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        """Sum ``kernel(block, positions, *arguments)`` over all rows."""
        raise NotImplementedError

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        """Write a kernel's values for each row into a pytree of arrays, and return its sums."""
        raise NotImplementedError

    def like(self, arrays: Any) -> "Source":
        """Return a source of other arrays that have an entry for each of these rows."""
        raise NotImplementedError

    def vectors(self) -> Any:
        """Return all the arrays in NumPy but the first, which becomes None."""
        raise NotImplementedError

    def pieces(self) -> Iterator["Source"]:
        """Yield the rows in order, a bounded number at a time."""
        yield self

    def reduce(self, function: Callable[[Any], T | None], merge: Callable[[T, T], T]) -> T:
        """Merge a function's results for all the `pieces`, leaving out any that are None."""
        return merged(map(function, self.pieces()), merge)

    def numbers(self) -> np.ndarray:
        """Return each row's position in the input."""
        return np.broadcast_to(np.arange(self.count), (*self.shape, self.count))

    def whole(self) -> Any:
        """Return all the arrays in NumPy."""
        raise InputError(
            "This needs all the rows in one process's memory, and they are streamed or on several "
            "hosts. Fit them, or a sample of them, with fit or glm."
        )

    def everywhere(self, value: T) -> list[T]:
        """Return the value that each host has."""
        return [value]

    def map(
        self, kernel: Callable[..., tuple[T, jax.Array]], /, *arguments: Any
    ) -> tuple[T, np.ndarray]:
        """Apply a kernel that returns sums and a value for each row."""
        result = self.empty()
        return self.fill(result, kernel, *arguments), result

    def empty(self, *shape: int) -> np.ndarray:
        return np.empty((*self.shape, self.count, *shape))

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Extend an array that has a row for each of X's columns with zeros, to suit a kernel."""
        if self.layout.width == self.columns:
            return np.asarray(values, float)
        result = np.zeros((self.layout.width, *values.shape[1:]))
        result[: len(values)] = values
        return result

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        with own_settings(), jax.default_device(self.device):
            yield

    def sum(self, function: Callable[[Any], T], tasks: Sequence[Any]) -> T:
        """Add up a function's NumPy results, on all cores and in a fixed order."""

        def lane(some: Iterable[Any]) -> T:
            with self.computing():
                return add(map(function, some))

        if (lanes := min(WORKERS, len(tasks))) == 1:
            return lane(tasks)
        ended = threading.Event()
        shares = [takewhile(lambda _: not ended.is_set(), tasks[i::lanes]) for i in range(lanes)]
        try:
            others = _pool().map(lane, shares[1:])
            return add([lane(shares[0]), *others])
        finally:
            ended.set()  # Or else after Ctrl-C the other lanes would go on to the end of the pass.


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """Set JAX's precision, and put aside the caller's mesh. These belong to the thread."""
    with jax.enable_x64(True), jax.set_mesh(None):
        yield


def without_design(rows: Source) -> Any:
    """Return the observations with a column of ones for X, and no limits."""
    ones = np.broadcast_to(1.0, (*[1] * len(rows.shape), rows.count, 1))
    return rows.vectors()._replace(X=ones, limit=None)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # A slab to each core, in its own cache, is up to twice as fast as XLA splitting each operation.
    return ThreadPoolExecutor(WORKERS, thread_name_prefix="jaxglm")


def merged(values: Iterable[T | None], merge: Callable[[T, T], T]) -> T:
    total: Any = None
    for value in values:
        if value is not None:
            total = value if total is None else merge(total, value)
    return total


def fetch(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def add(terms: Iterable[T]) -> T:
    with np.errstate(invalid="ignore", over="ignore"):
        return functools.reduce(lambda a, b: jax.tree.map(np.add, a, b), terms)


def plain(value: Any) -> Any:
    """Return one model's number as Python's, and many models' as an array."""
    return array if (array := np.asarray(value)).ndim else array.item()


def across(value: Any) -> np.ndarray:
    """Give each model's number an axis, to broadcast across its rows or columns."""
    return np.asarray(value)[..., None]
