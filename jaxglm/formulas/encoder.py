"""The right side of a formula: learning its columns from data, and building them for any rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd

from jaxglm.data.arrays import MAX_COLUMNS
from jaxglm.errors import InputError
from jaxglm.formulas import doubts
from jaxglm.formulas.assembly import Block, Products, Value
from jaxglm.formulas.expression import Expression
from jaxglm.formulas.operand import Levels, Numbers, is_factor, level_key
from jaxglm.formulas.table import PROBE_ROWS, Column


class Encoder(NamedTuple):
    """All that is needed to build the design for new rows.

    Attributes
    ----------
    levels
        For each operand, the keys of its levels, or None if it is numeric.
    state
        For each operand, what its transforms learned, such as a spline's knots.
    coded
        Whether factors stay integer codes. Small or narrow designs are faster dense.
    context
        The user's own functions and constants that the operands name.
    probes
        For each operand that calls such a function: made-up columns, and its values on them.
    unrepeatable
        The operands, such as ``I(x - x.mean())``, whose value in a row depends on the other rows.
    """

    operands: list[Expression]
    levels: list[list[Any] | None]
    state: list[dict[str, Any]]
    blocks: list[Block]
    coded: bool
    context: dict[str, Any]
    probes: dict[int, Any]
    unrepeatable: list[str]

    @classmethod
    def learn(
        cls,
        terms: Any,
        operands: list[Expression],
        columns: Mapping[str, Column],
        count: int,
        context: dict[str, Any],
        strict: bool,
        total: int,
    ) -> tuple["Encoder", list[Value]]:
        """Learn from `count` rows that stand for a `total`.

        Also return the operands' values, which must be finite if `strict`.
        """
        for operand in operands:
            if operand.bare:
                doubts.check_term(columns[operand.columns[0]], total)
        encoder = cls(operands, [], [{} for _ in operands], [], False, context, {}, [])
        values = encoder.evaluate(columns, count, strict)
        spanning = {o.text: v.spans_intercept for o, v in zip(operands, values, strict=True)}
        index, blocks = {text: i for i, text in enumerate(spanning)}, []
        for term, scale, parts in _structure(tuple(terms), tuple(spanning.items())):
            codings = [
                values[index[text]].coding(index[text], text, reduced) for text, reduced in parts
            ]
            blocks.append(Block(term, scale, codings))
        width = sum(block.width for block in blocks)
        if width > MAX_COLUMNS:
            widest = max(blocks, key=lambda block: block.width)
            raise InputError(
                f"The formula makes {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
                f"{widest.term} makes {widest.width:,} of them: merge its levels, or drop it."
            )
        if not width:
            raise InputError("The formula has no terms. Add one, or write 1 for an intercept.")
        levels = [list(map(level_key, v.levels)) if isinstance(v, Levels) else None for v in values]
        encoder = encoder._replace(levels=levels, blocks=blocks)
        for place, operand in enumerate(operands):
            sources = [columns[name] for name in operand.columns]
            if any(callable(context[name]) for name in operand.outside):
                made_up = {column.name: column.made_up() for column in sources}
                encoder.probes[place] = made_up, encoder._probe(place, made_up)
            if not operand.bare:
                some = np.array([2 * count // 3, count // 3])
                few = {c.name: c._replace(values=c.values[some]) for c in sources}
                if not _same(encoder._try(place, few, 2), _as_numbers(values[place], some)):
                    encoder.unrepeatable.append(operand.text)
        products = Products(blocks, [value.take(slice(1)) for value in values], 1)
        return encoder._replace(coded=products.worth_coding(total)), values

    def build(self, values: Sequence[Value], count: int) -> Any:
        products = Products(self.blocks, values, count)
        return products.coded() if self.coded else products.dense()

    @property
    def column_names(self) -> list[str]:
        """The names of the table's columns that are read."""
        return list(dict.fromkeys(name for operand in self.operands for name in operand.columns))

    def evaluate(
        self, columns: Mapping[str, Column], count: int, strict: bool = True
    ) -> list[Value]:
        return [self.evaluate_operand(i, columns, count, strict) for i in range(len(self.operands))]

    def evaluate_operand(
        self, index: int, columns: Mapping[str, Column], count: int, strict: bool = True
    ) -> Value:
        operand = self.operands[index]
        value = operand.evaluate(columns, self.state[index], self.context)
        sources = [columns[name] for name in operand.columns]
        known = self.levels[index] if self.levels else None
        if known is None and (self.levels or not is_factor(value)):
            if is_factor(value):
                doubts.check_not_numbers(sources[0], "and try again.")
                raise InputError(f"{operand.text} was numeric in the fit, and must be here too.")
            return Numbers.of(operand.text, value, count, strict)
        return Levels.of(operand.text, value, sources, known)

    def design(self, columns: Mapping[str, Column], count: int) -> Any:
        if self.unrepeatable:
            raise InputError(
                f"{self.unrepeatable[0]} depends on all the rows at once, and would mean something "
                "else for new ones. Fit with center, scale, poly or bs, which remember the data, "
                "or with fixed numbers."
            )
        return self.build(self.evaluate(columns, count), count)

    def without_code(self) -> "Encoder":
        self._check_harmless()
        constants = {name: value for name, value in self.context.items() if not callable(value)}
        return self._replace(context=constants)

    def with_code(self, context: Mapping[str, Any]) -> "Encoder":
        """Take back the user's functions, and check that they are the same ones."""
        self._check_harmless()
        wanted = [name for o in self.operands for name in o.outside if name not in self.context]
        if missing := [name for name in wanted if name not in context]:
            raise InputError(
                f"The formula calls your {missing[0]}. Pass "
                f"context={{{missing[0]!r}: {missing[0]}}}."
            )
        encoder = self._replace(context=self.context | {name: context[name] for name in wanted})
        for place, (made_up, before) in self.probes.items():
            if not _same(encoder._probe(place, made_up), before):
                raise InputError(
                    f"{self.operands[place].text} does not give the values that it gave in the fit."
                )
        return encoder

    def _check_harmless(self) -> None:
        for operand in self.operands:
            if not operand.harmless:
                raise InputError(
                    f"{operand.text} is more than arithmetic and known transforms, which is all "
                    "that a saved model may hold. Move it into a function of your own, or into a "
                    "column."
                )

    def _probe(self, place: int, made_up: dict[str, Any]) -> np.ndarray:
        columns = {
            name: Column.of(name, values)._replace(kind=kind)
            for name, (values, kind) in made_up.items()
        }
        return self._try(place, columns, PROBE_ROWS)

    def _try(self, place: int, columns: Mapping[str, Column], count: int) -> np.ndarray:
        try:
            return _as_numbers(self.evaluate_operand(place, columns, count), slice(None))
        except InputError:  # Made-up rows may make no sense, but should then fail again.
            return np.empty(0)


def _as_numbers(value: Value, rows: Any) -> np.ndarray:
    value = value.take(rows)
    return np.array([value.codes] if isinstance(value, Levels) else value.columns, dtype=float)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-10, 1e-14 * np.abs(b).max(initial=0))


@functools.lru_cache
def _structure(
    terms: tuple[Any, ...], spanning: tuple[tuple[str, bool], ...]
) -> list[tuple[str, float, list[tuple[str, bool]]]]:
    """Learn which factors of each term lose a level, by having formulaic encode two rows."""
    factor = formulaic.parser.types.Factor
    rows = {text: ["a", "b"] if spans else [0, 1] for text, spans in spanning}
    lookups = [
        formulaic.parser.types.Term(
            factor(f.expr, eval_method="lookup") if f.expr in rows else f for f in term.factors
        )
        for term in terms
    ]
    formula = formulaic.Formula(lookups, _ordering="none")
    spec = formula.get_model_matrix(pd.DataFrame(rows, index=[0, 1])).model_spec
    return [
        (
            ":".join(f.expr for f in term.factors),
            float(scoped.scale),
            [(f.factor.expr, f.reduced) for f in scoped.factors],
        )
        for term, scoped_terms, _ in spec.structure
        for scoped in scoped_terms
    ]
