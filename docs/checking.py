"""Draws the figures of checking.md and prints its tables: python docs/checking.py [FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxglm as jg

rng = np.random.default_rng(1990)


def design(n: int) -> pd.DataFrame:
    return pd.DataFrame({"Intercept": 1, "dose": rng.uniform(-2, 2, n), "age": rng.normal(size=n)})


def grid(rows: int, columns: int) -> tuple[plt.Figure, np.ndarray]:
    size = (5.6 * columns, 4 * rows)
    return plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)


def title(ax: plt.Axes, text: str) -> None:
    ax.set_title(text, loc="left", pad=20, fontweight="bold", fontsize="medium")


def contours() -> plt.Figure:
    figure, ((left, right),) = grid(1, 2)
    title(jg.plot.contours("poisson", y=[0, 1, 2, 4, 8, 16], ax=left), "A. Poisson counts")
    title(jg.plot.contours("binomial", y=[0, 1], ax=right), "B. Binary responses")
    return figure


def kinds() -> plt.Figure:
    X = design(400)
    mu, (figure, axes) = np.exp(X @ [1, 0.7, 0.2]), grid(3, 2)
    poisson = jg.fit(X, rng.poisson(mu), "poisson")
    gamma = jg.fit(X, rng.gamma(3, mu / 3), jg.Gamma(link="log"))
    plots = [("C. Poisson", poisson, kind) for kind in ("pearson", "deviance")]
    plots += [("D. Gamma", gamma, kind) for kind in ("working", "pearson", "deviance", "quantile")]
    for ax, (name, model, kind) in zip(axes.flat, plots, strict=True):
        jg.plot.residuals(model, kind=kind, against="linear_predictor", span=None, labels=0, ax=ax)
        title(ax, f"{name} fit, {kind.capitalize()} residuals")
    return figure


def many() -> plt.Figure:
    X, own = design(300).to_numpy(), np.random.default_rng(6)
    eta = own.normal([1, 0.3, 0], [0.7, 0.2, 0.2], (10_000, 3)) @ X.T
    eta[:150] -= own.uniform(0, 0.3, (150, 1)) * X[:, 2] ** 2
    eta[150:300] += own.normal(0, own.uniform(0, 0.6, (150, 1)), (150, 300))
    Y = own.poisson(np.exp(eta))
    Y[300:450] *= own.random((150, 300)) > own.uniform(0, 0.2, (150, 1))
    Y[450:500, 0] += own.integers(5, 50, 50)
    return jg.fit_many(X, Y, "poisson").plot()


def faults() -> plt.Figure:
    X = design(2000)
    eta, (figure, axes) = X @ [1.5, 0.6, 0.25], grid(4, 2)
    cases = {
        "A right model": rng.poisson(np.exp(eta)),
        "A missing term": rng.poisson(np.exp(eta - 0.15 * X.age**2)),
        "A wrong link": rng.poisson((1 + eta) ** 2),
        "A wrong variance function": rng.poisson(rng.gamma(4, np.exp(eta) / 4)),
    }
    models = {name: jg.fit(X, y, "poisson") for name, y in cases.items()}
    for ax, (name, model) in zip(axes[:, 0], models.items(), strict=True):
        title(jg.plot.residuals(model, ax=ax), name)
        print(f"\n{name}\n{model.check().to_string(float_format='{:.2g}'.format)}")
    right, missing, link, variance = models.values()
    jg.plot.qq(right, ax=axes[0, 1])
    jg.plot.partial(missing, "age", ax=axes[1, 1])
    jg.plot.residuals(link, kind="quantile", against="linear_predictor", ax=axes[2, 1])
    jg.plot.variance(variance, ax=axes[3, 1])
    return figure


def wrong_variance(n: int = 1000, runs: int = 2000) -> pd.DataFrame:
    """Estimate a slope of 0.7 under the right V and a wrong one, zeros kept."""
    X = design(n).to_numpy()[:, :2]
    mu, rows = np.exp(X @ [0.5, 0.7]), {}
    draws = {"Poisson": lambda: rng.poisson(mu), "gamma": lambda: rng.gamma(2, mu / 2)}
    families = {"mu": jg.QuasiPoisson(), "mu²": jg.Quasi(lambda mu: mu**2)}
    for data, draw in draws.items():
        samples = [draw() for _ in range(runs)]
        for name, family in families.items():
            models = (jg.fit(X, y, family) for y in samples)
            slope, *errors = np.array(
                [(m.coef[1], m.se[1], m.cov("HC3")[1, 1] ** 0.5) for m in models]
            ).T
            covered = 100 * (np.abs(slope - 0.7) < 1.96 * np.array(errors)).mean(axis=1)
            rows[data, name] = slope.mean(), slope.std(), *covered
    table = pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "model %", "HC3 %"])
    return table.rename_axis("data, V")


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("figures"))
    folder.mkdir(exist_ok=True)
    for draw_figure in (contours, kinds, faults, many):
        draw_figure().savefig(folder / f"{draw_figure.__name__}.png", dpi=90)
    print(f"\n{wrong_variance().round(4)}")
