"""NumPy arrays, swept slab by slab on all cores."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, final

import jax
import numpy as np

from jaxglm.core.sweep import Slab, sweeping
from jaxglm.data.arrays import used_rows
from jaxglm.data.coded import CodedMatrix, map_rows
from jaxglm.data.dataset import Dataset, common_values
from jaxglm.data.layout import Layout, is_accelerator
from jaxglm.parcel import caller

T = TypeVar("T")

_call = caller(96)
_PIECE = 2**19
_RUN = 8  # A sample takes rows in runs, which fill a cache line in Fortran order too.


@final
class Rows(Dataset):
    """Arrays in memory, or mapped into it.

    A slab is a view of the caller's memory where JAX can share it, and otherwise a copy that lasts
    for one dispatch, unless the rows are few enough to keep.
    """

    exposed = True

    def __init__(self, arrays: Any, *, small: bool = True, least_width: int = 1) -> None:
        self.arrays, X, self._small = arrays, arrays[0], small
        self.device, self._slabs = jax.default_device.value, dict[int, Slab]()
        self.layout = Layout.of(
            X, small=small, least_width=least_width, accelerated=is_accelerator(self.device)
        )
        self.count, self.columns = (*X.shape, 1)[:2]
        self.size, self.spans = self.count, self.layout.spans(self.count)
        if isinstance(X, CodedMatrix):
            self.coding = X.columns

    @classmethod
    def owning(cls, arrays: Any, least_width: int = 1) -> "Rows":
        """Copy arrays that are small enough, since every sweep would copy them anyway."""
        rows = cls(arrays, least_width=least_width)
        if not (rows.layout.small or rows.layout.worth_keeping(arrays[0])):
            return rows
        rows.arrays = arrays._make(a if a is None else a.copy("K") for a in arrays)
        return rows if rows.layout.small else rows._kept()

    def _kept(self) -> "Rows":
        self.spans = self.layout.spans(self.count, margin=0)
        self.sum(lambda span: self._slabs.update({span.start: self.slab(span)}), self.spans)
        return self

    def slab(self, span: slice) -> Slab:
        return self._slabs.get(span.start) or self.layout.slab(self.arrays, span)

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        return self.sum(lambda span: self._run(Slab.total, kernel, span, arguments), self.spans)

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        def apply(span: slice) -> T:
            sums, values = self._run(Slab.sweep, kernel, span, arguments)
            for whole, part in zip(*map(jax.tree.leaves, (out, values)), strict=True):
                whole[span] = part[tuple(map(slice, whole[span].shape))]
            return sums

        return self.sum(apply, self.spans)

    def _run(self, method: Any, kernel: Any, span: slice, arguments: tuple[Any, ...]) -> Any:
        function = sweeping(method, kernel)
        return _call(function, self.slab(span), *arguments, brief=self.layout.brief)

    def like(self, arrays: Any, *, small: bool = True) -> "Rows":
        with jax.default_device(self.device):
            return Rows(arrays, small=small and self._small, least_width=self.layout.width)

    def vectors(self) -> Any:
        return self.arrays._replace(X=None)

    def whole(self) -> Any:
        return self.arrays

    def take(self, positions: np.ndarray) -> Any:
        return map_rows(lambda array: _take(array, positions), self.arrays)

    def pieces(self) -> Iterator["Rows"]:
        if self.count <= _PIECE:
            yield from [self] * bool(self.count)
            return
        for start in range(0, self.count, _PIECE):
            span = slice(start, min(start + _PIECE, self.count))
            with jax.default_device(self.device):
                piece = Rows(map_rows(operator.itemgetter(span), self.arrays), small=False)
            piece.span, piece.first = span, self.first + start
            yield piece

    def edit(self, function: Callable[[Any], Any]) -> "Rows":
        return self.like(function(self)).numbered_as(self)

    def draw(self, size: int) -> Any:
        if self.layout.small or (positions := spread(self.count, self.columns, size)) is None:
            return None
        if isinstance(X := self.arrays[0], CodedMatrix):
            chosen = np.zeros(self.count, dtype=bool)
            chosen[positions], chosen[X.rare_rows(len(positions) / self.count)] = True, True
            positions = np.flatnonzero(chosen)
        return self.take(positions)

    def hold(self, arrays: Any) -> "Rows":
        sample = self.like(arrays, small=False)
        sample.layout = self.layout  # So that it runs the same compiled code.
        return sample._kept()

    def constants(self) -> np.ndarray | None:
        if self.count > _PIECE * 8:  # Even a byte for each row would add up.
            return self.reduce(Rows.constants, common_values)
        X, used = self.arrays.X, used_rows(self.arrays)
        if not used.any():
            return None
        first = np.array(X[used.argmax()], float)

        def varies(rows: slice, columns: slice | int) -> np.ndarray:
            return ((X[rows, columns] != first[columns]).T & used[rows]).any(axis=-1)

        # A few rows rule out most columns, and the rest are read on all cores.
        constant = (first != 0) & ~varies(slice(None, None, self.count // 16 + 1), slice(None))
        for column in constant.nonzero()[0].tolist():
            read = functools.partial(varies, columns=column)
            constant[column] = not (
                read(slice(None)) if self.layout.small else self.sum(read, self.spans)
            )
        return np.where(constant, first, np.nan)


def spread(count: int, columns: int, size: int) -> np.ndarray | None:
    """Choose about `size` of `count` rows, or more if X is wide, unless that would save little.

    They are spread evenly but not periodically, so as to miss no pattern.
    """
    runs = max(size, 50 * min(columns, 1000)) // 512 * 512 // _RUN
    if runs * _RUN > count // 4:
        return None
    jitter = np.random.default_rng(0).integers(count // runs - _RUN + 1, size=runs)
    return ((np.arange(runs) * count // runs + jitter)[:, None] + np.arange(_RUN)).ravel()


def _take(array: Any, positions: np.ndarray) -> Any:
    """Index rows. `np.take` is faster, but would first copy an array that is not contiguous."""
    if array.flags.c_contiguous:
        return array.take(positions, axis=0)
    return array.T.take(positions, axis=-1).T if array.flags.f_contiguous else array[positions]
