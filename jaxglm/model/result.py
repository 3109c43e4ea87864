"""`Fit`: a fitted model."""

import functools
import math
from typing import TYPE_CHECKING, final

import numpy as np
from jax import Array

from jaxglm.core import influence
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations
from jaxglm.core.solver import Status
from jaxglm.data.arrays import as_count
from jaxglm.data.rows import Rows
from jaxglm.diagnostics import Distribution
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model.driver import Optimum
from jaxglm.model.estimators import Settings
from jaxglm.model.null import null_deviance
from jaxglm.model.summary import Summary, summarize
from jaxglm.plot.panel import panel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@final
class Fit(Fitted):
    """A fitted model, as returned by `fit`. What the fit did not need is computed on first use.

    Attributes
    ----------
    coef, se
        Estimates and their standard errors, from the expected information. NaN where aliased.
    names
        A name for each column.
    aliased
        Whether each column was dropped, as a combination of earlier ones.
    df_null
        Observations of positive weight, less the intercept.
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
        rows, known, solution, separation = optimum
        self.aliased = np.array((separation or solution.basis).aliased)
        rank = int(np.count_nonzero(~self.aliased))
        super().__init__(known, rows, solution, names, rank=rank, estimated=family.unknown)
        self._settings, self._has_intercept = settings, has_intercept
        self.status = (
            Status.SEPARATION if separation else Status(int(solution.status))
        ).name.lower()
        self.method, self.n_iter = settings.method, int(solution.n_iter)
        limits = separation.limits(np.eye(len(names))) if separation else np.zeros(len(names))
        self.separated = limits != 0
        self.coef = np.where(self.aliased, np.nan, solution.coef + limits)
        self.df_null = self.n_obs - has_intercept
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
        rows = Rows(self._vectors._replace(limit=None))
        return null_deviance(rows, self.family, self._settings, self._has_intercept)

    @property
    def loglik(self) -> float | None:
        """The log likelihood, at `ml_dispersion`.

        None for a quasi family, and for a discrete one if ``weights * y`` is not whole.
        """
        return self._likelihood.value if self._likelihood else None

    @property
    def aic(self) -> float | None:
        """-2 loglik + 2 k, where k counts the rank and any estimated dispersion, theta or power."""
        return self._penalized(2)

    @property
    def bic(self) -> float | None:
        """-2 loglik + k log(n), where n counts the observations of positive weight."""
        return self._penalized(math.log(self.n_obs))

    def _penalized(self, penalty: float) -> float | None:
        extra = (not self.family.fixed_dispersion) + (self.estimated is not None)
        count = self.rank + extra
        return None if self.loglik is None else penalty * count - 2 * self.loglik

    def simulate(self, n: int = 1, *, seed: int = 0) -> np.ndarray:
        """Draw `n` sets of responses from the fit, one a row. NaN where there is no weight."""
        weights, mu = self.weights, np.clip(self.fitted, *self.family.variance.domain)
        used = self.used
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
    def terms(self) -> dict[str, list[int]]:
        """The columns that make up each term."""
        return {name: [j] for j, name in enumerate(self.names)}

    def covariate_of(self, term: str) -> str:
        """Return the name of the covariate against which a term can be plotted."""
        return term

    def contribution(self, term: str) -> np.ndarray:
        """Return a term's part of the linear predictor, centred if there is an intercept."""
        columns, coef = choose(term, self.terms, "term"), np.zeros(len(self.names))
        if self.separated[columns].any():
            raise InputError(
                f"The term {term!r} has an infinite coefficient, so its effect is too."
            )
        coef[columns] = self._solution.coef[columns]
        values = self._combine(coef)
        return values - self._has_intercept * np.average(
            values, weights=self.frequencies * self.used
        )

    def partial_residuals(self, term: str) -> np.ndarray:
        """Return the working residuals plus a term's `contribution`."""
        return self.contribution(term) + self.residuals("working")

    def dfbetas(self) -> np.ndarray:
        """Return how far each row moves each coefficient, in standard errors. Shape (n, p).

        This is the one-step change, from Pearson residuals. R uses deviance residuals in it.
        """
        changes = self._map(_dfbeta, self._rows.empty(len(self.names)))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(changes, self.se, out=changes)

    def plot(self) -> "Figure":
        """Draw the residual, Q-Q, variance and influence plots in one figure."""
        return panel(self)

    def table(self) -> "pd.DataFrame":
        """Return `coef`, `se`, `statistic` and `p_value`, indexed by name."""
        import pandas as pd

        columns = ("coef", "se", "statistic", "p_value")
        return pd.DataFrame({name: getattr(self, name) for name in columns}, index=list(self.names))

    def summary(self) -> Summary:
        """Return the coefficients and the measures of fit, as text."""
        return summarize(self)


def _dfbeta(block: Observations, positions: Array, point: Point) -> Array:
    eta = block.linear_predictor(point.coef)
    return influence.dfbeta(block, positions, point.family, eta, point.vectors)
