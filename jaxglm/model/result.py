"""`Fit`: a fitted model."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, final

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxglm.core import influence
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations
from jaxglm.core.state import Status
from jaxglm.data.arrays import as_count
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.rows import Rows
from jaxglm.diagnostics import Distribution
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import InputError
from jaxglm.families import CustomLink, Quasi
from jaxglm.families.options import choose
from jaxglm.model import prediction, refits, storage, wald
from jaxglm.model.covariance import covariance
from jaxglm.model.driver import Optimum
from jaxglm.model.estimators import Settings
from jaxglm.model.null import null_deviance
from jaxglm.model.parameters import Parameters
from jaxglm.model.schema import Schema
from jaxglm.model.summary import Summary, summarize
from jaxglm.plot.panel import panel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@final
class Fit(Fitted):
    """A fitted model, from `glm`, `fit` or `load`. What was not needed is computed on first use.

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

    Notes
    -----
    `optimum`, `parameters`, `schema`, `selection` and `settings` serve the rest of the package, and
    may change.
    """

    def __init__(
        self,
        optimum: Optimum,
        schema: Schema,
        settings: Settings,
        estimated: str | None,
        selection: Any = None,
    ) -> None:
        rows, family, solution, separation = self.optimum = optimum
        self.schema, self.settings, self.selection = schema, settings, selection
        self.parameters = Parameters.of(solution.coef, solution.basis, separation)
        self.aliased, self.coef = self.parameters.aliased, self.parameters.coef()
        rank, names = int(np.count_nonzero(~self.aliased)), tuple(schema.names)
        super().__init__(family, rows, solution, names, rank=rank, estimated=estimated)
        status = Status.SEPARATION if separation else Status(int(solution.status))
        self.status, self.method = status.name.lower(), settings.method
        self.n_iter, self.df_null = int(solution.n_iter), self.n_obs - bool(schema.intercept)
        self.separated = ~np.isfinite(self.coef) & ~self.aliased
        se = np.sqrt(self.dispersion * self.parameters.variances())
        self.se = np.where(np.isfinite(self.coef), se, np.nan)

    def __repr__(self) -> str:
        return (
            f"<Fit of {self.family!r} to {self.n_obs:,} observations and {len(self.names)} columns>"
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
        return wald.p_values(self, self.statistic)

    @functools.cached_property
    def null_deviance(self) -> float:
        """The deviance of the offset with an intercept, or of the offset alone if X has none."""
        rows = Rows(self._vectors._replace(limit=None))
        return null_deviance(rows, self.family, self.settings, bool(self.schema.intercept))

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

    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None
    ) -> np.ndarray:
        """Return confidence limits, with a row for each coefficient or for each of `names`.

        ``method="profile"`` inverts the test that `drop1` makes, at a cost of about four fits for
        each coefficient. It finds the finite limit of a coefficient that is infinite.
        """
        places = {name: j for j, name in enumerate(self.names)}
        wanted = [names] if isinstance(names, str) else names
        columns = (
            list(range(len(self.names)))
            if wanted is None
            else [choose(n, places, "coefficient") for n in wanted]
        )
        if choose(method, {"wald": False, "profile": True}, "method"):
            return refits.profile_limits(self, level, columns)[columns]
        table = wald.coefficients(self, "model", None, False, level)
        return np.column_stack([table["lower"], table["upper"]])[columns]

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

    def anova(self, test: str = "lr") -> "pd.DataFrame":
        """Test each term as it is added to those before it. See `drop1`."""
        return refits.anova(self, test)

    def drop1(self, test: str = "lr") -> "pd.DataFrame":
        """Test the removal of each term that is not part of an interaction.

        The columns are `df`, `deviance` (the change), `statistic` and `p_value`. An estimated theta
        is estimated again, and the change is then in twice the log likelihood.

        Parameters
        ----------
        test
            ``"lr"`` (likelihood ratio) or ``"score"``, which are F tests if the dispersion is
            estimated and otherwise chi-square; or ``"F"``, which uses Pearson's in any case.
        """
        return refits.drop1(self, test)

    def predict(
        self, data: Any, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Return the mean for each new row, or with ``scale="link"`` its linear predictor.

        `data` is a table for a formula, and otherwise a matrix. An offset or exposure that the fit
        had is needed again: by the same column, or as an argument. The result is NaN for a row with
        a missing value, and where aliasing or separation leaves it open.
        """
        return prediction.predict(self, data, scale, offset=offset, exposure=exposure)

    def predict_interval(
        self,
        data: Any,
        scale: str = "response",
        kind: str = "mean",
        *,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
    ) -> "pd.DataFrame":
        """Return `fit`, `se`, `lower` and `upper` for each new row. See `predict`.

        ``kind="mean"`` transforms a Wald interval from the scale of the link. ``"observation"`` is
        for a new response of the given weight, from the fitted distribution and the mean's error.
        """
        given = {"offset": offset, "exposure": exposure, "weights": weights}
        return prediction.predict_interval(self, data, scale, kind, level, **given)

    @property
    def rows(self) -> np.ndarray:
        return self.selection.positions if self.selection else super().rows

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns that make up each term."""
        return self.schema.terms

    @property
    def covariates(self) -> tuple[str, ...]:
        X = self._rows.arrays.X
        return (
            tuple(self.names[j] for j in X.columns.numeric)
            if isinstance(X, CodedMatrix)
            else self.names
        )

    def covariate(self, name: str) -> Any:
        """Return the used rows' values of a column of the data, or of X."""
        if self.selection and (name in self.selection.table.names or name not in self.names):
            return self.selection.table.column(name).values[self.selection.rows]
        return super().covariate(name)

    def covariate_of(self, term: str) -> str:
        """Return the name of the one covariate on which a term depends."""
        if not self.schema.encoder:
            return term
        operands = [o for o in self.schema.encoder.operands if o.text in self.schema.operands[term]]
        if len(names := {name for operand in operands for name in operand.columns}) != 1:
            raise InputError(
                f"{term} depends on {len(names)} columns, and a plot needs exactly one."
            )
        return names.pop()

    def contribution(self, term: str) -> np.ndarray:
        """Return a term's part of the linear predictor, centred if there is an intercept."""
        columns, coef = choose(term, self.terms, "term"), np.zeros(len(self.names))
        if self.separated[columns].any():
            raise InputError(
                f"The term {term!r} has an infinite coefficient, so its effect is too."
            )
        coef[columns] = self.parameters.recode(self.parameters.solved)[columns]
        values, copies = self.combine(coef), self.frequencies * self.used
        return values - bool(self.schema.intercept) * np.average(values, weights=copies)

    def partial_residuals(self, term: str) -> np.ndarray:
        """Return the working residuals plus a term's `contribution`."""
        return self.contribution(term) + self.residuals("working")

    def dfbetas(self) -> np.ndarray:
        """Return how far each row moves each coefficient, in standard errors. Shape (n, p).

        This is the one-step change, from Pearson residuals. R uses deviance residuals in it.
        """
        changes = self.parameters.recode(self._map(_dfbeta, self._rows.empty(len(self.names))).T).T
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(changes, self.se, out=changes)

    def plot(self) -> "Figure":
        """Draw the residual, Q-Q, variance and influence plots in one figure."""
        return panel(self)

    def table(
        self,
        *,
        cov: str = "model",
        cluster: Any = None,
        exponentiate: bool = False,
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """Return `coef`, `se`, `statistic`, `p_value`, `lower` and `upper`, indexed by name.

        `cov` and `cluster` are passed to `cov`. `exponentiate` gives rate, odds or hazard ratios.
        """
        return wald.frame(
            wald.coefficients(self, cov, cluster, exponentiate, level), list(self.names)
        )

    def summary(
        self, *, cov: str = "model", cluster: Any = None, exponentiate: bool = False
    ) -> Summary:
        """Return the `table` and the measures of fit, as text."""
        errors = None if cov == "model" else cov
        if cluster is not None:
            errors = (
                "clustered" + f" by {cluster}" * isinstance(cluster, str) + f", {errors or 'HC0'}"
            )
        columns = wald.coefficients(self, cov, cluster, exponentiate, 0.95)
        return summarize(self, columns, errors, exponentiate)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its data, to one file for `load`. It is replaced atomically."""
        contents = {
            "solution": self.optimum.solution,
            "separation": self.optimum.separation,
            "settings": self.settings,
            "estimated": self.estimated,
            "null_deviance": self.null_deviance,
            "likelihood": self._likelihood,
        }
        storage.write(self, path, contents)


def load(
    path: str | os.PathLike[str],
    *,
    variance: Callable[..., Any] | Quasi | None = None,
    link: CustomLink | None = None,
    context: Mapping[str, Any] | None = None,
) -> Fit:
    """Read a model that `Fit.save` wrote. It predicts and summarizes, but has no rows.

    No code is stored, so your own must be passed again. It is checked against stored values.

    Parameters
    ----------
    variance, link
        The function given to `Quasi`, and the `CustomLink`.
    context
        Your functions that the formula calls, by name.
    """
    stored = storage.read(path, variance, link, context or {})
    no_rows: Any = None
    optimum = Optimum(no_rows, stored["family"], stored["solution"], stored["separation"])
    fit = Fit(optimum, stored["schema"], stored["settings"], stored["estimated"])
    vars(fit).update(null_deviance=stored["null_deviance"], _likelihood=stored["likelihood"])
    return fit


def _dfbeta(block: Observations, positions: Array, point: Point) -> Array:
    eta = block.linear_predictor(point.coef)
    return influence.dfbeta(block, positions, point.family, eta, point.basis)
