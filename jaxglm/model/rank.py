"""An orthonormal basis for a design under given weights, without a fit."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core.basis import Basis
from jaxglm.data.rows import Rows

_refine = jax.jit(Basis.refine)


class _Weighted(NamedTuple):
    X: Any
    weights: Any


def orthogonalize(X: np.ndarray, weights: np.ndarray) -> Basis:
    rows = Rows(_Weighted(X, weights))
    with jax.enable_x64(True):
        basis = Basis.identity(rows.layout.width)
        for _ in range(20):  # Each round gains fourteen digits.
            basis, magnification = _refine(basis, *rows.total(_gram, basis), True)
            if magnification < 100:
                break
    return jax.tree.map(np.asarray, basis).first(X.shape[1])


def _gram(block: _Weighted, positions: Array, basis: Basis) -> tuple[Array, Array]:
    return basis.measure(block.X, jnp.where(positions >= 0, block.weights, 0))
