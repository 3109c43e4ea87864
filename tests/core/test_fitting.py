import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxglm as jg
from jaxglm import core
from tests.models import counts, design, mostly_slow

# Each takes a parameter, whether or not it has a use for one. Together they have every link.
FAMILIES = {
    "gaussian": lambda k: jg.Gaussian(),
    "poisson": lambda k: jg.Poisson(link="sqrt"),
    "probit": lambda k: jg.Binomial(link="probit"),
    "cloglog": lambda k: jg.QuasiBinomial(link="cloglog"),
    "loglog": lambda k: jg.Binomial(link="loglog"),
    "cauchit": lambda k: jg.Binomial(link="cauchit"),
    "gamma": lambda k: jg.Gamma(),
    "inverse_gaussian": lambda k: jg.InverseGaussian(),
    "negative_binomial": lambda k: jg.NegativeBinomial(k),
    "tweedie": lambda k: jg.Tweedie(k),
    "quasi": lambda k: jg.Quasi(lambda mu, k: (mu * (1 - mu)) ** k, (0, 1), "logit", (k,)),
}


@pytest.fixture(scope="module", autouse=True)
def forget_programs():
    """JAX keeps these tests' own large programs for good, and a process can hold only so many."""
    yield
    jax.clear_caches()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def problem(seed=0, n=40):
    rng = np.random.default_rng(seed)
    X = design(rng, n)
    return X, rng.uniform(0.2, 0.8, n), rng.uniform(0.5, 2, n), rng.normal(0, 0.02, n), 1.4


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("build", mostly_slow(FAMILIES.values(), 8), ids=FAMILIES)
def test_a_fit_and_its_gradient_are_those_of_the_top_level(build):
    def measures(fit, X, y, weights, offset, k):
        model = fit(X, y, build(k), weights=weights, offset=offset)
        return (
            model.coef @ np.array([1, -2, 3]) + 5 * model.se[1] + model.dispersion + model.deviance
        )

    point, direction = problem(), problem(1)
    value, gradient = jax.jit(jax.value_and_grad(lambda point: measures(core.fit, *point)))(point)
    assert_allclose(value, measures(jg.fit, *point), rtol=1e-9)
    for index, slope in enumerate(gradient):
        up, down = (
            measures(
                jg.fit, *point[:index], point[index] + h * direction[index], *point[index + 1 :]
            )
            for h in (1e-5, -1e-5)
        )
        assert_allclose(np.sum(slope * direction[index]), (up - down) / 2e-5, rtol=1e-6, atol=1e-7)


@pytest.mark.usefixtures("x64")
def test_transformations_compose_in_any_order_and_new_values_compile_nothing(compilations):
    X, y = counts()
    thetas = jnp.array([0.5, 2.0, 9.0])

    def slope(theta):
        return core.fit(X, y, jg.NegativeBinomial(theta)).coef[1]

    inner = jax.jit(jax.vmap(jax.grad(slope)))
    outer = jax.grad(lambda thetas: jax.vmap(jax.jit(slope))(thetas).sum())
    assert_allclose(inner(thetas), outer(thetas), rtol=1e-9)
    second = jax.vmap(jax.grad(jax.grad(slope)))(thetas)
    up, down = np.asarray(thetas) + 1e-5, np.asarray(thetas) - 1e-5
    inner(up)
    compilations.clear()
    up, down = np.asarray(inner(up)), np.asarray(inner(down))
    assert not compilations
    assert_allclose(second, (up - down) / 2e-5, rtol=1e-6)


def test_a_traced_value_where_none_can_be_is_refused_with_the_remedy():
    with pytest.raises(jg.InputError, match="in params"):
        jax.grad(lambda k: jg.Quasi(lambda mu: mu**k))(1.5)
    with pytest.raises(jg.InputError, match=r"use jaxglm\.core"):
        jax.jit(lambda y: jg.fit(np.ones(3), y, "poisson"))(np.ones(3))


@pytest.mark.usefixtures("x64")
def test_one_bad_model_in_a_batch_spoils_no_other():
    X, y = counts(n=5000)
    X = np.c_[X, np.arange(5000) < 9, 2 * X[:, 1]]
    Y = np.array([y, np.where(X[:, 3], 0, y), np.where(X[:, 3], -1, y), y * np.nan])
    result = jax.vmap(lambda y: core.fit(X, y, "poisson"))(Y)
    assert_array_equal(result.status, [0, core.Status.ITERATION_LIMIT, 6, 6])
    assert np.isnan(result.coef[1:]).all()
    model = jg.fit(X, y, "poisson")
    assert_allclose([result.coef[0], result.se[0]], [model.coef, model.se], rtol=1e-9)
    assert_allclose(core.leverage("poisson", X, model.fitted), model.leverage(), rtol=1e-9)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", ["probit", "quasi"])
def test_the_gradient_in_y_is_right_on_the_ends(name):
    X, y, _, _, k = problem()
    y[:2], inward = [0, 1], np.r_[1, -1, np.zeros(38)]

    def measures(y):
        model = core.fit(X, y, FAMILIES[name](k))
        return model.coef[1] + model.se[1]

    change = (
        4 * measures(y + 1e-5 * inward) - measures(y + 2e-5 * inward) - 3 * measures(y)
    ) / 2e-5
    assert_allclose(jax.grad(measures)(y) @ inward, change, rtol=1e-6)


@pytest.mark.usefixtures("x64")
def test_leverage_has_a_gradient():
    X, mu, weights, *_ = problem()
    first = lambda mu: core.leverage("binomial", X, mu, weights=weights)[0]  # noqa: E731
    change = (first(mu + 1e-6 * weights) - first(mu - 1e-6 * weights)) / 2e-6
    assert_allclose(jax.grad(first)(mu) @ weights, change, rtol=1e-6)


@pytest.mark.parametrize(
    "name", mostly_slow(["probit", "cloglog", "gamma", "negative_binomial", "quasi"], 2)
)
def test_single_precision_must_be_asked_for(name):
    X, y, weights, offset, k = problem()
    X, family = np.c_[X + np.array([0, 30, 0]), X[:, 1] - X[:, 2]], FAMILIES[name](k)
    y[:3] = 0 if family.allows_ends else y[:3]
    with pytest.raises(jg.InputError, match="single precision"):
        core.fit(X, y, family)
    result = core.fit(X, y, family, weights=weights, offset=offset, dtype=jnp.float32)
    model = jg.fit(X, y, family, weights=weights, offset=offset)
    assert result.coef.dtype == jnp.float32
    assert np.allclose(result.coef, model.coef, 0, 1e-3 * np.nan_to_num(model.se), equal_nan=True)
    assert_allclose([*result.se, result.deviance], [*model.se, model.deviance], rtol=1e-4)
