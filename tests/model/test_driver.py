"""Every fit is an optimum, a proven limit or an exception."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import jaxglm as jg
from tests.models import counts, mostly_slow

# Each is mu, 1 - mu and d mu / d eta, written independently of the library.
LINKS = {
    "identity": lambda eta: (eta, 1 - eta, 1 + 0 * eta),
    "log": lambda eta: (np.exp(eta), -np.expm1(eta), np.exp(eta)),
    "sqrt": lambda eta: (eta**2, 1 - eta**2, 2 * eta),
    "inverse": lambda eta: (1 / eta, 1 - 1 / eta, -1 / eta**2),
    "logit": lambda eta: (special.expit(eta), special.expit(-eta), stats.logistic.pdf(eta)),
    "probit": lambda eta: (special.ndtr(eta), special.ndtr(-eta), stats.norm.pdf(eta)),
    "cloglog": lambda eta: tuple(getattr(stats.gumbel_l, f)(eta) for f in ("cdf", "sf", "pdf")),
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
        except jg.ConvergenceError as error:
            if family.name != "Gaussian" and "faded to rounding error" not in str(error):
                raise  # Only the Gaussian's responses can be out of the link's reach.
            return None
    assert [w.category for w in caught] == [jg.SeparationWarning] * (model.status == "separation")
    return model


def reach(X, signs, target):
    """Return the most that target'd can be, for small d that moves no row against its sign."""
    rows = {"A_ub": -X * signs[:, None], "A_eq": X * (signs == 0)[:, None]}
    return -optimize.linprog(-target, **rows, b_ub=0 * signs, b_eq=0 * signs, bounds=(-1, 1)).fun


def assert_proven_limits(model, X, y, eta):
    """Find the separated rows and the diverging coefficients by a linear program for each."""
    ends = model.family.asymptotes().items()
    signs = sum(np.sign(limit) * (y == end) for end, limit in ends) + 0 * y
    assert reach(X, signs, (signs * np.isfinite(eta)) @ X) < 1e-9
    assert all(reach(X, signs, signs[i] * X[i]) > 1e-9 for i in np.flatnonzero(np.isinf(eta)))
    for coef, column in zip(model.coef[~model.aliased], np.eye(X.shape[1]), strict=True):
        up, down = (np.isinf(eta).any() and reach(X, signs, s * column) > 1e-9 for s in (1, -1))
        assert np.isfinite(coef) == (not up and not down)
        assert (coef == np.inf, coef == -np.inf) == (up and not down, down and not up)


def assert_optimum(model, X, y, eta, weights):
    """The score is zero, or else is a push against the edge from the rows that are on it."""
    family = model.family
    with np.errstate(all="ignore"):
        mu, rest, slope = LINKS[family.link.name](eta)
        root = {
            "Binomial": np.sqrt(mu * rest),
            "Poisson": np.sqrt(mu),
            "Negative binomial": np.sqrt(mu) * np.sqrt(1 + mu / (model.theta or 1)),
            "Tweedie": mu**0.8,
            "Gamma": mu,
            "Gaussian": 1 + 0 * mu,
        }[family.name]
        root = np.where(root > 0, np.sqrt(weights) / root, 0)
    design, residuals = X * (root * slope)[:, None], root * np.where(y == 1, rest, y - mu)
    score, size = design.T @ residuals, np.abs(design.T) @ np.abs(residuals)
    edge = (np.abs(eta) < 1e-6) & bool(family.edges())  # In all these families it is at zero.
    if edge.any():
        outward = -X[edge] * np.sign(family.link(0.5))
        assert optimize.nnls(outward.T, score)[1] <= 1e-4 * size.max() + 1e-6
    else:
        assert (np.abs(score) <= 1e-8 * size + 1e-8 * np.linalg.norm(design, axis=0)).all()


def assert_peak_in_theta(theta, y, mu, weights):
    """The log likelihood is flat in log(theta), to within the rounding of these digammas."""
    y, mu, size = weights * y, weights * mu, weights * theta
    terms = special.digamma(y + size), -special.digamma(size), -np.log1p(mu / size)
    terms = size * np.array([*terms, (mu - y) / (mu + size)])
    assert abs(terms.sum()) < 1e-6 + 1e-12 * np.abs(terms).sum()


def check(family, seed):
    X, y, weights, scales, order = awkward_problem(family, seed)
    model = fit_or_none(X, y, family, weights)
    other = fit_or_none((X * scales)[order], y[order], family, weights[order])
    assert (model is None) == (other is None)
    if model is None:
        return "error"
    X, eta, used = X[:, ~model.aliased], model.linear_predictor, weights > 0
    assert_proven_limits(model, X[used], y[used], eta[used])
    assert_optimum(model, *(v[used & np.isfinite(eta)] for v in (X, y, eta, weights)))
    if family.unknown and np.isfinite(model.theta):
        rest = used & np.isfinite(eta)
        assert_peak_in_theta(model.theta, y[rest], model.fitted[rest], weights[rest])
    assert_array_equal(other.aliased, model.aliased)
    assert_array_equal(other.separated, model.separated)
    assert_allclose(other.deviance, model.deviance, rtol=1e-7, atol=1e-8)
    assert other.status == model.status
    if model.status != "boundary" and not family.edges():
        slack = 1e-8 * np.nan_to_num(model.se)  # The promised distance from the optimum.
        assert np.allclose(other.coef * scales, model.coef, 1e-9, slack + 1e-12, equal_nan=True)
        assert np.allclose(other.se * scales, model.se, 1e-7 + 10 * slack, 1e-12, equal_nan=True)
    return model.status


@pytest.mark.parametrize("family", mostly_slow(FAMILIES, 0, 4), ids=repr)
def test_a_fit_is_proven_and_free_of_column_scales_and_row_order(family):
    outcomes = [check(family, seed) for seed in range(25)]
    assert outcomes.count("error") <= 3


@pytest.mark.parametrize("seed", [1453, 1682, 2441])
def test_theta_is_found_where_the_expected_information_is_far_below_the_observed(seed):
    assert check(jg.NegativeBinomial(), seed) != "error"


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 3, 4, 10])
def test_the_barrier_does_not_outweigh_a_heavy_tail(seed):
    assert check(jg.NegativeBinomial(link="sqrt"), seed) != "error"


@pytest.mark.slow
def test_an_edge_that_fisher_steps_only_creep_towards_is_a_boundary():
    assert check(jg.NegativeBinomial(0.05, link="identity"), 263) == "boundary"


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_successes_alone_are_separated_however_their_weighted_mean_rounds(link):
    for weights in np.random.default_rng(0).lognormal(size=(40, 35)):
        model = fit_or_none(np.ones(35), np.ones(35), jg.Binomial(link=link), weights)
        assert model.coef == np.inf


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


@pytest.mark.parametrize("start", [-9, 70, -5000])
def test_a_step_across_a_narrow_peak_is_not_trusted(start):
    y = np.arange(300) % 3 == 0
    model = jg.fit(np.ones(300), y, jg.Binomial(link="cauchit"), start=[start])
    assert_allclose(model.fitted, 1 / 3, rtol=1e-9)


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
