"""NumPy arrays, swept slab by slab on all cores."""

import copy
import functools
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import jax
import numpy as np

from jaxglm.core.sweep import ColumnMajor, RowMajor, Slab, Window

T = TypeVar("T")

_ALIGNMENT = 8  # In float64 values. JAX shares a buffer only if it starts at such a multiple.
_SLAB_VALUES, _BLOCK_VALUES = 2**20, 2**15
_SMALL_CAPACITIES, _SMALL_BLOCK = (2048, 32768), 128
# A sweep is limited by memory bandwidth well before it runs out of cores.
_WORKERS = min(os.cpu_count() or 1, 8)


class Rows:
    """A named tuple of equally long arrays (or None), of which the first may be a matrix.

    Small data make one slab, padded to one of a few shapes so that different problems share
    compiled code. Large data are never copied whole: a slab is a view of the caller's memory where
    JAX can share it, and otherwise a copy that lasts for one dispatch.

    Attributes
    ----------
    width
        The number of columns that kernels see, counting padding.
    """

    def __init__(self, arrays: Any) -> None:
        self.arrays = arrays
        self.count, columns = len(arrays[0]), math.prod(arrays[0].shape[1:])
        padded = next((w for w in (8, 16) if w >= columns), _round_up(columns, 32))
        self.small = self.count <= _SMALL_CAPACITIES[padded <= 32]
        if self.small:
            self.width, self._block = padded, _SMALL_BLOCK
            self._capacity = next(size for size in _SMALL_CAPACITIES if size >= self.count)
        else:
            self.width = columns
            self._block = int(np.clip(2 ** int(math.log2(_BLOCK_VALUES / columns)), 256, 2048))
            self._capacity = _round_up(max(_SLAB_VALUES // (columns + 2), 4096), self._block)

    def slab(self, first: int, stop: int) -> Slab:
        windows = (None if a is None else self._window(a, first, stop) for a in self.arrays)
        return Slab(self.arrays._make(windows), first, stop - first, self._capacity, self._block)

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        """Sum ``kernel(block, positions, *arguments)`` over all rows."""
        return _add(self._each(lambda first, stop: _total(kernel, self.slab(first, stop), arguments)))

    def map(self, kernel: Callable[..., tuple[T, jax.Array]], /, *arguments: Any) -> tuple[T, np.ndarray]:
        """Apply a kernel that returns sums and a value for each row."""
        result = np.empty(self.count)

        def apply(first: int, stop: int) -> T:
            sums, values = _sweep(kernel, self.slab(first, stop), arguments)
            result[first:stop] = np.asarray(values)[: stop - first]
            return sums

        return _add(self._each(apply)), result

    def take(self, positions: np.ndarray) -> "Rows":
        """Copy some rows. They keep this layout, and so run the same compiled code."""
        taken = copy.copy(self)
        taken.arrays = self.arrays._make(None if a is None else _take(a, positions) for a in self.arrays)
        taken.count = len(positions)
        return taken

    def detached(self) -> "Rows":
        """Return rows that are safe to keep: a copy if that is cheap, or else the shared arrays."""
        return self.take(np.arange(self.count)) if self.small else self

    def _each(self, function: Callable[[int, int], T]) -> Iterator[T]:
        """Call a function on each slab's range, and yield the results in order as NumPy values."""

        def call(span: tuple[int, int]) -> T:
            with jax.enable_x64(True):  # The setting belongs to the thread.
                return jax.tree.map(np.asarray, function(*span))

        if self.small:
            return map(call, [(0, self.count)])
        return _pool().map(call, pairwise(self._cuts()))

    def _cuts(self) -> list[int]:
        """Split the rows evenly among the workers, but for the first few and the last few.

        An aligned view of those could reach outside the array, so they get small slabs to be copied.
        """
        blocks = max(self.count - 2 * _ALIGNMENT, 0) // self._block
        slabs = _round_up(math.ceil(blocks * self._block / self._capacity) or 1, _WORKERS)
        inner = {_ALIGNMENT + blocks * i // slabs * self._block for i in range(slabs + 1)}
        return sorted({0, self.count} | {cut for cut in inner if cut < self.count})

    def _window(self, array: np.ndarray, first: int, stop: int) -> Window:
        shape = (self.width,) * (array.ndim - 1)
        width, filled = math.prod(shape), _round_up(stop - first, self._block)
        if _by_columns(array) and not self.small:
            columns = _aligned(self._capacity * width).reshape(width, self._capacity)
            _fill(columns.T[:filled], array[first:stop])
            return ColumnMajor(columns)

        size = self._capacity * width + 2 * _ALIGNMENT
        if array.dtype == np.float64 and array.flags.c_contiguous and not self.small:
            begin = min(first * width, array.size - size)
            begin -= (array.ctypes.data // 8 + begin) % _ALIGNMENT
            if begin >= 0 and (first + filled) * width <= begin + size:
                return RowMajor(array.reshape(-1)[begin : begin + size], first * width - begin, shape)
        values = _aligned(size)
        _fill(values[: filled * width].reshape(filled, *shape), array[first:stop])
        return RowMajor(values, 0, shape)


@jax.jit(static_argnums=0)
def _total(kernel: Callable[..., T], slab: Slab, arguments: tuple[Any, ...]) -> T:
    return slab.total(kernel, *arguments)


@jax.jit(static_argnums=0)
def _sweep(kernel: Callable[..., tuple[T, Any]], slab: Slab, arguments: tuple[Any, ...]) -> tuple[T, Any]:
    return slab.sweep(kernel, *arguments)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # A slab to each core, in its own cache, is up to twice as fast as XLA splitting each operation.
    return ThreadPoolExecutor(_WORKERS, thread_name_prefix="jaxglm")


def _add(terms: Iterator[T]) -> T:
    with np.errstate(invalid="ignore", over="ignore"):
        return functools.reduce(lambda a, b: jax.tree.map(np.add, a, b), terms)


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def _aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + _ALIGNMENT)
    return buffer[-buffer.ctypes.data // 8 % _ALIGNMENT :][:size]


def _by_columns(array: np.ndarray) -> bool:
    return array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])


def _fill(target: np.ndarray, source: np.ndarray) -> None:
    """Copy rows, padding with columns of zeros and with repeats of the last row."""
    target[tuple(map(slice, source.shape))] = source
    if source.ndim == 2:
        target[: len(source), source.shape[1] :] = 0
    target[len(source) :] = target[len(source) - 1]


def _take(array: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return array.T[:, positions].T if _by_columns(array) else array[positions]
