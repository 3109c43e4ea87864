import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxglm as jg


def gamma_tails(shape, x):
    density = lambda t: mp.exp((shape - 1) * mp.log(t) - t - mp.loggamma(shape))  # noqa: E731
    if shape < 1e5:
        return [mp.gammainc(shape, *ends, regularized=True) for ends in [(0, x), (x, mp.inf)]]
    step = mp.sign(x - shape) * min(mp.sqrt(shape), x / 16)
    small = abs(mp.quad(density, [x + k * step for k in range(16)]))
    return [small, 1 - small][:: 1 if x < shape else -1]


def tweedie_series(power, y, mu, phi):
    """Return the density and both tails, from every term that could matter."""
    p, y, mu = map(mp.mpf, (power, y, mu))
    rate, scale = mu ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mu ** (p - 1)
    total = mp.matrix([0, mp.exp(-rate), 0])
    for j in range(1, 60 + 3 * int(max(rate, rate * (y / mu) ** (2 - p)))):
        shape = j * (2 - p) / (p - 1)
        density = (y / scale) ** shape * mp.exp(-y / scale) / (y * mp.gamma(shape))
        chance = rate**j * mp.exp(-rate) / mp.factorial(j)
        total += chance * mp.matrix([density, *gamma_tails(shape, y / scale)])
    return total


def logs(law, y):
    return [law.log_density(y), law.log_cdf(y), law.log_sf(y)]


@pytest.mark.parametrize("power", [1.02, 1.5, 1.97])
@pytest.mark.parametrize(
    ("y", "mu", "phi"), [(1e-6, 2, 1), (0.9, 1, 0.3), (40, 2, 1), (3, 30, 0.5), (1e-9, 1e-8, 9)]
)
def test_the_tweedie_matches_its_series_in_both_tails(power, y, mu, phi):
    with mp.workdps(30):
        expected = [float(mp.log(value)) for value in tweedie_series(power, y, mu, phi)]
    law = jg.Distribution(jg.Tweedie(power), mu, dispersion=phi)
    assert_allclose(logs(law, y), expected, rtol=1e-11, atol=1e-12)
    at_zero = -(mu ** (2 - power)) / (phi * (2 - power))
    assert_allclose(logs(law, 0)[:2], at_zero, rtol=1e-12)


@pytest.mark.parametrize("power", [1.3, 2.001, 2.4, 3 - 1e-9, 6])
@pytest.mark.parametrize("phi", [1e-4, 0.7])
def test_a_tweedie_density_has_the_right_moments(power, phi):
    law, t = jg.Distribution(jg.Tweedie(power), 1.5, dispersion=phi), np.linspace(-1, 1, 4001)
    y = 1.5 * np.exp(t * 16 * np.sqrt(phi))
    mass = np.exp(law.log_density(y)) * y * 16 * np.sqrt(phi)
    moments = integrate.trapezoid(mass * [y, y**2], t)
    assert_allclose(moments, [1.5, 1.5**2 + phi * 1.5**power], rtol=1e-9)


CLASSICAL = [
    ("gaussian", 2, 3, 4, stats.norm(2, 0.75**0.5), [-20, 2, 3, 30]),
    ("gamma", 2, 3, 4, stats.gamma(4 / 3, scale=1.5), [1e-30, 1, 5, 700]),
    ("inverse_gaussian", 2, 3, 4, stats.invgauss(1.5, scale=4 / 3), [0.005, 1, 5, 300]),
    ("poisson", 30, 1, 4, stats.poisson(120), [0, 29.25, 31, 140]),
    ("binomial", 0.3, 1, 200, stats.binom(200, 0.3), [0, 0.29, 0.5, 0.995]),
    (jg.NegativeBinomial(2.5), 30, 1, 4, stats.nbinom(10, 2.5 / 32.5), [0, 20, 40.5, 900]),
]


@pytest.mark.parametrize(("family", "mu", "phi", "w", "peer", "y"), CLASSICAL)
def test_the_classical_laws_match_scipy_with_weights_as_precisions(family, mu, phi, w, peer, y):
    law = jg.Distribution(family, mu, dispersion=phi, weights=w)
    x = np.rint(w * np.array(y)) if phi == 1 else y
    density = peer.logpmf(x) if phi == 1 else peer.logpdf(x)
    assert_allclose(law.log_density(y), density, rtol=1e-11)
    assert_allclose([law.cdf(y), law.sf(y)], [peer.cdf(x), peer.sf(x)], rtol=1e-10)


@pytest.mark.parametrize("z", [-9, -5, 5, 9])
def test_tails_keep_their_digits_at_huge_counts(z):
    y = 1e10 + z * 1e5
    with mp.workdps(40):
        expected = [float(tail) for tail in gamma_tails(mp.mpf(y + 1), mp.mpf(1e10))[::-1]]
    law = jg.Distribution("poisson", 1e10)
    assert_allclose([law.cdf(y), law.sf(y)], expected, rtol=1e-9)


def test_log_tails_go_on_past_underflow():
    normal, poisson = jg.Distribution("gaussian", 0), jg.Distribution("poisson", 900)
    gamma = jg.Distribution("gamma", 1, dispersion=0.1)
    got = [normal.log_cdf(-50), poisson.log_sf(5000), poisson.log_cdf(3), *gamma.log_sf([100])]
    expected = [mp.ncdf(-50), gamma_tails(5001, 900)[0], gamma_tails(4, 900)[1]]
    expected += [gamma_tails(10, 1000)[1], gamma_tails(10, 1e-39)[0]]
    assert_allclose([*got, gamma.log_cdf(1e-40)], [float(mp.log(e)) for e in expected], rtol=1e-5)


def test_impossible_responses_have_no_density():
    law = jg.Distribution("binomial", 0.3, weights=4)
    assert_allclose(np.exp(law.log_density([-1, 0.3, 2])), 0)
    assert_allclose(law.cdf([-1, 0.3, 1, 2]), [0, stats.binom.cdf(1, 4, 0.3), 1, 1])


@pytest.mark.parametrize(
    ("family", "mu", "phi", "w"), [*(case[:4] for case in CLASSICAL), (jg.Tweedie(1.4), 2, 3, 2)]
)
def test_samples_follow_the_distribution_function(family, mu, phi, w):
    law = jg.Distribution(family, mu, dispersion=phi, weights=w)
    draws = law.sample(100_000)
    points = np.quantile(draws, np.linspace(0.01, 0.99, 20), method="lower")
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler fails this once in 1,400 seeds.
    assert_allclose((draws[:, None] <= points).mean(axis=0), law.cdf(points), atol=0.0063)


@pytest.mark.parametrize(
    ("family", "power"), [(jg.Gamma(link="log"), 2), (jg.Tweedie(1.1), 1.1), (jg.Tweedie(1.7), 1.7)]
)
def test_the_likelihood_of_many_rows_is_the_greatest_sum_of_their_densities(family, power):
    w = np.random.default_rng(0).uniform(1, 3, 30_000)
    y = jg.Distribution(jg.Tweedie(power), 2.0, dispersion=0.8, weights=w).sample()[0]
    model = jg.fit(np.ones(len(y)), y, family, weights=w)
    phi = model.ml_dispersion * np.array([[0.999], [1], [1.001]])
    sums = jg.Distribution(family, model.fitted, dispersion=phi, weights=w).log_density(y).sum(1)
    assert_allclose(model.loglik, sums[1], rtol=1e-9)
    assert sums.argmax() == 1
