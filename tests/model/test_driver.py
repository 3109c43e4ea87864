"""Every fit is an optimum, a proven limit or an exception."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import jaxglm as jg
from tests.models import counts, seeds

# Each is mu and d mu / d eta, written independently of the library.
LINKS = {
    "identity": lambda eta: (eta, 1 + 0 * eta),
    "log": lambda eta: (np.exp(eta), np.exp(eta)),
    "sqrt": lambda eta: (eta**2, 2 * eta),
    "inverse": lambda eta: (1 / eta, -1 / eta**2),
    "logit": lambda eta: (special.expit(eta), stats.logistic.pdf(eta)),
    "probit": lambda eta: (special.ndtr(eta), stats.norm.pdf(eta)),
    "cloglog": lambda eta: (-np.expm1(-np.exp(eta)), np.exp(eta - np.exp(eta))),
}
FAMILIES = [
    *(jg.Binomial(link=link) for link in ("logit", "probit", "cloglog", "log")),
    *(jg.Poisson(link=link) for link in ("log", "identity", "sqrt")),
    jg.NegativeBinomial(),
    jg.Tweedie(1.6),
    jg.Gamma(),
    jg.Gaussian(link="log"),
]


def awkward_problem(family, seed):
    """Few rows, strong effects, rare indicators, tied values, and wild scales and weights."""
    rng = np.random.default_rng(seed)
    n = rng.integers(8, 80)
    columns = [
        rng.standard_normal(n),
        rng.standard_t(2, n),
        rng.integers(0, 4, n),
        rng.random(n) < 0.1,
        rng.random(n) < 0.85,
    ]
    X = np.column_stack([np.ones(n), *rng.permutation(columns)[: rng.integers(1, 6)]])
    eta = np.clip(X @ rng.normal(0, rng.choice([0.3, 1, 3]), X.shape[1]), -6, 6)
    y = {
        "Binomial": rng.random(n) < special.expit(eta),
        "Poisson": rng.poisson(np.exp(eta)),
        "Negative binomial": rng.poisson(rng.gamma(2, np.exp(eta))),
        "Tweedie": rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
        "Gamma": rng.gamma(1, np.exp(eta / 2)),
        "Gaussian": np.exp(eta / 2) + rng.normal(0, 0.5, n),
    }[family.name]
    weights = np.exp(rng.normal(0, rng.choice([0, 1, 3]), n)) * (rng.random(n) > 0.05)
    return X, y.astype(float), weights, 10.0 ** rng.uniform(-9, 9, X.shape[1]), rng.permutation(n)


def fit_or_none(X, y, family, weights):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = jg.fit(X, y, family, weights=weights)
        except jg.ConvergenceError:
            return None
    assert [w.category for w in caught] == [jg.SeparationWarning] * (model.status == "separation")
    return model


def reach(X, signs, target):
    """Return the most that target'd can be, for small d that moves no row against its sign."""
    rows = {"A_ub": -X * signs[:, None], "A_eq": X * (signs == 0)[:, None]}
    return -optimize.linprog(-target, **rows, b_ub=0 * signs, b_eq=0 * signs, bounds=(-1, 1)).fun


def assert_proven(model, X, y, weights):
    family, used, kept = model.family, weights > 0, ~model.aliased
    eta, X, y, weights = model.linear_predictor[used], X[used][:, kept], y[used], weights[used]
    signs = sum(np.sign(limit) * (y == end) for end, limit in family.asymptotes().items()) + 0 * y
    finite = np.isfinite(eta)
    assert reach(X, signs, (signs * finite) @ X) < 1e-9
    assert all(reach(X, signs, signs[i] * X[i]) > 1e-9 for i in np.flatnonzero(~finite))
    if model.status == "separation":
        for coef, column in zip(model.coef[kept], np.eye(X.shape[1]), strict=True):
            up, down = (reach(X, signs, side * column) > 1e-9 for side in (1, -1))
            assert np.isfinite(coef) == (not up and not down)
            assert (coef == np.inf, coef == -np.inf) == (up and not down, down and not up)

    with np.errstate(all="ignore"):
        mu, slope = LINKS[family.link.name](eta[finite])
        V = {"Binomial": mu * (1 - mu), "Poisson": mu, "Gamma": mu**2, "Gaussian": 1 + 0 * mu}.get(
            family.name, mu**1.6 if model.power else mu + mu**2 / (model.theta or 1)
        )
        root = np.where(V > 0, np.sqrt(weights[finite] / V), 0)
    design, residuals = X[finite] * (root * slope)[:, None], root * (y[finite] - mu)
    if family.edges() and np.abs(eta).min() < 1e-6:  # The edge is eta = 0 for all these families.
        # The score must be a push against the edge, from the rows that are on it.
        edge = np.abs(eta[finite]) < 1e-6
        outward = -X[finite][edge] * np.sign(family.link(0.5))
        score = design.T @ residuals
        assert optimize.nnls(outward.T, score)[1] < 1e-3 * (np.abs(design.T) @ abs(residuals)).max()
    elif finite.any() and (V > 1e-9).all():  # Nearer 1 than that, these formulas lose their digits.
        step = design @ np.linalg.lstsq(design, residuals)[0]
        assert np.linalg.norm(step) <= 1e-6 * np.linalg.norm(residuals) + 1e-9


def check(family, seed):
    X, y, weights, scales, order = awkward_problem(family, seed)
    model = fit_or_none(X, y, family, weights)
    other = fit_or_none((X * scales)[order], y[order], family, weights[order])
    assert (model is None) == (other is None)
    if model is None:
        assert family.name == "Gaussian"  # Only its means can be out of the link's reach.
        return "error"
    assert_proven(model, X, y, weights)
    assert_array_equal(other.aliased, model.aliased)
    assert_array_equal(other.separated, model.separated)
    assert_allclose(other.deviance, model.deviance, rtol=1e-7, atol=1e-8)
    assert other.status == model.status
    if model.status != "boundary" and not family.edges():
        assert_allclose(other.coef * scales, model.coef, rtol=1e-6, atol=1e-7)
        assert_allclose(other.se * scales, model.se, rtol=1e-6, atol=1e-9)
    return model.status


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
@settings(max_examples=15)
@given(seed=seeds)
def test_a_fit_is_proven_and_free_of_column_scales_and_row_order(family, seed):
    check(family, seed)


def test_a_boundary_optimum_is_found_exactly():
    X, y = np.c_[np.ones(6), [0, 0, 1, 2, 3, 4]], [0, 0, 0, 1, 3, 6]
    model = jg.fit(X, y, jg.Poisson(link="identity"))
    assert model.status == "boundary"
    assert_allclose(model.coef, [0, 1], atol=1e-9)


@pytest.mark.parametrize("reference", [0, 1])
def test_an_optimum_at_infinity_that_is_not_separation_raises(reference):
    X = np.c_[np.ones(6), np.arange(6) // 3 == reference]
    with pytest.raises(jg.ConvergenceError, match="infinity"):
        jg.fit(X, [-1, 0.5, -0.3, 2, 3, 4], jg.Gaussian(link="log"))


def test_running_out_of_iterations_raises():
    with pytest.raises(jg.ConvergenceError, match="did not converge in 2 iterations"):
        jg.fit(*counts(), "poisson", max_iter=2)


@pytest.mark.parametrize("start", [[0, 0, 0], [-30, 5, 5], [1e3, -1e3, np.nan]])
def test_the_start_changes_nothing(start):
    X, y = counts()
    assert_allclose(jg.fit(X, y, "poisson", start=start).coef, jg.fit(X, y, "poisson").coef, 1e-9)


@pytest.mark.parametrize(
    ("scale", "error"), [(1e-200, jg.InputError), (1e200, jg.ConvergenceError)]
)
def test_a_column_that_cannot_be_squared_is_refused(scale, error):
    X, y = counts()
    with pytest.raises(error, match="Rescale"):
        jg.fit(X * [1, scale, 1], y, "poisson")
