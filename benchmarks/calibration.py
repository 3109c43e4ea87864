"""How often each check rejects at the 5% level: python benchmarks/calibration.py [ROWS [RUNS]]"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import jaxglm as jg


class Setting(NamedTuple):
    """A family, the typical eta, and a sampler given the mean and a factor on the variance."""

    family: jg.Family
    intercept: float
    draw: Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]
    trials: int = 1


def counts(rng: np.random.Generator, mu: np.ndarray, variance: np.ndarray) -> np.ndarray:
    extra = np.maximum(variance / mu - 1, 1e-9)
    return rng.poisson(rng.gamma(mu / extra, extra))


def successes(rng: np.random.Generator, mu: np.ndarray, factor: np.ndarray) -> np.ndarray:
    size = 9 / np.maximum(factor - 1, 1e-9) - 1
    return rng.binomial(10, rng.beta(mu * size, (1 - mu) * size)) / 10


SETTINGS = {
    "sparse counts": Setting(jg.Poisson(), -1.3, lambda rng, mu, k: counts(rng, mu, k * mu)),
    "counts": Setting(jg.Poisson(), 1, lambda rng, mu, k: counts(rng, mu, k * mu)),
    "binary": Setting(jg.Binomial(), -0.5, lambda rng, mu, k: rng.binomial(1, mu)),
    "ten trials": Setting(jg.Binomial(), -1, successes, trials=10),
    "gamma": Setting(jg.Gamma(link="log"), 0, lambda rng, mu, k: rng.gamma(2 / k, mu * k / 2)),
    "negative binomial": Setting(
        jg.NegativeBinomial(), 1, lambda rng, mu, k: counts(rng, mu, k * (mu + mu**2 / 2))
    ),
    "Tweedie": Setting(
        jg.Tweedie(1.5),
        0,
        lambda rng, mu, k: rng.gamma(rng.poisson(2 * mu**0.5 / k), k * mu**0.5 / 2),
    ),
}


def p_values(setting: Setting, fault: str, n: int, rng: np.random.Generator) -> pd.Series:
    """Fit an intercept and four covariates to data with the fault that one check looks for."""
    X = np.c_[np.ones(n), rng.standard_normal((n, 3)), rng.random(n) < 0.4]
    signal = X[:, 1:] @ [0.6, -0.4, 0.2, 0.4]
    eta = setting.intercept + signal + (fault == "trend") * 0.25 * (X[:, 2] ** 2 - 1)
    eta -= (fault == "link") * 0.3 * signal**2
    mu = expit(eta) if isinstance(setting.family, jg.Binomial) else np.exp(eta)
    factors = {"variance": 1 + 2 * expit(3 * signal), "dispersion": np.full(n, 1.4)}
    y = setting.draw(rng, mu, factors.get(fault, np.ones(n))).astype(float)
    y[rng.random(n) < 0.2 * (fault == "zeros" and setting.family.allows_ends)] = 0
    if fault == "outliers":
        row = np.argmin(mu)
        y[row] = 1 if isinstance(setting.family, jg.Binomial) else np.ceil(12 * mu[row] ** 0.5 + 3)
    return jg.fit(X, y, setting.family, weights=setting.trials).check().p_value


def main(n: int = 500, runs: int = 2000) -> None:
    rng, sizes, powers = np.random.default_rng(0), {}, {}
    for name, setting in SETTINGS.items():
        sizes[name] = sum(p_values(setting, "", n, rng) < 0.05 for _ in range(runs)) / runs
        powers[name] = {
            check: np.mean([p_values(setting, check, n, rng)[check] < 0.05 for _ in range(200)])
            for check in sizes[name].index
        }
    order = ["trend", "link", "variance", "dispersion", "zeros", "outliers"]
    for title, shares in [("right models", sizes), ("models with the check's own fault", powers)]:
        table = 100 * pd.DataFrame(shares).T[order]
        print(f"\nPercentage of {title} rejected, at {n:,} rows")
        print(table.to_string(float_format="{:.1f}".format, na_rep="-"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", jg.SeparationWarning)
    main(*map(int, sys.argv[1:]))
