"""Rows that are read anew for each pass, a piece at a time."""

import copy
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, final

import jax
import numpy as np
import xxhash
from jax.sharding import Mesh

from jaxglm.core.observations import Observations
from jaxglm.data.coded import CodedMatrix, map_rows
from jaxglm.data.dataset import Dataset, common_values
from jaxglm.data.placed import Placed
from jaxglm.data.rows import Rows
from jaxglm.data.source import Source, add, merged
from jaxglm.errors import InputError

T = TypeVar("T")
Batch = tuple[Observations, np.ndarray]  # With each row's position in the input.

_PIECE_VALUES, _SAMPLE_VALUES = 2**21, 2**22


@final
class Stream(Dataset):
    """Batches of any size, cut anew into equal pieces. Every pass checks each piece's hash.

    The first pass also keeps a sample of the rows. With a mesh, pieces are sent to its devices.
    """

    streamed = True

    def __init__(self, read: Callable[[], Iterable[Batch]], mesh: Mesh | None = None) -> None:
        self._read, self._mesh, self._edits = read, mesh, list[Callable[[Any], Any]]()
        self.device, self.count = jax.default_device.value, 0
        self._hashes: list[int] = []
        self._constants: Any = None
        rng, rate, kept = np.random.default_rng(0), 1.0, list[Batch]()
        for batch in _cut(read()):
            self._hashes.append(_hash(batch))
            self.count += len(batch[1])
            if not isinstance(batch[0].X, CodedMatrix):
                constants = self._piece(batch, 0).constants()
                self._constants = merged([self._constants, constants], common_values)
            kept.append(_thinned(batch, rate, rng))
            most = max(min(_SAMPLE_VALUES // _width(batch), 2**17), 2**14)
            while sum(len(numbers) for _, numbers in kept) > most:
                kept, rate = [_thinned(_joined(kept), 0.5, rng)], rate / 2
        self.size = self.count
        self._describe(self._piece(_joined(kept), 0))

    def _describe(self, sample: Any) -> None:
        self._sample, self.layout = sample, sample.layout
        self.columns, self.coding = sample.columns, sample.coding

    def _piece(self, batch: Batch, start: int) -> Any:
        with jax.default_device(self.device):
            piece = (
                Rows(batch[0], small=False) if self._mesh is None else Placed(batch[0], self._mesh)
            )
        piece.span, piece.exposed = slice(start, start + piece.count), False
        piece.positions = batch[1] + self.first
        return piece

    def pieces(self) -> Iterator[Any]:
        start = 0
        for batch, expected in itertools.zip_longest(_cut(self._read(), again=True), self._hashes):
            if not batch or _hash(batch) != expected:
                raise changed()
            piece = self._piece(batch, start)
            start += piece.count
            for function in self._edits:
                piece = piece.edit(function)
            if piece.count:
                yield piece

    def total(self, kernel: Callable[..., T], /, *arguments: Any) -> T:
        def total(piece: Dataset) -> T:
            return piece.total(kernel, *arguments)

        sums = self._sum_while_reading(total)
        return jax.tree.map(np.zeros_like, total(self._sample)) if sums is None else sums

    def fill(self, out: Any, kernel: Callable[..., tuple[T, Any]], /, *arguments: Any) -> T:
        def fill(piece: Dataset) -> T:
            return piece.fill(
                jax.tree.map(operator.itemgetter(piece.span), out), kernel, *arguments
            )

        return self._sum_while_reading(fill)

    def _sum_while_reading(self, function: Callable[[Dataset], T]) -> T:
        """Work on each piece in another thread. The source stays in this one, which it may need."""

        def results() -> Iterator[T]:
            with ThreadPoolExecutor(1) as worker:
                futures = (worker.submit(function, piece) for piece in self.pieces())
                for future, _ in itertools.pairwise(itertools.chain(futures, [None])):
                    yield future.result()  # type: ignore[union-attr]

        return merged(results(), lambda *two: add(two))

    def like(self, arrays: Any) -> Source:
        return self._sample.like(arrays)

    def vectors(self) -> Any:
        parts = [jax.tree.map(np.copy, piece.vectors()) for piece in self.pieces()]
        return jax.tree.map(lambda *v: np.concatenate(v), *parts or [self._sample.vectors()])

    def numbers(self) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *(piece.numbers() for piece in self.pieces())])

    def edit(self, function: Callable[[Any], Any]) -> "Stream":
        edited = copy.copy(self)
        edited._edits, edited.unlimited = [*self._edits, function], None
        edited._describe(self._sample.edit(function))
        return edited

    def draw(self, size: int) -> Any:
        """A pass costs so much that the whole sample is worth using."""
        return self._sample.whole() if self._sample.count else None

    def hold(self, arrays: Any) -> Source:
        return self._sample.hold(arrays)

    def constants(self) -> np.ndarray | None:
        return self._constants


def no_batches() -> InputError:
    return InputError(
        "The source gave no rows. It must return a fresh iterator of batches at each call."
    )


def changed() -> InputError:
    return InputError(
        "The source gave different rows than on its first pass, or none. It must return a fresh "
        "iterator each time, of the same rows in the same order: pass a function that opens the "
        "data anew, and seed any shuffling."
    )


def _cut(batches: Iterable[Batch], again: bool = False) -> Iterator[Batch]:
    """Yield pieces of one size, and then the rest. Empty batches alone give one empty piece.

    Each is a copy, since the source may reuse its buffers for the next batch.
    """
    piece, count, any_yet = None, 0, False
    for batch in batches:
        size, start = max(min(_PIECE_VALUES // _width(batch), 2**19), 2**12), 0
        piece = piece or _blank(batch, size)
        while taken := min(size - count, len(batch[1]) - start):
            map_rows(np.copyto, _rows(piece, count, taken), _rows(batch, start, taken))
            count, start = count + taken, start + taken
            if count == size:
                yield piece
                piece, count, any_yet = _blank(batch, size), 0, True
    if piece and (count or not any_yet):
        yield _rows(piece, 0, count)
    elif not any_yet and not again:
        raise no_batches()


def _blank(batch: Batch, count: int) -> Batch:
    return map_rows(lambda values: np.empty((count, *values.shape[1:]), values.dtype), batch)


def _rows(batch: Batch, start: int, count: int) -> Batch:
    return map_rows(operator.itemgetter(slice(start, start + count)), batch)


def _hash(batch: Batch) -> int:
    state = xxhash.xxh3_64()
    map_rows(state.update, batch)
    return state.intdigest()


def _width(batch: Batch) -> int:
    X = batch[0].X
    return X.numeric.shape[1] + len(X.codes) if isinstance(X, CodedMatrix) else X.shape[1]


def _joined(batches: list[Batch]) -> Batch:
    return map_rows(lambda *parts: np.concatenate(parts), *batches)


def _thinned(batch: Batch, rate: float, rng: np.random.Generator) -> Batch:
    rows = np.flatnonzero(rng.random(len(batch[1]), np.float32) < rate)
    return map_rows(lambda values: values.take(rows, axis=0), batch)
