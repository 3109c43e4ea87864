"""`Fitted`: rows with their means, and the residuals and influence that follow."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from jaxglm.core import moments
from jaxglm.core.kinds import KINDS
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations, fingerprint
from jaxglm.core.state import Solution
from jaxglm.data.arrays import as_column, as_count
from jaxglm.data.source import Source, across, plain, without_design
from jaxglm.diagnostics import checks, kernels
from jaxglm.diagnostics.distribution import Distribution, NegativeBinomials, uniforms
from jaxglm.diagnostics.pointwise import inverse_link
from jaxglm.distributions.likelihood import Likelihood, is_proper, law_of, require_law
from jaxglm.errors import InputError, NoAnswer
from jaxglm.families import Family
from jaxglm.families.options import choose

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_BY_ROW = ("linear_predictor", "fitted", "working_weights", "used", "_vectors", "_leverage")


class Fitted:
    """What a `Fit` and a `Diagnosis` share. It knows nothing of how the means were found.

    Per-row results are computed on first use, and describe one copy of a row that has a frequency.
    If the rows are those of many models, every result has a leading axis for them.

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
        rows: Source | None,
        solution: Solution,
        names: tuple[str, ...],
        *,
        rank: Any,
        estimated: str | None = None,
    ) -> None:
        self.family, self.names, self.estimated = family, names, estimated
        self._source, self._solution, self.shape = rows, solution, np.shape(solution.deviance)
        self.n_obs, self.rank = plain(np.asarray(solution.n_obs, int)), plain(rank)
        self.deviance, self.df_resid = plain(solution.deviance), self.n_obs - self.rank
        fixed = family.fixed_dispersion
        self.dispersion = plain(np.ones(self.shape)) if fixed else self._per_df(solution.pearson)
        self._whole: Self | None = None

    @property
    def _rows(self) -> Source:
        if self._source is None:
            raise InputError("A loaded model has no data. For this, fit it again, or use diagnose.")
        return self._source

    @property
    def observations(self) -> Observations:
        """The arrays that were fitted, as they are stored."""
        return self._rows.whole()

    @functools.cached_property
    def pearson_dispersion(self) -> Any:
        """Pearson's statistic over `df_resid`, even if the family's dispersion is fixed."""
        return self._per_df(self.total(moments.pearson, self.point))

    @property
    def rows(self) -> np.ndarray:
        """The positions of the input rows that per-row results describe."""
        return self._rows.numbers()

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
        return _frozen(self.map(kernels.linear_predictor, self._rows.empty()))

    @functools.cached_property
    def fitted(self) -> np.ndarray:
        """The means mu."""
        return _frozen(inverse_link(self.family, self.linear_predictor))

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

    def own_part(self, values: Any, name: str) -> np.ndarray:
        """Check a value for each row of the whole fit, and return those for this piece."""
        whole = self._whole or self
        return as_column(values, name, whole._rows.count, finite=False)[self._span]

    @property
    def _span(self) -> slice:
        return self._rows.span if self._whole else slice(None)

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
        values = self._quantile_residuals(seed) if kind == "quantile" else self._from_eta(kind)
        if not standardized:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = self.residual_variances(kind) * self._room()
            return np.where(self.used, values / np.sqrt(variances), 0)

    def residual_variances(self, kind: str) -> np.ndarray:
        """Return the variance of residuals at the true means, to first order."""
        if kind in ("response", "working"):
            return across(self.dispersion) * self._from_eta(f"{kind}_variance")
        return across(self.dispersion if kind in KINDS else 1.0)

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
            return np.divide(values, across(np.maximum(self.rank, 1) * self.dispersion), out=values)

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

    @functools.cached_property
    def ml_dispersion(self) -> Any:
        """The dispersion of greatest likelihood, which likelihoods and distributions use."""
        if self._whole:
            return self._whole.ml_dispersion
        if not ((law := law_of(self.family)) and law.discrete):
            return self._if_proper("dispersion")
        # This spares the likelihood's factorials.
        proper = self.reduce(
            lambda part: is_proper(law, part._vectors), np.logical_and, design=False
        )
        return plain(np.where(proper, 1.0, np.nan)) if proper.any() else None

    @property
    def has_distribution(self) -> Any:
        """Whether there are tail probabilities, and so quantile residuals."""
        known = (law := law_of(self.family)) and law.has_tails and self.ml_dispersion is not None
        return plain(np.greater(self.ml_dispersion if known else np.zeros(self.shape), 0))

    def distribution(self, rows: Any = ..., inflation: Any = 1) -> Distribution:
        """Return the fitted distribution of some rows, which must have weight."""
        require_law(self.family)
        if not np.any(self.ml_dispersion):
            raise NoAnswer(
                "This fit has no distribution: either it is exact, or weights * y should be a "
                "count and is not whole. Pass counts, or use Pearson residuals."
            )

        def of_rows(value: Any) -> np.ndarray:
            return np.broadcast_to(across(value), self.y.shape)[rows]

        mu, weights = np.clip(self.fitted[rows], *self.family.variance.domain), self.weights[rows]
        if self.family.shape:
            return NegativeBinomials(of_rows(self.family.parameters["theta"]), mu, weights)
        dispersion = of_rows(self.ml_dispersion * inflation)
        return Distribution(self.family, mu, dispersion=dispersion, weights=weights)

    @property
    def inflation(self) -> Any:
        """The factor that rids `ml_dispersion` of most of its bias."""
        return 1 if self.family.fixed_dispersion else self._per_df(self.n_obs)

    def simulate(self, n: int = 1, *, seed: int = 0) -> np.ndarray:
        """Draw `n` sets of responses from the fit, one a row. NaN where there is no weight."""
        shape, seed = (as_count(n, "n"), *self.y.shape), np.min(self._seeds(seed))
        require_law(self.family)
        dispersion = across(np.array(self.ml_dispersion, float))
        exact, random = self.used & (dispersion == 0), self.used & (dispersion > 0)
        if random.all():
            return np.moveaxis(self.distribution().sample(n, seed=seed), 0, -2)
        draws = np.full(shape, np.nan)
        draws[:, exact] = self.fitted[exact]
        if random.any() or not exact.any():
            draws[:, random] = self.distribution(random).sample(n, seed=seed)
        return np.moveaxis(draws, 0, -2)

    def simulated_residuals(self, kind: str, n: int, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield rows, and their residuals in each of some refits to `n` simulated responses."""
        raise NotImplementedError

    def scores(self) -> np.ndarray:
        """Return the slope in eta of each row's log quasi-likelihood, counting all its copies."""
        return np.multiply(
            self._from_eta("score"), self.frequencies, out=np.zeros(self.y.shape), where=self.used
        )

    def verify(self, *, design: bool = True) -> None:
        """Raise an error if the fit's arrays, with X or without it, have been overwritten."""
        if not self._guarded:
            return
        if design:
            return self._verify(self._rows.total(fingerprint))
        hashes = self._rows.like(without_design(self._rows)).total(fingerprint)
        return self._verify(np.where(np.arange(5) > 0, hashes, self._solution.fingerprint))

    def total(self, kernel: Callable[..., Any], point: Point, *arguments: Any) -> Any:
        """Sum ``kernel(block, positions, point, *arguments)`` over the rows, if they are intact."""
        hashes, sums = self._rows.total(kernels.checked(kernel, self._guarded), point, *arguments)
        self._verify(hashes)
        return sums

    def reduce(
        self, function: Callable[[Self], T], merge: Callable[[T, T], T], *, design: bool = True
    ) -> T:
        """Merge a function's results for the same model on each piece of its rows."""

        def apply(piece: Source) -> T:
            if piece is self._rows:
                return function(self)
            part = copy.copy(self)
            for name in _BY_ROW:
                vars(part).pop(name, None)
            part._source, part._whole = piece, self
            return function(part)

        if self._guarded and next(self._rows.pieces()) is not self._rows:
            self.verify(design=design)  # A piece cannot.
        return self._rows.reduce(apply, merge)

    @functools.cached_property
    def point(self) -> Point:
        """The fit, as row kernels take it."""
        coef, basis = self._rows.padded(self._solution.coef), self._solution.basis
        return Point(self.family, coef, basis.resized(coef.shape[-1]), self.dispersion)

    @functools.cached_property
    def _likelihood(self) -> Likelihood | None:
        if law_of(self.family) is None:
            return None
        self.verify(design=False)
        likelihood = Likelihood.of(self.family, self._rows, self.deviance)
        return likelihood if np.any(likelihood.proper) else None

    def _if_proper(self, field: str) -> Any:
        found = self._likelihood
        return found and plain(np.where(found.proper, getattr(found, field), np.nan))

    def _per_df(self, total: Any) -> Any:
        return plain(total / np.where(self.df_resid, self.df_resid, np.nan))

    @functools.cached_property
    def _vectors(self) -> Observations:
        """Checked copies of everything but X."""
        self.verify(design=False)
        vectors = self._rows.vectors()
        ones = np.broadcast_to(1.0, vectors.y.shape)
        filled = (
            ones if values is None else _frozen(np.array(values, float)) for values in vectors[1:4]
        )
        return Observations(None, *filled)

    def _quantile_residuals(self, seed: int) -> np.ndarray:
        rows = self.used & across(self.has_distribution)
        law, values = self.distribution(rows), np.where(self.used, np.nan, 0)
        counts = zip(np.ravel(self._seeds(seed)), np.ravel(rows.sum(axis=-1)), strict=True)
        values[rows] = law._scores_at(self.y[rows], np.concatenate([uniforms(*c) for c in counts]))
        return values

    def _seeds(self, seed: int) -> Any:
        return seed + (self._span.start or 0)

    @functools.cached_property
    def _leverage(self) -> np.ndarray:
        eta, h = self.map(kernels.eta_and_leverage, (self._rows.empty(), self._rows.empty()))
        vars(self).setdefault("linear_predictor", _frozen(eta))
        return h

    def _room(self) -> np.ndarray:
        """Return 1 - leverage, or NaN for a row that fits itself."""
        room = 1 - self._leverage
        room[room == 0] = np.nan
        return room

    def _studentized(self) -> np.ndarray:
        room, deviance, pearson = self._room(), *map(self._from_eta, ("deviance", "pearson"))
        scale, total = across(self.dispersion), across(self.deviance)
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.family.fixed_dispersion:
                without = (total - deviance**2 / room) / across(self.df_resid - 1)
                scale = np.where(np.isfinite(total), without, scale)
            return np.sign(deviance) * np.sqrt(
                (deviance**2 + (1 - room) * pearson**2 / room) / scale
            )

    def combine(self, coef: np.ndarray) -> np.ndarray:
        """Return X @ coef."""
        return self.map(kernels.product, self._rows.empty(), self._rows.padded(np.asarray(coef)))

    def map(self, kernel: Callable[..., Any], out: Any, *arguments: Any) -> Any:
        """Fill `out` with a kernel's values for each row. See `total`."""
        self._verify(
            self._rows.fill(out, kernels.checked(kernel, self._guarded), self.point, *arguments)
        )
        return out

    def _from_eta(self, quantity: str) -> np.ndarray:
        weights = self.weights if any(self.weights.strides) else None
        points = kernels.Points(self.linear_predictor, self.y, weights)
        return self._rows.like(points).map(kernels.pointwise(quantity), self.family)[1]

    @property
    def _guarded(self) -> bool:
        return self._rows.exposed and self._solution.fingerprint is not None and not self._whole

    def _verify(self, hashes: Any) -> None:
        if self._guarded and (changed := np.nonzero(hashes != self._solution.fingerprint)[-1]).size:
            name = Observations._fields[changed[0]]
            raise InputError(
                f"{name} has been overwritten since the fit, which shares large arrays instead "
                f"of copying them. Restore it, or fit again passing {name}.copy()."
            )


def _frozen(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False  # Later results are computed from it.
    return values
