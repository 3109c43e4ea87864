"""How NumPy arrays are cut into slabs, sharing their memory with JAX where it can be shared."""

import math
import os
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxglm.core.sweep import CodedWindow, ColumnMajor, RowMajor, Slab, Window
from jaxglm.data.coded import CodedMatrix

# A spare thread fills the gaps between dispatches. Memory bandwidth runs out before many cores do.
WORKERS = min((os.cpu_count() or 1) + 1, 8)

_ALIGNMENT = 8  # In float64 values. JAX shares a buffer only if it starts at such a multiple.
# A shared slab is large, to take few dispatches. A copied one must stay in the last cache.
_SHARED_VALUES, _COPIED_VALUES = 2**21, 2**19
_WORTH_THREADS = 2**17  # Values, counting the arithmetic of a row as eight.
_SMALL_CAPACITIES, _SMALL_BLOCK = (2048, 32768), 512


class Layout(NamedTuple):
    """The shapes that compiled code sees.

    Small data make one slab, padded to one of a few shapes so that different problems share code.
    For large data the shapes depend on the number of columns alone.

    Attributes
    ----------
    width
        The number of columns, counting padding.
    capacity, block_size
        The number of rows in a slab and in a block.
    brief
        Whether there is so little work that its programs are better compiled quickly than well.
    """

    small: bool
    by_columns: bool
    width: int
    capacity: int
    block_size: int
    brief: bool = False

    @classmethod
    def of(
        cls, matrix: Any, *, small: bool = True, least_width: int = 1, accelerated: bool = False
    ) -> "Layout":
        """`small` allows the small layouts, of which the smallest pads to `least_width` if it can.

        An accelerator needs long blocks to keep it busy.
        """
        if isinstance(matrix, CodedMatrix):
            # Each block adds a whole matrix to the information, so it must have many rows.
            width, own = matrix.shape[1], matrix.columns.own
            entries = width * (width if own is None else len(own))
            block_size = min(max(2 ** round(math.log2(entries / 8)), 2048), 2**15)
            brief = small and len(matrix) <= _SMALL_CAPACITIES[-1]
            return cls(False, False, width, 2**17, 2**17 if accelerated else block_size, brief)
        count, width = len(matrix), math.prod(matrix.shape[1:])
        least = max(width, min(least_width, 32) * (count <= _SMALL_CAPACITIES[0]))
        padded = next((size for size in (8, 16) if size >= least), round_up(least, 32))
        if small and count <= _SMALL_CAPACITIES[padded <= 32]:
            capacity = next(size for size in _SMALL_CAPACITIES if size >= count)
            block_size = capacity if accelerated else _SMALL_BLOCK
            return cls(True, padded <= 32, padded, capacity, block_size, brief=True)
        by_columns = width > 1 and abs(matrix.strides[0]) < abs(matrix.strides[1])
        if accelerated:
            block_size = min(max(round_up(2**22 // width, 2048), 2048), 2**18)
            return cls(False, by_columns, width, 2 * block_size, block_size)
        block_size = 512 if width <= 64 else 256
        capacity = (_SHARED_VALUES if _shareable(matrix) else _COPIED_VALUES) // width
        capacity = round_up(min(max(capacity, 2048), 2**17), block_size)
        return cls(False, by_columns, width, capacity, block_size)

    def worth_keeping(self, matrix: Any) -> bool:
        """Whether a matrix's slabs cannot be views, and are few enough to keep."""
        dense = isinstance(matrix, np.ndarray) and matrix.size <= _SHARED_VALUES
        return dense and not (_shareable(matrix) and len(matrix) > self.capacity)

    def spans(self, count: int, margin: int = _ALIGNMENT) -> list[slice]:
        """Split rows evenly among the workers, but for at least `margin` of them at each end.

        An aligned view of those could reach outside the array, so they get small, copied slabs.
        """
        if self.small or not count:
            return [slice(0, count)]
        margin *= count > self.capacity  # Or else the arrays are too short for any view.
        blocks = max(count - 2 * margin, 0) // self.block_size
        slabs = math.ceil(blocks * self.block_size / self.capacity) or 1
        if count * (self.width + 8) > _WORTH_THREADS:
            slabs = round_up(slabs, WORKERS)
        cuts = {
            min(margin + blocks * i // slabs * self.block_size, count) for i in range(slabs + 1)
        }
        return [slice(*pair) for pair in pairwise(sorted({0, count} | cuts))]

    def slab(self, arrays: Any, span: slice) -> Slab:
        windows = arrays._make(
            None if array is None else self._window(array, span) for array in arrays
        )
        return Slab(windows, span.start, span.stop - span.start, self.capacity, self.block_size)

    def _window(self, array: np.ndarray | CodedMatrix, span: slice) -> Window:
        if isinstance(array, CodedMatrix):
            codes = tuple(RowMajor(self._copy(c, span, (), np.int32), 0, ()) for c in array.codes)
            values = tuple(None if v is None else self._window(v, span) for v in array.values)
            dense = self._replace(width=array.numeric.shape[1])._window(array.numeric, span)
            return CodedWindow(dense, codes, values, array.columns)
        shape = (self.width,) * (array.ndim - 1)
        width, filled = math.prod(shape), round_up(span.stop - span.start, self.block_size)
        if shape and self.by_columns:
            length = self.capacity + _ALIGNMENT  # Or else all columns might share a few cache sets.
            columns = aligned(length * width).reshape(width, length)
            _fill(columns.T[:filled], array[span])
            return ColumnMajor(columns)

        size = self.capacity * width + 2 * _ALIGNMENT
        if _shareable(array) and not self.small:
            first = span.start * width
            begin = min(first, array.size - size)
            begin -= (array.ctypes.data // 8 + begin) % _ALIGNMENT
            if begin >= 0 and first + filled * width <= begin + size:
                return RowMajor(array.reshape(-1)[begin : begin + size], first - begin, shape)
        return RowMajor(self._copy(array, span, shape, float), 0, shape)

    def _copy(
        self, array: np.ndarray, span: slice, shape: tuple[int, ...], dtype: Any
    ) -> np.ndarray:
        width, filled = math.prod(shape), round_up(span.stop - span.start, self.block_size)
        size = self.capacity * width + 2 * _ALIGNMENT
        values = aligned(size).view(dtype)[:size]
        _fill(values[: filled * width].reshape(filled, *shape), array[span])
        return values


def is_accelerator(device: Any) -> bool:
    """Take a device, a platform's name, or None for JAX's default."""
    return (getattr(device, "platform", device) or jax.default_backend()) != "cpu"


def _shareable(array: np.ndarray) -> bool:
    return array.dtype == np.float64 and array.flags.c_contiguous


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + _ALIGNMENT)
    return buffer[-buffer.ctypes.data // 8 % _ALIGNMENT :][:size]


def _fill(target: np.ndarray, source: np.ndarray) -> None:
    """Copy rows, padding with columns of zeros and with repeats of the last row."""
    target[tuple(map(slice, source.shape))] = source
    if source.ndim == 2:
        target[: len(source), source.shape[1] :] = 0
    target[len(source) :] = target[len(source) - 1 : len(source)]
