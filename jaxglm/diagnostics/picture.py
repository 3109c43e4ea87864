"""The numbers behind the residual plot, gathered a piece of the rows at a time."""

from typing import Any, NamedTuple

import numpy as np

from jaxglm.data import arrays
from jaxglm.diagnostics.cloud import Cloud
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.diagnostics.pointwise import information_scale, link_scale
from jaxglm.diagnostics.smoothing import Bins
from jaxglm.families import Family, Poisson, QuasiPoisson

MEANS = ("scale", "mu", "linear_predictor")
# These do not have mean zero under the model, so the smooth is of Pearson residuals instead.
OFF_CENTRE = ("deviance", "anscombe", "studentized")


class Request(NamedTuple):
    """`against` is one of `MEANS`, "row", a covariate's name, or a value for each row."""

    kind: str
    against: Any
    labels: int = 0

    @property
    def by_mean(self) -> bool:
        return isinstance(self.against, str) and self.against in MEANS

    @property
    def name(self) -> str:
        if isinstance(self.against, str):
            return "Row" if self.against == "row" else self.against
        return str(getattr(self.against, "name", None) or "Covariate")

    def as_counts(self, family: Family) -> bool:
        """Whether rates become expected counts, which makes their weights equal."""
        scaled = self.by_mean and self.against != "linear_predictor"
        counts = isinstance(family, Poisson | QuasiPoisson)
        return scaled and counts and self.kind not in ("response", "working")

    def means(self, fit: Fitted, rows: Any) -> np.ndarray:
        mu = np.clip(fit.fitted[rows], *fit.family.variance.domain)
        return mu * fit.weights[rows] if self.as_counts(fit.family) else mu

    def places(self, fit: Fitted, rows: Any) -> tuple[np.ndarray, Any]:
        """Return x for some rows that have weight, and the levels that it numbers, if any."""
        if self.by_mean and self.against == "linear_predictor":
            return fit.linear_predictor[rows], None
        if self.by_mean:
            return place(fit.family, self.against, self.means(fit, rows)), None
        if isinstance(self.against, str):
            x: Any = fit.rows if self.against == "row" else fit.covariate(self.against)
        else:
            x = fit.own_part(self.against, self.name)
        return as_places(x, self.name, rows)


class Picture(NamedTuple):
    """The cloud's values are x, the residual, y, mu and the row. `ranges` is explained by `of`."""

    cloud: Cloud
    bins: Bins
    ranges: np.ndarray
    levels: Any

    @classmethod
    def of(cls, fit: Fitted, request: Request) -> "Picture":
        """The two rows of `ranges` hold the least and greatest variance, and weight."""

        def merge(a: Picture, b: Picture) -> Picture:
            both = np.hstack([a.ranges, b.ranges])
            ranges = np.column_stack([both.min(axis=1), both.max(axis=1)])
            return cls(
                a.cloud.merge(b.cloud, request.labels), a.bins.merge(b.bins), ranges, a.levels
            )

        return fit.reduce(lambda part: _of_piece(part, request), merge)


def _of_piece(fit: Fitted, request: Request) -> Any:
    if not fit.used.any():
        return None
    kind, used = request.kind, slice(None) if fit.used.all() else fit.used
    (x, levels), values = request.places(fit, used), fit.residuals(kind)[used]
    variances, weights = select(fit.residual_variances(kind), used), select(fit.weights, used)
    y = fit.y[used]
    if request.as_counts(fit.family) and np.any(weights != 1):
        y = (y * weights).round(9)
    cloud = Cloud.of(x, values, y, request.means(fit, used), fit.rows[used], keep=request.labels)
    if kind in OFF_CENTRE:
        values = fit.residuals("pearson")[used]
        values /= np.sqrt(fit.dispersion) if kind == "studentized" else 1
    finite = np.nan_to_num(variances, posinf=0)
    bins = Bins.of(x, values, variances=finite, frequencies=select(fit.frequencies, used))
    return Picture(
        cloud, bins, np.array([[np.min(v), np.max(v)] for v in (variances, weights)]), levels
    )


def envelope(fit: Fitted, request: Request, simulations: int, seed: int) -> Bins:
    """Return the bins of the residuals of refits to simulated responses, at the fit's own x."""
    kind = "pearson" if request.kind in OFF_CENTRE else request.kind
    scale = np.sqrt(fit.dispersion) if request.kind == "studentized" else 1
    parts = [
        Bins.of(request.places(fit, rows)[0], values / scale)
        for rows, values in fit.simulated_residuals(kind, simulations, seed)
    ]
    return parts[0]._replace(sums=np.vstack([parts[0].sums[:4], *(p.sums[4:] for p in parts)]))


def as_places(x: Any, name: str, rows: Any) -> tuple[np.ndarray, Any]:
    if (levels := getattr(x, "categories", None)) is not None:
        x = np.where(x.codes < 0, np.nan, x.codes)
    x = arrays.as_numbers(x, name)[rows].astype(float)
    arrays.check_finite(x, name)
    return x, levels


def select(values: Any, rows: Any) -> Any:
    """Take some rows' values, or just one if the array repeats it."""
    return values[0] if len(values) == 1 or not any(values.strides) else values[rows]


def place(family: Family, against: str, mu: np.ndarray) -> np.ndarray:
    scales = {"scale": information_scale, "linear_predictor": link_scale}
    return scales[against](family, mu) if against in scales else mu
