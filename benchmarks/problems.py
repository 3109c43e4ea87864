"""Simulated problems, and an independent check of an answer to one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Answer(NamedTuple):
    coef: np.ndarray
    se: np.ndarray
    deviance: float


@dataclass(frozen=True)
class Problem:
    """Correlated normal columns after an intercept. Only the binomial's link is not the log."""

    family: str
    n: int
    p: int
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.family} {self.n:,} x {self.p} {self.variant}".strip()

    def generate(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(self.n + self.p)
        X = rng.standard_normal((self.n, self.p))
        for rows in np.array_split(X, 100):
            rows[:, 1:] += 0.7 * rows[:, :-1]
        X[:, 0] = 1
        eta = X @ np.r_[-0.5, rng.normal(0, 0.6 / np.sqrt(self.p), self.p - 1)]
        mu = self.mean(eta)
        draws = {
            "poisson": lambda: rng.poisson(mu),
            "binomial": lambda: rng.binomial(1, mu),
            "gamma": lambda: rng.gamma(2, mu / 2),
            "negative_binomial": lambda: rng.poisson(rng.gamma(2, mu / 2)),
            "tweedie": lambda: rng.gamma(2.0 * rng.poisson(np.sqrt(mu)), np.sqrt(mu) / 2),
        }
        draws["unknown_theta"] = draws["negative_binomial"]
        y = draws[self.family]().astype(float)
        if self.variant == "Fortran":
            X = np.asfortranarray(X)
        elif self.variant == "sorted":
            order = np.lexsort((eta, y))
            X, y = X[order], y[order]
        elif self.variant == "uncentred":
            X[:, 1:] += np.geomspace(1, 2000, self.p - 1)
        return X, y

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta) if self.family == "binomial" else np.exp(eta)

    def scoring_step(
        self, X: np.ndarray, y: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Fisher scoring step from `coef`, and the standard errors there, in NumPy."""
        mu = self.mean(X @ coef)
        slope = mu * (1 - mu) if self.family == "binomial" else mu
        variance = mu**2 if self.family == "gamma" else slope
        cov = np.linalg.inv(X.T @ (X * (slope**2 / variance)[:, None]))
        pearson = ((y - mu) ** 2 / variance).sum() / (self.n - self.p)
        dispersion = pearson if self.family == "gamma" else 1
        return cov @ ((y - mu) * slope / variance @ X), np.sqrt(dispersion * np.diag(cov))
