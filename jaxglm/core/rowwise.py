"""Elementwise functions of a family, which reverse-mode differentiation can pass through."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxglm.core.arguments import floats, result_type
from jaxglm.core.kinds import KINDS
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.families.options import choose
from jaxglm.precision import exact_products


def residuals(
    family: str | Family,
    y: ArrayLike,
    mu: ArrayLike,
    *,
    kind: str = "deviance",
    weights: ArrayLike = 1.0,
    dtype: Any = None,
) -> Array:
    """Return the residuals of `jaxglm.residuals`. Values are not checked.

    Derivatives in mu are finite at y = mu, and at y = 0 if the residual is.
    """
    kernel = choose(kind, RESIDUALS, "kind of residual")
    return _apply(kernel, family, dtype, mu, y, weights)


def unit_deviance(family: str | Family, y: ArrayLike, mu: ArrayLike, *, dtype: Any = None) -> Array:
    """Return the d(y, mu) of `jaxglm.unit_deviance`.

    Examples
    --------
    >>> import jax
    >>> from jaxglm import core
    >>> with jax.enable_x64(True):
    ...     print(jax.grad(core.unit_deviance, 2)("poisson", 0.0, 3.0).round(9))
    2.0
    """
    return residuals(family, y, mu, dtype=dtype) ** 2


def information_scale(family: str | Family, mu: ArrayLike, *, dtype: Any = None) -> Array:
    """Return the integral of V ** -0.5 of `jaxglm.information_scale`."""
    return _apply(scale, family, dtype, mu)


def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    """Differentiate a function of a family and equally long vectors by its partial derivatives.

    They are found in forward mode, which can follow the quadrature's loop, and which takes nothing
    from a branch that `jnp.where` did not choose. Reverse mode then only multiplies by them.
    """
    wrapped = jax.custom_jvp(exact_products(function))

    def rule(arguments: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
        leaves, tree = jax.tree.flatten(arguments)
        value = wrapped(*arguments)
        change = jnp.zeros_like(value)
        for index, tangent in enumerate(jax.tree.leaves(tangents)):
            if not isinstance(tangent, SymbolicZero):
                change += _partial(function, tree, index)(*leaves) * tangent
        return value, change

    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped


def _partial(function: Callable[..., Array], tree: Any, index: int) -> Callable[..., Array]:
    def slope(*leaves: Array) -> Array:
        def along(leaf: Array) -> Array:
            return function(*tree.unflatten([*leaves[:index], leaf, *leaves[index + 1 :]]))

        return jax.jvp(along, (leaves[index],), (jnp.ones_like(leaves[index]),))[1]

    return elementwise(slope)


def _apply(kernel: Callable[..., Array], family: str | Family, dtype: Any, *values: Any) -> Array:
    dtype = result_type(dtype, *values)
    arrays = jnp.broadcast_arrays(*(jnp.asarray(v, float) for v in values))
    result = _call(kernel, floats(as_known_family(family)), *(array.ravel() for array in arrays))
    return result.reshape(arrays[0].shape).astype(dtype)


@jax.jit(static_argnums=0)
def _call(kernel: Callable[..., Array], *arguments: Any) -> Array:
    return elementwise(kernel)(*arguments)


def scale(family: Family, mu: Array) -> Array:
    return family.variance.scale(family.variance.domain.mean(mu))


def _residual(kind: str, family: Family, mu: Array, y: Array, weights: Array) -> Array:
    return KINDS[kind](family, y, family.mean_at(mu), weights)


RESIDUALS = {kind: functools.partial(_residual, kind) for kind in KINDS}
