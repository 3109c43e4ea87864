"""Compiled programs, of which only the recently used are kept.

JAX would keep them all. A solver's code takes hundreds of memory mappings, and Linux allows a
process 65,530, so a loop over a few hundred variance functions would crash.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax


def recent(function: Callable[..., Any], size: int, **options: Any) -> Callable[[Hashable], Any]:
    """Return a function from a key to a jitted copy of `function` that is that key's own."""
    return functools.lru_cache(size)(lambda key: jax.jit(functools.partial(function), **options))
