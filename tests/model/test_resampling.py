import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from jaxglm.diagnostics import picture, spread
from tests.models import counts


def test_each_kind_of_bootstrap_agrees_with_its_standard_errors():
    """With 2,000 refits a standard error is known to 2%, and the theory here to about 5%."""
    X, y = counts(n=500)
    X, y, pairs = X.repeat(2, axis=0), y.repeat(2) * 2, np.arange(1000) // 2
    model = jg.fit(X, y, "poisson")
    for options, cov in [
        ({}, model.cov("HC0")),
        ({"cluster": pairs}, model.cov(cluster=pairs)),
        ({"kind": "parametric"}, model.cov()),
    ]:
        refits, se = model.bootstrap(2000, **options), np.sqrt(np.diag(cov))
        assert_allclose(refits.se, se, rtol=0.07)
        for method in ("percentile", "basic"):
            reach = (refits.confint(0.9, method) - model.coef[:, None]) / se[:, None]
            assert_allclose(reach, [[-1.645, 1.645]] * 3, atol=0.25)


def test_frequencies_are_resampled_as_repeated_rows():
    X, y = counts()
    once, many = (jg.fit(X, y, "poisson", frequencies=k).bootstrap(1000) for k in (4, 400))
    assert_allclose(once.se / many.se, 10, rtol=0.1)


def test_a_resample_that_lacks_the_reference_level_says_nothing_of_contrasts():
    X, y = counts()
    X[:, 2], y[0] = np.arange(60) > 0, 1
    refits = jg.fit(X, y, "poisson").bootstrap(300, seed=1)
    assert np.array_equal(np.isnan(refits.coef[:, 0]), np.isnan(refits.coef[:, 2]))
    assert_allclose(refits.table().finite / 300, [0.635, 1, 0.635], atol=0.08)


def test_separated_resamples_count_as_infinite():
    X, y = counts()
    X[:, 2], y[:6] = np.arange(60) < 6, [1, 0, 0, 0, 0, 0]
    refits = jg.fit(X, y, "poisson").bootstrap(100)
    assert refits.confint()[2, 0] == -np.inf
    assert np.isfinite(refits.confint()[2, 1])
    assert refits.se[2] == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [({"kind": "wild"}, "Choose from"), ({"kind": "clusters"}, "cluster="), ({"n": 0}, "positive")],
)
def test_a_bad_request_raises(options, message):
    with pytest.raises(jg.InputError, match=message):
        jg.fit(*counts(), "poisson").bootstrap(**options)


def test_simulated_envelopes_hold_a_right_model_and_not_a_wrong_one():
    inside, held = [], []
    for seed in range(40):
        model = jg.fit(*counts(seed), "poisson")
        plot = spread.quantile_plot(model, seed, simulations=100)
        inside.append(
            ((plot.envelope[0] < plot.observed) & (plot.observed < plot.envelope[1])).all()
        )
        request = picture.Request("pearson", "scale")
        others = picture.envelope(model, request, 100, seed).smooth(2 / 3).value
        own = picture.Picture.of(model, request).bins.smooth(2 / 3).value
        held.append(np.mean(np.abs((others < own).mean(axis=0) - 0.5) < 0.4))
    assert np.mean(inside) > 0.85
    assert 0.7 < np.mean(held) < 0.9
    X, y = counts()
    wrong = jg.fit(X, 3 * y, "poisson")
    plot = spread.quantile_plot(wrong, 0, simulations=100)
    assert (plot.observed > plot.envelope[1]).any()
    for draw in (jg.plot.qq, jg.plot.residuals):
        assert "100 refits" in draw(wrong, simulations=100).get_legend_handles_labels()[1][-1]
