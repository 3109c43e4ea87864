"""NumPy arrays, swept slab by slab on all cores."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, final

import jax
import numpy as np

from jaxglm.core.sweep import COMPILER_OPTIONS, Slab
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.layout import Layout
from jaxglm.data.programs import recent
from jaxglm.data.source import Source, fetch

T = TypeVar("T")

_RUN = 8  # A sample takes rows in runs, which fill a cache line in Fortran order too.


class Slabs(Source):
    """Rows that come in slabs. Subclasses say where a slab comes from."""

    spans: list[slice]

    def slab(self, span: slice) -> Slab:
        raise NotImplementedError

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        program = _totals((kernel, self.layout, jax.tree.structure(arguments)))
        return self.sum(lambda span: fetch(program(kernel, self.slab(span), arguments)), self.spans)

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        program = _sweeps((kernel, self.layout, jax.tree.structure(arguments)))

        def apply(span: slice) -> T:
            sums, values = fetch(program(kernel, self.slab(span), arguments))
            for whole, part in zip(*map(jax.tree.leaves, (out, values)), strict=True):
                whole[span] = part[tuple(map(slice, whole[span].shape))]
            return sums

        return self.sum(apply, self.spans)


@final
class Rows(Slabs):
    """Arrays in memory, or mapped into it.

    They are never copied whole: a slab is a view of the caller's memory where JAX can share it, and
    otherwise a copy that lasts for one dispatch.
    """

    exposed = True

    def __init__(self, arrays: Any) -> None:
        self.arrays, self.layout, X = arrays, Layout.of(arrays[0]), arrays[0]
        self.count, self.columns = (*X.shape, 1)[:2]
        self.spans = self.layout.spans(self.count)
        self.own = X.columns.own if isinstance(X, CodedMatrix) else None

    @property
    def numeric(self) -> Iterable[int]:
        X = self.arrays[0]
        return X.columns.numeric if isinstance(X, CodedMatrix) else range(self.columns)

    def slab(self, span: slice) -> Slab:
        return self.layout.slab(self.arrays, span)

    def like(self, arrays: Any) -> "Rows":
        return Rows(arrays)

    def vectors(self) -> Any:
        return jax.tree.map(lambda values: np.array(values, float), self.arrays._replace(X=None))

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
class Sample(Slabs):
    """A copy of some rows. It has the layout of the whole, and so runs the same compiled code."""

    def __init__(self, rows: Rows, positions: np.ndarray, edit: Callable[[Any], Any]) -> None:
        self.layout, self.spans = rows.layout, rows.layout.spans(len(positions), margin=0)
        self._slabs: dict[int, Slab] = {}

        def gather(span: slice) -> None:
            arrays = edit(rows.take(positions[span]))
            self._slabs[span.start] = self.layout.slab(arrays, slice(0, span.stop - span.start))

        self.sum(gather, self.spans)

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


def _take(array: Any, positions: np.ndarray) -> Any:
    """Index rows. `np.take` is faster, but would first copy an array that is not contiguous."""
    if isinstance(array, CodedMatrix):
        return array[positions]
    if array.flags.c_contiguous:
        return array.take(positions, axis=0)
    return array.T.take(positions, axis=-1).T if array.flags.f_contiguous else array[positions]
