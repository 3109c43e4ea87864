"""Reading the rows that a model is to predict, as it read those that it was fitted to."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxglm.data import arrays
from jaxglm.errors import InputError
from jaxglm.model.schema import Schema

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates


class NewRows(NamedTuple):
    """The design of the complete rows, and where those are among all `size`."""

    X: Any
    offset: Any
    weights: Any
    rows: Any
    size: int

    def spread(self, values: np.ndarray) -> np.ndarray:
        if values.shape[-1] == self.size:
            return values
        result = np.full((*values.shape[:-1], self.size), np.nan)
        result[..., self.rows] = values
        return result


def count_rows(schema: Schema, data: Any) -> int:
    if schema.encoder is None:
        return 1 if np.ndim(data) == 1 and len(schema.names) > 1 else len(data)
    from jaxglm.formulas.table import Table

    return Table(data).count


def read_rows(fit: "Estimates", data: Any, given: dict[str, Any]) -> NewRows:
    schema = fit.schema
    for role in ("offset", "exposure"):
        if role in schema.roles and given[role] is None and schema.roles[role] is None:
            raise InputError(
                f"The model was fitted with an {role}, so predictions need one. Pass {role}=."
            )
    if schema.encoder is None:
        return _read_arrays(fit, data, given)
    from jaxglm.formulas.frame import Selection
    from jaxglm.formulas.table import Table

    table = Table(data)
    for role in [role for role, value in given.items() if value is None]:
        name = schema.roles.get(role)
        if name and name not in table.names and role != "weights":
            raise InputError(
                f"The model was fitted with the {role} {name!r}. Add that column, or pass {role}=."
            )
        given[role] = name if name in table.names else None
    selection = Selection.of(table, schema.encoder.column_names, given)
    if not selection.size:
        return NewRows(np.empty((0, len(fit.names))), None, None, selection.rows, table.count)
    with selection.restating():
        X = schema.encoder.design(selection.columns, selection.size)
        offset = arrays.total_offset(
            selection.numbers("offset"), selection.numbers("exposure"), fit.family
        )
    return NewRows(X, offset, selection.numbers("weights"), selection.rows, table.count)


def _read_arrays(fit: "Estimates", data: Any, given: dict[str, Any]) -> NewRows:
    names, width, X = list(fit.names), len(fit.names), arrays.as_matrix(data)
    if (found := arrays.column_names(data) or names) != names:
        if sorted(found) == sorted(names):
            X = X[:, [found.index(name) for name in names]]
        elif set(found) & set(names):
            raise InputError(f"The model was fitted to the columns {names}, but these are {found}.")
    X = X.T if np.ndim(data) == 1 and width > 1 else X
    if X.shape[1] != width:
        raise InputError(f"The model has {width} columns, but the new rows have shape {X.shape}.")
    extras = {role: arrays.as_column(v, role, len(X), finite=False) for role, v in given.items()}
    offset = arrays.total_offset(extras["offset"], extras["exposure"], fit.family)
    return NewRows(X, offset, extras.get("weights"), slice(None), len(X))
