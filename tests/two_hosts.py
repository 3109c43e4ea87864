"""One of two processes that fit together: python -m tests.two_hosts ADDRESS INDEX."""

import sys

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.batches import quietly
from tests.spread import assert_same_fit, awkward, policies


def main(address, index):
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(address, 2, index, coordinator_bind_address=address)
    mesh, data = jax.make_mesh((4,), ("rows",)), awkward()
    expected = quietly(jg.fit, family="poisson", **data)

    def fit(rows, family="poisson", **changes):
        own = {name: values[rows[index]] for name, values in (data | changes).items()}
        return quietly(jg.fit, family=family, mesh=mesh, **own)

    unequal = [slice(2900), slice(2900, None)]
    got = fit(unequal)
    assert_same_fit(got, expected)
    assert_allclose(got.fitted, expected.fitted[got.rows], atol=1e-9)
    assert_allclose(got.cov("HC0"), expected.cov("HC0"), rtol=1e-7, atol=1e-14)

    with jax.enable_x64(True):
        rows = NamedSharding(mesh, PartitionSpec("rows"))
        whole = {
            k: jax.make_array_from_callback(v.shape, rows, v.__getitem__) for k, v in data.items()
        }
    assert_same_fit(quietly(jg.fit, family="poisson", **whole), expected)

    late = np.arange(6000) == 5000
    for changes, message in [
        ({"y": data["y"] - 99 * late}, "On process 1: Poisson responses cannot be negative"),
        ({"X": np.where(late[:, None], np.nan, data["X"])}, "On process 1: .* row 5000"),
        ({"X": data["X"][:, index:]}, "same model"),
    ]:
        with pytest.raises(jg.InputError, match=message):
            fit(unequal, **changes)

    table = policies()
    for own in ([table[:1000], table[1000:]], [table, table[:0]]):
        got = jg.glm("claims ~ area", own[index], "poisson", mesh=mesh)
        assert_same_fit(got, jg.glm("claims ~ area", table, "poisson"))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
