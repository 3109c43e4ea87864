import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxglm as jg
from jaxglm.core.observations import Observations
from jaxglm.data.rows import Rows
from tests.models import assert_poisson_optimum, counts


def misaligned(array, skip=3):
    buffer = np.empty(array.size + skip)[skip:].reshape(array.shape)
    buffer[:] = array
    return buffer


FORMS = {
    "misaligned": misaligned,
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "float32": np.float32,
    "integer": np.int16,
    "big-endian": lambda array: array.astype(">f8"),
    "list": np.ndarray.tolist,
    "jax": jnp.asarray,
}


@pytest.mark.parametrize("n", [300, 140_001])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_gives_the_same_fit(form, n):
    X, y = counts(n=n)
    X = np.round(X)
    model = jg.fit(FORMS[form](X), FORMS[form](y), "poisson")
    assert_poisson_optimum(model, X, y)
    assert_allclose(model.residuals("response"), y - np.exp(X @ model.coef), atol=1e-12)


def test_booleans_are_zeros_and_ones():
    X, y = counts()
    assert_poisson_optimum(jg.fit(X > 0, y > 1, "poisson"), 1.0 * (X > 0), 1.0 * (y > 1))


def _row_numbers(block, positions):
    values = block.X.times(jnp.ones(3)) + block.y
    return jnp.where(positions >= 0, values - 4 * positions, 0) ** 2 @ jnp.ones(len(values)), values


@given(
    n=st.integers(32_769, 600_000) | st.integers(2**17 - 20, 2**17 + 600), skip=st.integers(0, 7)
)
def test_each_row_is_seen_once_at_any_size_and_alignment(n, skip):
    numbers = np.arange(n, dtype=float)
    X = misaligned(np.broadcast_to(numbers[:, None], (n, 3)), skip)
    misplaced, values = Rows(Observations(X, misaligned(numbers, 7 - skip))).map(_row_numbers)
    assert misplaced == 0
    assert np.array_equal(values, 4 * numbers)


def test_a_large_array_is_shared_and_not_copied():
    rows = Rows(Observations(*counts(n=400_000)))
    inner = [rows.slab(span).windows.X.values for span in rows.spans[1:-1]]
    assert len(inner) > 1
    assert all(np.shares_memory(v, rows.arrays.X) and v.ctypes.data % 64 == 0 for v in inner)


@pytest.mark.parametrize("order", "CF")
def test_a_new_number_of_rows_compiles_nothing(order, compilations):
    for n in (200_000, 40_001, 131_072, 777_777):
        X, y = counts(n=n)
        jg.fit(np.asarray(X, order=order), y, "poisson").residuals()
        assert n == 200_000 or not compilations
        compilations.clear()


def test_small_problems_share_three_programs(compilations):
    for n, p in zip(range(100, 2000, 64), range(1, 31), strict=True):
        jg.fit(*counts(n=n, p=p), "quasi_poisson")
    assert 1 <= len(compilations) <= 3


def test_rival_formulas_and_their_null_models_share_one_solver(compilations):
    X, y = counts(n=90, p=14)
    data, family = {f"x{j}": X[:, j] for j in range(1, 14)} | {"y": y}, jg.QuasiPoisson(link="sqrt")
    for formula in ("y ~ x1", "y ~ ."):
        jg.glm(formula, data, family).summary()
    assert len(compilations) == 1
