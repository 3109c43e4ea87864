"""Refits to resampled or simulated data: the bootstrap, and the residuals behind envelopes."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, final

import jax
import numpy as np

from jaxglm.core.observations import Observations
from jaxglm.data.arrays import as_count
from jaxglm.data.stack import Designs, Stack
from jaxglm.diagnostics.distribution import generator
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model import prediction, wald
from jaxglm.model.clusters import cluster_codes
from jaxglm.model.driver import Optimum
from jaxglm.model.estimates import Estimates
from jaxglm.model.estimators import Settings
from jaxglm.model.many import optima
from jaxglm.model.progress import progress_bar
from jaxglm.model.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

_MAX_COPIES = 10**8
_VALUES = 2**22  # In the resamples that are held at one time.


@final
class Bootstrap:
    """The coefficients of refits to resampled data, from `Fit.bootstrap`.

    Attributes
    ----------
    coef
        Shape (n, p). Infinite where a resample is separated, and NaN where it does not determine a
        coefficient or has no fit. Intervals count the first kind, and leave out the second.
    estimate
        The coefficients of the fit itself.
    """

    def __init__(self, coef: np.ndarray, estimate: np.ndarray, names: tuple[str, ...]) -> None:
        self.coef, self.estimate, self.names = coef, estimate, names

    def __repr__(self) -> str:
        return f"<Bootstrap of {len(self.coef):,} refits and {len(self.names)} columns>"

    @property
    def se(self) -> np.ndarray:
        """Each coefficient's standard deviation, which is infinite if any of its values is."""
        se = np.ma.masked_invalid(self.coef).std(axis=0, ddof=1).filled(np.nan)
        return np.where(np.isinf(self.coef).any(axis=0), np.inf, se)

    def confint(self, level: float = 0.95, method: str = "percentile") -> np.ndarray:
        """Return limits of shape (p, 2). ``"basic"`` reflects percentiles about the estimate."""
        basic = choose(method, {"percentile": False, "basic": True}, "method")
        tail = wald.upper_tail(level)
        ordered, counts = np.sort(self.coef, axis=0), (~np.isnan(self.coef)).sum(axis=0)
        # Order statistics need no interpolation, which infinities would spoil.
        ranks = np.maximum(np.floor(tail * (counts + 1) + 1e-9).astype(int), 1)
        limits = np.take_along_axis(ordered, np.array([ranks - 1, counts - ranks]), 0).T
        with np.errstate(invalid="ignore"):
            return 2 * self.estimate[:, None] - limits[:, ::-1] if basic else limits

    def table(self, level: float = 0.95, method: str = "percentile") -> "pd.DataFrame":
        """Return `coef`, `se`, `lower`, `upper`, and how many refits gave a `finite` value."""
        lower, upper = self.confint(level, method).T
        columns = {"coef": self.estimate, "se": self.se, "lower": lower, "upper": upper}
        return wald.frame(
            columns | {"finite": np.isfinite(self.coef).sum(axis=0)}, list(self.names)
        )


def bootstrap(fit: Estimates, n: int, kind: str, cluster: Any, seed: int) -> Bootstrap:
    kinds = {"cases": False, "clusters": False, "parametric": True}
    parametric = choose(kind, kinds, "kind of bootstrap")
    if cluster is None if kind == "clusters" else parametric and cluster is not None:
        raise InputError("cluster= goes with a bootstrap of clusters, which needs it.")
    rng, coef = generator(seed, b"bootstrap"), np.full((as_count(n, "n"), len(fit.names)), np.nan)
    data = _intact(fit)
    rows, draw = _simulation(fit, rng) if parametric else _cases(fit, cluster, rng)
    # Where a resample lacks a level, the other coefficients of its factor change their meaning.
    # Predicting each as a row makes NaN of those.
    identity = np.eye(len(fit.names))
    refits = _refits(data, fit.refitted_family, fit.settings, rows, draw, n, fit.aliased)
    for models, found in refits:
        coef[models] = prediction.linear(_Refit(found, fit.schema, fit.settings, None), identity)[0]
    return Bootstrap(np.where(fit.aliased, np.nan, coef), fit.coef, fit.names)


def simulated_residuals(
    fit: Fitted, family: Family, settings: Settings, kind: str, n: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if as_count(n, "simulations") < 19:
        raise InputError(f"A 95% envelope needs at least 19 simulations, not {n}.")
    rng, data = generator(seed, b"envelope"), _intact(fit)
    rows, draw = _simulation(fit, rng)
    for _, found in _refits(data, family, settings, rows, draw, n, False):
        schema = Schema.of_arrays([], found.rows.columns, None, {})
        refit = _Refit(found, schema, settings, family.unknown)
        if np.any(refit.has_distribution):
            values = refit.residuals(kind, seed=int(rng.integers(2**62)))
            yield rows, np.atleast_2d(values)[np.ravel(refit.has_distribution)]


@final
class _Refit(Estimates):
    def _seeds(self, seed: int) -> np.ndarray:
        return seed + np.arange(*self.shape or [1])


_Draw = Callable[[int], dict[str, Any]]  # The arrays that differ, for so many resamples.


def _cases(fit: Estimates, cluster: Any, rng: np.random.Generator) -> tuple[np.ndarray, _Draw]:
    rows = np.flatnonzero(fit.used)
    copies = fit.frequencies[rows]
    if cluster is not None:
        labels, codes = np.unique(cluster_codes(fit, cluster)[rows], return_inverse=True)
        if len(labels) < 2:
            raise InputError("A bootstrap of clusters needs at least two.")
        once = np.ones(len(labels))
        return rows, lambda k: {"frequencies": _counts(rng, once, k)[:, codes] * copies}
    return rows, lambda k: {"frequencies": _counts(rng, copies, k)}


def _counts(rng: np.random.Generator, copies: np.ndarray, resamples: int) -> np.ndarray:
    """Return how often each row comes up, when all their copies are drawn with replacement."""
    if (copies > 1).any():
        return rng.multinomial(int(copies.sum()), copies / copies.sum(), resamples)
    size = len(copies)  # This way is ten times as fast.
    picks = rng.integers(size, size=(resamples, size)) + size * np.arange(resamples)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)


def _simulation(fit: Fitted, rng: np.random.Generator) -> tuple[np.ndarray, _Draw]:
    """Each copy of a row gets a response of its own."""
    if fit.n_obs > max(_MAX_COPIES, len(fit.y)):
        raise InputError(
            f"The frequencies add up to {fit.n_obs:,}, and a simulation takes {_MAX_COPIES:,}."
        )
    rows = np.repeat(np.arange(len(fit.y)), fit.used * fit.frequencies.astype(int))
    law = fit.distribution(rows, fit.inflation)
    return rows, lambda k: {"y": law.sample(k, seed=int(rng.integers(2**62))), "frequencies": None}


def _intact(fit: Fitted) -> Observations:
    """Call it first, since it refuses a stream."""
    fit.verify()
    return fit.observations._replace(limit=None)


def _refits(
    data: Observations,
    family: Family,
    settings: Settings,
    rows: np.ndarray,
    draw: _Draw,
    n: int,
    excluded: Any,
) -> Iterator[tuple[Any, Optimum]]:
    X = data.X if np.array_equal(rows, np.arange(len(data.X))) else data.X[rows]
    data = jax.tree.map(lambda values: values[None, rows], data._replace(X=None))
    data = data._replace(X=Designs(X))
    step = max(_VALUES // len(rows), 1)
    with progress_bar(settings.progress, "refits", n) as bar:
        for first in range(0, n, step):
            size = min(step, n - first)
            stack = Stack(data._replace(**draw(size)), size)
            for models, found in optima(stack, family, settings, excluded=excluded):
                yield first + models, found
                bar.update(np.size(models))
