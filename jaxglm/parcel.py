"""Calling a compiled program with its many small values in one array.

Each array that is passed or returned costs about 10 µs, and a solver's state has dozens.
"""

import math
from collections.abc import Callable
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np

from jaxglm.programs import recent_pair
from jaxglm.pytree import PyTree, static

_MOST = 1024  # Values. A larger array goes by itself, so that it is not copied.


@final
class Parcel(PyTree):
    """A pytree with its small leaves joined. `kinds` has each leaf's shape and type."""

    joined: Any
    others: list[Any]
    tree: Any = static()
    kinds: tuple[tuple[tuple[int, ...], np.dtype], ...] = static()

    @classmethod
    def of(cls, values: Any, xp: Any) -> "Parcel":
        leaves, tree = jax.tree.flatten(values)
        small, others, kinds = [xp.zeros(1)], [], []
        for leaf in map(xp.asarray, leaves):
            kinds.append(kind := (leaf.shape, leaf.dtype))
            if _joins(*kind):
                small.append(leaf.ravel())
            else:
                others.append(leaf)
        return cls(xp.concatenate(small, dtype=float), others, tree, tuple(kinds))

    def open(self, convert: Callable[[Any], Any]) -> Any:
        joined, others, leaves, start = convert(self.joined), map(convert, self.others), [], 1
        for shape, dtype in self.kinds:
            if _joins(shape, dtype):
                part = joined[start : (start := start + math.prod(shape))]
                leaves.append(part.reshape(shape).astype(dtype))
            else:
                leaves.append(next(others))
        return self.tree.unflatten(leaves)


def caller(size: int) -> Callable[..., Any]:
    """Return a way to run functions compiled, from NumPy to NumPy, that keeps `size` programs.

    It needs x64. Programs are `BRIEF` unless the call says otherwise.
    """
    programs = recent_pair(_run, size, static_argnums=0)

    def call(function: Callable[..., Any], *arguments: Any, brief: bool = True) -> Any:
        parcel = Parcel.of(arguments, np)
        program = programs[brief]((function, parcel.tree, parcel.kinds))
        return program(function, parcel).open(np.asarray)

    return call


def _run(function: Callable[..., Any], parcel: Parcel) -> Parcel:
    return Parcel.of(function(*parcel.open(jnp.asarray)), jnp)


def _joins(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return math.prod(shape) <= _MOST and dtype.kind != "u"  # A float would round a hash.
