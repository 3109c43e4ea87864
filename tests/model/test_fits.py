"""A batch equals a loop of single fits, and one bad model spoils no other."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

import jaxglm as jg
from jaxglm.model import progress
from tests.batches import assert_batch_is_loop, calls, quietly
from tests.models import design, mostly_slow, seeds

N = 60
CLUSTERS = np.arange(N) % 7
EVERYTHING = calls(design(np.random.default_rng(0), 5), CLUSTERS, offset=0.1)
ESTIMATES = {name: EVERYTHING[name] for name in ("coef", "se", "deviance", "theta")}


def species(seed, size=8, theta=2.0):
    """Counts of differing abundance, in which the last column marks a third of the rows."""
    rng = np.random.default_rng(seed)
    X = design(rng)
    X[:, 2] = np.arange(N) % 3 == 0
    mu = np.exp(rng.normal([1, 0, 0], [1, 0.3, 0.3], (size, 3)) @ X.T)
    return X, rng.poisson(rng.gamma(theta, mu / theta)).astype(float)


@pytest.mark.parametrize("family", mostly_slow(["poisson", "negative_binomial"], 0))
@settings(max_examples=3)
@given(seed=seeds)
def test_many_responses_equal_a_loop(family, seed):
    X, Y = species(seed, 10)
    Y[1:4] *= 1 - X[:, 2]  # Separated alike.
    Y[4], Y[5, 7], Y[6, 0], Y[7] = 0, -1, np.nan, 2 + np.arange(N) % 2
    fits = quietly(jg.fit_many, X, Y, family)
    assert set(fits.status) == {"converged", "separation", "invalid"}
    assert_batch_is_loop(fits, lambda i: jg.fit(X, Y[i], family), EVERYTHING)


@pytest.mark.slow
@settings(max_examples=3)
@given(seed=seeds)
def test_awkward_designs_and_weights_equal_a_loop(seed):
    rng, family = np.random.default_rng(seed), jg.Gamma(link="log")
    X = np.array([design(rng) for _ in range(11)])
    Y, weights = rng.gamma(3, np.exp(X[..., 1] / 3)), rng.uniform(0.5, 2, (11, N))
    offset = rng.normal(0, 0.1, N)
    X[0, :, 2] = 2 * X[0, :, 1] - 1
    X[1, :, 1] += 3e4
    X[2, :, 1:] *= [1e-9, 1e9]
    X[3, 5, 0], X[4, :, 1], X[5, :, 0] = np.inf, 1e-170 * X[4, :, 1], rng.normal(size=N)
    weights[6, :20], weights[7], weights[8, 3], Y[9, 4] = 0, 0, -1, 0
    fits = quietly(jg.fit_many, X, Y, family, weights=weights, offset=offset)
    assert sorted(fits.errors) == [3, 4, 7, 8, 9]
    # The model without an intercept names its first column differently.
    functions = {k: f for k, f in EVERYTHING.items() if k not in ("table", "drop1", "anova")}
    assert_batch_is_loop(
        fits, lambda i: jg.fit(X[i], Y[i], family, weights=weights[i], offset=offset), functions
    )


@settings(max_examples=3)
@given(seed=seeds)
def test_boundaries_and_failures_equal_a_loop(seed):
    X, family = design(np.random.default_rng(seed)), jg.Binomial(link="log")
    chances = np.minimum(np.exp(np.linspace(-2, 0, 6)[:, None] + X[:, 1]), 1)
    Y = np.random.default_rng(seed).binomial(1, chances)
    for max_iter in (100, 3):
        fits = quietly(jg.fit_many, X, Y, family, max_iter=max_iter)
        assert ("boundary" if max_iter > 3 else "not_converged") in fits.status
        assert_batch_is_loop(
            fits, lambda i, k=max_iter: jg.fit(X, Y[i], family, max_iter=k), ESTIMATES
        )


def test_a_grid_of_parameters_equals_a_loop():
    (X, (y,)), powers = species(1, 1, theta=0.5), [1.2, 1.5, 1.5, 2.5, 0.5]
    fits = quietly(jg.fit_many, X, y, jg.Tweedie(powers))
    assert list(fits.status) == ["converged"] * 3 + ["invalid"] * 2
    functions = ESTIMATES | {name: EVERYTHING[name] for name in ("power", "aic")}
    assert_batch_is_loop(fits, lambda i: jg.fit(X, y, jg.Tweedie(powers[i])), functions)


def test_slow_models_and_later_chunks_keep_their_places():
    X, Y = species(2, 1500, theta=0.3)
    Y[::37] *= np.exp(4 * X[:, 1]).round()
    fits = quietly(jg.fit_many, X, Y, "poisson")
    scores = (Y - fits.fitted) @ X * np.nan_to_num(fits.se)
    assert np.abs(scores).max() < 1e-6
    assert np.ptp(fits.n_iter) > 3


def test_a_model_without_weight_is_invalid():
    X, Y = species(3, 2)
    fits = quietly(jg.fit_many, X, Y, "poisson", weights=[[1], [0]])
    assert list(fits.status) == ["converged", "invalid"]
    assert "zero weight" in str(fits.errors[1])


def test_one_warning_gives_the_counts_and_a_bad_model_keeps_its_error():
    X, Y = species(3, 5)
    Y[1, 4], Y[3] = -2, 0
    with pytest.warns(jg.BatchWarning, match="3 converged, 1 invalid, 1 separation") as caught:
        fits = jg.fit_many(X, Y, "poisson")
    assert len(caught) == 1
    with pytest.raises(jg.InputError, match="-2 in row 4"):
        fits[1]
    with pytest.raises(jg.InputError, match="exactly one model"):
        fits[2:4]
    with pytest.warns(jg.SeparationWarning):
        jg.fit_many(X, Y[2:], "poisson")
    assert np.isnan(quietly(jg.fit_many, X, -Y[:1] - 1, "poisson").table().coef).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": np.ones((N, 4))}, "Transpose"),
        ({"Y": -np.ones(N)}, "cannot be negative"),
        ({"X": np.full((N, 3), np.nan)}, "must be finite"),
        ({"weights": -np.ones(N)}, "cannot be negative"),
        ({"weights": np.ones((3, N))}, "Y has 4, weights has 3"),
        ({"Y": np.ones((0, N))}, "not zero"),
        ({"exposure": np.zeros(N)}, "must be positive"),
        ({"method": "firth", "family": "gamma"}, "Binomial and Poisson"),
    ],
)
def test_bad_shared_input_raises(change, message):
    with pytest.raises(jg.InputError, match=message):
        jg.fit_many(**{"X": np.ones((N, 1)), "Y": np.ones((4, N)), "family": "poisson"} | change)


def test_q_values_are_benjamini_and_hochberg_s_for_each_coefficient():
    X, Y = species(4, 40)
    Y[0, 0] = -1
    table = quietly(jg.fit_many, X, Y, "poisson").table().xs("x1", level="name")
    assert_allclose(table.q_value[1:], multipletests(table.p_value[1:], method="fdr_bh")[1])


def test_an_overwritten_large_array_is_noticed(monkeypatch):
    monkeypatch.setattr("jaxglm.data.batched._WORTH_COPYING", 0)
    X, Y = species(5)
    fits = jg.fit_many(X, Y, "poisson")
    Y[6, 2] += 1
    with pytest.raises(jg.InputError, match="y has been overwritten"):
        fits.residuals()


def test_the_plot_names_the_models_that_fit_worst_as_text():
    X, Y = species(6, 50, theta=1e9)
    Y[17] *= 9
    fits = jg.fit_many(X, pd.DataFrame(Y, [f"${i}_$" for i in range(50)]), "poisson")
    figure = fits.plot()
    figure.canvas.draw()
    (ax,) = (ax for ax in figure.axes if ax.get_title("left").startswith("Dispersion"))
    assert ax.texts[0].get_text() == "$17_$"
    assert fits["$17_$"].deviance == fits.deviance[17]


def test_simulations_have_each_model_s_mean_and_variance():
    X, Y = species(7, 3)
    fits = jg.fit_many(X, Y, "negative_binomial")
    draws, mu = fits.simulate(4000), fits.fitted
    assert (draws % 1 == 0).all()
    assert_allclose(draws.var(axis=1).sum(1), (mu + mu**2 / fits.theta[:, None]).sum(1), rtol=0.05)


def test_progress_counts_models(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    jg.fit_many(*species(5), "poisson", progress=True)
    assert "/8" in capsys.readouterr().err
