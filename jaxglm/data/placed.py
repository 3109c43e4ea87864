"""Rows that stay on one device or several, swept under `shard_map`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxglm.core.sweep import CodedWindow, Resident, Slab, Window
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.dataset import Dataset
from jaxglm.data.layout import Layout, is_accelerator, round_up
from jaxglm.data.rows import Rows, spread
from jaxglm.data.source import AXIS, Source, fetch
from jaxglm.programs import recent_pair

T = TypeVar("T")


@final
class Placed(Dataset):
    """Each device of a one-dimensional mesh has an equal run of the rows, the last padded.

    NumPy arrays are sent once. JAX arrays are used as they are if they are already so placed.
    `arrays` holds a `Window` on each.
    """

    def __init__(self, arrays: Any, mesh: Mesh, count: int | None = None) -> None:
        """`count` is needed if the first array is a window that was placed before."""
        X, self.mesh, self.device = arrays[0], mesh, mesh.devices.flat[0]
        self.size = self.count = len(X) if count is None else count
        if isinstance(X, Window):
            self._length = len(jax.tree.leaves(X)[0])
        else:  # Sizes that are near each other share compiled code, unless padding them is costly.
            exact = isinstance(X, Array) or self.count > 2**22
            step = 1 if exact else 1 << max(self.count.bit_length() - 4, 8)
            self._length = round_up(max(self.count, 1), step * mesh.size)
        with self.computing():
            self.arrays = arrays._make(a if a is None else self._window(a) for a in arrays)
        if isinstance(X := self.arrays[0], CodedWindow):
            self.coding, self.columns = X.columns, X.columns.width
        else:
            self.columns = (*X.values.shape, 1)[1]
        shard, most = self._length // mesh.size, 2**15 if self.coding else 2048
        if is_accelerator(self.device):
            most = 2**18 if self.coding else max(2**25 // self.columns, 2048)
        block_size = -(-shard // -(-shard // most))
        capacity, brief = round_up(shard, block_size), shard <= 2**15
        self.layout = Layout(False, False, self.columns, capacity, block_size, brief)

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        return self.fill(None, _without_values(kernel), *arguments)

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        program = _programs[self.layout.brief]((kernel, self.layout, jax.tree.structure(arguments)))
        with self.computing():
            sums, values = fetch(
                program(kernel, self.layout, self.mesh, self.arrays, self.count, fetch(arguments))
            )
        for whole, part in zip(*map(jax.tree.leaves, (out, values)), strict=True):
            whole[:] = part[: self.count]
        return sums

    def like(self, arrays: Any) -> Rows:
        with self.computing():
            return Rows(arrays, small=False)

    def vectors(self) -> Any:
        return self._read(self.arrays._replace(X=None), lambda v: np.asarray(v)[: self.count])

    def whole(self) -> Any:
        return self._read(self.arrays, lambda values: np.asarray(values)[: self.count])

    def take(self, positions: np.ndarray) -> Any:
        with self.computing():
            return self._read(self.arrays, lambda values: np.asarray(_take(values, positions)))

    def pieces(self) -> Iterator["Placed"]:
        yield from [self] * bool(self.count)

    def edit(self, function: Callable[[Any], Any]) -> "Placed":
        arrays = function(self)
        edited = Placed(arrays, self.mesh, self.count if isinstance(arrays[0], Window) else None)
        return edited.numbered_as(self)

    def draw(self, size: int) -> Any:
        positions = spread(self.count, self.columns, size)
        return None if positions is None else self.take(positions)

    def hold(self, arrays: Any) -> Source:
        return Placed(arrays, self.mesh)

    def constants(self) -> np.ndarray | None:
        with self.computing():
            low, high = fetch(_ranges(self.arrays, self.count))
        return None if low[0] > high[0] else np.where((low == high) & (low != 0), low, np.nan)

    def _window(self, array: Any, dtype: Any = float) -> Window:
        if isinstance(array, Window):
            return array
        if isinstance(array, CodedMatrix):
            parts = array.map(lambda values: self._window(values, values.dtype))
            return CodedWindow(parts.numeric, parts.codes, parts.values, array.columns)  # type: ignore[arg-type]
        sharding, extra = NamedSharding(self.mesh, PartitionSpec(AXIS)), self._length - len(array)
        if isinstance(array, Array):
            if extra:
                array = jnp.pad(
                    jax.device_put(array, self.device), [(0, extra), (0, 0)][: array.ndim], "edge"
                )
            array = jax.device_put(array, sharding)
            return Resident(array if array.ndim == 2 else array.astype(float))

        def shard(index: Any) -> np.ndarray:
            start, stop, _ = index[0].indices(self._length)
            # A CPU might share a view's memory, and then see later changes to it.
            if stop <= len(array) and is_accelerator(self.device):
                return np.asarray(array[start:stop], dtype)
            values = array if len(array) else np.ones((1, *array.shape[1:]))
            return np.asarray(values[np.minimum(np.arange(start, stop), len(values) - 1)], dtype)

        return Resident(
            jax.make_array_from_callback((self._length, *array.shape[1:]), sharding, shard)
        )

    def _read(self, windows: Any, read: Callable[[Array], np.ndarray]) -> Any:
        def one(window: Any) -> Any:
            if isinstance(window, CodedWindow):
                parts = window.dense_part, window.codes, window.values
                numeric, codes, values = jax.tree.map(one, parts, is_leaf=_is_resident)
                return CodedMatrix(numeric, codes, values, window.columns)
            return window and read(window.values)

        return windows._make(map(one, windows))


def _is_resident(node: Any) -> bool:
    return isinstance(node, Resident)


@functools.cache
def _without_values(kernel: Callable[..., T]) -> Callable[..., tuple[T, None]]:
    return lambda *arguments: (kernel(*arguments), None)


def sweep(
    kernel: Callable[..., Any], layout: Layout, mesh: Mesh, windows: Any, count: Any, arguments: Any
) -> Any:
    """Each device sweeps its own rows. The sums are all that they exchange."""
    rows, everywhere = PartitionSpec(AXIS), PartitionSpec()

    def local(windows: Any, count: Any, arguments: Any) -> Any:
        length = len(jax.tree.leaves(windows)[0])
        first = lax.axis_index(AXIS).astype(int) * length
        own = jnp.clip(count - first, 0, length)
        sums, values = Slab(windows, first, own, layout.capacity, layout.block_size).sweep(
            kernel, *arguments
        )
        return lax.psum(sums, AXIS), jax.tree.map(lambda v: v[:length], values)

    specs = jax.tree.map(
        lambda n: rows if _is_resident(n) else everywhere, windows, is_leaf=_is_resident
    )
    return jax.shard_map(
        local,
        mesh=mesh,
        in_specs=(specs, everywhere, everywhere),
        out_specs=(everywhere, rows),
        check_vma=False,
    )(windows, count, arguments)


_programs = recent_pair(sweep, 48, static_argnums=(0, 1, 2))
_take = jax.jit(lambda values, positions: values[positions])


@jax.jit
def _ranges(data: Any, count: Array) -> tuple[Array, Array]:
    X = data.X.values.astype(float)
    used = jnp.arange(len(X)) < count
    for weights in jax.tree.leaves((data.weights, data.frequencies)):
        used &= weights > 0
    where = used[:, None]
    return X.min(0, initial=jnp.inf, where=where), X.max(0, initial=-jnp.inf, where=where)
