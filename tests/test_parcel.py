import jax
import numpy as np
from numpy.testing import assert_array_equal

from jaxglm.parcel import caller


def echo(*values):
    return values


def test_values_keep_their_shapes_types_and_bits():
    values = (
        {"flags": np.eye(2, dtype=bool), "none": None, "count": 2**53, "empty": np.empty((0, 3))},
        np.array([np.nan, -np.inf, 5e-324, np.pi]),
        np.array([2**64 - 1], np.uint64),
        np.arange(3000, dtype=np.int32),
    )
    with jax.enable_x64(True):
        echoed = caller(1)(echo, *values)
    jax.tree.map(lambda a, b: assert_array_equal(a, np.asarray(b), strict=True), echoed, values)


def test_python_s_numbers_and_numpy_s_share_a_program(compilations):
    call = caller(2)
    with jax.enable_x64(True):
        call(echo, 1.0, 2, True)
        call(echo, np.float64(3), np.array(4), np.False_)
    assert len(compilations) == 1
