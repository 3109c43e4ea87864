"""What a model's columns mean, and what it needs in order to predict."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxglm.data.arrays import no_weight
from jaxglm.data.dataset import Dataset
from jaxglm.families.options import choose


class Schema(NamedTuple):
    """The parts of a fit that come from how it was asked for.

    Attributes
    ----------
    terms, operands
        Each term's columns, and the operands that it multiplies.
    intercept
        The name of the term that is the intercept, if one is.
    roles
        For each of the weights, offset and exposure that was given: its column's name, or None.
    encoder
        How a formula's design is built. See `jaxglm.formulas.encoder.Encoder`.
    success, dropped
        The label that a binomial response counts, and the number of incomplete rows.
    """

    names: list[str]
    terms: dict[str, list[int]]
    operands: dict[str, list[str]]
    intercept: str | None
    roles: dict[str, str | None]
    formula: str | None = None
    encoder: Any = None
    success: str | None = None
    dropped: int = 0

    @classmethod
    def of_arrays(
        cls, names: list[str], width: int, intercept: int | None, given: Mapping[str, Any]
    ) -> "Schema":
        numbered = ("Intercept" if j == intercept else f"x{j}" for j in range(width))
        names = names or list(numbered)
        terms: dict[str, list[int]] = {}
        for j, name in enumerate(names):
            terms.setdefault(name, []).append(j)
        intercept_name = None if intercept is None else names[intercept]
        return cls(names, terms, {name: [name] for name in terms}, intercept_name, _roles(given))

    @classmethod
    def of_formula(
        cls, formula: str, encoder: Any, given: Mapping[str, Any], success: str | None, dropped: int
    ) -> "Schema":
        names: list[str] = []
        terms: dict[str, list[int]] = {}
        operands: dict[str, list[str]] = {}
        for block in encoder.blocks:
            term = "Intercept" if block.term == "1" else block.term
            terms.setdefault(term, []).extend(range(len(names), len(names) + block.width))
            texts = [encoder.operands[coding.operand].text for coding in block.codings]
            operands[term] = list(dict.fromkeys(operands.get(term, []) + texts))
            names += block.names()
        intercept = "Intercept" if any(block.term == "1" for block in encoder.blocks) else None
        return cls(
            names, terms, operands, intercept, _roles(given), formula, encoder, success, dropped
        )

    @property
    def effects(self) -> list[str]:
        """The terms other than the intercept."""
        return [term for term in self.terms if term != self.intercept]

    def columns(self, names: str | Sequence[str] | None) -> list[int]:
        """Return the places of the coefficients that a user names, or of all."""
        if names is None:
            return list(range(len(self.names)))
        places = {name: j for j, name in enumerate(self.names)}
        return [
            choose(n, places, "coefficient") for n in ([names] if isinstance(names, str) else names)
        ]

    def mask(self, terms: list[str]) -> np.ndarray:
        mask = np.zeros(len(self.names), dtype=bool)
        mask[[j for term in terms for j in self.terms[term]]] = True
        return mask


def _roles(given: Mapping[str, Any]) -> dict[str, str | None]:
    return {role: v if isinstance(v, str) else None for role, v in given.items() if v is not None}


def find_intercept(rows: Dataset) -> int | None:
    """Return the first column that is constant and not zero on the rows with weight."""
    if (constants := rows.constants()) is None:
        raise no_weight()
    return next((j for j, value in enumerate(constants.tolist()) if not math.isnan(value)), None)
