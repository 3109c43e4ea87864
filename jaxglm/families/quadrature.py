"""Adaptive quadrature of many one-dimensional integrals at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre

from jaxglm.families.scaled import Number, Scaled
from jaxglm.precision import ByPrecision

_ORDER = 16
_MAX_WIDTH = 8.0
_MAX_PANELS = 4000
# A smooth panel's error is about the square of its last Legendre coefficients.
_ROUGHNESS = ByPrecision(1e-6, 1e-3)
_NEGLIGIBLE = ByPrecision(1e-11, 1e-6)
# From here on an integrand is taken to be a pure exponential, which diverges unless it decays.
_FAR, _LEAST_DECAY = 1000.0, ByPrecision(1e-11, 1e-4)


def _lobatto() -> tuple[np.ndarray, np.ndarray]:
    """Return nodes on [0, 1], and rules for the interpolant's mean and last two coefficients.

    The nodes include both ends, so that no kink can hide between a panel's edge and its nodes.
    """
    nodes = np.r_[-1, legendre.Legendre.basis(_ORDER - 1).deriv().roots().real, 1]
    return (nodes + 1) / 2, np.linalg.inv(legendre.legvander(nodes, _ORDER - 1))[[0, -2, -1]]


# As lists, because JAX remembers the precision in which it first saw an array.
_NODES, _RULES = (values.tolist() for values in _lobatto())


class _March(NamedTuple):
    position: Array
    width: Array
    total: Array
    done: Array
    panels: Array


def integrate(
    integrand: Callable[[Array], tuple[Number, Scaled]], start: Array, stop: Array
) -> Array:
    """Integrate a function of one sign from `start` to `stop`, which may be infinite.

    Each integral marches along in panels, halving a panel that is too rough and doubling after one
    that is not. Towards infinity it stops once the integrand has met its exponential asymptote, and
    adds the rest exactly. An integral that cannot be resolved is NaN.

    Parameters
    ----------
    integrand
        Takes an array with the shape of `start` and one more leading axis. Returns two factors, a
        smooth one and a positive one, so that a zero of the first hides no kink in the second.
        Towards infinity the first must be 1 or -1.
    start, stop
        Vectors of limits.
    """
    endless, heading = jnp.isinf(stop), jnp.sign(stop - start)
    smooth, positive = integrand(jnp.outer(jnp.array([_FAR, 2 * _FAR]), heading * endless))
    smooth, log_far = (v + jnp.zeros((2, len(start))) for v in (smooth, positive.log()))
    sign, decay = jnp.sign(smooth[0]), (log_far[0] - log_far[1]) / _FAR

    def advance(march: _March) -> _March:
        remaining = stop - march.position
        last = jnp.abs(remaining) <= march.width
        stride = jnp.where(last, remaining, heading * march.width)
        width, position = jnp.abs(stride), march.position + stride
        smooth, positive = integrand(march.position[None] + jnp.outer(jnp.array(_NODES), stride))
        density = positive.value
        values = smooth * density
        (mean, roughness), (_, hidden) = _examine(values), _examine(density)
        total = march.total + stride * mean
        roughness = jnp.fmax(roughness, hidden)
        matters = roughness * width * jnp.abs(mean) > _NEGLIGIBLE() / 10 * jnp.abs(total)
        rough = (roughness > _ROUGHNESS()) & matters

        asymptote = sign * jnp.exp(log_far[0] + decay * (_FAR - heading * position))
        whole = total + heading * asymptote / decay
        met = endless & (jnp.abs(values[-1] - asymptote) <= _NEGLIGIBLE() * decay * jnp.abs(whole))
        arrived = met | last | ~jnp.isfinite(total)

        hold = march.done | rough
        return _March(
            position=jnp.where(hold, march.position, position),
            width=jnp.where(rough, width / 2, jnp.minimum(2 * width, _MAX_WIDTH)),
            total=jnp.where(hold, march.total, jnp.where(met, whole, total)),
            done=march.done | (arrived & ~rough),
            panels=march.panels + 1,
        )

    empty = endless & (start == stop)
    diverges = endless & ~empty & ~(decay > _LEAST_DECAY())
    total = jnp.where(diverges, heading * sign * jnp.inf, 0)
    march = _March(start, jnp.full_like(start, _MAX_WIDTH), total, empty | diverges, jnp.array(0))
    march = jax.lax.while_loop(lambda m: ~m.done.all() & (m.panels < _MAX_PANELS), advance, march)
    return jnp.where(march.done, march.total, jnp.nan)


def _examine(values: Array) -> tuple[Array, Array]:
    """Return a panel's mean, and the size of its last Legendre coefficients relative to that."""
    mean, *highest = jnp.array(_RULES) @ values
    return mean, sum(map(jnp.abs, highest)) / jnp.abs(mean)
