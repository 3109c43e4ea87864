"""One table's rows divided among many models, each of which may lack some levels."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxglm.formulas.assembly import Value
from jaxglm.formulas.encoder import Encoder
from jaxglm.formulas.operand import Coding, Levels
from jaxglm.formulas.table import Column, Table


def group_codes(table: Table, names: list[Any]) -> tuple[np.ndarray, pd.Index]:
    """Return each row's group, or -1 if a key is missing, and the groups' labels in order."""
    codes, levels = zip(*(_factorize(table.column(name)) for name in names), strict=True)
    labels = pd.MultiIndex(levels, codes, names=names, verify_integrity=False)
    if len(names) == 1:
        return codes[0], labels.levels[0]
    known = np.min(codes, axis=0) >= 0
    places = np.asarray(np.ravel_multi_index(codes, labels.levshape, mode="clip"))[known]
    _, firsts, inverse = np.unique(places, return_index=True, return_inverse=True)
    joint = np.full(table.count, -1)
    joint[known] = inverse
    return joint, labels[known][firsts]


def _factorize(column: Column) -> tuple[np.ndarray, pd.Index]:
    codes, levels = pd.factorize(column.values, sort=True)
    kind = {"integer": int, "boolean": bool}.get(column.kind)
    return codes, pd.Index(np.asarray(levels, kind))


def rebased(
    encoder: Encoder, values: Sequence[Value], least: Callable[[np.ndarray], np.ndarray], size: int
) -> Iterator[tuple[np.ndarray, Encoder]]:
    """Yield models, and the encoder in which their first level stands in for an absent reference.

    That is the level which a fit to their rows alone would take. `least` gives each model's
    minimum of a value for each row.
    """
    tables = {
        c.operand: c.table
        for block in encoder.blocks
        for c in block.codings
        if _has_reference(c, values)
    }
    firsts = [least(table.take(values[operand].codes)) for operand, table in tables.items()]  # type: ignore[union-attr]
    patterns, inverse = np.unique(
        np.column_stack([np.zeros(size, int), *firsts]), axis=0, return_inverse=True
    )
    for index, pattern in enumerate(patterns):
        columns = dict(zip(tables, pattern[1:], strict=True))

        def swapped(coding: Coding, columns: dict[int, int] = columns) -> Coding:
            if not _has_reference(coding, values):
                return coding
            table, column = coding.table, columns[coding.operand]
            return coding._replace(
                table=np.select([table == column, table < 0], [-1, column], table)
            )

        blocks = [
            block._replace(codings=list(map(swapped, block.codings))) for block in encoder.blocks
        ]
        yield np.flatnonzero(inverse == index), encoder._replace(blocks=blocks)


def _has_reference(coding: Coding, values: Sequence[Value]) -> bool:
    return (
        isinstance(values[coding.operand], Levels)
        and coding.table.ndim == 1
        and coding.table.min() < 0
    )
