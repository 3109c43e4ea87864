"""A whole design with its factors as integer codes, in NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, final

import jax
import numpy as np
import scipy

from jaxglm.core.coded import Columns

_ENOUGH = 200  # Rows of a level that a sample should have.


@final
@dataclass(frozen=True)
class CodedMatrix:
    """The arrays of `jaxglm.core.coded.Coded`. Like a matrix it has a shape, and rows to index."""

    numeric: np.ndarray
    codes: tuple[np.ndarray, ...]
    values: tuple[np.ndarray | None, ...]
    columns: Columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.columns.width

    def __len__(self) -> int:
        return len(self.numeric)

    def __getitem__(self, rows: Any) -> "CodedMatrix":
        return self.map(lambda values: values[rows])

    def map(self, function: Callable[..., Any], *others: "CodedMatrix") -> "CodedMatrix":
        """Apply a function to each array of rows, together with its like in the others."""
        parts = ((matrix.numeric, matrix.codes, matrix.values) for matrix in (self, *others))
        numeric, codes, values = jax.tree.map(function, *parts)
        return CodedMatrix(numeric, codes, values, self.columns)

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        return self.sparse() @ coef

    def sparse(self) -> Any:
        count, width = self.shape
        columns = np.column_stack(
            [np.broadcast_to(self.columns.numeric, self.numeric.shape), *self.codes]
        )
        entries = np.column_stack(
            [self.numeric, *(np.ones(count) if v is None else v for v in self.values)]
        )
        starts = np.arange(count + 1) * columns.shape[1]
        return scipy.sparse.csr_array(
            (entries.ravel(), columns.ravel(), starts), (count, width + 1)
        )[:, :width]

    def rare_rows(self, share: float) -> np.ndarray:
        """Choose rows from the levels of which that share of all the rows would hold too few."""
        chosen, rng = [np.empty(0, dtype=int)], np.random.default_rng(0)
        for codes in self.codes:
            # A rough count is enough to pass over most factors.
            seen = np.bincount(codes[::61], minlength=self.columns.width + 1) * (61 * share)
            inner = np.flatnonzero(seen[:-1])
            between = seen[inner[0] : inner[-1] + 1] if inner.size else seen[:-1]
            if min(between.min(), seen[-1] or np.inf) < _ENOUGH / 4:
                chances = _ENOUGH / np.maximum(np.bincount(codes), 1) - share
                draws = rng.random(len(codes), np.float32)
                chosen.append(np.flatnonzero(draws < chances.astype(np.float32).take(codes)))
        return np.concatenate(chosen)

    def levels_without(self, marked: np.ndarray) -> np.ndarray:
        """Return which rows are in some level that has no marked row."""
        rows, found = np.flatnonzero(marked), np.zeros(len(self), dtype=bool)
        for codes, values in zip(self.codes, self.values, strict=True):
            if values is None:
                empty = np.bincount(codes[rows], minlength=self.columns.width + 1) == 0
                found |= empty.take(codes)
        return found


def map_rows(function: Callable[..., Any], *arrays: Any) -> Any:
    """Map over named tuples of arrays, and into any coded matrix among them."""
    return jax.tree.map(
        lambda first, *rest: (
            first.map(function, *rest) if isinstance(first, CodedMatrix) else function(first, *rest)
        ),
        *arrays,
    )
