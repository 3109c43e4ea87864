"""`Fitted`: rows with their means, and the residuals and influence that follow."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core import influence
from jaxglm.core.kinds import KINDS
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations, fingerprint
from jaxglm.core.state import Solution
from jaxglm.data.rows import Rows
from jaxglm.diagnostics import checks
from jaxglm.diagnostics.distribution import Distribution
from jaxglm.distributions.likelihood import Likelihood, law_of, require_law
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose

if TYPE_CHECKING:
    import pandas as pd


class Fitted:
    """What a `Fit` and a `Diagnosis` share. It knows nothing of how the means were found.

    Per-row results are computed on first use, and describe one copy of a row that has a frequency.

    Attributes
    ----------
    dispersion
        1 for the Poisson, binomial and negative binomial; otherwise Pearson's statistic over
        `df_resid`.
    deviance
        Infinite if any response lies where the integral of V diverges.
    df_resid
        Observations of positive weight, less the rank.
    """

    def __init__(
        self,
        family: Family,
        rows: Rows | None,
        solution: Solution,
        names: tuple[str, ...],
        *,
        rank: int,
        estimated: str | None = None,
    ) -> None:
        self.family, self.names, self.estimated = family, names, estimated
        self._source, self._solution = rows, solution
        self.n_obs, self.rank = int(solution.n_obs), rank
        self.deviance, self.df_resid = float(solution.deviance), self.n_obs - rank
        pearson = float(solution.pearson) / self.df_resid if self.df_resid else np.nan
        self.dispersion = 1.0 if family.fixed_dispersion else pearson

    @property
    def _rows(self) -> Rows:
        if self._source is None:
            raise InputError("A loaded model has no data. For this, fit it again, or use diagnose.")
        return self._source

    @property
    def pearson_dispersion(self) -> float:
        """Pearson's statistic over `df_resid`, even if the family's dispersion is fixed."""
        squares = self.residuals("pearson")[self.used] ** 2
        return float(self.frequencies[self.used] @ squares) / (self.df_resid or np.nan)

    @property
    def rows(self) -> np.ndarray:
        """The positions of the input rows that per-row results describe."""
        return np.arange(self._rows.count)

    @property
    def y(self) -> np.ndarray:
        """The responses."""
        return self._vectors.y

    @property
    def weights(self) -> np.ndarray:
        """The prior weights."""
        return self._vectors.weights

    @property
    def frequencies(self) -> np.ndarray:
        """How many times each row was observed."""
        return self._vectors.frequencies

    @functools.cached_property
    def linear_predictor(self) -> np.ndarray:
        """eta = X coef + offset."""
        return _frozen(self._map(_eta, self._rows.empty()))

    @functools.cached_property
    def fitted(self) -> np.ndarray:
        """The means mu."""
        return _frozen(self._from_eta("mu"))

    @functools.cached_property
    def working_weights(self) -> np.ndarray:
        """weights / (V(mu) g'(mu) ** 2)."""
        return _frozen(self._from_eta("working_weights"))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the columns that do not come from a factor."""
        return self.names

    def covariate(self, name: str) -> np.ndarray:
        """Return the column of X with this name."""
        index = choose(name, {name: j for j, name in enumerate(self.names)}, "column")
        return self.combine(np.eye(1, len(self.names), index)[0])

    def residuals(
        self, kind: str = "deviance", *, standardized: bool = False, seed: int = 0
    ) -> np.ndarray:
        """Return a residual for each row.

        Parameters
        ----------
        kind
            Any that `jaxglm.residuals` defines, or one of these two. ``"studentized"`` approximates
            the standardized deviance residual of a fit without the row, as R's ``rstudent`` does.
            ``"quantile"`` is Dunn and Smyth's (1996), which is standard normal under the model.
            It needs a distribution, and is randomized where that is discrete.
        standardized
            Divide by the standard deviation, which allows for the dispersion and the leverage.

        Raises
        ------
        InputError
            If the fit shares an array that has since been overwritten.
        """
        choose(kind, dict.fromkeys([*KINDS, "studentized", "quantile"]), "kind of residual")
        if kind == "studentized":
            return self._studentized()
        if kind == "quantile":
            values, used = np.zeros(self._rows.count), self.used
            values[used] = self.distribution(used).normal_scores(self.y[used], seed=seed)
        else:
            values = self._from_eta(kind)
        if not standardized:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = self.residual_variances(kind) * self._room()
            return np.where(self.used, values / np.sqrt(variances), 0)

    def residual_variances(self, kind: str) -> np.ndarray | float:
        """Return the variance of residuals at the true means, to first order."""
        if kind in ("response", "working"):
            return self.dispersion * self._from_eta(f"{kind}_variance")
        return self.dispersion if kind in KINDS else 1.0

    def leverage(self) -> np.ndarray:
        """Return the diagonal of the hat matrix. It is zero for a separated row."""
        return self._leverage.copy()

    def cooks_distance(self) -> np.ndarray:
        """Return r ** 2 h / (rank * dispersion * (1 - h) ** 2), with Pearson residuals r."""
        room, values = self._room(), self._from_eta("pearson")
        with np.errstate(divide="ignore", invalid="ignore"):
            values /= room
            values *= values
            values *= self._leverage
            return np.divide(values, max(self.rank, 1) * self.dispersion, out=values)

    def check(self) -> "pd.DataFrame":
        """Test the model's assumptions, and say how far each fails and what to try.

        The index holds those of ``trend``, ``link``, ``variance``, ``dispersion``, ``zeros`` and
        ``outliers`` that apply. The columns are `effect`, `statistic`, `p_value` and `advice`.
        """
        return checks.check(self)

    @functools.cached_property
    def used(self) -> np.ndarray:
        """Whether each row has weight."""
        return _frozen((self.weights > 0) & (self.frequencies > 0))

    @property
    def ml_dispersion(self) -> float | None:
        """The dispersion of greatest likelihood, which likelihoods and distributions use."""
        return self._likelihood.dispersion if self._likelihood else None

    @property
    def has_distribution(self) -> bool:
        """Whether there are tail probabilities, and so quantile residuals."""
        return bool((law := law_of(self.family)) and law.has_tails and self.ml_dispersion)

    def distribution(self, rows: Any = slice(None)) -> Distribution:
        """Return the fitted distribution of some rows, which must have weight."""
        require_law(self.family)
        if not self.ml_dispersion:
            raise InputError(
                "This fit has no distribution: either it is exact, or weights * y should be a "
                "count and is not whole. Pass counts, or use Pearson residuals."
            )
        mu = np.clip(self.fitted[rows], *self.family.variance.domain)
        return Distribution(
            self.family, mu, dispersion=self.ml_dispersion, weights=self.weights[rows]
        )

    def scores(self) -> np.ndarray:
        """Return the slope in eta of each row's log quasi-likelihood, counting all its copies."""
        return np.multiply(
            self._from_eta("score"), self.frequencies, out=np.zeros(len(self.y)), where=self.used
        )

    def verify(self) -> None:
        """Raise an error if the fit's arrays have been overwritten."""
        self._verify(self._rows.total(fingerprint))

    def total(self, kernel: Callable[..., Any], point: Point, *arguments: Any) -> Any:
        """Sum ``kernel(block, positions, point, *arguments)`` over the rows, if they are intact."""
        hashes, sums = self._rows.total(_checked(kernel), point, *arguments)
        self._verify(hashes)
        return sums

    @functools.cached_property
    def point(self) -> Point:
        """The fit, as row kernels take it."""
        coef, basis = self._rows.padded(self._solution.coef), self._solution.basis
        return Point(self.family, coef, basis.resized(len(coef)), self.dispersion)

    @functools.cached_property
    def _likelihood(self) -> Likelihood | None:
        if law_of(self.family) is None:
            return None
        likelihood = Likelihood.of(self.family, self._vectors, self.deviance)
        return likelihood if likelihood.proper else None

    @functools.cached_property
    def _vectors(self) -> Observations:
        """Checked copies of everything but X, for which there is a column of ones."""
        data, ones = self._rows.arrays, np.broadcast_to(1.0, self._rows.count)
        copies = (v if v is None else _frozen(np.array(v, float)) for v in data[1:])
        vectors = Observations(ones[:, None], *copies)
        self._verify(Rows(vectors).total(fingerprint), ignore="X")
        missing = [name for name in ("weights", "frequencies") if getattr(data, name) is None]
        return vectors._replace(**dict.fromkeys(missing, ones))

    @functools.cached_property
    def _leverage(self) -> np.ndarray:
        eta, h = self._map(_eta_and_leverage, (self._rows.empty(), self._rows.empty()))
        vars(self).setdefault("linear_predictor", _frozen(eta))
        return h

    def _room(self) -> np.ndarray:
        """Return 1 - leverage, or NaN for a row that fits itself."""
        room = 1 - self._leverage
        room[room == 0] = np.nan
        return room

    def _studentized(self) -> np.ndarray:
        room, deviance, pearson = self._room(), *map(self._from_eta, ("deviance", "pearson"))
        scale: Any = self.dispersion
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.family.fixed_dispersion and np.isfinite(self.deviance):
                scale = (self.deviance - deviance**2 / room) / (self.df_resid - 1)
            return np.sign(deviance) * np.sqrt(
                (deviance**2 + (1 - room) * pearson**2 / room) / scale
            )

    def combine(self, coef: np.ndarray) -> np.ndarray:
        """Return X @ coef."""
        return self._map(_product, self._rows.empty(), self._rows.padded(np.asarray(coef)))

    def _map(self, kernel: Callable[..., Any], out: Any, *arguments: Any) -> Any:
        self._verify(self._rows.fill(out, _checked(kernel), self.point, *arguments))
        return out

    def _from_eta(self, quantity: str) -> np.ndarray:
        weights = None if self._rows.arrays.weights is None else self.weights
        points = _Points(self.linear_predictor, self.y, weights)
        return Rows(points).map(_pointwise(quantity), self.family)[1]

    def _verify(self, hashes: Array, ignore: str = "") -> None:
        then = self._solution.fingerprint
        for name, old, new in zip(Observations._fields[:-1], then, hashes, strict=True):
            if old != new and name != ignore:
                raise InputError(
                    f"{name} has been overwritten since the fit, which shares large arrays instead "
                    f"of copying them. Restore it, or fit again passing {name}.copy()."
                )


def _frozen(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False  # Later results are computed from it.
    return values


@functools.cache
def _checked(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return lambda block, positions, *rest: (
        fingerprint(block, positions),
        kernel(block, positions, *rest),
    )


def _eta(block: Observations, positions: Array, point: Point) -> Array:
    return block.linear_predictor(point.coef)


def _eta_and_leverage(block: Observations, positions: Array, point: Point) -> tuple[Array, Array]:
    eta = block.linear_predictor(point.coef)
    return eta, influence.leverage(block, positions, point.family, eta, point.basis)


def _product(block: Observations, positions: Array, point: Point, coef: Array) -> Array:
    return block.X.times(coef)


class _Points(NamedTuple):
    eta: Any
    y: Any
    weights: Any


@functools.cache
def _pointwise(quantity: str) -> Callable[..., Any]:
    def kernel(block: _Points, positions: Array, family: Family) -> tuple[None, Array]:
        # A separated row's working residual has a limit, which infinity would turn into NaN.
        eta = jnp.clip(block.eta, -1e150, 1e150) if quantity == "working" else block.eta
        weights = jnp.where(jnp.isfinite(eta), 1.0 if block.weights is None else block.weights, 0)
        mean, information = family.mean(eta), weights * family.information(eta)
        if quantity in KINDS:
            return None, KINDS[quantity](family, block.y, mean, weights)
        values = {
            "working_weights": jnp.where(weights > 0, information, 0),
            "working_variance": jnp.where(weights > 0, 1 / information, jnp.inf),
            "response_variance": jnp.where(
                weights > 0, family.variance(mean).value / weights, jnp.inf
            ),
            "score": jnp.where(weights > 0, weights * family.score(block.y, eta), 0),
            "mu": mean.value,
        }
        return None, values[quantity]

    return kernel
