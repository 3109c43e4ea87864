"""`Fit`: a fitted model."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core.observations import Observations, fingerprint
from jaxglm.core.residuals import KINDS
from jaxglm.core.solver import Status
from jaxglm.data.arrays import as_count
from jaxglm.data.rows import Rows
from jaxglm.diagnostics import Distribution
from jaxglm.distributions.likelihood import Likelihood, law_of
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model.driver import Optimum
from jaxglm.model.estimators import Settings
from jaxglm.model.null import null_deviance
from jaxglm.model.summary import Summary, summarize

if TYPE_CHECKING:
    import pandas as pd


class Fit:
    """A fitted model, as returned by `fit`. What the fit did not need is computed on first use.

    Attributes
    ----------
    coef, se
        Estimates and their standard errors, from the expected information. NaN where aliased.
    names
        A name for each column.
    aliased
        Whether each column was dropped, as a combination of earlier ones.
    dispersion
        1 for the Poisson, binomial and negative binomial; otherwise Pearson's statistic over
        `df_resid`.
    deviance
        Infinite if any response lies where the integral of V diverges.
    df_resid, df_null
        Observations of positive weight, less the rank or less the intercept.
    status
        ``"converged"``; ``"boundary"`` if a mean lies on the edge of its range; or
        ``"separation"`` if the fit is a limit in which some coefficients are infinite.
    separated
        Whether each coefficient diverges. It is then infinite, or NaN if the data leave its sign
        open, and its standard error is NaN.
    family
        The family, with any estimated theta or power filled in.
    """

    def __init__(
        self,
        optimum: Optimum,
        family: Family,
        settings: Settings,
        names: tuple[str, ...],
        *,
        has_intercept: bool,
    ) -> None:
        self._rows, self.family, solution, separation = optimum
        self._solution, self._settings, self._has_intercept = solution, settings, has_intercept
        self._estimated, self.method, self.names = family.unknown, settings.method, names
        self.status = (
            Status.SEPARATION if separation else Status(int(solution.status))
        ).name.lower()
        self.n_iter = int(solution.n_iter)
        self.aliased = np.array((separation or solution.basis).aliased)
        limits = separation.limits(np.eye(len(names))) if separation else np.zeros(len(names))
        self.separated = limits != 0
        self.coef = np.where(self.aliased, np.nan, solution.coef + limits)
        self.deviance = float(solution.deviance)
        self.df_resid = int(solution.n_obs) - int(np.count_nonzero(~self.aliased))
        self.df_null = int(solution.n_obs) - has_intercept
        pearson = float(solution.pearson) / self.df_resid if self.df_resid else np.nan
        self.dispersion = 1.0 if family.fixed_dispersion else pearson
        variances = self.dispersion * (solution.basis.kept**2).sum(axis=1)
        self.se = np.where(np.isfinite(self.coef), np.sqrt(variances), np.nan)

    def __repr__(self) -> str:
        return (
            f"<Fit of {self.family!r} to {self._rows.count:,} rows and {len(self.names)} columns>"
        )

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta, or None for other families."""
        return self.family.parameters.get("theta")

    @property
    def theta_se(self) -> float | None:
        """From the observed information at fixed `coef`. NaN at infinity; None if not estimated."""
        if not (theta := self._solution.theta):
            return None
        return float(theta.alpha**-2 / np.sqrt(theta.information)) if theta.alpha else np.nan

    @property
    def power(self) -> float | None:
        """The Tweedie power, or None for other families."""
        return self.family.parameters.get("power")

    @property
    def statistic(self) -> np.ndarray:
        """coef / se."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.se

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided: normal if the dispersion is fixed, otherwise t on `df_resid` degrees."""
        from scipy import special

        tail = -np.abs(self.statistic)
        fixed = self.family.fixed_dispersion
        return 2 * (special.ndtr(tail) if fixed else special.stdtr(self.df_resid, tail))

    @functools.cached_property
    def null_deviance(self) -> float:
        """The deviance of the offset with an intercept, or of the offset alone if X has none."""
        return null_deviance(self._null_rows(), self.family, self._settings, self._has_intercept)

    def _null_rows(self) -> Rows:
        """Return the data with a column of ones for X, having checked that they are unchanged."""
        X = np.broadcast_to(1.0, (self._rows.count, 1))
        rows = Rows(self._rows.arrays._replace(X=X, limit=None))
        self._verify(rows.total(fingerprint), ignore=("X", "limit"))
        return rows

    @functools.cached_property
    def _likelihood(self) -> Likelihood | None:
        if law_of(self.family) is None:
            return None
        likelihood = Likelihood.of(self.family, self._null_rows().arrays, self.deviance)
        return likelihood if likelihood.proper else None

    @property
    def loglik(self) -> float | None:
        """The log likelihood, at `ml_dispersion`.

        None for a quasi family, and for a discrete one if ``weights * y`` is not whole.
        """
        return self._likelihood.value if self._likelihood else None

    @property
    def ml_dispersion(self) -> float | None:
        """The dispersion of greatest likelihood, which `loglik` and `simulate` use."""
        return self._likelihood.dispersion if self._likelihood else None

    @property
    def aic(self) -> float | None:
        """-2 loglik + 2 k, where k counts the rank and any estimated dispersion, theta or power."""
        return self._penalized(2)

    @property
    def bic(self) -> float | None:
        """-2 loglik + k log(n), where n counts the observations of positive weight."""
        return self._penalized(math.log(self._solution.n_obs))

    def _penalized(self, penalty: float) -> float | None:
        extra = (not self.family.fixed_dispersion) + (self._estimated is not None)
        count = int(np.count_nonzero(~self.aliased)) + extra
        return None if self.loglik is None else penalty * count - 2 * self.loglik

    def simulate(self, n: int = 1, *, seed: int = 0) -> np.ndarray:
        """Draw `n` sets of responses from the fit, one a row. NaN where there is no weight."""
        weights, mu = self.weights, np.clip(self.fitted, *self.family.variance.domain)
        used = (weights > 0) & (self.frequencies > 0)
        dispersion = 1.0 if self.ml_dispersion is None else self.ml_dispersion
        draws = np.full((as_count(n, "n"), len(mu)), np.nan)
        draws[:, used] = mu[used]
        if dispersion:
            law = Distribution(self.family, mu[used], dispersion=dispersion, weights=weights[used])
            draws[:, used] = law.sample(n, seed=seed)
        return draws

    def cov(self) -> np.ndarray:
        """Return the covariance of `coef`: dispersion * inverse(X'WX), and NaN where `se` is."""
        kept, finite = self._solution.basis.kept, np.isfinite(self.coef)
        return np.where(finite & finite[:, None], self.dispersion * kept @ kept.T, np.nan)

    @property
    def rows(self) -> np.ndarray:
        """The positions of the input rows that per-row results describe."""
        return np.arange(self._rows.count)

    @property
    def y(self) -> np.ndarray:
        """The responses."""
        return self._per_row("y")

    @property
    def weights(self) -> np.ndarray:
        """The prior weights of one copy of each row."""
        return self._per_row("weights")

    @property
    def frequencies(self) -> np.ndarray:
        """How many times each row was observed."""
        return self._per_row("frequencies")

    @functools.cached_property
    def linear_predictor(self) -> np.ndarray:
        """eta = X coef + offset."""
        return self._per_row("eta")

    @functools.cached_property
    def fitted(self) -> np.ndarray:
        """The means mu."""
        return self._per_row("mu")

    def residuals(self, kind: str = "deviance") -> np.ndarray:
        """Return a residual for each row. `jaxglm.residuals` defines the kinds.

        Raises
        ------
        InputError
            If the fit shares an array that has since been overwritten.
        """
        choose(kind, KINDS, "kind of residual")
        return self._per_row(kind)

    def table(self) -> "pd.DataFrame":
        """Return `coef`, `se`, `statistic` and `p_value`, indexed by name."""
        import pandas as pd

        columns = ("coef", "se", "statistic", "p_value")
        return pd.DataFrame({name: getattr(self, name) for name in columns}, index=list(self.names))

    def summary(self) -> Summary:
        """Return the coefficients and the measures of fit, as text."""
        return summarize(self)

    def _per_row(self, quantity: str) -> np.ndarray:
        coef = self._rows.padded(self._solution.coef)
        hashes, values = self._rows.map(_row_kernel(quantity), self.family, coef)
        self._verify(hashes)
        return values

    def _verify(self, hashes: Array, ignore: tuple[str, ...] = ()) -> None:
        for name, now, then in zip(
            Observations._fields, hashes, self._solution.fingerprint, strict=True
        ):
            if now != then and name not in ignore:
                raise InputError(
                    f"{name} has been overwritten since the fit, which shares large arrays instead "
                    f"of copying them. Restore it, or fit again passing {name}.copy()."
                )


@functools.cache
def _row_kernel(quantity: str) -> Callable[..., Any]:
    def kernel(
        block: Observations, positions: Array, family: Family, coef: Array
    ) -> tuple[Array, Array]:
        eta, weights = block.linear_predictor(coef), block.prior_weights(positions)
        mean = family.mean(eta)
        if quantity in KINDS:
            # The working residual has a limit that infinity itself would turn into NaN.
            near = family.mean(jnp.clip(eta, -1e150, 1e150)) if quantity == "working" else mean
            values = KINDS[quantity](family, block.y, near, block.unless_separated(weights))
        else:
            frequencies = jnp.ones_like(eta) if block.frequencies is None else block.frequencies
            values = {
                "y": block.y,
                "weights": weights,
                "frequencies": frequencies,
                "eta": eta,
                "mu": mean.value,
            }[quantity]
        return fingerprint(block, positions), values

    return kernel
