"""Formulas on tables of factors, and what users do with the fit, beside the peers that can."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from problems import Answer
from scipy import sparse

LEVELS = {"a": 150, "b": 80, "c": 40, "d": 20, "e": 8, "f": 3}
NUMBERS = ["x0", "x1", "x2", "x3"]


@dataclass(frozen=True)
class Table:
    """Poisson counts, four numbers and six factors with 301 levels, or else the `levels` given."""

    n: int
    variant: str = ""
    levels: tuple[int, ...] = tuple(LEVELS.values())

    def __str__(self) -> str:
        return f"table of {self.n:,} rows and {sum(self.levels):,} levels {self.variant}".strip()

    @property
    def factors(self) -> list[str]:
        return list(LEVELS)[: len(self.levels)]

    @property
    def formula(self) -> str:
        nested = ["group"] * (self.variant == "nested")
        return "y ~ " + " + ".join(nested + self.factors + NUMBERS)

    def generate(self) -> tuple[pd.DataFrame, np.ndarray]:
        rng = np.random.default_rng(self.n)
        frame = pd.DataFrame({name: rng.standard_normal(self.n) for name in NUMBERS})
        eta = -1 + frame.to_numpy() @ [0.2, -0.1, 0.3, 0]
        for name, count in zip(self.factors, self.levels, strict=True):
            shares = np.arange(1.0, count + 1) ** (-1.5 * (self.variant == "skewed"))
            codes = rng.choice(count, self.n, p=shares / shares.sum())
            frame[name] = pd.Categorical.from_codes(codes, [f"{name}{i:04}" for i in range(count)])
            eta += rng.normal(0, 0.2, count)[codes]
        frame["group"] = pd.Categorical(frame.a.cat.codes // 15)
        frame["y"] = rng.poisson(np.exp(eta)).astype(float)
        frame["cluster"] = rng.integers(self.n // 100, size=self.n)
        if self.variant == "empty levels":
            frame.loc[frame.a.cat.codes.isin([3, 70, 149]), "y"] = 0
        if "strings" in self.variant:
            frame = frame.astype(dict.fromkeys(self.factors, str))
        if "polars" in self.variant:
            import polars as pl

            return pl.from_pandas(frame.drop(columns="group")), frame.y.to_numpy()
        return frame, frame.y.to_numpy()

    def scoring_step(
        self, frame: pd.DataFrame, y: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Newton step from `coef`, and the standard errors there, in SciPy."""
        dummies = pd.get_dummies(frame[self.factors], drop_first=True, sparse=True, dtype=np.int8)
        X = sparse.hstack([np.ones((self.n, 1)), dummies.sparse.to_coo(), frame[NUMBERS]], "csr")
        mu = np.exp(X @ coef)
        cov = np.linalg.inv((X.T @ X.multiply(mu[:, None])).toarray())
        return cov @ (X.T @ (y - mu)), np.sqrt(np.diag(cov))


def jaxglm(table: Table, frame: pd.DataFrame, y: np.ndarray) -> Answer:
    import warnings

    import jaxglm as jg

    with warnings.catch_warnings(action="ignore", category=jg.SeparationWarning):
        model = jg.glm(table.formula, frame, "poisson")
    return Answer(model.coef, model.se, model.deviance)


def _glum_model(table: Table, frame: pd.DataFrame, y: np.ndarray) -> tuple:
    """Its own handling of a frame's categories is faster than its formulas."""
    from glum import GeneralizedLinearRegressor

    X = frame[table.factors + NUMBERS]
    if table.variant not in ("", "skewed"):
        X = X if isinstance(X, pd.DataFrame) else X.to_pandas()
        X = X.astype(dict.fromkeys(table.factors, "category"))
        X = X.assign(
            **{f: X[f].cat.reorder_categories(sorted(X[f].cat.categories)) for f in table.factors}
        )
    model = GeneralizedLinearRegressor(family="poisson", drop_first=True, gradient_tol=1e-8)
    return model.fit(X, y), X


def glum(table: Table, frame: pd.DataFrame, y: np.ndarray) -> Answer:
    model, X = _glum_model(table, frame, y)
    mu = model.predict(X)
    se = model.std_errors(X, y, mu, dispersion=1.0, robust=False)
    return Answer(np.r_[model.intercept_, model.coef_], se, model.family_instance.deviance(y, mu))


def _prepared(
    library: str, task: str, table: Table, frame: pd.DataFrame, y: np.ndarray
) -> Callable:
    if library == "glum":
        model, X = _glum_model(table, frame, y)
        options = {"clusters": frame.cluster.to_numpy()}
        return {
            "predict": lambda: model.predict(X),
            "clustered errors": lambda: model.std_errors(X, y, **options),
        }[task]
    if library == "statsmodels":
        import statsmodels.api as sm

        model = sm.GLM.from_formula(table.formula, frame, family=sm.families.Poisson()).fit()
        return {
            "predict": lambda: model.predict(frame).to_numpy(),
            "intervals": lambda: model.get_prediction(frame).se,
        }[task]
    import jaxglm as jg

    model = jg.glm(table.formula, frame, "poisson")
    return {
        "predict": lambda: model.predict(frame),
        "intervals": lambda: model.predict_interval(frame).se.to_numpy(),
        "clustered errors": lambda: model.table(cluster="cluster").se.to_numpy(),
        "drop1": lambda: model.drop1().deviance.to_numpy(),
        "profile": lambda: model.confint(method="profile", names="x0")[0],
    }[task]


@dataclass(frozen=True)
class Task:
    """A fitter that fits first, and is timed only on what it then does."""

    library: str
    task: str

    @property
    def __name__(self) -> str:
        return self.library

    def __call__(self, table: Table, frame: pd.DataFrame, y: np.ndarray) -> Callable:
        return _prepared(self.library, self.task, table, frame, y)
