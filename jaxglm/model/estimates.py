"""`Estimates`: what follows from an optimum, for one model or for many along a leading axis."""

import functools
from typing import Any

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxglm.core import influence
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations
from jaxglm.data.source import across, plain
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import NoAnswer
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model import prediction, wald
from jaxglm.model.covariance import covariance
from jaxglm.model.driver import Optimum
from jaxglm.model.estimators import Settings, loglik
from jaxglm.model.null import null_deviance
from jaxglm.model.parameters import Parameters
from jaxglm.model.schema import Schema


class Estimates(Fitted):
    """What `Fit` shares with the batches inside `Fits`."""

    def __init__(
        self,
        optimum: Optimum,
        schema: Schema,
        settings: Settings,
        estimated: str | None,
        selection: Any = None,
    ) -> None:
        rows, family, solution, separation = self.optimum = optimum
        super().__init__(
            family, rows, solution, tuple(schema.names), rank=optimum.rank, estimated=estimated
        )
        self.schema, self.settings, self.selection = schema, settings, selection
        self.parameters = Parameters.of(solution.coef, solution.basis, separation)
        self.aliased, self.coef = self.parameters.aliased, self.parameters.coef()
        self.status = optimum.status
        self.method, self.n_iter = settings.method, plain(solution.n_iter)
        self.df_null = self.n_obs - bool(schema.intercept)
        self.separated = ~np.isfinite(self.coef) & ~self.aliased
        se = np.sqrt(across(self.dispersion) * self.parameters.variances())
        self.se = np.where(np.isfinite(self.coef), se, np.nan)

    @property
    def theta(self) -> Any:
        """The negative binomial's theta, or None for other families."""
        return self.family.parameters.get("theta")

    @property
    def theta_se(self) -> Any:
        """From the observed information at fixed `coef`. NaN at infinity; None if not estimated."""
        if not (theta := self._solution.theta):
            return None
        with np.errstate(invalid="ignore"):
            return plain(
                np.where(theta.alpha, theta.alpha, np.nan) ** -2 / np.sqrt(theta.information)
            )

    @property
    def power(self) -> Any:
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
        return wald.p_values(self, self.statistic)

    @functools.cached_property
    def null_deviance(self) -> Any:
        """The deviance of the offset with an intercept, or of the offset alone if X has none."""
        self.verify(design=False)
        return null_deviance(self._rows, self.family, self.settings, self.schema)

    @property
    def loglik(self) -> Any:
        """The log likelihood, at `ml_dispersion`.

        None for a quasi family, and for a discrete one if ``weights * y`` is not whole.
        """
        return self._if_proper("value")

    @property
    def aic(self) -> Any:
        """-2 loglik + 2 k, where k counts the rank and any estimated dispersion, theta or power."""
        return self._penalized(2)

    @property
    def bic(self) -> Any:
        """-2 loglik + k log(n), where n counts the observations of positive weight."""
        return self._penalized(np.log(self.n_obs))

    def _penalized(self, penalty: Any) -> Any:
        extra = (not self.family.fixed_dispersion) + (self.estimated is not None)
        count = self.rank + extra
        return None if self.loglik is None else plain(penalty * count - 2 * self.loglik)

    @property
    def greatest_loglik(self) -> Any:
        """The log likelihood, even where the responses are not whole. Tests of theta need it."""
        return loglik(self.optimum)

    @property
    def refitted_family(self) -> Family:
        """The family of a refit, which estimates theta again but keeps an estimated power."""
        return self.family.without("theta") if self.estimated == "theta" else self.family

    def cov(self, kind: str = "model", *, cluster: Any = None) -> np.ndarray:
        """Return the covariance of `coef`, from the expected information. NaN where `se` is.

        Parameters
        ----------
        kind
            ``"model"``, or one of the sandwich estimates ``"HC0"`` to ``"HC3"``, which hold even if
            V is wrong.
        cluster
            A column's name or a label for each row, or a list of two of these. The estimate is
            R's ``vcovCL``: HC0 unless ``"HC1"`` is asked for, times G / (G - 1) for G clusters.
        """
        return covariance(self, kind, cluster)

    def wald_test(
        self,
        hypothesis: Any = None,
        value: ArrayLike = 0.0,
        *,
        cov: str = "model",
        cluster: Any = None,
    ) -> wald.Test:
        """Test linear constraints. Returns `statistic`, `df` and `p_value`.

        Parameters
        ----------
        hypothesis
            Names of terms or coefficients that equal `value`; equations such as ``"a = 2 * b"``;
            or a matrix L, for L coef = `value`. By default, all but the intercept.
        """
        return wald.wald_test(self, hypothesis, value, self.cov(cov, cluster=cluster))

    def predict(
        self, data: Any, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Return the mean for each new row, or with ``scale="link"`` its linear predictor.

        `data` is a table for a formula, and otherwise a matrix. An offset or exposure that the fit
        had is needed again: by the same column, or as an argument. The result is NaN for a row with
        a missing value, and where aliasing or separation leaves it open.
        """
        return prediction.predict(self, data, scale, offset=offset, exposure=exposure)

    @property
    def rows(self) -> np.ndarray:
        if not self.selection:
            return super().rows
        return self.selection.positions[..., self._span]

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns that make up each term."""
        return self.schema.terms

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self._rows.numeric)

    def contribution(self, term: str) -> np.ndarray:
        """Return a term's part of the linear predictor, centred if there is an intercept."""
        columns, coef = choose(term, self.terms, "term"), np.zeros(self.coef.shape)
        if self.separated[..., columns].any():
            raise NoAnswer(f"The term {term!r} has an infinite coefficient, so its effect is too.")
        coef[..., columns] = self.parameters.recode(self.parameters.solved)[..., columns]
        values, copies = self.combine(coef), self.frequencies * self.used
        total = sum(self._rows.everywhere(np.vecdot(values, copies)))
        return values - bool(self.schema.intercept) * across(total / self.n_obs)

    def partial_residuals(self, term: str) -> np.ndarray:
        """Return the working residuals plus a term's `contribution`."""
        return self.contribution(term) + self.residuals("working")

    def dfbetas(self) -> np.ndarray:
        """Return how far each row moves each coefficient, in standard errors. Shape (n, p).

        This is the one-step change, from Pearson residuals. R uses deviance residuals in it.
        """
        changes = self.parameters.recode(self.map(_dfbeta, self._rows.empty(len(self.names))).T).T
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(changes, self.se[..., None, :], out=changes)


def _dfbeta(block: Observations, positions: Array, point: Point) -> Array:
    eta = block.linear_predictor(point.coef)
    return influence.dfbeta(block, positions, point.family, eta, point.basis)
