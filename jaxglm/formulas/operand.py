"""An expression with what was learned from the data about it, and the columns it gives a term."""

import inspect
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns

from jaxglm.data import arrays
from jaxglm.errors import InputError
from jaxglm.formulas.expression import Categorical
from jaxglm.formulas.table import Column


class Coding(NamedTuple):
    """The columns that an operand gives a term.

    For numbers, `table` picks among the operand's own columns. For a factor it holds each level's
    column, or -1 for none; or, if it is a matrix, each level's values under other contrasts.
    """

    operand: int
    labels: list[str]
    table: np.ndarray


class Numbers(NamedTuple):
    """An operand's columns. A transform such as a spline gives several."""

    columns: list[np.ndarray]
    fields: list[Any]
    metadata: Any

    @classmethod
    def of(cls, text: str, value: Any, count: int, strict: bool = True) -> "Numbers":
        parts = as_columns(value if hasattr(value, "__len__") else np.full(count, value))
        named = parts if isinstance(parts, Mapping) else {None: parts}
        named = {key: part for key, part in named.items() if not str(key).startswith("__")}
        columns = [
            arrays.as_column(getattr(part, "__wrapped__", part), text, count, finite=strict)
            for part in named.values()
        ]
        columns = [column.astype(float, copy=False) for column in columns]
        return cls(columns, list(named), getattr(value, "__formulaic_metadata__", None))

    def take(self, rows: Any) -> "Numbers":
        return self._replace(columns=[_take(column, rows) for column in self.columns])

    @property
    def spans_intercept(self) -> bool:
        return bool(self.metadata and self.metadata.spans_intercept)

    def coding(self, operand: int, text: str, reduced: bool) -> Coding:
        kept = [
            i for i, f in enumerate(self.fields) if not (reduced and f == self.metadata.drop_field)
        ]
        labels = [text if self.fields[i] is None else f"{text}[{self.fields[i]}]" for i in kept]
        return Coding(operand, labels, np.array(kept))


class Levels(NamedTuple):
    """A factor's codes, and its levels in order."""

    codes: np.ndarray
    levels: list[Any]
    contrasts: Any = None

    @property
    def spans_intercept(self) -> bool:
        return True

    @classmethod
    def of(cls, text: str, value: Any, sources: list[Column], known: Any = None) -> "Levels":
        """Keep a `known` or declared order, or else sort. Drop new levels that no row has."""
        data, contrasts, declared = value if isinstance(value, Categorical) else Categorical(value)
        column = Column.of(text, getattr(data, "__wrapped__", data))
        if isinstance(column.values, pd.Categorical):
            codes, levels = column.values.codes, list(column.values.categories)
        else:
            codes, found = pd.factorize(column.values, sort=True)
            counted = column.kind == "float" and all(s.kind != "float" for s in sources)
            kind = "integer" if counted and arrays.all_whole(found) else column.kind
            levels = found.astype({"boolean": bool, "integer": int}.get(kind, object)).tolist()
        arrays.refuse(
            codes < 0, np.broadcast_to(np.nan, len(codes)), text, "A factor needs a level"
        )
        if known is not None:
            return cls(codes, levels, contrasts).recoded(text, known)
        present = list(itertools.compress(levels, np.bincount(codes, minlength=len(levels))))
        if declared is not None:
            wanted = set(map(level_key, present))
            present = [level for level in declared if level_key(level) in wanted]
        return cls(codes, levels, contrasts).recoded(text, present)

    def take(self, rows: Any) -> "Levels":
        return self._replace(codes=_take(self.codes, rows))

    def recoded(self, text: str, levels: list[Any]) -> "Levels":
        if levels == self.levels:
            return self
        places = {level_key(level): index for index, level in enumerate(levels)}
        moves = [places.get(level_key(level), -1) for level in self.levels]
        codes = np.array(moves, np.int32).take(self.codes)
        if (codes < 0).any():
            known = ", ".join(map(repr, levels[:10])) + ", ..." * (len(levels) > 10)
            raise InputError(
                f"{text} has the level {self.levels[self.codes[np.argmin(codes)]]!r}, which the "
                f"model does not know. Its levels are {known}. Recode or drop those rows."
            )
        return Levels(codes, levels, self.contrasts)

    def coding(self, operand: int, text: str, reduced: bool) -> Coding:
        contrasts = self.contrasts() if inspect.isclass(self.contrasts) else self.contrasts
        if not isinstance(contrasts, Contrasts):
            contrasts = TreatmentContrasts() if contrasts is None else CustomContrasts(contrasts)
        try:
            fields = contrasts.get_coding_column_names(self.levels, reduced_rank=reduced)
        except ValueError as error:
            raise InputError(f"The contrasts of {text} do not suit its levels. {error}") from error
        form = contrasts.get_factor_format(self.levels, reduced_rank=reduced)
        labels = [form.format(name=text, field=field) for field in fields]
        if isinstance(contrasts, TreatmentContrasts):
            places = {field: index for index, field in enumerate(fields)}
            table = [places.get(level, -1) for level in self.levels]
            return Coding(operand, labels, np.array(table, np.int32))
        matrix = contrasts.get_coding_matrix(self.levels, reduced) if fields else np.empty((1, 0))
        return Coding(operand, labels, np.array(matrix, dtype=float))


def _take(values: np.ndarray, rows: Any) -> np.ndarray:
    return values[rows] if isinstance(rows, slice) else values.take(rows)  # Faster than an index.


def is_factor(value: Any) -> bool:
    dtype = getattr(value, "dtype", float)
    return (
        isinstance(value, Categorical)
        or isinstance(dtype, pd.CategoricalDtype)
        or pd.api.types.is_string_dtype(dtype)
    )


def level_key(level: Any) -> float | str:
    """Return what identifies a level, in any library's types and in a saved model."""
    return float(level) if isinstance(level, int | float | np.number | np.bool_) else str(level)
