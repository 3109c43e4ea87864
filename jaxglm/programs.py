"""Compiled programs, of which only the recently used are kept.

JAX would keep them all. A solver's code takes hundreds of memory mappings, and Linux allows a
process 65,530, so a loop over a few hundred variance functions would crash.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax

# XLA would split a block's longer loops across threads, at five times the cost of running them.
_ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_TO_RUN: dict[str, Any] = _ONE_THREAD | {"xla_cpu_prefer_vector_width": 512}
_TO_COMPILE: dict[str, Any] = _ONE_THREAD | {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # The older code generator, since removed, takes half the time.
    _TO_COMPILE["xla_cpu_use_fusion_emitters"] = False


def recent(function: Callable[..., Any], size: int, **options: Any) -> Callable[..., Any]:
    """Return a function from a key to a jitted copy of `function` that is that key's own.

    A `brief` program has so little to do that it is better compiled quickly than well.
    """

    @functools.lru_cache(size)
    def program(key: Hashable, brief: bool = False) -> Any:
        compiler = _TO_COMPILE if brief else _TO_RUN
        return jax.jit(functools.partial(function), compiler_options=compiler, **options)

    return program
