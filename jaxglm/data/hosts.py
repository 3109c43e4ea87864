"""Rows that are spread over the processes of `jax.distributed`.

Each process sweeps its own rows, and all get every result in the same order. They then take the
same steps, and so meet at the same exchanges.
"""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, final

import jax
import numpy as np

from jaxglm.data.coded import map_rows
from jaxglm.data.dataset import Dataset, common_values
from jaxglm.data.source import Source, add, merged
from jaxglm.errors import ConvergenceError, InputError

T = TypeVar("T")


def gather(compute: Callable[[], T]) -> list[T]:
    """Return every process's result. If any raises, all do."""
    error, result = None, None
    try:
        result = compute()
    except Exception as caught:
        error = caught
    kinds = [kind for kind in (InputError, ConvergenceError) if isinstance(error, kind)]
    report = error and (*kinds, RuntimeError)[0](f"On process {jax.process_index()}: {error}")
    results, reports = zip(*_exchange((result, report)), strict=True)
    if first := next(filter(None, reports), None):
        raise first from error
    return list(results)


def _exchange(value: Any) -> list[Any]:
    from jax.experimental.multihost_utils import process_allgather

    message = np.frombuffer(pickle.dumps(value), np.uint8)
    sizes = process_allgather(np.array(len(message), np.uint32))
    capacity = 1 << int(sizes.max()).bit_length()  # Each size compiles a program.
    messages = process_allgather(np.pad(message, (0, capacity - len(message))))
    return [pickle.loads(row[:size]) for row, size in zip(messages, sizes, strict=True)]


@final
class Hosts(Dataset):
    """Sums and merges are over all processes. Values for each row are for this one's alone."""

    def __init__(self, local: Dataset, size: int) -> None:
        self._local, self.size, self.count, self.first = local, size, local.count, local.first
        self.layout, self.columns, self.coding = local.layout, local.columns, local.coding
        self.device, self.streamed = local.device, local.streamed

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        return add(gather(lambda: self._local.total(kernel, *arguments)))

    def reduce(self, function: Callable[[Any], T | None], merge: Callable[[T, T], T]) -> T:
        return merged(gather(lambda: self._local.reduce(function, merge)), merge)

    def everywhere(self, value: T) -> list[T]:
        return gather(lambda: value)

    def constants(self) -> np.ndarray | None:
        return merged(gather(self._local.constants), common_values)

    def draw(self, size: int) -> Any:
        """Each process gives its share, and every one fits the same sample."""
        share = max(size * self.count // max(self.size, 1), 512)
        parts = [part for part in gather(lambda: self._local.draw(share)) if part is not None]
        alike = len({jax.tree.structure(part) for part in parts}) == 1
        return map_rows(lambda *values: np.concatenate(values), *parts) if alike else None

    def edit(self, function: Callable[[Any], Any]) -> "Hosts":
        return Hosts(self._local.edit(function), self.size)

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        return self._local.fill(out, kernel, *arguments)

    def hold(self, arrays: Any) -> Source:
        return self._local.hold(arrays)

    def like(self, arrays: Any) -> Source:
        return self._local.like(arrays)

    def vectors(self) -> Any:
        return self._local.vectors()

    def numbers(self) -> np.ndarray:
        return self._local.numbers()

    def pieces(self) -> Iterator[Source]:
        return self._local.pieces()
