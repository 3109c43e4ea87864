"""Many small models: jaxglm's batches, and loops over the peers."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import fitters
import numpy as np
from problems import Answer, Problem


@dataclass(frozen=True)
class Many:
    """Counts on one design. Typical means run from 0.2 to 200, and effects from none to large."""

    family: str
    models: int
    n: int
    p: int

    def __str__(self) -> str:
        return f"{self.models:,} models, {self.family} {self.n} x {self.p}"

    def generate(self) -> tuple[np.ndarray, np.ndarray]:
        rng, X = np.random.default_rng(0), Problem("poisson", self.n, self.p).generate()[0]
        if self.n < 50:  # Two conditions, as in a study of genes. Some then have only zeros.
            X[:, 1] = np.arange(self.n) % 2
        coef = rng.normal(0, rng.uniform(0, 1, (self.models, 1)), (self.models, self.p))
        coef /= np.sqrt(self.p)
        coef[:, 0] = rng.uniform(np.log(0.2), np.log(200), self.models)
        mu = np.exp(coef @ X.T)
        if self.family == "unknown_theta":
            theta = np.exp(rng.normal(1.5, 1, (self.models, 1)))
            mu = rng.gamma(theta, mu / theta)
        return X, rng.poisson(mu).astype(float)


@dataclass(frozen=True)
class Groups:
    """A table in which groups of 30 to 1,000 rows are mixed together. `level` is the log mean."""

    models: int
    level: float = 1.0
    formula = "y ~ x + z + kind"

    def __str__(self) -> str:
        return f"{self.models:,} unequal groups, {self.formula}, mean {np.exp(self.level):.1g}"

    def generate(self) -> tuple[Any, None]:
        import pandas as pd

        rng = np.random.default_rng(0)
        sizes = np.exp(rng.uniform(np.log(30), np.log(1000), self.models)).astype(int)
        group = rng.permutation(np.repeat(np.arange(self.models), sizes))
        x, z, kind = *rng.standard_normal((2, len(group))), rng.integers(3, size=len(group))
        level, slope = rng.normal([[self.level], [0]], 0.4, (2, self.models))[:, group]
        y = rng.poisson(np.exp(level + slope * x + 0.2 * z - 0.2 * kind))
        kind = pd.Categorical.from_codes(kind, [*"abc"])
        return pd.DataFrame({"group": group, "x": x, "z": z, "kind": kind, "y": y}), None


def _fit(problem: Many | Groups, X: Any, Y: Any) -> Any:
    import jaxglm as jg

    with warnings.catch_warnings(action="ignore", category=jg.SeparationWarning):
        if isinstance(problem, Groups):
            return jg.glm_many(problem.formula, X, "poisson", by="group")
        return jg.fit_many(X, Y, "poisson" if problem.family == "poisson" else "negative_binomial")


def jaxglm(problem: Many | Groups, X: Any, Y: Any) -> Answer:
    fits = _fit(problem, X, Y)
    return Answer(fits.coef, fits.se, fits.deviance)


@dataclass(frozen=True)
class Loop:
    """A peer's fit to each of the first `models`. The caller scales the time up to all."""

    fitter: Callable[..., Answer]
    models: int

    @property
    def __name__(self) -> str:
        return self.fitter.__name__

    def __call__(self, problem: Many | Groups, X: Any, Y: Any) -> Answer:
        pairs = _split(X) if isinstance(problem, Groups) else ((X, y) for y in Y)
        single, answers = Problem("poisson", 0, 0), []
        for _, (design, y) in zip(range(self.models), pairs, strict=False):
            try:
                with warnings.catch_warnings(action="ignore"):
                    answers.append(self.fitter(single, design, y))
            except ValueError:  # The peers refuse some separated data.
                answers.append(Answer(*np.full((2, design.shape[1]), np.nan), np.nan))
        return Answer(*map(np.array, zip(*answers, strict=True)))


def _split(table: Any) -> zip:
    """Build each group's arrays without a formula, as a user who wanted speed might."""
    order, codes = np.argsort(table.group.to_numpy(), kind="stable"), table.kind.cat.codes
    X = np.column_stack([np.ones(len(table)), table.x, table.z, codes == 1, codes == 2])[order]
    cuts = np.cumsum(np.bincount(table.group))[:-1]
    return zip(np.split(X, cuts), np.split(table.y.to_numpy(float)[order], cuts), strict=True)


def rustystats_groups(problem: Groups, table: Any, _: None) -> int:
    """The first 200 groups through the public interface, which takes a polars frame."""
    import polars as pl
    import rustystats as rs

    terms = {"x": {"type": "linear"}, "z": {"type": "linear"}, "kind": {"type": "categorical"}}
    groups = pl.from_pandas(table[table.group < 200]).partition_by("group")
    models = (rs.glm_dict("y", terms, group, family="poisson").fit() for group in groups)
    return len([(model.params, model.bse(), model.deviance) for model in models])


def glum_groups(problem: Groups, table: Any, _: None) -> int:
    from glum import GeneralizedLinearRegressor as Regressor

    options = {"family": "poisson", "drop_first": True, "gradient_tol": 1e-8, "robust": False}
    groups = [(g[["x", "z", "kind"]], g.y) for _, g in table[table.group < 50].groupby("group")]
    with warnings.catch_warnings(action="ignore"):
        return len([Regressor(**options).fit(*group).std_errors(*group) for group in groups])


def statsmodels_groups(problem: Groups, table: Any, _: None) -> int:
    import statsmodels.api as sm

    groups = table[table.group < 200].groupby("group")
    models = (
        sm.GLM.from_formula(problem.formula, g, family=sm.families.Poisson()).fit()
        for _, g in groups
    )
    return len([(model.params, model.bse, model.deviance) for model in models])


def jaxglm_check(problem: Many, X: np.ndarray, Y: np.ndarray) -> Callable:
    fits = _fit(problem, X, Y)
    return lambda: len(fits.check())


def statsmodels_check(problem: Many, X: np.ndarray, Y: np.ndarray) -> Callable:
    """The same six questions, put to statsmodels."""
    import scipy.stats
    import statsmodels.api as sm

    models = [sm.Poisson(y, X).fit(disp=False) for y in Y[:200]]

    def check(model: Any) -> tuple:
        eta, mu, y = model.fittedvalues, model.predict(), model.model.endog
        trend = model.score_test(exog_extra=np.column_stack([eta**2, eta**3, X[:, 1:] ** 2]))
        link = model.score_test(exog_extra=eta[:, None] ** 2)
        variance = sm.stats.het_breuschpagan(model.resid_pearson, sm.add_constant(eta))
        diagnostic, influence = model.get_diagnostic(), model.get_influence()
        worst = np.abs(influence.resid_studentized).argmax()
        outlier = scipy.stats.poisson.sf(y[worst], mu[worst]), influence.cooks_distance[0][worst]
        spread = diagnostic.test_dispersion(), diagnostic.test_poisson_zeroinflation()
        return trend, link, variance, spread, outlier

    return lambda: len([check(model) for model in models])


LOOPS = {"poisson": [fitters.rustystats]}
LOOPS["unknown_theta"] = [fitters.rustystats_theta]
