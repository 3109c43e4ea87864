"""Multiplying out a formula's operands, into a dense matrix or one with its factors as codes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxglm.core.coded import Columns
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.layout import Layout
from jaxglm.formulas.operand import Coding, Levels, Numbers

Value = Levels | Numbers
_ABSORB_ABOVE = 512  # Levels.


class Block(NamedTuple):
    """The products of some operands' columns, in which the first operand varies fastest."""

    term: str
    scale: float
    codings: list[Coding]

    @property
    def width(self) -> int:
        return math.prod(len(coding.labels) for coding in self.codings)

    def names(self) -> list[str]:
        products = itertools.product(*(coding.labels for coding in reversed(self.codings)))
        return [":".join(reversed(labels)) or "Intercept" for labels in products]


class _Slot(NamedTuple):
    """A slot of `Coded`, with the first column and the width of its block."""

    codes: np.ndarray
    values: np.ndarray | None
    start: int
    width: int


class Products:
    """The `numeric` columns by their places, and `slots` for the products that have a factor."""

    def __init__(self, blocks: list[Block], values: Sequence[Value], count: int) -> None:
        self.count, self.width = count, sum(block.width for block in blocks)
        self.numeric, self.slots, start = dict[int, Any](), list[_Slot](), 0
        for block in blocks:
            if block.width:
                self._add(block, values, start)
            start += block.width

    def worth_coding(self, count: int) -> bool:
        """Whether so many such rows would be fitted faster as codes."""
        small = Layout.of(np.broadcast_to(0.0, (count, self.width))).small
        sparse = self.width - len(self.numeric) > 2 * len(self.slots) + 8
        return sparse and (self.width > _ABSORB_ABOVE or not small)

    def dense(self) -> np.ndarray:
        X = np.zeros((self.count, self.width + 1), order="F")
        for place, column in self.numeric.items():
            X[:, place] = column
        for slot in self.slots:
            places = slot.codes * np.intp(self.count) + np.arange(self.count)
            X.T.reshape(-1)[places] = 1 if slot.values is None else slot.values
        return X[:, : self.width]

    def coded(self) -> CodedMatrix:
        dense = np.empty((self.count, len(self.numeric)))
        sources = [np.broadcast_to(column, self.count) for column in self.numeric.values()]
        for first in range(0, self.count, 8192):  # Rows that stay in cache while they are set.
            for index, column in enumerate(sources):
                dense[first : first + 8192, index] = column[first : first + 8192]
        slots = sorted(self.slots, key=lambda slot: -slot.width * (slot.values is None))
        own, (_, values, start, size) = None, slots[0]
        if values is None and _ABSORB_ABOVE < size < self.width:
            own = np.r_[:start, start + size : self.width]
        codes, entries, *_ = zip(*slots, strict=True)
        columns = Columns(np.array(list(self.numeric), dtype=int), own, self.width)
        return CodedMatrix(dense, codes, entries, columns)

    def _add(self, block: Block, values: Sequence[Value], start: int) -> None:
        products: list[tuple[int, Any]] = [(start, None if block.scale == 1 else block.scale)]
        codes, stride = None, 1
        for coding in block.codings:
            value, table = values[coding.operand], coding.table
            if isinstance(value, Levels) and table.ndim == 1:
                # A level without a column pushes the code past the last column.
                steps = np.where(table < 0, self.width, table * stride).astype(np.int32)
                steps = steps.take(value.codes)
                codes = steps if codes is None else codes + steps
            else:
                products = [
                    (place + j * stride, part if product is None else product * part)
                    for j, part in enumerate(_columns(value, table))
                    for place, product in products
                ]
            stride *= len(coding.labels)
        for place, product in products:
            if codes is None:
                self.numeric[place] = 1.0 if product is None else product
            else:
                entries = None if product is None else np.full(self.count, product)
                within = np.minimum(codes + place, self.width)
                self.slots.append(_Slot(within, entries, start, block.width))


def _columns(value: Value, table: np.ndarray) -> Any:
    return (
        table.T[:, value.codes] if isinstance(value, Levels) else [value.columns[i] for i in table]
    )
