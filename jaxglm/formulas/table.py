"""The columns of pandas, polars and pyarrow tables and of dicts, in one form."""

import difflib
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from jaxglm.data.arrays import all_whole
from jaxglm.errors import InputError

_KINDS = {
    "boolean": "boolean",
    "integer": "integer",
    **dict.fromkeys(["floating", "mixed-integer-float", "decimal", "empty"], "float"),
    **dict.fromkeys(["date", "datetime", "datetime64", "period"], "date"),
    **dict.fromkeys(["time", "timedelta", "timedelta64"], "time"),
}
PROBE_ROWS = 19


class Column(NamedTuple):
    """Floats with NaN for missing; a `pd.Categorical`, for text or categories; or dates.

    Integers and booleans are floats too, so that arithmetic cannot overflow or wrap around.
    """

    name: str
    values: Any
    kind: str

    @classmethod
    def of(cls, name: str, values: Any) -> "Column":
        if not isinstance(values, pd.Series):
            native = nw.from_native(values, series_only=True, pass_through=True)
            if isinstance(native, nw.Series):
                return cls._of_narwhals(name, native)
            if np.ndim(values) != 1:
                raise InputError(
                    f"{name!r} must be a column of values, but has shape {np.shape(values)}."
                )
            listed = isinstance(values, list | np.ndarray | pd.Categorical)
            values = pd.Series(values if listed else np.asarray(values))
        if isinstance(values.dtype, pd.CategoricalDtype):
            return cls._of_codes(name, values.array.codes, values.array.categories, "category")
        kind = _KINDS.get(pd.api.types.infer_dtype(values), "text")
        if kind == "text":
            codes, levels = pd.factorize(values)
            return cls._of_codes(name, codes, levels.map(str), kind)
        if kind in ("date", "time"):
            return cls(name, values.array, kind)
        numbers = (
            values.to_numpy(float, na_value=np.nan) if values.dtype != float else values.to_numpy()
        )
        if kind == "integer" and np.nanmax(np.abs(numbers), initial=0) > 2**53:
            codes, levels = pd.factorize(values)
            if len(levels) > pd.Series(numbers).nunique():  # Floats would merge these identifiers.
                return cls._of_codes(name, codes, levels.map(str), "text")
        return cls(name, numbers, kind)

    @classmethod
    def _of_narwhals(cls, name: str, series: Any) -> "Column":
        if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
            column = cls.of(name, pd.Series(series.to_numpy()))
            whole = series.dtype.is_integer() and column.numeric
            return column._replace(kind="integer") if whole else column
        text = series.cast(nw.String)
        if series.dtype == nw.String and series.implementation.is_pyarrow():  # Twice as fast.
            found = text.to_native().dictionary_encode().to_pandas().array
            return cls._of_codes(name, found.codes, found.categories, "text")
        # Polars declares an order with an Enum. That of its Categorical is an accident.
        declared = series.dtype == nw.Enum or (
            series.dtype == nw.Categorical and series.implementation.is_pyarrow()
        )
        levels = (
            series.cat.get_categories().cast(nw.String) if declared else text.drop_nulls().unique()
        )
        codes = text.replace_strict(
            levels.to_list(), list(range(len(levels))), default=-1, return_dtype=nw.Int32
        )
        order = "category" if declared else "text"
        column = cls._of_codes(name, codes.fill_null(-1).to_numpy(), pd.Index(list(levels)), order)
        return column._replace(kind="text" if series.dtype == nw.String else "category")

    @classmethod
    def _of_codes(cls, name: str, codes: np.ndarray, levels: pd.Index, kind: str) -> "Column":
        """Sort the levels of text, and treat blank ones as missing, as some file readers do."""
        kept = levels[[not (isinstance(level, str) and not level.strip()) for level in levels]]
        kept = kept if kind == "category" else pd.Index(sorted(set(kept)))
        if not kept.equals(levels):
            codes = np.append(kept.get_indexer(levels), -1).astype(np.int32).take(codes)
        return cls(name, pd.Categorical.from_codes(codes, kept, validate=False), kind)

    @property
    def numeric(self) -> bool:
        return self.kind in ("boolean", "integer", "float")

    def made_up(self) -> tuple[np.ndarray, str]:
        """Return a spread of the values, in order and so from no one row, and the kind."""
        sample = np.asarray(self.values[:: len(self.values) // 1000 + 1])
        levels = np.unique(sample.astype(str) if sample.dtype.hasobject else sample)
        return levels[np.linspace(0, len(levels) - 1, PROBE_ROWS).astype(int)], self.kind

    def without_missing(self, rows: Any) -> "Column":
        """Take some rows, none of which is missing."""
        if isinstance(rows, slice):
            return self
        values = self.values[rows]
        # pandas turns a column of integers into floats if any is missing.
        whole = self.kind == "float" and np.isnan(self.values).any() and all_whole(values)
        return self._replace(values=values, kind="integer" if whole else self.kind)


class Table:
    """A table's columns, by name. Rows are matched by position, and never by an index."""

    def __init__(self, data: Any) -> None:
        # A shallow copy keeps the rows in their order, whatever the caller does next.
        if isinstance(data, pd.DataFrame):
            self._data: Any = data.copy(deep=False)
        elif isinstance(data, Mapping):
            self._data = dict(data)
        else:
            frame = nw.from_native(data, pass_through=True)
            if frame is data and hasattr(data, "__arrow_c_stream__"):  # Such as a record batch.
                frame = nw.from_arrow(data, backend="pyarrow")
            if not isinstance(frame, nw.DataFrame):
                raise InputError(
                    "data must be a pandas, polars or pyarrow table or a dict of columns, not "
                    f"{type(data).__name__}. Collect a lazy frame first, and use fit for arrays."
                )
            self._data = frame.clone()
        self.names = Counter(list(getattr(self._data, "columns", self._data)))
        if isinstance(data, Mapping):
            self.count = max((len(v) for v in data.values() if np.ndim(v)), default=1)
        else:
            self.count = len(self._data)

    def column(self, name: Any, values: Any = None) -> Column:
        """Return the column of this name, or else the given values, checked to be as long."""
        if values is None:
            if self.names[name] != 1:
                raise self.unknown(name)
            values = self._data[name]
        if np.isscalar(values):
            values = np.full(self.count, values)
        column = Column.of(
            str(name), values.to_native() if isinstance(values, nw.Series) else values
        )
        if len(column.values) != self.count:
            raise InputError(
                f"{name!r} has {len(column.values):,} values, but the data have {self.count:,} "
                "rows."
            )
        return column

    def matrix(self, names: list[Any]) -> np.ndarray:
        """Return numeric columns as the rows of a matrix, much faster than one at a time."""
        for name in names:
            if self.names[name] != 1:
                raise self.unknown(name)
        if (
            not isinstance(self._data, dict)
            and (whole := self._data[names].to_numpy()).dtype.kind in "biuf"
        ):
            return np.array(whole.T, float, order="C")
        columns = [self.column(name) for name in names]
        for column in columns:
            if not column.numeric:
                raise InputError(
                    f"{column.name!r} must be numbers, but holds {column.values[0]!r}."
                )
        return np.array([column.values for column in columns])

    def unknown(self, name: str) -> InputError:
        if name in self.names:
            return InputError(f"More than one column is named {name!r}. Rename or drop the others.")
        folded = {str(known).strip().lower(): str(known) for known in self.names}
        near = [folded[key] for key in difflib.get_close_matches(str(name).lower(), folded, n=1)]
        near += [known for known in folded.values() if str(name) in known.split()]
        if not near:
            return InputError(
                f"The data have no column {name!r}. They have: "
                f"{', '.join(list(folded.values())[:20])}."
            )
        hint = f" In a formula, write `{near[0]}` with the backticks."
        quoted = "" if near[0].isidentifier() else hint
        return InputError(f"The data have no column {name!r}. Did you mean {near[0]!r}?{quoted}")


def complete_rows(columns: list[Column], count: int) -> Any:
    """Return the positions of the rows with nothing missing, or a slice if that is all of them."""
    missing = np.zeros(count, dtype=bool)
    for column in columns:
        missing |= pd.isna(column.values)
    return np.flatnonzero(~missing) if missing.any() else slice(None)
