"""Quantities derived from a family alone, for any responses and means."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxglm.core import rowwise
from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.families.options import choose


def residuals(
    family: str | Family,
    y: ArrayLike,
    mu: ArrayLike,
    *,
    kind: str = "deviance",
    weights: ArrayLike = 1.0,
) -> np.ndarray:
    """Return residuals, in the shape to which `y`, `mu` and `weights` broadcast.

    Parameters
    ----------
    kind
        ``"deviance"``: sign(y - mu) sqrt(w d(y, mu)). ``"pearson"``: (y - mu) sqrt(w / V(mu)).
        ``"response"``: y - mu. ``"working"``: (y - mu) g'(mu). ``"anscombe"``: sqrt(w) times
        the integral of V ** (-1 / 3) from mu to y, over V(mu) ** (1 / 6). None has the dispersion.

    Examples
    --------
    >>> import jaxglm as jg
    >>> jg.residuals("poisson", [0, 4, 8], 4, kind="pearson")
    array([-2.,  0.,  2.])
    """
    family, kernel = as_known_family(family), choose(kind, rowwise.RESIDUALS, "kind of residual")
    columns, shape = broadcast(mu=mu, y=y, weights=weights)
    points = _Points(*columns)
    arrays.check_weights(points.weights, "weights")
    used = points.weights > 0
    arrays.check_responses(points.y, family, used)
    domain = family.means if kind == "working" else family.variance.domain
    values = _evaluate(kernel, family, points)
    if not all(map(domain.contains, arrays.extremes(points.mu))):
        outside = ~domain.contains(points.mu)
        on_end = outside & (points.mu == points.y) & (kind != "working")
        arrays.refuse(used & outside & ~on_end, points.mu, "mu", f"Means must lie inside {domain}")
        values[on_end] = 0
    return values.reshape(shape)[()]


def unit_deviance(family: str | Family, y: ArrayLike, mu: ArrayLike) -> np.ndarray:
    """Return d(y, mu), twice the integral from mu to y of (y - u) / V(u).

    It is infinite where the integral diverges, as at y = 0 for V = mu ** 2.

    Examples
    --------
    >>> import jaxglm as jg
    >>> jg.unit_deviance(jg.Quasi(lambda mu: mu), [0, 1, 2], 1.0).round(6)
    array([2.      , 0.      , 0.772589])
    """
    values = residuals(family, y, mu)
    values *= values
    return values


def information_scale(family: str | Family, mu: ArrayLike) -> np.ndarray:
    """Return the constant-information scale: the integral of V ** -0.5, up to a constant.

    Residuals of unit weight have slope -1 against it at mu = y. For the Poisson, binomial and
    inverse Gaussian families it is twice the entry in Nelder's (1990) table.

    Examples
    --------
    >>> import jaxglm as jg
    >>> jg.information_scale("poisson", [0, 1, 4])
    array([0., 2., 4.])
    """
    family = as_known_family(family)
    columns, shape = broadcast(mu=mu)
    points = _Points(*columns)
    low, high = family.variance.domain
    rule = f"Means must lie between {low:g} and {high:g}"
    arrays.refuse((points.mu < low) | (points.mu > high), points.mu, "mu", rule)
    return _evaluate(rowwise.scale, family, points).reshape(shape)[()]


def variance_function(family: Family, mu: np.ndarray) -> np.ndarray:
    return _of_each(_variance, family, mu)


def link_scale(family: Family, mu: np.ndarray) -> np.ndarray:
    return _of_each(_link, family, mu)


def inverse_link(family: Family, eta: np.ndarray) -> np.ndarray:
    return _of_each(_mean, family, eta)


def inverse_link_slope(family: Family, eta: np.ndarray) -> np.ndarray:
    return _of_each(_slope, family, eta)


class _Points(NamedTuple):
    mu: Any
    y: Any = None
    weights: Any = None


def broadcast(**named: ArrayLike) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Check the arguments, broadcast them together and flatten them. Also return their shape."""
    numbers = {name: arrays.as_numbers(values, name) for name, values in named.items()}
    try:
        shape = np.broadcast_shapes(*(values.shape for values in numbers.values()))
    except ValueError as error:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in numbers.items())
        raise InputError(f"The shapes must broadcast together, but are {shapes}.") from error
    flat = {name: np.broadcast_to(values, shape).reshape(-1) for name, values in numbers.items()}
    for name, values in flat.items():
        arrays.check_finite(values, name)
    return list(flat.values()), shape


def _evaluate(function: Callable[..., Array], family: Family, points: _Points) -> np.ndarray:
    return Rows(points).map(_kernel(function), family)[1] if points.mu.size else np.empty(0)


def _of_each(function: Callable[..., Array], family: Family, values: np.ndarray) -> np.ndarray:
    return _evaluate(function, family.take(0), _Points(values.ravel())).reshape(values.shape)


@functools.cache
def _kernel(function: Callable[..., Array]) -> Callable[..., Any]:
    """Take a function of a family and of those of the `_Points` that are given."""

    def kernel(block: _Points, positions: Array, family: Family) -> tuple[None, Array]:
        return None, jnp.broadcast_to(function(family, *jax.tree.leaves(block)), positions.shape)

    return kernel


def _variance(family: Family, mu: Array) -> Array:
    return family.variance(family.variance.domain.mean(mu)).value


def _mean(family: Family, eta: Array) -> Array:
    return family.mean(eta).value


def _slope(family: Family, eta: Array) -> Array:
    return family.mean(eta).slope.value


def _link(family: Family, mu: Array) -> Array:
    return family.link(mu)
