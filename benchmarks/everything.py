"""Every public function beside its peers: python benchmarks/everything.py [FAMILY,N,P ...].

Each library runs in a process of its own. A fit's stored results are cleared before each call.
"""

import copy
import io
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import fitters
import numpy as np
import pandas as pd
from problems import Problem

PROBLEMS = [
    Problem("binomial", 100, 4),
    Problem("gamma", 100, 30),
    Problem("tweedie", 100_000, 7),
    Problem("binomial", 20_000, 1000),
    Problem("gamma", 10_000_000, 6),
]
Tasks = dict[str, Callable[[], Any]]


class Data:
    def __init__(self, problem: Problem) -> None:
        self.X, self.y = problem.generate()
        self.names = [f"x{j}" for j in range(1, problem.p)]
        self.table = pd.DataFrame(self.X[:, 1:], columns=self.names).assign(y=self.y)
        self.formula, self.narrow = "y ~ " + " + ".join(self.names), problem.p <= 30
        self.clusters = np.arange(problem.n) % (problem.n // 4)
        self.batches = [
            {"X": self.X[i : i + 2**16], "y": self.y[i : i + 2**16]}
            for i in range(0, problem.n, 2**16)
        ]


def jaxglm(problem: Problem, d: Data, path: Path) -> Tasks:
    import jax

    import jaxglm as jg

    family = fitters.family_of(problem)
    m = jg.fit(d.X, d.y, family)
    unused = copy.copy(m)
    mu = m.fitted

    def fresh() -> jg.Fit:
        return copy.copy(unused)

    def in_core() -> Any:
        with jax.enable_x64(True):
            return jax.block_until_ready(jg.core.fit(d.X, d.y, family))

    tasks = {
        "fit": lambda: jg.fit(d.X, d.y, family),
        "glm": lambda: jg.glm(d.formula, d.table, family),
        "fit_batches": lambda: jg.fit_batches(lambda: d.batches, family),
        "core.fit": in_core,
        "summary": lambda: fresh().summary(),
        "table": m.table,
        "confint": m.confint,
        "wald_test": m.wald_test,
        "aic": lambda: fresh().aic,
        "HC0": lambda: fresh().cov("HC0"),
        "clusters": lambda: fresh().cov(cluster=d.clusters),
        "residuals": lambda: fresh().residuals(),
        "cooks_distance": lambda: fresh().cooks_distance(),
        "dfbetas": lambda: fresh().dfbetas(),
        "predict": lambda: m.predict(d.X),
        "predict_interval": lambda: m.predict_interval(d.X),
        "simulate": lambda: fresh().simulate(),
        "unit_deviance": lambda: jg.unit_deviance(family, d.y, mu),
        "save and load": lambda: (m.save(path), jg.load(path)),
        "check": lambda: fresh().check(),
        "quantile residuals": lambda: fresh().residuals("quantile"),
        "diagnose": lambda: jg.diagnose(family, d.y, mu),
        "residual plot": lambda: _render(jg.plot.residuals(fresh()).figure),
    }
    if d.narrow and problem.n <= 10**5:
        tasks["drop1"] = m.drop1
        tasks["bootstrap(20)"] = lambda: m.bootstrap(20)
    return tasks


def statsmodels(problem: Problem, d: Data, path: Path) -> Tasks:
    import statsmodels.api as sm

    family, rng = fitters.statsmodels_family(problem), np.random.default_rng(0)
    m = sm.GLM(d.y, d.X, family).fit()
    mu = m.mu

    def fresh() -> Any:
        m._cache.clear()
        vars(m._results).pop("_summary_statistics_cache", None)
        return m

    def refit(rows: Any, columns: Any) -> Any:
        return sm.GLM(d.y[rows], d.X[rows][:, columns], family).fit().deviance

    def influence() -> Any:
        return fresh().get_influence(observed=False)

    sandwich, columns = sm.stats.sandwich_covariance, np.arange(problem.p)
    tasks = {
        "fit": lambda: fitters.statsmodels(problem, d.X, d.y),
        "summary": lambda: str(fresh().summary()),
        "table": lambda: pd.DataFrame(
            np.c_[m.params, m.bse, fresh().tvalues, m.pvalues, m.conf_int()]
        ),
        "confint": m.conf_int,
        "wald_test": lambda: m.wald_test(np.eye(problem.p)[1:], scalar=True),
        "aic": lambda: fresh().llf_scaled(),
        "HC0": lambda: sandwich.cov_white_simple(fresh(), use_correction=False),
        "clusters": lambda: sandwich.cov_cluster(fresh(), d.clusters),
        "residuals": lambda: fresh().resid_deviance,
        "cooks_distance": lambda: influence().cooks_distance,
        "dfbetas": lambda: influence().dfbetas,
        "predict": lambda: m.predict(d.X),
        "predict_interval": lambda: m.get_prediction(d.X).summary_frame(),
        "unit_deviance": lambda: family.resid_dev(d.y, mu) ** 2,
        "save and load": lambda: (m.save(str(path)), sm.load(str(path))),
    }
    if problem.family != "tweedie":
        tasks["simulate"] = lambda: m.get_distribution().rvs()
    if d.narrow and problem.n <= 10**5:
        tasks["glm"] = lambda: sm.GLM.from_formula(d.formula, d.table, family=family).fit().bse
        tasks["drop1"] = lambda: [refit(slice(None), columns != j) for j in columns[1:]]
        tasks["bootstrap(20)"] = lambda: [
            refit(rows, columns) for rows in rng.integers(problem.n, size=(20, problem.n))
        ]
    return tasks


def glum(problem: Problem, d: Data, path: Path) -> Tasks:
    from glum import GeneralizedLinearRegressor

    options = {"family": problem.family, "fit_intercept": False, "gradient_tol": 1e-8}
    m = GeneralizedLinearRegressor(**options).fit(d.X, d.y)
    errors = {"X": d.X, "y": d.y, "expected_information": True}
    return {
        "fit": lambda: fitters.glum(problem, d.X, d.y),
        "glm": lambda: (
            GeneralizedLinearRegressor(**options | {"fit_intercept": True})
            .fit(d.table[d.names], d.y)
            .std_errors(d.table[d.names], d.y)
        ),
        "HC0": lambda: m.covariance_matrix(**errors, robust=True),
        "clusters": lambda: m.covariance_matrix(**errors, clusters=d.clusters),
        "predict": lambda: m.predict(d.X),
    }


def rustystats(problem: Problem, d: Data, path: Path) -> Tasks:
    return {"fit": lambda: fitters.rustystats(problem, d.X, d.y)}


def _render(figure: Any) -> None:
    import matplotlib.pyplot as plt

    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def time_all(library: Callable[..., Tasks], problem: Problem) -> dict[str, float]:
    """Return each task's median time. Only jaxglm, which compiles, must run a slow one twice."""
    warnings.simplefilter("ignore")
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, task in library(problem, Data(problem), Path(folder, "model")).items():
            seconds = []
            while len(seconds) < 1 + (library is jaxglm) or sum(seconds[library is jaxglm :]) < 0.3:
                start = time.perf_counter()
                task()
                seconds.append(time.perf_counter() - start)
            times[name] = float(np.median(seconds[library is jaxglm :]))
    return times


def compare(problem: Problem) -> None:
    times = {}
    for library in (jaxglm, statsmodels, *[glum, rustystats] * (problem.n > 100)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            times[library.__name__] = process.submit(time_all, library, problem).result()
    table = 1e3 * pd.DataFrame(times)
    ours, peers = table.jaxglm, table.drop(columns="jaxglm")
    peers.loc["fit_batches"] = peers.loc["core.fit"] = peers.loc["fit"]
    table["speed"] = peers.min(axis=1) / ours
    print(
        f"\n{problem}, in ms\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}",
        flush=True,
    )


if __name__ == "__main__":
    asked = [Problem(f, int(n), int(p)) for f, n, p in (text.split(",") for text in sys.argv[1:])]
    for problem in asked or PROBLEMS:
        compare(problem)
