"""A user's variance function, continued as a power law where floats cannot follow it."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.errors import InputError
from jaxglm.families.domain import Domain, Mean
from jaxglm.families.options import as_domain, as_parameter, is_traced
from jaxglm.families.scaled import Number, Scaled
from jaxglm.families.traced import Traced
from jaxglm.families.variances import Variance
from jaxglm.precision import is_double
from jaxglm.pytree import static


class Tail(NamedTuple):
    """Within exp(log_reach) of an end, V is taken to vary as (distance from it) ** power."""

    log_reach: Number
    power: Number

    def limit(self, distance: Scaled) -> tuple[Array, Array]:
        """Return the distance, kept within reach, and log V there less log V at the limit."""
        beyond = distance.exponent < self.log_reach
        limited = jnp.where(beyond, distance.factor * jnp.exp(self.log_reach), distance.value)
        return limited, jnp.where(beyond, self.power * (distance.exponent - self.log_reach), 0)

    def rounding(self, distance: Array, rounded: Array) -> Array:
        """Return the change in log V that undoes rounding a mean to a slightly wrong distance."""
        return self.power * 2 * (distance - rounded) / (distance + rounded)


@final
class CustomVariance(Variance):
    """V = function(mu, *params)."""

    function: Traced = static()
    interval: Domain = static()
    params: tuple[Number, ...]
    tails: tuple[Tail, Tail]

    def __init__(self, function: Callable[..., Any], domain: Any, params: Sequence[Any]) -> None:
        values: Any = params if np.iterable(params) else [params]
        numbers = tuple(as_parameter(value, "Each of params") for value in values)
        traced = Traced(function, 1 + len(numbers), "variance function")
        vars(self).update(function=traced, interval=as_domain(domain))
        vars(self).update(vars(self.with_params(numbers)))

    def with_params(self, params: Any) -> "CustomVariance":
        """Return the same function with other parameters, checked and probed afresh."""
        if any(map(is_traced, params)):
            if not is_double():
                raise InputError("Quasi takes traced params only if jax_enable_x64 is on.")
            tails = _probe(self.function, self.interval, jax.lax.stop_gradient(tuple(params)))[2]
            return self.replace(params=tuple(params), tails=tails)
        if any(map(np.ndim, params)):
            return self._with_vectors(params)
        numbers = tuple(map(float, params))
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            mu, values, tails = jax.device_get(_probe(self.function, self.interval, numbers))
        _check_positive(mu, values, self.interval)
        return self.replace(params=numbers, tails=tails)

    def _with_vectors(self, params: Any) -> "CustomVariance":
        """Take values for each model of a batch, and set to NaN those that V does not allow."""
        if len(lengths := {len(values) for values in params if np.ndim(values)}) > 1:
            raise InputError(f"Vectors in params must be equally long, not {sorted(lengths)}.")
        given = np.array(np.broadcast_arrays(*params))
        probe = jax.vmap(functools.partial(_probe, self.function, self.interval))
        with jax.enable_x64(True):
            mu, values, tails = jax.device_get(probe(tuple(given)))
        checked = np.full_like(given, np.nan)
        for model, variances in enumerate(values):
            with contextlib.suppress(InputError):
                _check_positive(mu[0], variances, self.interval)
                checked[:, model] = given[:, model]
        return self.replace(params=tuple(checked), tails=tails)

    @property
    def domain(self) -> Domain:
        return self.interval

    def __call__(self, mean: Mean) -> Scaled:
        (low, high), (lower, upper) = self.domain, self.tails
        mu, log_correction = mean.value, jnp.zeros(())
        for end, inward, tail, distance in [
            (low, 1, lower, mean.above),
            (high, -1, upper, mean.below),
        ]:
            if np.isinf(end):
                continue
            if not is_double():
                nearest = math.log(max(1e-8, 1e-5 * abs(end)))
                tail = tail._replace(log_reach=jnp.maximum(tail.log_reach, nearest))
            limited, beyond = tail.limit(distance)
            close = distance.value <= jnp.abs(mean.value)
            mu = jnp.where(close, end + inward * limited, mu)
            if end != 0:
                beyond += tail.rounding(limited, inward * (mu - end))
            log_correction = jnp.where(close, beyond, log_correction)
        return Scaled(self.function(mu, *self.params), log_correction)


@jax.jit(static_argnums=(0, 1))
def _probe(
    function: Traced, domain: Domain, params: tuple[Number, ...]
) -> tuple[Array, Array, tuple[Tail, Tail]]:
    """Return means across the domain, V at each, and how V behaves at the two ends."""

    def variance(mu: Array) -> Array:
        return function(mu, *params)

    mu, size = domain.chart(np.linspace(-20, 20, 801)).value, min(domain.high - domain.low, 1)
    tails = _tail(variance, domain.low, size), _tail(variance, domain.high, -size)
    return mu, variance(mu), tails


def _tail(variance: Callable[[Array], Array], end: float, inward: float) -> Tail:
    """Find how near an end V can be evaluated, before underflow or cancellation spoils it.

    V is sound at a point if its slope by autodiff agrees with its slope between two neighbours.
    """
    if np.isinf(end):
        return Tail(0.0, 0.0)
    steps = np.geomspace(abs(inward) / 4, max(1e-70 * abs(inward), 1e-12 * abs(end)), 200)
    points = end + np.sign(inward) * np.outer([1 / 1.01, 1, 1.01], steps)
    distances = points - end
    values, slopes = jax.jvp(variance, (points,), (distances,))
    power = slopes[1] / values[1]
    secant = jnp.log(values[2] / values[0]) / np.log(distances[2] / distances[0])
    sound = (jnp.abs(secant - power) < 1e-7) & (jnp.abs(jnp.log(values[1])) < 320)
    last = steps.size - 1 - jnp.argmax(sound[::-1])
    reach, power = jnp.asarray(steps)[last], jnp.where(sound.any(), power[last], 0)
    # Whether the deviance is finite turns on whether a power is exactly 2.
    whole = jnp.abs(power - jnp.round(power)) < 1e-13 + 100 * reach / abs(inward)
    return Tail(jnp.log(reach), jnp.where(whole, jnp.round(power), power))


def _check_positive(mu: np.ndarray, values: np.ndarray, domain: Domain) -> None:
    # Far out, a sound V may overflow, underflow or cancel to zero, but it does not come back.
    positive = np.flatnonzero(values > 0)
    outer = np.ones(mu.size, dtype=bool)
    if positive.size:
        outer[min(positive[0], 340) : max(positive[-1], 460) + 1] = False
    wrong = (values < -1e-12) | (~outer & ~(values > 0)) | (positive.size == 0)
    if wrong.any():
        first = np.flatnonzero(wrong)[np.argmin(np.abs(np.flatnonzero(wrong) - mu.size // 2))]
        raise InputError(
            f"A variance function must be positive on its domain {domain}, but V({mu[first]:g}) "
            f"is {values[first]:g}. Correct it, or pass the domain on which it is positive."
        )
