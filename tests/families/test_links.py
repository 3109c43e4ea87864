import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import jaxglm as jg
from jaxglm.families.links import as_link
from tests.models import counts

BOTH_TAILS = [-800, -45, -9, -0.5, 0, 1e-9, 2, 6.5]
INVERSES = {
    "logit": (lambda eta: 1 / (1 + mp.exp(-eta)), [*BOTH_TAILS, 800]),
    "probit": (mp.ncdf, [*BOTH_TAILS[1:], 45]),
    "cauchit": (lambda eta: mp.atan(eta) / mp.pi + 0.5, [*BOTH_TAILS, 1e12]),
    "cloglog": (lambda eta: -mp.expm1(-mp.exp(eta)), BOTH_TAILS),
    "loglog": (lambda eta: mp.exp(-mp.exp(-eta)), [-eta for eta in BOTH_TAILS]),
    "log": (mp.exp, [-800, -1, -1e-12]),
    "inverse": (lambda eta: 1 / eta, [1.5, 1e9]),
    "inverse_squared": (lambda eta: eta**-0.5, [1.5, 1e9]),
    "sqrt": (lambda eta: eta**2, [1e-9, 0.5]),
    "identity": (lambda eta: eta, [1e-9, 0.5]),
}


@pytest.mark.parametrize("name", INVERSES)
def test_inverses_are_accurate_where_floats_underflow(name):
    exact, etas = INVERSES[name]
    with jax.enable_x64(True):
        inverse = jax.jit(as_link(name).inverse)(np.array(etas, float))
        logs = [
            np.log(np.abs(part.factor)) + np.asarray(part.exponent) + np.zeros(len(etas))
            for part in inverse
        ]
    with mp.workdps(500):
        parts = [(exact(eta), 1 - exact(eta), mp.diff(exact, eta)) for eta in map(mp.mpf, etas)]
        expected = [[float(mp.log(abs(part))) for part in row] for row in parts]
    assert_allclose(np.transpose(logs), expected, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("name", INVERSES)
def test_a_link_undoes_its_inverse(name):
    link, mu = as_link(name), np.array([1e-12, 0.2, 0.5, 0.99])
    with jax.enable_x64(True):
        assert_allclose(jax.jit(lambda mu: link.inverse(link(mu)).mu.value)(mu), mu, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "link", "inverse"), [("log", jnp.log, jnp.exp), ("sqrt", jnp.sqrt, jnp.square)]
)
def test_a_custom_link_fits_like_the_built_in_one(name, link, inverse):
    X, y = counts()
    custom, named = (jg.fit(X, y, jg.Poisson(link=g)) for g in (jg.CustomLink(link, inverse), name))
    assert_allclose(custom.coef, named.coef, rtol=1e-10)
    assert_allclose(custom.se, named.se, rtol=1e-9)


def test_powers_of_zero_and_one_are_the_log_and_the_identity():
    assert [jg.Gamma(link=jg.PowerLink(k)).link.name for k in (0, 1)] == ["log", "identity"]


def test_a_wrong_inverse_is_refused():
    with pytest.raises(jg.InputError, match=r"inverse\(link\(mu\)\) must equal mu"):
        jg.CustomLink(jnp.log, jnp.square)


def test_the_probit_tail_has_no_gap():
    eta = -np.linspace(0, 60, 6001)
    with jax.enable_x64(True):
        log_mu = np.asarray(jg.Binomial(link="probit").link.inverse(eta).mu.log())
    np.testing.assert_allclose(log_mu, scipy.special.log_ndtr(eta), rtol=1e-14)
