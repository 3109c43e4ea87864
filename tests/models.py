"""Families and simulated data that the tests share.

Compiled code is keyed on a family's structure, so random variance functions vary only `params`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

import jaxglm as jg


class Model(NamedTuple):
    """A family, and its variance function written out independently."""

    family: jg.Family
    V: Callable

    @property
    def bounded(self):
        return self.family.variance.domain == (0, 1)

    def mean(self, t):
        """Map the whole line onto the family's domain."""
        if self.family.variance.domain.low < 0:
            return np.sinh(t)
        return 1 / (1 + np.exp(-t)) if self.bounded else np.exp(t)


def _on_half_line(mu, a, p, q):
    return mu**p + a * mu**q


def _on_interval(mu, a, p, q):
    return mu**p * (1 - mu) ** q * (1 + a * mu)


def _on_line(mu, a, p, q):
    return p + (q + a * mu**2) ** 0.75


def _drawn(V, domain, link):
    def build(params):
        return Model(jg.Quasi(V, domain, link, params), lambda mu: V(mu, *params))

    return st.tuples(st.floats(0.01, 3), st.floats(0.5, 1.9), st.floats(0.5, 3)).map(build)


def tweedie(power):
    return Model(jg.Tweedie(power), lambda mu: mu**power)


def negative_binomial(theta):
    return Model(jg.NegativeBinomial(theta), lambda mu: mu + mu**2 / theta)


MODELS = {
    "gaussian": st.just(Model(jg.Gaussian(), lambda mu: 1 + 0 * mu)),
    "poisson": st.just(Model(jg.Poisson(), lambda mu: mu)),
    "binomial": st.just(Model(jg.Binomial(), lambda mu: mu * (1 - mu))),
    "gamma": st.just(Model(jg.Gamma(link="log"), lambda mu: mu**2)),
    "inverse_gaussian": st.just(Model(jg.InverseGaussian(link="log"), lambda mu: mu**3)),
    "tweedie": (st.floats(1, 3.5) | st.just(2.0)).map(tweedie),
    "negative_binomial": st.floats(0.05, 1e4).map(negative_binomial),
    "drawn_on_half_line": _drawn(_on_half_line, (0, np.inf), "log"),
    "drawn_on_interval": _drawn(_on_interval, (0, 1), "logit"),
    "drawn_on_line": _drawn(_on_line, (-np.inf, np.inf), "identity"),
}
seeds = st.integers(0, 2**32 - 1)


def mostly_slow(cases, *quick):
    """Mark as slow all but the cases at these positions. Each compiles programs of its own."""
    marks = [() if i in quick else pytest.mark.slow for i in range(len(cases))]
    values = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [pytest.param(*v, marks=mark) for v, mark in zip(values, marks, strict=True)]


def design(rng, n=60, p=3):
    X = rng.standard_normal((n, p))
    X[:, 0] = 1
    return X


def interior_data(model, seed):
    """Return X, responses inside the domain, and weights."""
    rng = np.random.default_rng(seed)
    X = design(rng)
    return X, model.mean(X @ [0.3, 0.4, -0.2] + rng.normal(0, 0.4, 60)), rng.uniform(0.5, 2, 60)


def counts(seed=0, n=60, p=3):
    rng = np.random.default_rng(seed)
    X = design(rng, n, p)
    return X, rng.poisson(np.exp(X @ np.linspace(0.5, -0.3, p) / np.sqrt(p))).astype(float)


def assert_poisson_optimum(model, X, y, weights=1.0, offset=0.0):
    """Check a Poisson fit with the log link by one exact Newton step in NumPy, on QR."""
    kept = ~model.aliased
    X, mu = X[:, kept], np.exp(X[:, kept] @ model.coef[kept] + offset)
    Q, R = np.linalg.qr(X * np.sqrt(weights * mu)[:, None])
    inverse = np.linalg.inv(R)
    assert np.linalg.norm(Q.T @ (np.sqrt(weights / mu) * (y - mu))) < 1e-7
    np.testing.assert_allclose(model.se[kept], np.linalg.norm(inverse, axis=1), rtol=1e-8)
    deviance = 2 * np.sum(weights * (y * np.log(np.where(y > 0, y, 1) / mu) - y + mu))
    np.testing.assert_allclose(model.deviance, deviance, rtol=1e-9)
