"""A block of a design whose factors are integer codes."""

from typing import Any, final

import jax.numpy as jnp
from jax import Array

from jaxglm.core.design import Design
from jaxglm.pytree import PyTree, static


@final
class Columns(PyTree):
    """Where a coded design's parts go among its `width` columns.

    Attributes
    ----------
    numeric
        The columns of the dense part.
    own
        All the columns but those of the first slot, if that is absorbed (see `Basis`), or None.
    """

    numeric: Any
    own: Any
    width: int = static()


@final
class Coded(Design):
    """Some dense columns, and slots that each put at most one entry in a row.

    A slot's code is the entry's column, or `width` for none. Its value is 1 unless given.
    """

    dense_part: Design
    codes: tuple[Array, ...]
    values: tuple[Array | None, ...]
    columns: Columns

    def times(self, coef: Array) -> Array:
        extended = jnp.concatenate([coef, jnp.zeros_like(coef[:1])])
        total = self.dense_part.times(coef[self.columns.numeric])
        for codes, values in zip(self.codes, self.values, strict=True):
            total += _scale(extended.at[codes].get(mode="promise_in_bounds"), values)
        return total

    def transpose_times(self, values: Array) -> Array:
        return (
            self._spread(values)
            .at[self.columns.numeric]
            .set(self.dense_part.transpose_times(values))
        )

    def squares(self, weights: Array) -> Array:
        return (
            self._spread(weights, 2).at[self.columns.numeric].set(self.dense_part.squares(weights))
        )

    def gram(self, weights: Array) -> Array:
        numeric, own, width = self.columns.numeric, self.columns.own, self.columns.width
        own = jnp.arange(width) if own is None else own
        size = len(own)
        place = jnp.full(width + 1, size, jnp.int32).at[own].set(jnp.arange(size, dtype=jnp.int32))
        half = jnp.zeros((width + 1) * (size + 1))
        for later in range(1, len(self.codes)):
            column = self.codes[later] if size == width else place[self.codes[later]]
            for codes, values in zip(self.codes[:later], self.values, strict=False):
                terms = _scale(_scale(weights, values), self.values[later])
                half = half.at[codes * (size + 1) + column].add(terms, mode="promise_in_bounds")
        side = self._spread(self.dense_part.dense() * weights[:, None])
        side = side.at[numeric].set(self.dense_part.gram(weights) / 2)
        half = half.reshape(width + 1, size + 1)[:width, :size].at[:, place[numeric]].add(side)
        square = half if size == width else half[own]
        square += square.T + jnp.diag(self._spread(weights, 2)[own])
        return square if size == width else half.at[own].set(square)

    def numeric(self) -> Array:
        return self.dense_part.dense()

    def shared(self) -> list[Array]:
        return []

    def _spread(self, terms: Array, power: int = 1) -> Array:
        """Add each row's terms, times a power of its entries, to the columns of its slots."""
        total = jnp.zeros((self.columns.width + 1, *terms.shape[1:]))
        for codes, values in zip(self.codes, self.values, strict=True):
            scaled = terms if values is None else _scale(terms, values**power)
            total = total.at[codes].add(scaled, mode="promise_in_bounds")
        return total[:-1]


def _scale(terms: Array, values: Array | None) -> Array:
    return terms if values is None else terms * jnp.expand_dims(values, range(1, terms.ndim))
