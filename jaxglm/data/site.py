"""`Site`: where a fit runs, and the dataset that suits it."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxglm.core.observations import Observations
from jaxglm.core.solver import survey
from jaxglm.data import arrays
from jaxglm.data.coded import map_rows
from jaxglm.data.dataset import Dataset
from jaxglm.data.hosts import Hosts, gather
from jaxglm.data.layout import is_accelerator
from jaxglm.data.placed import Placed
from jaxglm.data.rows import Rows
from jaxglm.data.source import AXIS, own_settings
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import is_traced

T = TypeVar("T")

_ROOM = 0.6  # The share of a device's free memory that data may take.


class Site(NamedTuple):
    """A device, or this process's part of a mesh and whether that has other `hosts`."""

    device: Any
    mesh: Mesh | None = None
    hosts: bool = False

    @classmethod
    def of(cls, device: Any, mesh: Any, *given: Any) -> "Site":
        """By default, it is where any JAX arrays among those given are, or JAX's own default."""
        if device is not None and mesh is not None:
            raise InputError("Pass device= or mesh=, not both.")
        if device is not None and not isinstance(device, jax.Device):
            raise InputError(f"device must be one of jax.devices(), not {device!r}.")
        if mesh is not None and not isinstance(mesh, Mesh):
            raise InputError(f"mesh must be a jax.sharding.Mesh, not {mesh!r}.")
        devices: list[Any]
        placed = [array for array in given if isinstance(array, Array) and not is_traced(array)]
        if mesh is None and device is None and placed:
            widest = max(placed, key=lambda array: len(array.sharding.device_set))
            runs = widest.sharding.devices_indices_map(widest.shape)
            devices = sorted(runs, key=lambda d: [part.start or 0 for part in runs[d]])
            if len(devices) == 1:
                return cls(devices[0])
        elif mesh is None:
            return cls(device or jax.default_device.value)
        else:
            devices = list(mesh.devices.flat)
        processes = {device.process_index for device in devices}
        if processes not in ({jax.process_index()}, set(range(jax.process_count()))):
            raise InputError("A mesh must have devices of this process alone, or of every process.")
        local = [device for device in devices if device.process_index == jax.process_index()]
        return cls(local[0], Mesh(np.array(local), (AXIS,)), len(processes) > 1)

    def active(self) -> contextlib.AbstractContextManager[Any]:
        return jax.default_device(self.device)

    def gather(self, compute: Callable[[], T]) -> list[T]:
        """Return the result of every host, and raise on all of them if one does."""
        return gather(compute) if self.hosts else [compute()]

    def checked(self, compute: Callable[[], T]) -> T:
        """Return this host's result, and raise on every host if one does."""
        results: list[T] = []
        self.gather(lambda: results.append(compute()))
        return results[0]

    def join(self, rows: Dataset, extent: int, model: str) -> Dataset:
        """Take this host's rows, how many it read, and what all hosts must agree on."""
        own = rows.count, extent, f"{rows.columns} columns, {model}"
        counts, extents, terms = zip(*gather(lambda: own), strict=True)
        if len(set(terms)) > 1:
            other = next(i for i, own in enumerate(terms) if own != terms[0])
            raise InputError(
                f"Every process must ask for the same model, but process 0 has {terms[0]}, and "
                f"process {other} has {terms[other]}."
            )
        rows.first = sum(extents[: jax.process_index()])
        return Hosts(rows, sum(counts))

    def dataset(
        self, X: Any, family: Family, vectors: dict[str, Any], least_width: int = 1
    ) -> Dataset:
        """Check the arrays, and send them to the device if it has room for them."""
        if isinstance(X, Array) and X.ndim == 2 and (self.mesh or is_accelerator(self.device)):
            own = {name: self.own_rows(values) for name, values in vectors.items()}
            return self._resident(self.own_rows(X), family, **own)
        data = arrays.observations(X, family=family, **vectors, partial=self.hosts)
        if self.mesh:
            return Placed(data, self.mesh)
        rows = Rows.owning(data, least_width)
        if not rows.layout.small and is_accelerator(self.device) and self._has_room(data):
            return Placed(data, self.devices())
        return rows

    def devices(self) -> Mesh:
        named = not isinstance(self.device, jax.Device)
        device = jax.local_devices(backend=self.device)[0] if named else self.device
        return self.mesh or Mesh(np.array([device]), (AXIS,))

    def own_rows(self, array: Any) -> Any:
        """Return this process's part of an array that spans several."""
        if not isinstance(array, Array) or array.is_fully_addressable:
            return array
        shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)
        rows = len(shards[0].data)
        if rows * len(array.sharding.device_set) != len(array):
            raise InputError(
                "An array that spans processes must be split by rows over all its devices."
            )
        sharding = NamedSharding(
            Mesh(np.array([s.device for s in shards]), (AXIS,)), PartitionSpec(AXIS)
        )
        shape = rows * len(shards), *array.shape[1:]
        return jax.make_array_from_single_device_arrays(shape, sharding, [s.data for s in shards])

    def _has_room(self, data: Observations) -> bool:
        memory = self.devices().devices.flat[0].memory_stats()
        sizes: list[int] = []
        map_rows(lambda values: sizes.append(8 * values.size), data)
        return sum(sizes) < _ROOM * (memory["bytes_limit"] - memory["bytes_in_use"])

    def _resident(self, X: Array, family: Family, **vectors: Any) -> Placed:
        """Check JAX arrays where they are. They come back only to explain an error."""
        arrays.check_shape(X.shape)
        if vectors["y"] is None or X.dtype.kind == "c":
            arrays.observations(X, family=family, **vectors)
        given = {
            name: v
            if isinstance(v, Array) and v.shape == X.shape[:1]
            else arrays.as_column(v, name, len(X))
            for name, v in vectors.items()
        }
        with own_settings():
            given["offset"] = arrays.total_offset(
                given["offset"], given.pop("exposure"), family, False
            )
        rows = Placed(Observations(X, **given), self.devices())
        if not (surveyed := rows.total(survey, family))[0] > 0 or surveyed[3]:
            arrays.observations(
                np.broadcast_to(0.0, X.shape), family=family, **vectors, partial=self.hosts
            )
        return rows
