"""NumPy arrays, swept slab by slab on all cores."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, final

import jax
import numpy as np

from jaxglm.core.sweep import COMPILER_OPTIONS, Slab
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.layout import WORKERS, Layout
from jaxglm.data.programs import recent

T = TypeVar("T")

_RUN = 8  # A sample takes rows in runs, which fill a cache line in Fortran order too.


class Source:
    """Rows that come in slabs. Subclasses say where a slab comes from."""

    layout: Layout
    spans: list[slice]

    @property
    def count(self) -> int:
        return self.spans[-1].stop

    def slab(self, span: slice) -> Slab:
        raise NotImplementedError

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Extend an array that has a row for each of X's columns with zeros, to suit a kernel."""
        result = np.zeros((self.layout.width, *values.shape[1:]))
        result[: len(values)] = values
        return result

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        """Sum ``kernel(block, positions, *arguments)`` over all rows."""
        program = _totals((kernel, self.layout, jax.tree.structure(arguments)))
        return self.sum(lambda span: _fetch(program(kernel, self.slab(span), arguments)))

    def map(
        self, kernel: Callable[..., tuple[T, jax.Array]], /, *arguments: Any
    ) -> tuple[T, np.ndarray]:
        """Apply a kernel that returns sums and a value for each row."""
        result = self.empty()
        return self.fill(result, kernel, *arguments), result

    def empty(self, *shape: int) -> np.ndarray:
        return np.empty((self.count, *shape))

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        """Write a kernel's values for each row into a pytree of arrays, and return its sums."""
        program = _sweeps((kernel, self.layout, jax.tree.structure(arguments)))

        def apply(span: slice) -> T:
            sums, values = _fetch(program(kernel, self.slab(span), arguments))
            for whole, part in zip(*map(jax.tree.leaves, (out, values)), strict=True):
                whole[span] = part[tuple(map(slice, whole[span].shape))]
            return sums

        return self.sum(apply)

    def sum(self, function: Callable[[slice], T]) -> T:
        """Add up a function's NumPy results for all spans, on all cores and in a fixed order."""

        def lane(spans: list[slice]) -> T:
            with jax.enable_x64(True):  # The setting belongs to the thread.
                return _add(map(function, spans))

        lanes = min(WORKERS, len(self.spans))
        others = _pool().map(lane, [self.spans[i::lanes] for i in range(1, lanes)])
        return _add([lane(self.spans[::lanes]), *others])


@final
class Rows(Source):
    """A named tuple of equally long arrays or None, of which the first may be a matrix.

    The arrays are never copied whole: a slab is a view of the caller's memory where JAX can share
    it, and otherwise a copy that lasts for one dispatch.
    """

    def __init__(self, arrays: Any) -> None:
        self.arrays, self.layout = arrays, Layout.of(arrays[0])
        self.spans = self.layout.spans(len(arrays[0]))

    @property
    def own(self) -> np.ndarray | None:
        """The columns that are not absorbed, if any are."""
        return self.arrays[0].columns.own if isinstance(self.arrays[0], CodedMatrix) else None

    def slab(self, span: slice) -> Slab:
        return self.layout.slab(self.arrays, span)

    def spread(self, size: int) -> np.ndarray | None:
        """Choose about `size` rows, or more if X is wide, unless that would save little.

        They are spread evenly but not periodically, so as to miss no pattern.
        """
        size = max(size, 50 * min(self.layout.width, 1000))
        size = max(size - size % self.layout.block_size, self.layout.block_size)
        runs = size // _RUN
        if self.layout.small or size > self.count // 4:
            return None
        jitter = np.random.default_rng(0).integers(self.count // runs - _RUN + 1, size=runs)
        starts = np.arange(runs) * self.count // runs + jitter
        positions = (starts[:, None] + np.arange(_RUN)).ravel()
        if isinstance(X := self.arrays[0], CodedMatrix):
            chosen = np.zeros(self.count, dtype=bool)
            chosen[positions], chosen[X.rare_rows(size / self.count)] = True, True
            return np.flatnonzero(chosen)
        return positions

    def take(self, positions: np.ndarray) -> Any:
        return jax.tree.map(lambda array: _take(array, positions), self.arrays)


@final
class Sample(Source):
    """A copy of some rows. It has the layout of the whole, and so runs the same compiled code."""

    def __init__(self, rows: Rows, positions: np.ndarray, edit: Callable[[Any], Any]) -> None:
        self.layout, self.spans = rows.layout, rows.layout.spans(len(positions), margin=0)
        self._slabs: dict[int, Slab] = {}

        def gather(span: slice) -> None:
            arrays = edit(rows.take(positions[span]))
            self._slabs[span.start] = self.layout.slab(arrays, slice(0, span.stop - span.start))

        self.sum(gather)

    def slab(self, span: slice) -> Slab:
        return self._slabs[span.start]


def _total(kernel: Callable[..., T], slab: Slab, arguments: tuple[Any, ...]) -> T:
    return slab.total(kernel, *arguments)


def _sweep(
    kernel: Callable[..., tuple[T, Any]], slab: Slab, arguments: tuple[Any, ...]
) -> tuple[T, Any]:
    return slab.sweep(kernel, *arguments)


_totals = recent(_total, 64, static_argnums=0, compiler_options=COMPILER_OPTIONS)
_sweeps = recent(_sweep, 128, static_argnums=0, compiler_options=COMPILER_OPTIONS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # A slab to each core, in its own cache, is up to twice as fast as XLA splitting each operation.
    return ThreadPoolExecutor(WORKERS, thread_name_prefix="jaxglm")


def _fetch(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def _add(terms: Iterable[T]) -> T:
    with np.errstate(invalid="ignore", over="ignore"):
        return functools.reduce(lambda a, b: jax.tree.map(np.add, a, b), terms)


def _take(array: Any, positions: np.ndarray) -> Any:
    """Index rows. `np.take` is faster, but would first copy an array that is not contiguous."""
    if isinstance(array, CodedMatrix):
        return array[positions]
    if array.flags.c_contiguous:
        return array.take(positions, axis=0)
    return array.T.take(positions, axis=-1).T if array.flags.f_contiguous else array[positions]
