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
THOROUGH: dict[str, Any] = _ONE_THREAD | {"xla_cpu_prefer_vector_width": 512}
# For programs with so little to do that compiling is nearly all their cost.
BRIEF: dict[str, Any] = _ONE_THREAD | {
    "xla_backend_optimization_level": 1,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}
if jax.__version_info__ < (0, 11):  # The older code generator, since removed, takes half the time.
    BRIEF["xla_cpu_use_fusion_emitters"] = False


def recent(function: Callable[..., Any], size: int, **options: Any) -> Callable[[Hashable], Any]:
    """Return a function from a key to a jitted copy of `function` that is that key's own."""
    return functools.lru_cache(size)(lambda key: jax.jit(functools.partial(function), **options))


def recent_pair(function: Callable[..., Any], size: int, **options: Any) -> dict[bool, Any]:
    """Return the `recent` programs by whether they are `BRIEF`. Neither can be traced in a jit."""
    efforts = {True: BRIEF, False: THOROUGH}
    return {k: recent(function, size, compiler_options=v, **options) for k, v in efforts.items()}
