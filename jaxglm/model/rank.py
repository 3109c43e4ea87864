"""Orthonormal bases for a design, without a fit. A block needs `X` and `used_weights`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core.basis import ACCURATE, MAX_ROUNDS, Basis
from jaxglm.core.design import Dense
from jaxglm.data.source import Source
from jaxglm.parcel import caller

_call = caller(32)


class Weighted(NamedTuple):
    X: Any
    weights: Any

    def used_weights(self, positions: Array) -> Array:
        return jnp.where(positions >= 0, self.weights, 0)


def excluded_mask(rows: Source, excluded: Any) -> np.ndarray:
    return rows.padded(np.full(rows.columns, excluded)) > 0


def blank_basis(rows: Source, excluded: Any) -> Basis:
    with rows.computing():
        return _call(Basis.identity, excluded_mask(rows, excluded), rows.own)


def variances(basis: Basis) -> np.ndarray:
    """Return the diagonal of the inverse information."""
    return (basis.kept**2).sum(axis=-1) + (0 if basis.own is None else basis.scales**2)


def orthogonalize(rows: Source, excluded: Any = False) -> Basis:
    return _converge(rows, blank_basis(rows, excluded)).resized(rows.columns)


def orthogonalize_images(rows: Source, vectors: np.ndarray, lengths: np.ndarray) -> Basis:
    """Return the basis of X @ vectors, given the squared `lengths` of the columns on all rows."""
    with rows.computing():
        basis = _call(Basis.identity, np.zeros(vectors.shape[1], bool))
    # An image is judged beside the terms that cancelled in it, not beside its own length.
    return _converge(rows, basis, rows.padded(vectors), lengths @ vectors**2)


def squares(rows: Source) -> np.ndarray:
    return np.asarray(rows.total(_squares))[: rows.columns]


def transpose_times(rows: Source) -> np.ndarray:
    return np.asarray(rows.total(_transpose_times))[: rows.columns]


def _converge(rows: Source, basis: Basis, vectors: Any = None, terms: Any = None) -> Basis:
    with rows.computing():
        for _ in range(MAX_ROUNDS):
            gram, lengths = rows.total(_gram, basis, vectors)
            lengths = lengths if terms is None else terms
            basis, magnification = _call(Basis.refine, basis, gram, lengths, True)
            if magnification < ACCURATE:
                break
    return basis


def _gram(block: Any, positions: Array, basis: Basis, vectors: Array | None) -> Any:
    X = block.X if vectors is None else Dense(block.X.times(vectors))
    return basis.measure(X, block.used_weights(positions))


def _transpose_times(block: Any, positions: Array) -> Array:
    return block.X.transpose_times(block.used_weights(positions))


def _squares(block: Any, positions: Array) -> Array:
    return block.X.squares(block.used_weights(positions))
