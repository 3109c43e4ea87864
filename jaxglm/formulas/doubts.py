"""Columns that are probably not what a formula takes them for."""

import re

import numpy as np
import pandas as pd

from jaxglm.errors import InputError
from jaxglm.formulas.table import Column

_NUMBER = re.compile(
    r"\s*[-+(<>]?\s*[$€£]?\s*[-+]?(\d[\d,.' \u00a0]*|[.,]\d+)([eE][-+]?\d+)?\s*[%)$€£]?\s*"
)
_DATE = re.compile(r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)\b.*")


def check_term(column: Column, count: int) -> None:
    """Refuse a column that stands bare in a formula, unless it is plainly numbers or a factor.

    It may hold only some of the data's `count` rows, if those have every level.
    """
    name = column.name
    meant = f"or write C({_quoted(name)}) if its values are meant as levels."
    if column.numeric:
        return
    if column.kind in ("date", "time") or (column.kind == "text" and _share(column, _DATE) > 0.5):
        held = "times" if column.kind == "time" else "dates"
        raise InputError(
            f"Column {name!r} holds {held}, such as {str(column.values[0])!r}. Derive a number "
            f"from it, such as the days since a start, {meant}"
        )
    if column.kind == "text":
        check_not_numbers(column, meant)
    levels = column.values.categories[_counts(column) > 0]
    if column.kind == "text" and len(levels) > max(count / 2, 10):
        raise InputError(
            f"Column {name!r} looks like an identifier: it has {len(levels):,} different values in "
            f"{count:,} rows, such as {levels[0]!r}. Drop it from the formula, {meant}"
        )
    check_spellings(name, levels, meant)


def check_spellings(name: str, levels: pd.Index, otherwise: str) -> None:
    seen: dict[str, str] = {}
    for level in map(str, levels):
        if (first := seen.setdefault(level.strip().casefold(), level)) != level:
            raise InputError(
                f"Column {name!r} has the levels {first!r} and {level!r}, which differ only in "
                "case or surrounding spaces. Merge them, as with .str.strip().str.lower(), "
                f"{otherwise}"
            )


def check_not_numbers(column: Column, otherwise: str = "and fit again.") -> None:
    if column.kind == "text" and _share(column, _NUMBER) > 0.5:
        levels = column.values.categories[_counts(column) > 0]
        odd = levels[np.isnan(pd.to_numeric(levels, errors="coerce"))]
        raise InputError(
            f"Column {column.name!r} holds numbers as text, such as {[*odd, *levels][0]!r}. "
            f"Convert it to numbers, with missing values for any that are not, {otherwise}"
        )


def _share(column: Column, pattern: re.Pattern[str]) -> float:
    """Return the share of the rows that match, or of the levels if that is more."""
    counts = _counts(column)
    matches = np.array([bool(pattern.fullmatch(level)) for level in column.values.categories])
    return max(counts @ matches / counts.sum(), matches[counts > 0].mean())


def _counts(column: Column) -> np.ndarray:
    return np.bincount(column.values.codes, minlength=len(column.values.categories))


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
