"""Constants that depend on whether JAX is computing in double or single precision."""

from typing import NamedTuple

import jax


class ByPrecision(NamedTuple):
    """Call it while tracing. Compiled code is keyed on the precision, so none goes stale."""

    double: float
    single: float

    def __call__(self) -> float:
        return self.double if is_double() else self.single


def is_double() -> bool:
    return bool(jax.config.read("jax_enable_x64"))
