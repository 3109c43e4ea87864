"""Calling a compiled program with its many small values in one array.

Each array that is passed or returned costs about 10 µs, and a solver's state has dozens.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np

from jaxglm.programs import recent_pair
from jaxglm.pytree import PyTree, static

Kinds = tuple[tuple[tuple[int, ...], np.dtype], ...]
_MOST = 1024  # Values. A larger array goes by itself, so that it is not copied.


@final
class Parcel(PyTree):
    """A pytree with its small leaves joined. `kinds` has each leaf's shape and type."""

    joined: Any
    others: list[Any]
    tree: Any = static()
    kinds: Kinds = static()

    @classmethod
    def of(cls, values: Any, xp: Any) -> "Parcel":
        leaves, tree = jax.tree.flatten(values)
        leaves = list(map(xp.asarray, leaves))
        kinds = tuple([(leaf.shape, leaf.dtype) for leaf in leaves])
        pairs = list(zip(leaves, _places(kinds), strict=True))
        joined = xp.concatenate([xp.zeros(1), *[leaf.ravel() for leaf, at in pairs if at]])
        return cls(joined, [leaf for leaf, at in pairs if not at], tree, kinds)

    def open(self, convert: Callable[[Any], Any]) -> Any:
        joined, others = convert(self.joined), map(convert, self.others)
        return self.tree.unflatten(
            joined[at].reshape(shape).astype(dtype) if at else next(others)
            for at, (shape, dtype) in zip(_places(self.kinds), self.kinds, strict=True)
        )


def caller(size: int) -> Callable[..., Any]:
    """Return a way to run functions compiled, from NumPy to NumPy, that keeps `size` programs.

    It needs x64. Programs are `BRIEF` unless the call says otherwise.
    """
    programs, lock = recent_pair(_run, size, static_argnums=0), threading.Lock()

    def call(function: Callable[..., Any], *arguments: Any, brief: bool = True) -> Any:
        parcel = Parcel.of(arguments, np)
        with lock:  # Or else two threads might each make the program, and each compile it.
            program = programs[brief]((function, parcel.tree, parcel.kinds))
        return program(function, parcel).open(np.asarray)

    return call


def _run(function: Callable[..., Any], parcel: Parcel) -> Parcel:
    return Parcel.of(function(*parcel.open(jnp.asarray)), jnp)


@functools.lru_cache(512)
def _places(kinds: Kinds) -> list[slice | None]:
    """Return where each leaf lies in `joined`, if it does. A first zero sets the type."""
    places, start = list[slice | None](), 1
    for shape, dtype in kinds:
        joins = math.prod(shape) <= _MOST and dtype.kind != "u"  # A float would round a hash.
        places.append(slice(start, start := start + math.prod(shape)) if joins else None)
    return places
