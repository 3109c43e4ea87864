"""A formula over batches of a table, whose levels are learned in a pass of their own.

That pass keeps a few telling rows: the first of each level, and each number's extremes. A formula
learns from those all that it would from the whole, unless it has a transform with state.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxglm.core.observations import Observations
from jaxglm.data import arrays
from jaxglm.data.batches import each
from jaxglm.data.source import merged
from jaxglm.data.stream import Batch, no_batches
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.formulas.encoder import Encoder
from jaxglm.formulas.expression import Expression
from jaxglm.formulas.frame import Parsed, Selection
from jaxglm.formulas.operand import Levels, Numbers, is_factor
from jaxglm.formulas.table import Column, Table

_FIRST_ROWS = 100


class Digest(NamedTuple):
    """The telling rows, and how many rows were complete."""

    columns: dict[str, Column]
    size: int


class TableBatches:
    """Learns from a source of tables, and then parses them."""

    def __init__(
        self, formula: str, family: Family, given: Mapping[str, Any], context: Mapping[str, Any]
    ) -> None:
        for role, name in given.items():
            if not isinstance(name, str | None):
                raise InputError(f"With batches, {role} must be the name of a column.")
        self.formula, self.family, self.given, self.context = formula, family, given, context
        self._parsed: Any = None

    def learn(self, source: Any, gather: Callable[[Callable[[], Any]], list[Any]]) -> None:
        """`gather` runs a function on every host."""

        def read() -> Any:
            digest = merged(each(source, self._digest), self._merge)
            if self._parsed is None:
                raise no_batches()
            return digest

        digests = gather(read)
        if (digest := merged(digests, self._merge)) is None:
            raise InputError(
                "No row of any batch is complete. Look for a column that is all missing."
            )
        columns, self.count = digest
        size = len(next(iter(columns.values())).values)
        for operand in self._parsed.responses + self._parsed.operands:
            self._check_stateless(operand, columns, size)
        few = Selection(Table({"": np.empty(size)}), slice(None), columns, {})
        self._parsed = self._parsed.knowing_labels(few)
        self.success = self._parsed.response(few, self.family, strict=False)[2]
        encoder, values = self._parsed.learn(few, strict=False, total=self.count)
        if encoder.unrepeatable:
            raise _needs_state(encoder.unrepeatable[0])
        self.encoder: Encoder = encoder
        # A host may have no complete row from which to learn the shapes.
        none, trials = np.empty(0), len(self._parsed.responses) > 1
        weights, frequencies, *offsets = (self.given[role] and none for role in arrays.ROLES)
        offset = next((values for values in offsets if values is not None), None)
        X = self.encoder.build(values, size)[:0]
        nothing = Observations(X, none, none if trials else weights, frequencies, offset)
        self._nothing = nothing, np.empty(0, int)

    def __call__(self, batch: Any) -> tuple[Batch | None, int]:
        table = Table(batch)
        selection = self._select(table)
        if not selection.size:
            return self._nothing, table.count
        with selection.restating(y=self._parsed.responses[0].text):
            vectors = self._parsed.vectors(selection, self.family)[0]
            X = self.encoder.design(selection.columns, selection.size)
            data = arrays.observations(X, family=self.family, **vectors, partial=True)
        return (data, selection.positions), table.count

    def _select(self, table: Table) -> Selection:
        self._parsed = self._parsed or Parsed.of(self.formula, table, self.context)
        return Selection.of(table, self._parsed.names, self.given)

    def _digest(self, batch: Any) -> Digest | None:
        selection = self._select(Table(batch))
        if not selection.size:
            return None
        with selection.restating():
            return self._telling(Digest(selection.columns, selection.size))

    def _merge(self, a: Digest, b: Digest) -> Digest:
        columns = {name: _joined(column, b.columns[name]) for name, column in a.columns.items()}
        return self._telling(Digest(columns, a.size + b.size))

    def _telling(self, digest: Digest) -> Digest:
        columns = digest.columns
        size = len(next(iter(columns.values())).values)
        rows = [np.arange(min(size, _FIRST_ROWS))]
        rows += [
            np.array([c.values.argmin(), c.values.argmax()]) for c in columns.values() if c.numeric
        ]
        for operand in self._parsed.responses + self._parsed.operands:
            if not operand.stateful and is_factor(
                value := operand.evaluate(columns, {}, self._parsed.context)
            ):
                factor = Levels.of(operand.text, value, [columns[name] for name in operand.columns])
                if len(factor.levels) > arrays.MAX_COLUMNS:
                    raise InputError(
                        f"{operand.text} has over {arrays.MAX_COLUMNS:,} levels, which is the "
                        "limit on columns. Merge its levels, or drop it."
                    )
                firsts = np.zeros(len(factor.levels), int)
                firsts[factor.codes[::-1]] = np.arange(size)[::-1]
                rows.append(firsts)
        kept = np.unique(np.concatenate(rows))
        return digest._replace(
            columns={k: c._replace(values=c.values[kept]) for k, c in columns.items()}
        )

    def _check_stateless(self, operand: Expression, columns: dict[str, Column], size: int) -> None:
        """A row alone must get the value that it gets among the others."""

        def numbers(rows: Any) -> Any:
            some = {name: c._replace(values=c.values[rows]) for name, c in columns.items()}
            value = operand.evaluate(some, {}, self._parsed.context)
            if is_factor(value):
                return None
            return np.array(Numbers.of(operand.text, value, len(rows), False).columns)

        try:
            whole, rows = numbers(np.arange(size)), [0, size // 2, size - 1]
            same = whole is None or all(
                np.allclose(numbers([i]), whole[:, [i]], 1e-10, 1e-14, True) for i in rows
            )
        except (InputError, ValueError):
            if not operand.stateful:
                raise
            same = False
        if not same:
            raise _needs_state(operand.text)


def _needs_state(text: str) -> InputError:
    return InputError(
        f"{text} learns from all the rows at once, which batches do not allow. Give it what it "
        "would learn, as in bs(x, knots=[2, 5], lower_bound=0, upper_bound=9), scale(x, center=40, "
        "scale=10), I(x - 40) or poly(x, 2, raw=True)."
    )


def _joined(a: Column, b: Column) -> Column:
    if a.numeric and b.numeric:
        values = np.r_[a.values, b.values]
        mixed = "integer" if arrays.all_whole(values) else "float"
        return a._replace(values=values, kind=a.kind if a.kind == b.kind else mixed)
    if all(isinstance(c.values, pd.Categorical) for c in (a, b)):
        # An order counts as declared unless each batch merely sorted the levels that it had.
        first, second = (c.values.as_unordered() for c in (a, b))
        ordered = all(v.categories.is_monotonic_increasing for v in (first, second))
        levels = first.categories.union(second.categories, sort=None if ordered else False)
        return a._replace(
            values=pd.Categorical(np.r_[np.asarray(first), np.asarray(second)], levels)
        )
    if a.kind != b.kind:
        raise InputError(
            f"Column {a.name!r} is {a.kind} in one batch and {b.kind} in another. Give it one type."
        )
    return a._replace(values=pd.concat([pd.Series(a.values), pd.Series(b.values)]).array)
