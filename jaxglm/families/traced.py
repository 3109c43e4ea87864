"""A user's function, frozen as the JAX program that it traces to."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from jaxglm.errors import InputError
from jaxglm.families.options import is_traced
from jaxglm.families.scaled import Number
from jaxglm.precision import is_double


class Traced:
    """An elementwise function, traced once. Two are equal if they compute the same program.

    As a static field it makes `jit` reuse code for an equal lambda, and never for a function whose
    variables have changed since.
    """

    def __init__(self, function: Callable[..., Any], n_arguments: int, role: str) -> None:
        self._source = function, n_arguments, role
        with jax.enable_x64(True):
            self._double, tables = _freeze(*self._source)
            arguments = [jax.ShapeDtypeStruct((), np.float64)] * n_arguments
            # JAX 0.12 leaves large constants out of the text.
            self._key = jax.jit(self._double).lower(*arguments).as_text(), tables

    @functools.cached_property
    def _single(self) -> Callable[..., Array]:
        """A second trace, put off because JAX may reuse the rounded copies of arrays it makes."""
        if Traced(*self._source) != self:
            raise InputError(
                f"The {self._source[2]} has changed. Build the family again for float32."
            )
        with warnings.catch_warnings(action="ignore"):  # JAX warns as it rounds those arrays.
            return _freeze(*self._source)[0]

    def __call__(self, *arguments: Number) -> Array:
        function = self._double if is_double() else self._single
        return jnp.vectorize(function)(*(jnp.asarray(a, dtype=float) for a in arguments))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _freeze(
    function: Callable[..., Any], n_arguments: int, role: str
) -> tuple[Any, tuple[bytes, ...]]:
    """Return the function as it is now, and the contents of the arrays that it reads."""

    def scalar(*arguments: Array) -> Array:
        return jnp.reshape(jnp.asarray(function(*arguments), dtype=float), ())

    try:
        arguments = [jax.ShapeDtypeStruct((), jnp.result_type(float))] * n_arguments
        program = jax.make_jaxpr(scalar)(*arguments)
    except Exception as error:
        raise InputError(
            f"The {role} cannot be traced by JAX. It must take {n_arguments} number(s) and "
            "return one, using arithmetic and jax.numpy only: jnp.log for np.log or "
            f"math.log, and jnp.where for if. Tracing it raised {type(error).__name__}: "
            + str(error).partition("\n")[0]
        ) from error
    if any(map(is_traced, program.consts)):
        raise InputError(
            f"The {role} reads a value that jit, vmap or grad is tracing. Give Quasi such a value "
            "in params, and take it as a further argument. A link can have none."
        )
    # The trace refers to any array that the function closed over, which may yet change.
    constants = [np.array(constant) for constant in program.consts]
    frozen = jaxpr_as_fun(ClosedJaxpr(_with_fast_powers(program.jaxpr), constants))
    return lambda *arguments: frozen(*arguments)[0], tuple(_tables(program))


def _tables(program: Any) -> Iterator[bytes]:
    yield from (np.asarray(constant).tobytes() for constant in getattr(program, "consts", ()))
    for equation in getattr(program, "eqns", ()):
        for inner in jax.tree.leaves(equation.params):
            yield from _tables(inner)


def _with_fast_powers(program: Jaxpr) -> Jaxpr:
    """Replace each power with `_power`. XLA's takes longer than all the rest of a row's work."""
    equations = list(program.eqns)
    for index, old in enumerate(equations):
        if (
            old.primitive is jax.lax.pow_p
            and getattr(old.outvars[0].aval, "dtype", None) == np.float64
        ):
            (new,) = jax.make_jaxpr(_power)(*(argument.aval for argument in old.invars)).eqns
            equations[index] = new.replace(invars=old.invars, outvars=old.outvars)
    return program.replace(eqns=equations)


@jax.jit
def _power(base: Array, exponent: Array) -> Array:
    size = jnp.exp(exponent * jnp.log(jnp.where(base == 0, 1, jnp.abs(base))))
    half = exponent / 2 - jnp.floor(exponent / 2)
    sign = jnp.where(half == 0, 1, jnp.where(half == 0.5, -1, jnp.nan))
    at_zero = jnp.where(exponent > 0, 0, jnp.where(exponent < 0, jnp.inf, 1))
    return jnp.where(base == 0, at_zero, size * jnp.where(base < 0, sign, 1))
