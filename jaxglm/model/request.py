"""What is asked of a fit apart from its data, and the last steps to a `Fit`."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.data import arrays
from jaxglm.data.dataset import Dataset
from jaxglm.data.site import Site
from jaxglm.errors import InputError, SeparationWarning
from jaxglm.families import Family
from jaxglm.families.catalog import as_family
from jaxglm.families.options import choose
from jaxglm.model.estimators import Settings, estimate
from jaxglm.model.result import Fit
from jaxglm.model.schema import Schema
from jaxglm.model.summary import describe_separation


class Request(NamedTuple):
    family: Family
    settings: Settings
    start: Any
    site: Site

    @classmethod
    def of(
        cls, family: Any, method: str, start: Any, max_iter: int, progress: bool | None, site: Site
    ) -> "Request":
        return site.checked(
            lambda: cls(as_family(family), as_settings(method, max_iter, progress), start, site)
        )

    def joined(self, rows: Dataset, extent: int) -> Dataset:
        """Join this host's rows to any others. `extent` counts its incomplete rows too."""
        if not self.site.hosts:
            return rows
        method, max_iter, _ = self.settings
        start = np.ravel(self.start).tolist()
        return self.site.join(rows, extent, f"{self.family!r}, {method=}, {max_iter=}, {start=}")

    def fit(self, rows: Dataset, schema: Schema, selection: Any = None, stacklevel: int = 3) -> Fit:
        optimum = estimate(rows, self.family, self.settings, as_start(self.start, rows.columns))
        model = Fit(optimum, schema, self.settings, self.family.unknown, selection)
        if self.site.hosts:  # So that one host can then print or save the model without the others.
            _ = model.null_deviance, model.loglik, model.ml_dispersion
        if model.status == "separation":
            warnings.warn(describe_separation(model), SeparationWarning, stacklevel=stacklevel)
        return model


def caller_names() -> Mapping[str, Any]:
    """Return the variables of whoever called the function that calls this."""
    caller = sys._getframe(2)
    return ChainMap(caller.f_locals, caller.f_globals)


def as_settings(method: str, max_iter: int, progress: bool | None) -> Settings:
    choose(method, dict.fromkeys(["ml", "firth"]), "method")
    steps = min(arrays.as_count(max_iter, "max_iter"), 2**53)  # A `Parcel` would round more.
    return Settings(method, steps, progress)


def as_start(start: ArrayLike | None, columns: int, models: int = 1) -> np.ndarray | float:
    if start is None:
        return np.nan
    coef = arrays.as_numbers(start, "start")
    if coef.shape != (columns,) and (models == 1 or coef.shape != (models, columns)):
        raise InputError(
            f"start needs a value for each of X's {columns} columns, but has shape {coef.shape}."
        )
    # Another fit's coefficients will do, even if some are aliased or infinite.
    return np.where(np.isfinite(coef), coef, 0)
