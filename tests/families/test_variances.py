import itertools

import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg

INF = np.inf
HALF_LINE, UNIT = [1e-9, 0.03, 1, 40, 1e7], [1e-9, 0.02, 0.6, 1 - 1e-9]


def pairs(means, ends):
    near = [(mu * (1 - gap), mu) for mu in means for gap in (1e-2, 2e-4, 5e-5, 1e-9, 1e-13)]
    return np.array([*itertools.product([*ends, *means], means), *near]).T


@pytest.mark.parametrize(
    ("family", "V", "means", "ends"),
    [
        (jg.Gaussian(), lambda mu: 1, [-1e6, -2, 0, 1e-8, 30], []),
        (jg.Poisson(), lambda mu: mu, HALF_LINE, [0]),
        (jg.Binomial(), lambda mu: mu * (1 - mu), UNIT, [0, 1]),
        (jg.Gamma(), lambda mu: mu**2, HALF_LINE, []),
        (jg.InverseGaussian(), lambda mu: mu**3, HALF_LINE[:-1], []),
        (jg.Tweedie(1.001), lambda mu: mu**1.001, HALF_LINE, [0]),
        (jg.Tweedie(1.999), lambda mu: mu**1.999, HALF_LINE, [0]),
        (jg.NegativeBinomial(1e-3), lambda mu: mu + mu**2 / 1e-3, HALF_LINE, [0]),
        (jg.NegativeBinomial(INF), lambda mu: mu, HALF_LINE, [0]),
    ],
    ids=lambda value: repr(value) if isinstance(value, jg.Family) else "",
)
def test_closed_forms_equal_those_derived_from_the_variance(family, V, means, ends):
    derived, (y, mu) = jg.Quasi(V, family.variance.domain, family.link), pairs(means, ends)
    assert_allclose(jg.residuals(derived, y, mu), jg.residuals(family, y, mu), rtol=1e-10)
    steps = [np.diff(jg.information_scale(f, means)) for f in (derived, family)]
    assert_allclose(*steps, rtol=1e-9)


@pytest.mark.parametrize(
    ("V", "domain", "means", "ends"),
    [
        (lambda mu, f: (mu * (1 - mu)) ** 1.5, (0, 1), UNIT, [0, 1]),
        (lambda mu, f: 1 - mu**2, (-1, 1), [-0.99, 1e-5, 0.6], [-1, 1]),
        (lambda mu, f: (mu - 1) ** 1.5, (1, INF), [1.001, 2, 50], [1]),
        (lambda mu, f: -mu + mu**2, (-INF, 0), [-30, -0.01], [0]),
        (lambda mu, f: 1 - f.exp(-mu), (0, INF), [1e-3, 1, 50], [0]),
        (lambda mu, f: mu + mu * abs(mu - 1), (0, INF), [0.3, 0.99, 7], [0]),
        (lambda mu, f: f.exp(mu), (-INF, INF), [-30, 0.5, 40], []),
    ],
)
def test_awkward_variances_integrate_as_in_high_precision(V, domain, means, ends):
    def exact(y, mu):
        cuts = sorted({*mp.linspace(mu, y, 4), *[1] * ((y - 1) * (mu - 1) < 0)}, reverse=y < mu)
        return float(2 * mp.quad(lambda u: (y - u) / (V(u, mp) or 1), cuts))

    y, mu = pairs(means, ends)
    y, mu = y[(domain[0] <= y) & (y <= domain[1])], mu[(domain[0] <= y) & (y <= domain[1])]
    with mp.workdps(40):
        expected = [exact(*pair) for pair in zip(y.tolist(), mu.tolist(), strict=True)]
    family = jg.Quasi(lambda mu: V(mu, jnp), domain, "identity")
    assert_allclose(jg.unit_deviance(family, y, mu), expected, rtol=1e-9)


def test_divergent_integrals_are_infinite():
    wedderburn = jg.Quasi(lambda mu: mu**2 * (1 - mu) ** 2, (0, 1), "logit")
    assert jg.residuals(wedderburn, [0, 1], 0.4).tolist() == [-INF, INF]
    assert_allclose(jg.information_scale(wedderburn, [0, 0.75, 1]), [-INF, np.log(3), INF])
    for power, finite in [(1.9999, True), (2, False), (3, False)]:
        family = jg.Quasi(lambda mu, p: mu**p, params=(power,))
        assert np.isfinite(jg.unit_deviance(family, 0, 0.4)) == finite
