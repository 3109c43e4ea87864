"""`Fit`: a fitted model."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, final

import numpy as np

from jaxglm.errors import InputError
from jaxglm.families import CustomLink, Quasi
from jaxglm.families.options import choose
from jaxglm.model import prediction, refits, storage, wald
from jaxglm.model.driver import Optimum
from jaxglm.model.estimates import Estimates
from jaxglm.model.profile import profile_limits
from jaxglm.model.resampling import Bootstrap, bootstrap, simulated_residuals
from jaxglm.model.summary import Summary, summarize
from jaxglm.plot.panel import panel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@final
class Fit(Estimates):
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

    def __repr__(self) -> str:
        return (
            f"<Fit of {self.family!r} to {self.n_obs:,} observations and {len(self.names)} columns>"
        )

    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None
    ) -> np.ndarray:
        """Return confidence limits, with a row for each coefficient or for each of `names`.

        ``method="profile"`` inverts the test that `drop1` makes, at a cost of about four fits for
        each coefficient. It finds the finite limit of a coefficient that is infinite.
        """
        columns = self.schema.columns(names)
        if choose(method, {"wald": False, "profile": True}, "method"):
            return profile_limits(self, level, columns)[columns]
        return wald.limits(self, level)[columns]

    def anova(self, test: str = "lr") -> "pd.DataFrame":
        """Test each term as it is added to those before it. See `drop1`."""
        return self._compare_terms(test, refits.anova(self.schema))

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
        return self._compare_terms(test, refits.drop1(self.schema))

    def _compare_terms(self, test: str, plan: refits.Plan) -> "pd.DataFrame":
        df, *rest = refits.compare_terms(self, test, plan).T
        return wald.frame(
            dict(zip(refits.COLUMNS, [df.astype(int), *rest], strict=True)), list(plan)
        )

    def bootstrap(
        self, n: int = 1000, kind: str = "cases", *, cluster: Any = None, seed: int = 0
    ) -> Bootstrap:
        """Refit the model to `n` resamples of its data, many at a time.

        Parameters
        ----------
        kind
            ``"cases"`` draws observations with replacement, and ``"parametric"`` draws responses
            from the fit.
        cluster
            A column's name or a label for each row. Whole clusters are then drawn.

        Examples
        --------
        >>> import jaxglm as jg
        >>> model = jg.glm("y ~ 1", {"y": [2, 0, 5, 1, 9, 3, 3, 4]}, "poisson")
        >>> model.bootstrap(200).confint().round(1)
        array([[0.6, 1.6]])
        """
        return bootstrap(self, n, kind, cluster, seed)

    def simulated_residuals(self, kind: str, n: int, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
        return simulated_residuals(self, self.refitted_family, self.settings, kind, n, seed)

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
        columns = prediction.predict_interval(self, data, scale, kind, level, **given)
        return wald.frame(columns, data.index if hasattr(data, "iloc") else None, copy=False)

    def covariate(self, name: str) -> Any:
        """Return the used rows' values of a column of the data, or of X."""
        if self.selection and (name in self.selection.table.names or name not in self.names):
            return self.selection.table.column(name).values[self.selection.rows][self._span]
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
    likelihood = stored["likelihood"]
    vars(fit).update(null_deviance=stored["null_deviance"], _likelihood=likelihood)
    vars(fit).update(ml_dispersion=likelihood and likelihood.dispersion)
    return fit
