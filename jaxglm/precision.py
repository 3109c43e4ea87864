"""Constants that depend on whether JAX is computing in double or single precision."""

import functools
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")


class ByPrecision(NamedTuple):
    """Call it while tracing. Compiled code is keyed on the precision, so none goes stale."""

    double: float
    single: float

    def __call__(self) -> float:
        return self.double if is_double() else self.single


def is_double() -> bool:
    return bool(jax.config.read("jax_enable_x64"))


def exact_products(function: Callable[P, T]) -> Callable[P, T]:
    """Trace a function so that a GPU does not round the factors of float32 products to TF32."""

    @functools.wraps(function)
    def traced(*arguments: P.args, **options: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return traced
