"""The rows of many small models, swept under `vmap` a chunk of models at a time."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, final

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxglm.core.sweep import ColumnMajor, Common, RowMajor, Slab, Window, sweeping
from jaxglm.data.layout import Layout, aligned, is_accelerator, round_up
from jaxglm.data.site import Site
from jaxglm.data.source import AXIS, Source, fetch, own_settings
from jaxglm.programs import recent_pair

T = TypeVar("T")

_LITTLE_WORK = 2**21  # Values, counting the arithmetic of a row as eight.


class Designs(NamedTuple):
    """One matrix, dense or coded, as the designs of models that have equal runs of its rows."""

    matrix: Any
    size: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size, len(self.matrix) // self.size, self.matrix.shape[1]

    def of(self, models: Any) -> Any:
        """Return one model's design as it is stored, or several as a dense array."""
        count = self.shape[1]
        if np.ndim(models) == 0:
            return self.matrix[models * count : (models + 1) * count]
        if isinstance(self.matrix, np.ndarray):
            return self.matrix.reshape(self.shape)[models]
        rows = self.matrix[(models[:, None] * count + np.arange(count)).ravel()]
        return rows.sparse().toarray().reshape(-1, *self.shape[1:])


@final
class Stack(Source):
    """Arrays with a leading axis, whose length is the number of models, or 1 if they share it.

    The same holds for the arguments of a kernel, except that they may also be single numbers.

    Attributes
    ----------
    models
        Which entries of that axis belong to this stack.
    chunk
        How many models go in one dispatch: few enough that a block of each stays in cache.
    """

    exposed = True

    def __init__(self, arrays: Any, size: int, *, among: int = 0) -> None:
        """A stack `among` others, with so many rows in all, takes a shape that they can share."""
        self.arrays, self.models, self.shape, self._among = arrays, np.arange(size), (size,), among
        self.count, self.columns = (*arrays[0].shape, 1)[1:3]
        self._brief = (among or size * self.count) * (self.columns + 8) < _LITTLE_WORK
        self._plan(Site(jax.default_device.value))

    def at(self, site: Site) -> "Stack":
        moved = copy.copy(self)
        moved._plan(site)
        return moved

    def _plan(self, site: Site) -> None:
        self.site, self.device, X = site, site.device, self.arrays[0]
        capacity = max(1 << (self.count - 1).bit_length(), 16)
        if self._among:
            capacity = 2048 if capacity <= 2048 else max(capacity, 2**15)
        block_size = 16 if capacity <= 32 else min(capacity, 128)
        limits = [256, 2**14 // block_size, 2**18 // self.columns**2, 2**22 // capacity]
        if len(X.shape) == 3 and (X.shape[0] > 1 or self._among):
            limits += [2**12 // block_size, 2**21 // (capacity * self.columns)]
        self.chunk = max(min(limits), 2) * (site.mesh.size if site.mesh else 1)
        if is_accelerator(site.device):  # It has no cache to stay in, and many more cores to fill.
            self.chunk, block_size = 32 * self.chunk, min(capacity, 512)
        self.layout = Layout(True, False, self.columns, capacity, block_size, self._brief)

    @staticmethod
    def suits(count: Any, columns: int) -> Any:
        """Whether models of this size gain by being fitted together."""
        return (count <= 2**15) & (columns <= 128) & (count * columns <= 2**20)

    def select(self, positions: Any) -> "Stack":
        part = copy.copy(self)
        part.models = self.models[positions]
        part.shape = part.models.shape
        return part

    def parts(self) -> list[np.ndarray]:
        """Cut the models into runs whose results for every row take bounded memory."""
        most = min(
            2**21 // self.count,
            2**24 // (self.count * self.columns),
            2**22 // self.columns**2,
            2**14,
        )
        size, step = len(self.models), round_up(max(most, 1), 2 * self.chunk)
        return np.split(np.arange(size), range(step, size, step))

    def limited(self, limit: np.ndarray | None) -> "Stack":
        """Return the stack with a limit that all its models share. See `Observations`."""
        other = copy.copy(self)
        other.arrays = self.arrays._replace(limit=limit if limit is None else limit[None])
        return other

    def one(self, position: int) -> Any:
        """Return the arrays of one model."""
        model = self.models[position]
        return self.arrays._make(
            None if a is None else _take(a, model if a.shape[0] > 1 else 0) for a in self.arrays
        )

    def take(self, array: Any, *part: slice) -> np.ndarray:
        """Return these models' entries of an array, or a part of each. If shared, there is one."""
        models = self.models if array.shape[0] > 1 else np.zeros(1, int)
        return _take(array, (models, *part) if part else models)

    def like(self, arrays: Any) -> "Stack":
        return Stack(arrays, len(self.models), among=self._among).at(self.site)

    def vectors(self) -> Any:
        shape = *self.shape, self.count
        vectors = self.arrays._replace(X=None)
        return jax.tree.map(lambda a: np.broadcast_to(np.asarray(self.take(a)), shape), vectors)

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        return self.apply(sweeping(Slab.total, kernel), *arguments)

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        def keep(chunk: slice, results: tuple[T, Any]) -> T:
            for whole, part in zip(*map(jax.tree.leaves, (out, results[1])), strict=True):
                whole[chunk] = part[:, : self.count]
            return results[0]

        return self.apply(sweeping(Slab.sweep, kernel), *arguments, keep=keep)

    def apply(self, function: Callable[..., Any], *arguments: Any, keep: Any = None) -> Any:
        """Return ``function(slab, *arguments)`` for every model.

        `keep` is given each chunk's slice and results, and returns the part of them to collect.
        """
        size, results = len(self.models), {}
        program = _programs[self.layout.brief](
            (function, self.layout, jax.tree.structure(arguments))
        )
        arguments = jax.tree.map(np.asarray, arguments)
        given = {name: array for name, array in self.arrays._asdict().items() if array is not None}
        own = [name for name, array in given.items() if array.shape[0] > 1 or self._among]
        shared = {name: self._padded(given[name], np.zeros(1, int)) for name in given.keys() - own}

        def run(first: int) -> None:
            chunk = slice(first, min(first + self.chunk, size))
            places = np.resize(np.arange(size)[chunk], self.chunk)  # The last is filled by repeats.
            rest = {name: self._padded(given[name], self.models[places]) for name in own}
            values = jax.tree.map(lambda a: a[places % len(a)] if a.ndim else a, arguments)
            arrays = self.arrays._replace(**shared, **rest)
            found = fetch(
                program(function, self.layout, self.site.mesh, arrays, self.count, values, places)
            )
            found = jax.tree.map(lambda values: values[: chunk.stop - first], found)
            results[first] = keep(chunk, found) if keep else found

        self.sum(run, range(0, size, self.chunk))
        return jax.tree.map(
            lambda *parts: np.concatenate(parts), *map(results.get, sorted(results))
        )

    def _padded(self, array: Any, models: np.ndarray) -> Any:
        """Return the models' entries with the rows last, padded so as not to share cache sets."""
        if isinstance(array, jax.Array):
            with self.computing():
                return _resident(
                    array, models % len(array), self.layout.capacity + 8, self.site.devices()
                )
        values = np.moveaxis(_take(array, models % array.shape[0]), 1, -1)
        shape = *values.shape[:-1], self.layout.capacity + 8
        padded = aligned(math.prod(shape)).reshape(shape)
        padded[..., : self.count] = values
        padded[..., self.count : round_up(self.count, self.layout.block_size)] = values[..., -1:]
        return padded


def _take(array: Any, models: Any) -> Any:
    return array.of(models) if isinstance(array, Designs) else np.asarray(_pick(array, models))


def _pick(array: Any, models: Any) -> Any:
    with own_settings():
        return array[models]


def _resident(array: jax.Array, models: np.ndarray, length: int, mesh: Mesh) -> jax.Array:
    """Do as `Stack._padded` without leaving the devices."""
    values = jnp.moveaxis(array[models], 1, -1).astype(float)
    padding = [(0, 0)] * (values.ndim - 1) + [(0, length - values.shape[-1])]
    spec = PartitionSpec(AXIS) if len(models) > 1 else PartitionSpec()
    return jax.device_put(jnp.pad(values, padding, "edge"), NamedSharding(mesh, spec))


def vectorized(
    function: Callable[..., T],
    layout: Layout,
    mesh: Mesh | None,
    arrays: Any,
    count: Any,
    arguments: Any,
    places: Any,
) -> T:
    """Each device takes its share of the models, and they exchange nothing."""
    axes = arrays._make(None if a is None or len(a) == 1 else 0 for a in arrays)
    tree: Any
    leaves, tree = jax.tree.flatten(arguments)
    in_axes = axes, None, [0 if leaf.ndim else None for leaf in leaves], 0

    def window(values: jax.Array, axis: int | None) -> Window:
        if values.ndim == 3:
            return Common(values[0].T)
        own_matrix = values.ndim == 2 and axis is not None
        return ColumnMajor(values) if own_matrix else RowMajor(values.ravel(), 0, ())

    def one(arrays: Any, count: Any, leaves: list[jax.Array], place: jax.Array) -> T:
        windows = jax.tree.map(window, arrays, axes)
        slab = Slab(windows, 0, count, layout.capacity, layout.block_size)
        return function(slab, *tree.unflatten(leaves))

    many = jax.vmap(one, in_axes)
    if mesh:
        split, whole = PartitionSpec(AXIS), PartitionSpec()
        specs = jax.tree.map(
            lambda axis: whole if axis is None else split, in_axes, is_leaf=lambda a: a is None
        )
        many = jax.shard_map(many, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return many(arrays, count, leaves, places)


_programs = recent_pair(vectorized, 48, static_argnums=(0, 1, 2))
