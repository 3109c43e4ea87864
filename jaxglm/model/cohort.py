"""Models that share a stack and a schema, and the `Batch` or `Fit` of some of them."""

from typing import Any, NamedTuple, final

import jax
import numpy as np

from jaxglm.data.rows import Rows
from jaxglm.data.stack import Stack
from jaxglm.model.driver import Optimum
from jaxglm.model.estimates import Estimates
from jaxglm.model.estimators import Settings
from jaxglm.model.many import take
from jaxglm.model.result import Fit
from jaxglm.model.schema import Schema


class Cohort(NamedTuple):
    """Every array here has a leading axis for the stack's models.

    Attributes
    ----------
    models
        Their places among all the models.
    present
        Which of the stack's rows are a model's own. The others fill it out, and have no weight.
    selection
        For a formula, the table, with the place in it of each of the stack's rows.
    responses, sizes
        For a formula, each model's left side, and its number of rows before any were dropped.
    """

    models: np.ndarray
    stack: Stack
    schema: Schema
    present: np.ndarray
    selection: Any = None
    responses: Any = None
    sizes: Any = None

    def selection_of(self, members: Any) -> Any:
        return self.selection and self.selection._replace(rows=self.selection.rows[members])

    def restate(self, member: int, error: Exception) -> Exception:
        """Give an error about one model the names and row numbers of the user's table."""
        if not self.selection:
            return error
        exposure = self.schema.roles.get("exposure")
        names = {"y": self.responses[member]} | ({"offset": f"log({exposure})"} if exposure else {})
        try:
            with self.selection_of(member).restating(**names):
                raise error
        except Exception as restated:
            return restated.with_traceback(None)


@final
class Batch(Estimates):
    """Some members of a cohort with their optimum. If `members` is one number, there is no axis."""

    def __init__(
        self,
        cohort: Cohort,
        members: Any,
        optimum: Optimum,
        settings: Settings,
        estimated: str | None,
    ) -> None:
        super().__init__(optimum, cohort.schema, settings, estimated, cohort.selection_of(members))
        self.cohort, self.members, self.models = cohort, members, cohort.models[members]

    def fit(self, member: int) -> Fit:
        """Return one model on its own rows alone, copying them if they lie among others."""
        self.verify()
        (rows, family, solution, separation), cohort = self.optimum, self.cohort
        if self.shape:
            place = int(np.searchsorted(self.members, member))
            data, family, solution = rows.one(place), family.take(place), take(solution, place)
        else:
            data = rows.arrays
        present, schema = cohort.present[member], self.schema
        selection = cohort.selection_of(member)
        if self.shape or not present.all():
            data = jax.tree.map(lambda values: values[present], data)
            rows = Rows(data._replace(limit=None))
            rows = rows if data.limit is None else rows.with_limits(lambda _: data.limit)
            solution = solution._replace(fingerprint=None)
        if selection:
            selection = selection._replace(rows=selection.rows[present])
            formula = f"{cohort.responses[member]} ~{str(schema.formula).partition('~')[2]}"
            schema = schema._replace(
                formula=formula, dropped=int(cohort.sizes[member]) - rows.count
            )
        optimum = Optimum(rows, family, solution, separation)
        return Fit(optimum, schema, self.settings, self.estimated, selection)

    def _seeds(self, seed: int) -> Any:
        return seed + self.models  # Shared random numbers would correlate the models' residuals.
