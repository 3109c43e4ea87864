"""The one walk over rows: a kernel's results are summed, or kept, block by block.

Rows come in slabs. A slab has a fixed capacity and a count of the rows in it, so the number of rows
is in no program's shape. Its blocks are small enough to stay in cache while a kernel works.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxglm.core.coded import Coded, Columns
from jaxglm.core.design import Dense, Design, Transposed
from jaxglm.pytree import PyTree, static

T = TypeVar("T")

_NARROW, _MOST_PRODUCTS = 8, 64  # Columns.


class Window(PyTree):
    """One array's share of a slab."""

    def take(self, row: Array, size: int) -> Array | Design:
        raise NotImplementedError


@final
class RowMajor(Window):
    """Rows of the given shape, laid end to end in `values` from index `start`."""

    values: Array | np.ndarray
    start: ArrayLike
    shape: tuple[int, ...] = static()

    def take(self, row: Array, size: int) -> Array | Design:
        width = math.prod(self.shape)
        flat = lax.dynamic_slice_in_dim(self.values, self.start + row * width, size * width)
        if not self.shape:
            return flat
        matrix = flat.reshape(size, width)
        # Short rows fill vector registers so badly that it pays to transpose them once.
        return Transposed(lax.optimization_barrier(matrix.T)) if width <= _NARROW else Dense(matrix)


@final
class ColumnMajor(Window):
    """A matrix stored as its transpose."""

    columns: Array | np.ndarray

    def take(self, row: Array, size: int) -> Design:
        return Transposed(lax.dynamic_slice_in_dim(self.columns, row, size, axis=1))


@final
class Common(Window):
    """A matrix that many models share. See `Dense`."""

    matrix: Array | np.ndarray

    def take(self, row: Array, size: int) -> Design:
        rows = lax.dynamic_slice_in_dim(self.matrix, row, size)
        return Dense(rows, common=rows.shape[1] <= _MOST_PRODUCTS)


@final
class Resident(Window):
    """An array of any length and type that stays on a device. Rows past its end repeat the last."""

    values: Array

    def take(self, row: Array, size: int) -> Array | Design:
        rows = jnp.take(
            self.values, row + jnp.arange(size), axis=0, mode="clip", indices_are_sorted=True
        )
        return Dense(rows.astype(float)) if rows.ndim == 2 else rows


@final
class CodedWindow(Window):
    """The parts of a `Coded` design."""

    dense_part: Window
    codes: tuple[Window, ...]
    values: tuple[Window | None, ...]
    columns: Columns

    def take(self, row: Array, size: int) -> Design:
        parts = (self.dense_part, self.codes, self.values)
        is_window = lambda node: isinstance(node, Window)  # noqa: E731
        dense, codes, values = jax.tree.map(lambda w: w.take(row, size), parts, is_leaf=is_window)
        return Coded(dense, codes, values, self.columns)


@final
class Slab(PyTree):
    """The rows from `first` to `first + count`, padded with valid values to a whole block.

    `windows` is a named tuple of `Window` or None. A kernel gets a block of the same type, and the
    position of each of its rows in the whole data, which is -1 for padding.
    """

    windows: Any
    first: ArrayLike
    count: ArrayLike
    capacity: int = static()
    block_size: int = static()

    @classmethod
    def of(cls, arrays: Any) -> "Slab":
        """Make one slab of traced arrays, whose length is part of the program in any case."""
        count = len(arrays[0])
        size = math.ceil(count / math.ceil(count / 4096))
        padding = -count % size

        def window(array: Array) -> Window:
            padded = jnp.pad(array, [(0, padding)] + [(0, 0)] * (array.ndim - 1), mode="edge")
            return RowMajor(padded.ravel(), 0, array.shape[1:])

        return cls(jax.tree.map(window, arrays), 0, count, count + padding, size)

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        """Sum the kernel's results."""
        return self.sweep(lambda *block: (kernel(*block, *arguments), None))[0]

    def sweep(self, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> tuple[T, Any]:
        """Apply a kernel that returns sums and per-row values. Add the first, join the second."""
        size = self.block_size

        @jax.jit  # So that finding the results' shapes does not trace the kernel a second time.
        def apply(row: Array) -> tuple[T, Any]:
            block = self.windows._make(w and w.take(row, size) for w in self.windows)
            rows = row + jnp.arange(size)
            positions = jnp.where(rows < self.count, self.first + rows, -1)
            return kernel(block, positions, *arguments)

        def visit(carry: tuple[Array, T, Any]) -> tuple[Array, T, Any]:
            row, sums, joined = carry
            terms, values = apply(row)
            place = lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, row, 0)  # noqa: E731
            return (
                row + size,
                jax.tree.map(jnp.add, sums, terms),
                jax.tree.map(place, joined, values),
            )

        start = jnp.zeros((), int)
        terms, values = apply.eval_shape(start)
        sums = jax.tree.map(jnp.zeros_like, terms)
        joined = jax.tree.map(lambda v: jnp.zeros((self.capacity, *v.shape[1:]), v.dtype), values)
        return lax.while_loop(lambda carry: carry[0] < self.count, visit, (start, sums, joined))[1:]


@functools.cache
def sweeping(method: Callable[..., Any], kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Bind a kernel to `Slab.total` or `Slab.sweep`. Compiled code is keyed on the result."""
    return lambda slab, *arguments: method(slab, kernel, *arguments)
