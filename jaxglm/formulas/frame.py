"""A formula and a table become the arrays of a fit."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd

from jaxglm.data import arrays
from jaxglm.errors import BadValue, InputError
from jaxglm.families import Family
from jaxglm.formulas import doubts
from jaxglm.formulas.assembly import Value
from jaxglm.formulas.encoder import Encoder
from jaxglm.formulas.expression import Expression
from jaxglm.formulas.operand import Levels, Numbers, is_factor
from jaxglm.formulas.table import Column, Table, complete_rows


class Selection(NamedTuple):
    """The rows of a table that have nothing missing in some columns."""

    table: Table
    rows: Any
    columns: dict[str, Column]
    extras: dict[str, Column]

    @classmethod
    def of(cls, table: Table, names: list[str], extras: Mapping[str, Any]) -> "Selection":
        """`extras` are such as weights: each is a column's name, an array or None."""
        columns = {name: table.column(name) for name in dict.fromkeys(names)}
        others = {
            role: lookup(table, role, given) for role, given in extras.items() if given is not None
        }
        rows = complete_rows([*columns.values(), *others.values()], table.count)
        taken = (
            {key: c.without_missing(rows) for key, c in part.items()} for part in (columns, others)
        )
        return cls(table, rows, *taken)

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.table.count) if isinstance(self.rows, slice) else self.rows

    @property
    def size(self) -> int:
        return self.table.count if isinstance(self.rows, slice) else len(self.rows)

    def numbers(self, role: str) -> np.ndarray | None:
        if (column := self.extras.get(role)) is None:
            return None
        doubts.check_not_numbers(column)
        if not column.numeric:
            raise InputError(
                f"{role} must be numbers, but {column.name!r} holds {column.values[0]!r}."
            )
        return column.values

    @contextlib.contextmanager
    def restating(self, **names: str) -> Iterator[None]:
        """Give an error about a value the name of its column, and its row in the whole table."""
        try:
            yield
        except BadValue as error:
            name, row = error.args[1], error.args[3]
            names = {role: column.name for role, column in self.extras.items()} | names
            raise error.restated(repr(names.get(name, name)), int(self.positions[row])) from None


def lookup(table: Table, role: str, given: Any) -> Column:
    return table.column(given) if isinstance(given, str) else table.column(role, given)


class Parsed(NamedTuple):
    responses: list[Expression]
    terms: list[Any]
    operands: list[Expression]
    context: dict[str, Any]
    labels: list[Any] | None = None  # Those of the response, if they are known.

    @property
    def names(self) -> list[str]:
        """The names of the columns that are read."""
        return [name for operand in self.responses + self.operands for name in operand.columns]

    def knowing_labels(self, selection: Selection) -> "Parsed":
        """Remember the response's labels, for later rows that may not have both."""
        first = self.responses[0]
        if not is_factor(value := first.evaluate(selection.columns, {}, self.context)):
            return self
        sources = [selection.columns[name] for name in first.columns]
        return self._replace(labels=Levels.of(first.text, value, sources).levels)

    @classmethod
    def of(
        cls, formula: str, table: Table, context: Mapping[str, Any], hidden: Collection[str] = ()
    ) -> "Parsed":
        """`hidden` names the columns that a dot does not stand for."""
        if not isinstance(formula, str):
            raise InputError(
                "The formula comes first, and is text such as 'y ~ x', not "
                f"{type(formula).__name__}."
            )
        try:
            names = [str(name) for name in table.names if name not in hidden]
            available = {"__formulaic_variables_available__": names}
            parsed = formulaic.Formula.from_spec(formula, context=available)
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The formula cannot be read: {cause} Put backticks around a name that has spaces."
            ) from error
        sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
        if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
            raise InputError(
                "A formula has one response and one set of terms, as in 'y ~ x', unlike "
                f"{formula!r}."
            )

        def operands(terms: Any) -> list[Expression]:
            factors = dict.fromkeys(f for term in terms for f in term.factors)
            kinds = {f.expr: f.eval_method.value for f in factors}
            return [
                Expression.parse(text, kind == "lookup", table, context)
                for text, kind in kinds.items()
                if kind != "literal"
            ]

        left, right = map(operands, sides)
        if not 1 <= len(left) == len(parsed.lhs) <= 2:
            raise InputError("The left side of a formula is one response, or successes + failures.")
        own = {name: context[name] for operand in left + right for name in operand.outside}
        for name, value in own.items():
            if getattr(value, "shape", (0,))[:1] == (table.count,):
                raise InputError(
                    f"{name!r} has a value for each row, but is not in the data. Add it as a "
                    "column."
                )
        return cls(left, list(parsed.rhs), right, own)

    def select(
        self, table: Table, extras: Mapping[str, Any], keys: Sequence[str] = ()
    ) -> Selection:
        names = [*self.names, *keys]
        selection = Selection.of(table, names, extras)
        if not table.count:
            raise InputError("The data have no rows. Pass at least one.")
        if not selection.size:
            columns = [table.column(name) for name in names]
            columns += [lookup(table, role, extras[role]) for role in selection.extras]
            shares = {column.name: pd.isna(column.values).sum() for column in columns}
            worst = max(shares, key=shares.__getitem__)
            raise InputError(
                f"None of the data's {table.count:,} rows is complete. Column {worst!r} is missing "
                f"in {shares[worst]:,}."
            )
        return selection

    def learn(
        self, selection: Selection, strict: bool = True, total: int | None = None
    ) -> tuple[Encoder, list[Value]]:
        context = {
            name: self.context[name] for operand in self.operands for name in operand.outside
        }
        columns, count = selection.columns, selection.size
        return Encoder.learn(
            self.terms, self.operands, columns, count, context, strict, total or count
        )

    def response(
        self, selection: Selection, family: Family, strict: bool = True
    ) -> tuple[np.ndarray, Any, str | None]:
        """Return y, the numbers of trials or None, and the label that counts as success or None.

        A bad number is an error if `strict`, and otherwise leaves y invalid in its row.
        """
        first, binomial = self.responses[0], family.variance.domain == (0, 1)
        values = [
            response.evaluate(selection.columns, {}, self.context) for response in self.responses
        ]
        if any(map(is_factor, values)):
            levels = self._two_labels(selection, values, binomial)
            return levels.codes.astype(float), None, str(levels.levels[1])
        counts = [
            Numbers.of(r.text, v, selection.size, strict).columns[0]
            for r, v in zip(self.responses, values, strict=True)
        ]
        if len(counts) == 1:
            return counts[0], None, None
        if not binomial:
            raise InputError(
                "successes + failures is for binomial families. To fit a sum, write "
                f"I({first.text} + ...)."
            )
        for response, count in zip(self.responses, counts, strict=True):
            arrays.refuse((count < 0) & strict, count, response.text, "Counts cannot be negative")
        trials, valid = counts[0] + counts[1], (counts[0] >= 0) & (counts[1] >= 0)
        return np.where(valid, counts[0], np.nan) / np.where(trials > 0, trials, 1), trials, None

    def _two_labels(self, selection: Selection, values: list[Any], binomial: bool) -> Levels:
        first, found = self.responses[0], "labels"
        sources = [selection.columns[name] for r in self.responses for name in r.columns]
        if is_factor(values[0]):
            factor = Levels.of(first.text, values[0], sources, self.labels)
            if binomial and len(values) == 1 and len(factor.levels) == 2:
                if first.bare:
                    doubts.check_spellings(first.text, pd.Index(factor.levels), "and fit again.")
                return factor
            found = f"{len(factor.levels):,} labels, such as {factor.levels[:4]}"
        for column in sources:
            doubts.check_not_numbers(column)
        raise InputError(
            f"The response {first.text!r} has {found}. It must be numbers, or for a binomial "
            "family exactly two labels. Recode it."
        )

    def vectors(
        self, selection: Selection, family: Family, strict: bool = True
    ) -> tuple[dict[str, Any], str | None]:
        """Return y, the weights and the like by name, and the label that counts as success."""
        y, trials, success = self.response(selection, family, strict)
        vectors = {role: selection.numbers(role) for role in arrays.ROLES}
        if trials is not None:
            vectors["weights"] = trials * (1 if vectors["weights"] is None else vectors["weights"])
        return {"y": y, **vectors}, success
