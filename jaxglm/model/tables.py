"""A table and a formula become the cohorts of `glm_many`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxglm.core.observations import Observations
from jaxglm.data import arrays, batched
from jaxglm.data.stack import Designs, Stack
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.formulas import groups
from jaxglm.formulas.frame import Parsed
from jaxglm.formulas.table import Table
from jaxglm.model.cohort import Cohort
from jaxglm.model.schema import Schema


def by_response(
    formula: str,
    table: Table,
    family: Family,
    names: list[Any],
    given: Any,
    context: Mapping[str, Any],
) -> tuple[list[Cohort], pd.Index]:
    left, _, right = str(formula).rpartition("~")
    if left.strip() and not left.strip().isidentifier():
        raise InputError(f"With responses=, write the formula with no left side: '~{right}'.")
    formula = f"response ~ {right.strip()}"
    parsed = Parsed.of(formula, table, context, set(names))._replace(responses=[])
    selection = parsed.select(table, given)
    Y = table.matrix(names)[:, selection.rows]
    present, cohorts = ~np.isnan(Y), []
    with selection.restating():
        encoder, values = parsed.learn(selection)
        vectors = {role: selection.numbers(role) for role in arrays.ROLES}
        X = Designs(encoder.build(values, selection.size))
        data = batched.stacked(X, family, y=np.where(present, Y, 0), **vectors)[0]
    if not present.all():
        data = data._replace(weights=present * (1.0 if data.weights is None else data.weights))

    def least(ranks: np.ndarray) -> np.ndarray:
        return np.broadcast_to(ranks, Y.shape).min(axis=1, where=present, initial=ranks.max())

    for models, own in groups.rebased(encoder, values, least, len(Y)):
        stack = Stack(data._replace(X=Designs(own.build(values, selection.size))), len(Y))
        places = np.broadcast_to(selection.positions, (len(models), selection.size))
        rows = selection._replace(rows=places, columns={})
        schema = Schema.of_formula(formula, own, given, None, 0)
        responses = [str(names[model]) for model in models]
        sizes = np.full(len(models), table.count)
        cohorts.append(
            Cohort(models, stack.select(models), schema, present[models], rows, responses, sizes)
        )
    return cohorts, pd.Index(names, name="response")


def by_group(
    formula: str,
    table: Table,
    family: Family,
    names: list[Any],
    given: Any,
    context: Mapping[str, Any],
) -> tuple[list[Cohort], pd.Index]:
    if len(names) > len(table.names):
        raise InputError("by takes the names of columns, not their values. Add those to the data.")
    parsed = Parsed.of(formula, table, context, set(names))
    codes, labels = groups.group_codes(table, names)
    selection = parsed.select(table, given, names)
    with selection.restating(y=parsed.responses[0].text):
        vectors, success = parsed.vectors(selection, family, strict=False)
        encoder, values = parsed.learn(selection, strict=False)
    vectors["offset"] = arrays.total_offset(
        vectors["offset"], vectors.pop("exposure"), family, False
    )
    kept = codes[selection.rows]
    order = np.argsort(kept.astype(np.min_scalar_type(len(labels))), kind="stable")  # By radix.
    sizes, totals = (np.bincount(c + 1, minlength=len(labels) + 1)[1:] for c in (kept, codes))
    starts, cohorts = np.minimum(np.cumsum(sizes) - sizes, len(order) - 1), []

    def least(ranks: np.ndarray) -> np.ndarray:
        firsts = np.full(len(sizes), -1)
        firsts[sizes > 0] = np.minimum.reduceat(ranks.take(order), starts[sizes > 0])
        return firsts

    for alike, own in groups.rebased(encoder, values, least, len(sizes)):
        schema = Schema.of_formula(formula, own, given, success, 0)
        for models in _by_size(alike, sizes[alike], len(schema.names)):
            steps = np.arange(max(sizes[models].max(), 1))
            present = steps < sizes[models, None]
            places = order[starts[models, None] + steps * present]
            X = own.build([value.take(places.ravel()) for value in values], places.size)
            data = {name: v if v is None else v.take(places) for name, v in vectors.items()}
            data["weights"] = np.where(
                present, 1.0 if data["weights"] is None else data["weights"], 0
            )
            observations = Observations(Designs(X, len(models)), **data)
            stack = Stack(observations, len(models), among=selection.size)
            rows = places if isinstance(selection.rows, slice) else selection.rows.take(places)
            rows = selection._replace(rows=rows, columns={})
            responses = [formula.partition("~")[0].strip()] * len(models)
            cohorts.append(Cohort(models, stack, schema, present, rows, responses, totals[models]))
    return cohorts, labels


def _by_size(models: np.ndarray, sizes: np.ndarray, width: int) -> list[np.ndarray]:
    """Gather groups of like size, so that little is spent on padding. A large one stands alone."""
    classes = np.ceil(2 * np.log2(sizes // 128 + 1))
    classes = np.where(Stack.suits(sizes, width), classes, -1 - models)
    return [models[classes == size] for size in np.unique(classes)]
