"""Whole scripts in new processes, where importing and compiling are most of the time."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ARRAYS = """
import numpy as np
rng = np.random.default_rng(0)
X, y = np.c_[np.ones(500), rng.standard_normal((500, 7))], rng.poisson(2.0, 500)
"""
TABLE = f"""
import io
import pandas as pd
data = pd.read_csv({str(Path(__file__).parents[1] / "docs/data/absence.csv")!r})
terms = ["ethnicity", "sex", "form", "learner"]
formulas = ["days ~ ethnicity", "days ~ form * sex + learner", "days ~ " + " + ".join(terms)]
"""
SCRIPTS = {
    "Import and one small fit": {
        "jaxglm": ARRAYS + "import jaxglm as jg\njg.fit(X, y, 'poisson').se",
        "statsmodels": ARRAYS
        + "import statsmodels.api as sm\nsm.GLM(y, X, sm.families.Poisson()).fit().bse",
    },
    "A first analysis": {
        "jaxglm": TABLE
        + """
import jaxglm as jg
for formula in formulas:
    model = jg.glm(formula, data, "poisson")
    model.summary()
model.check(), model.drop1(), model.predict(data)
model.plot().savefig(io.BytesIO(), format="png")
""",
        "statsmodels": TABLE
        + """
import matplotlib.pyplot as plt
import statsmodels.api as sm
def fit(formula):
    return sm.GLM.from_formula(formula, data, family=sm.families.Poisson()).fit()
for formula in formulas:
    model = fit(formula)
    str(model.summary())
eta, influence = model.predict(which="linear"), model.get_influence(observed=False)
model.score_test(exog_extra=eta.reshape(-1, 1) ** 2), model.pearson_chi2, influence.cooks_distance
[fit(f"{formula} - {term}").deviance for term in terms], model.predict(data)
figure, axes = plt.subplots(2, 2, figsize=(12, 8.5), layout="constrained")
for ax, values in zip(axes[:, 0], (model.resid_deviance, model.resid_pearson.abs())):
    ax.scatter(eta, values)
    ax.plot(*sm.nonparametric.lowess(values, eta).T)
sm.qqplot(model.resid_deviance, line="45", ax=axes[0, 1])
influence.plot_influence(ax=axes[1, 1])
figure.savefig(io.BytesIO(), format="png")
""",
    },
}

THIRTY_MODELS = """
import jax
import numpy as np
import jaxglm as jg
events, rng = [], np.random.default_rng(0)
jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: events.append(event))
for n, p in zip(rng.integers(60, 2001, 30), range(1, 31)):
    jg.fit(rng.standard_normal((n, p)), rng.poisson(2.0, n), "poisson").se
print(sum(event.endswith("backend_compile_duration") for event in events))
"""


def seconds(script: str, **environment: str) -> float:
    times = []
    for _ in range(4):  # The first run fills the caches of the disk and of Python.
        start = time.perf_counter()
        variables = os.environ | {"MPLBACKEND": "agg"} | environment
        subprocess.run(
            [sys.executable, "-c", script], env=variables, check=True, capture_output=True
        )
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def startup() -> None:
    count = int(subprocess.check_output([sys.executable, "-c", THIRTY_MODELS]))
    print(f"\n30 small models of different shapes compile {count} programs")
    for title, scripts in SCRIPTS.items():
        theirs, ours = seconds(scripts["statsmodels"]), seconds(scripts["jaxglm"])
        with tempfile.TemporaryDirectory() as folder:
            cache = {
                "JAX_COMPILATION_CACHE_DIR": folder,
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            }
            cached = seconds(scripts["jaxglm"], **cache)
        print(f"\n{title}: statsmodels {theirs:.2f} s")
        print(f"    jaxglm {ours:.2f} s => {ours / theirs:.2f} times as long")
        print(
            f"    with the persistent cache {cached:.2f} s => {cached / theirs:.2f} times as long",
            flush=True,
        )
