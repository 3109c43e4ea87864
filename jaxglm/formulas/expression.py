"""One operand of a formula, such as `log(age)` or `C(area)`: what it reads, and its value."""

import ast
import builtins
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_eval

from jaxglm.errors import InputError
from jaxglm.formulas import doubts
from jaxglm.formulas.table import Column, Table


class Categorical(NamedTuple):
    """What `C` returns here. formulaic's own would make a column for each level."""

    data: Any
    contrasts: Any = None
    levels: Any = None


_LEFT_OUT = ("lag", "hashed", "Q")  # The first would ignore dropped rows; the last is rewritten.
_KNOWN = {name: value for name, value in TRANSFORMS.items() if name not in _LEFT_OUT}
_KNOWN |= {"C": Categorical, "sqrt": np.sqrt, "log1p": np.log1p, "abs": abs}
_STATEFUL = {name for name, value in _KNOWN.items() if hasattr(value, "__is_stateful_transform__")}
_HARMLESS_NODES = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.Name),
)
_HARMLESS_ATTRIBUTES = {
    *(name for name, value in vars(np).items() if isinstance(value, np.ufunc)),
    *("pi", "e", "inf", "where", "clip", "round", "isin", "between"),
    *("treatment", "sum", "helmert", "diff", "poly", "SAS", "custom"),
    *("dt", "year", "quarter", "month", "day", "dayofweek", "dayofyear", "hour", "days"),
}


class Expression(NamedTuple):
    """Code in which the `columns` are named _0, _1 and so on. `outside` are the user's names."""

    text: str
    code: str
    columns: list[str]
    outside: list[str]

    @classmethod
    def parse(
        cls, text: str, lookup: bool, table: Table, context: Mapping[str, Any]
    ) -> "Expression":
        if lookup:
            return cls(text, "_0", [text], [])
        aliases: dict[str, str] = {}
        tree = ast.parse(sanitize_variable_names(text, {}, aliases), mode="eval")
        called = [getattr(n, "func", None) for n in ast.walk(tree)]
        called += [
            n.value
            for n in ast.walk(tree)
            if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") in ("np", "contr")
        ]
        columns: dict[str, str] = {}
        outside: dict[str, None] = {}

        class Rename(ast.NodeTransformer):
            def visit_Call(self, node: ast.Call) -> ast.AST:
                if getattr(node.func, "id", "") == "Q":
                    return self.bind(ast.literal_eval(node.args[0]))
                return self.generic_visit(node)

            def visit_Name(self, node: ast.Name) -> ast.AST:
                name = aliases.get(node.id, node.id)
                if name in table.names and node not in called:
                    return self.bind(name)
                known = name in _KNOWN and node in called
                if name in context and not (known and _is_ours(name, context[name])):
                    outside[name] = None
                elif name not in _KNOWN and not (node in called and hasattr(builtins, name)):
                    if node in called:
                        hint = " Pass offset= or exposure= to glm instead." * (name == "offset")
                        raise InputError(f"In {text}, the function {name!r} is not defined.{hint}")
                    raise table.unknown(name)
                return node

            def bind(self, name: str) -> ast.Name:
                return ast.Name(columns.setdefault(name, f"_{len(columns)}"))

        return cls(text, ast.unparse(Rename().visit(tree)), list(columns), list(outside))

    @property
    def bare(self) -> bool:
        return self.code == "_0"

    @property
    def stateful(self) -> bool:
        """Whether it calls a transform that can learn from the data."""
        return any(
            getattr(node, "id", None) in _STATEFUL for node in ast.walk(ast.parse(self.code))
        )

    @property
    def harmless(self) -> bool:
        """Whether the code is only arithmetic and known transforms, and so is safe to load."""
        names = {*_KNOWN, *self.outside, *(f"_{i}" for i in range(len(self.columns)))}
        tree = ast.parse(self.code, mode="eval")
        # formulaic pastes the text of a call that has state into code, where a quote would escape.
        called = {getattr(node, "id", None) for node in ast.walk(tree)}
        if {'"', "\\"} & set(ast.unparse(tree)) and called & {*_STATEFUL, *self.outside}:
            return False
        return all(
            node.attr in _HARMLESS_ATTRIBUTES
            if isinstance(node, ast.Attribute)
            else isinstance(node, _HARMLESS_NODES) and getattr(node, "id", "np") in names
            for node in ast.walk(tree)
        )

    def evaluate(
        self, columns: Mapping[str, Column], state: dict[str, Any], context: Mapping[str, Any]
    ) -> Any:
        used = [columns[name] for name in self.columns]
        if self.bare:
            return used[0].values
        names = _KNOWN | {name: context[name] for name in self.outside}
        for index, column in enumerate(used):
            values = column.values.astype(bool) if column.kind == "boolean" else column.values
            names[f"_{index}"] = pd.Series(values, copy=False)
        try:
            with np.errstate(all="ignore"):  # A value that is not finite is reported with its row.
                return stateful_eval(self.code, names, None, state, None)
        except Exception as error:
            for column in used:
                doubts.check_not_numbers(column)
            raise InputError(
                f"{self.text} cannot be evaluated. {type(error).__name__}: {error}"
            ) from error


def _is_ours(name: str, value: Any) -> bool:
    """Whether a caller's name for a known transform only happens to shadow it."""
    origin = getattr(value, "__module__", None) or ""
    return (
        value is _KNOWN[name]
        or not callable(value)
        or origin.split(".")[0] in ("math", "formulaic", "patsy")
    )
