"""Fits on a mesh of four devices, and on two processes, equal those in memory."""

import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxglm as jg
from jaxglm.data import placed, stack
from tests.batches import quietly
from tests.models import counts
from tests.spread import assert_same_diagnostics, assert_same_fit, awkward, policies


@pytest.fixture
def mesh():
    return jax.make_mesh((2, 2), ("a", "b"))


def shard(array, mesh):
    with jax.enable_x64(True):
        return jax.device_put(array, NamedSharding(mesh, PartitionSpec(("a", "b"))))


@pytest.mark.slow
def test_a_mesh_with_aliasing_and_separation_equals_a_fit_in_memory(mesh):
    data = awkward(6001)
    got, expected = (quietly(jg.fit, family="poisson", **data, **o) for o in ({"mesh": mesh}, {}))
    assert_same_fit(got, expected)
    assert_same_diagnostics(got, expected)
    assert_allclose(got.leverage(), expected.leverage(), atol=1e-12)


def test_sharded_arrays_stay_where_they_are_and_are_checked_there(mesh, monkeypatch):
    X, y = counts(n=4000)
    family, sharded, y = jg.Gamma(link="log"), shard(X, mesh), y + 0.5
    with monkeypatch.context() as patch, jax.set_mesh(mesh):
        patch.delattr(placed.Placed, "_read")
        got = jg.fit(sharded, shard(y, mesh), family)
    assert_same_fit(got, jg.fit(X, y, family))
    kept = got.optimum.rows.arrays.X.values
    pointers = [
        [s.data.unsafe_buffer_pointer() for s in a.addressable_shards] for a in (kept, sharded)
    ]
    assert pointers[0] == pointers[1]
    y[3999] = -1
    with pytest.raises(jg.InputError, match="-1 in row 3999"):
        jg.fit(sharded, shard(y, mesh), family)


def test_factors_stay_codes_on_a_mesh(mesh):
    data = policies(33_000)
    got, expected = (
        jg.glm("claims ~ area + x", data, "poisson", **o) for o in ({"mesh": mesh}, {})
    )
    assert got.optimum.rows.coding
    assert_allclose(got.coef, expected.coef, atol=1e-9 * expected.se.min())


@pytest.mark.slow
def test_sharded_models_are_fitted_under_the_caller_s_mesh(mesh):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(8, 60, 3)), rng.poisson(3, (8, 60)), rng.uniform(1, 2, (8, 60))
    expected = jg.fit_many(*data[:2], "poisson", exposure=data[2])
    with jax.set_mesh(mesh):
        X, Y, exposure = (shard(values, mesh) for values in data)
        got = jg.fit_many(X, Y, "poisson", exposure=exposure)
        assert_allclose(got.coef, expected.coef, atol=1e-11)
        assert_allclose(got[3].cov("HC0"), expected[3].cov("HC0"), rtol=1e-8)


def test_models_are_spread_over_a_mesh(mesh):
    X, Y = counts()[0], np.random.default_rng(0).poisson(3, (700, 60))
    expected = jg.fit_many(X, Y, "poisson")
    for got in (jg.fit_many(X, Y, "poisson", mesh=mesh), jg.fit_many(X, shard(Y, mesh), "poisson")):
        assert (np.abs(got.coef - expected.coef) < 1e-9 * expected.se).all()
        assert_allclose(got.residuals(), expected.residuals(), atol=1e-9)


def test_a_device_runs_the_fit_and_what_follows():
    device, (X, y) = jax.devices()[3], counts()
    with jax.default_device(jax.devices()[0]):
        model = jg.fit(X, y, "poisson", device=device)
    assert model.optimum.rows.device == device
    with pytest.raises(jg.InputError, match=r"one of jax\.devices"):
        jg.fit(X, y, "poisson", device="gpu")


@pytest.mark.parametrize("module", [placed, stack])
def test_an_accelerator_s_programs_give_the_same_fit_and_lower_for_cuda(module, monkeypatch):
    """The CPU stands in for one, with its sizes of blocks and chunks."""
    X, y = counts(n=40_000 if module is placed else 20)
    fit, lowered, programs = jg.fit if module is placed else jg.fit_many, {}, module._programs[True]
    expected = jg.fit(X, y, "poisson")

    def exporting(key):
        def run(*arguments):
            if key not in lowered:
                lowered[key] = jax.export.export(programs(key), platforms=["cuda"])(*arguments)
            return programs(key)(*arguments)

        return run

    monkeypatch.setattr(module, "_programs", dict.fromkeys([True, False], exporting))
    for name in ("placed", "stack", "site", "rows"):
        monkeypatch.setattr(f"jaxglm.data.{name}.is_accelerator", lambda device: True)
    monkeypatch.setattr("jaxglm.data.site.Site._has_room", lambda *_: True)
    got = fit(X, y, "poisson")
    assert_allclose(np.ravel(got.coef), expected.coef, atol=1e-9 * expected.se.min())
    assert_allclose(np.ravel(got.cooks_distance()), expected.cooks_distance(), rtol=1e-7)
    assert len(lowered) >= 2


def test_float32_products_never_drop_to_tf32():
    X, y = (values.astype(np.float32) for values in counts())
    family = jg.Quasi(lambda mu: mu**1.5)

    def loss(X):
        result = jg.core.fit(X, y, family, dtype=np.float32)
        return (
            result.se.sum()
            + result.deviance
            + jg.core.leverage(family, X, y + 1, dtype=np.float32)[0]
        )

    text = jax.export.export(jax.jit(jax.value_and_grad(loss)), platforms=["cuda"])(X).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.slow
def test_two_processes_get_the_same_fits_and_errors():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*probe.getsockname())
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", "tests.two_hosts", address]
    hosts = [subprocess.Popen([*command, str(i)]) for i in range(2)]
    try:
        assert [host.wait(timeout=300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
