"""What fits and diagnostics need of rows, wherever those are kept."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from jaxglm.data.layout import WORKERS, Layout

T = TypeVar("T")


class Source:
    """A named tuple of equally long arrays or None, of which the first may be a matrix.

    Attributes
    ----------
    count, columns
        The shape of the first array.
    shape
        Empty for the rows of one model. For those of many it is their number, and the first axis of
        every argument and result.
    own
        The columns that are not absorbed, if any are.
    exposed
        Whether a caller could overwrite the arrays without the source noticing.
    """

    arrays: Any
    layout: Layout
    count: int
    columns: int
    shape: tuple[int, ...] = ()
    own: np.ndarray | None = None
    exposed: bool = False
    device: Any = None

    @property
    def numeric(self) -> Iterable[int]:
        """The columns that do not come from a factor."""
        return range(self.columns)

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
        """Return copies of all the arrays but the first, which becomes None."""
        raise NotImplementedError

    def pieces(self) -> Iterator["Source"]:
        """Yield the rows in order, a bounded number at a time."""
        yield self

    def reduce(self, function: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """Merge a function's results for all the `pieces`."""
        return functools.reduce(merge, map(function, self.pieces()))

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
        """Set JAX's precision and device. The settings belong to the thread."""
        with jax.enable_x64(True), jax.default_device(self.device):
            yield

    def sum(self, function: Callable[[Any], T], tasks: Sequence[Any]) -> T:
        """Add up a function's NumPy results, on all cores and in a fixed order."""

        def lane(some: Sequence[Any]) -> T:
            with self.computing():
                return add(map(function, some))

        lanes = min(WORKERS, len(tasks))
        others = _pool().map(lane, [tasks[i::lanes] for i in range(1, lanes)])
        return add([lane(tasks[::lanes]), *others])


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # A slab to each core, in its own cache, is up to twice as fast as XLA splitting each operation.
    return ThreadPoolExecutor(WORKERS, thread_name_prefix="jaxglm")


def fetch(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def add(terms: Iterable[T]) -> T:
    with np.errstate(invalid="ignore", over="ignore"):
        return functools.reduce(lambda a, b: jax.tree.map(np.add, a, b), terms)


def plain(value: Any) -> Any:
    """Return one model's number as Python's, and many models' as an array."""
    return value if np.ndim(value) else np.asarray(value).item()


def across(value: Any) -> np.ndarray:
    """Give each model's number an axis, to broadcast across its rows or columns."""
    return np.asarray(value)[..., None]
