"""The distributions whose variance is mu ** power, for powers above 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np
import scipy

from jaxglm.distributions.laws import Law, Tails, gamma_tails, poisson_peak
from jaxglm.errors import InputError

_CHUNK = 2048  # Rows whose series are summed together.


@dataclass(frozen=True)
class PowerLaw(Law):
    """Rescaling y keeps such a law in its family, so its peak depends on one number alone."""

    power: float

    def unit_peak(self, w: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def supports(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return (y >= 0) if self.power < 2 else (y > 0)

    def peak(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        size = np.where(y > 0, y, 1)
        return np.where(y > 0, self.unit_peak(w * size ** (2 - self.power)) - np.log(size), 0)

    def split_peak(self, y: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log(np.where(y > 0, y, 1))
        return -logs, np.where(y > 0, np.log(w) + (2 - self.power) * logs, np.nan)


@final
class Gamma(PowerLaw):
    def unit_peak(self, w: np.ndarray) -> np.ndarray:
        return np.log(w) + poisson_peak(w)

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        return gamma_tails(w, w * y / mu)

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return rng.gamma(w, mu / w)

    def quantile(self, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return scipy.special.gammaincinv(w, q) * mu / w


@final
class InverseGaussian(PowerLaw):
    def unit_peak(self, w: np.ndarray) -> np.ndarray:
        return np.log(w / (2 * math.pi)) / 2

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        z, mirror = np.sqrt(w / y) * (y - mu) / mu, np.sqrt(w / y) * (y + mu) / mu
        extra = np.exp(-(z**2) / 2) * scipy.special.erfcx(mirror / math.sqrt(2)) / 2
        return scipy.special.ndtr(z) + extra, np.maximum(scipy.special.ndtr(-z) - extra, 0)

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return rng.wald(mu, w)


@final
class CompoundPoisson(PowerLaw):
    """For powers below 2: the sum of a Poisson number of gamma variables, or zero if none."""

    @property
    def shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    ripple = shape

    def unit_peak(self, w: np.ndarray) -> np.ndarray:
        def series(rate: np.ndarray) -> np.ndarray:
            count, stride = self._counts(rate, rate / (1 + self.shape))
            terms = _log_poisson(count, rate) + _log_poisson(self.shape * count, self.shape * rate)
            return scipy.special.logsumexp(terms, axis=0, b=self.shape * count * stride)

        return _in_chunks(series, w / (2 - self.power))

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        def series(
            rate: np.ndarray, centre: np.ndarray, x: np.ndarray, lower: np.ndarray
        ) -> np.ndarray:
            count, stride = self._counts(centre, centre)
            chances = np.where(lower, *gamma_tails(self.shape * count, x))
            return (np.exp(_log_poisson(count, rate)) * chances).sum(axis=0) * stride

        rate, scale = self._parts(mu, w)
        # In the tail on y's side of mu, the terms peak at the rate that would make y the mean.
        lower, smaller, positive = (y < mu) & (rate > 1), np.zeros(y.shape), y > 0
        columns = rate, self._parts(y, w)[0], y / scale, lower
        smaller[positive] = _in_chunks(series, *(column[positive] for column in columns))
        smaller = np.where(lower | ~positive, smaller + np.exp(-rate), smaller)
        other = np.where(positive, 1 - smaller, -np.expm1(-rate))
        lower |= ~positive
        return np.where(lower, smaller, other), np.where(lower, other, smaller)

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        rate, scale = self._parts(mu, w)
        return rng.gamma(self.shape * rng.poisson(rate), scale)

    def _parts(self, mu: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Poisson rate and the gamma scale."""
        rate = w * mu ** (2 - self.power) / (2 - self.power)
        return rate, (self.power - 1) * mu ** (self.power - 1) / w

    def _counts(self, centre: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts that matter, in a stride that loses nothing from so smooth a sum."""
        reach = 9 * np.sqrt(variance) + 1
        first = np.maximum(np.floor(centre - reach), 1)
        stride = np.maximum(np.floor(np.sqrt(centre / (1 + self.shape)) / 1.6) * (first > 1), 1)
        length = np.ceil((centre + reach + 12 - first) / stride).max(initial=1)
        return first + np.arange(length)[:, None] * stride, stride


@final
class TiltedStable(PowerLaw):
    """For powers above 2. Only the density is known here, by Zolotarev's integral."""

    has_tails = False

    def unit_peak(self, w: np.ndarray) -> np.ndarray:
        index, nodes = (self.power - 2) / (self.power - 1), np.linspace(-30, 30, 1201)[:, None]
        u, rest = scipy.special.expit(nodes), scipy.special.expit(-nodes)

        def log_sinc(u: np.ndarray, rest: np.ndarray) -> np.ndarray:
            """log(sin(pi u) / (pi u)), given 1 - u too."""
            series = -np.polyval([1 / 2835, 1 / 180, 1 / 6, 0], (math.pi * u) ** 2)
            exact = np.log(np.sin(math.pi * np.minimum(u, rest)) / (math.pi * u))
            return np.where(u < 0.01, series, exact)

        parts = sum(k * log_sinc(k * u, 1 - k * u) for k in (index, 1 - index))
        growth = (parts - log_sinc(u, rest)) * (self.power - 1)

        def integral(level: np.ndarray) -> np.ndarray:
            terms = growth - level * np.expm1(np.minimum(growth, 300))
            return scipy.special.logsumexp(terms, axis=0, b=0.05 * u * rest)

        factor = w / (self.power - 1)
        return np.log(factor) + _in_chunks(integral, factor / (self.power - 2))

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        raise self._refusal()

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        raise self._refusal()

    def _refusal(self) -> InputError:
        return InputError(
            f"With a Tweedie power of {self.power:g} there is a density, but no distribution "
            "function or sampler. Those need a power of 3, or one above 1 and at most 2."
        )


def _log_poisson(k: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Return log(rate ** k exp(-rate) / k!) for positive k, without cancellation."""
    logs = np.where(k > rate, 1, -1) * np.log1p(np.abs(k - rate) / np.minimum(k, rate))
    return poisson_peak(k) - (k * logs - (k - rate))


def _in_chunks(function: Callable[..., np.ndarray], *columns: np.ndarray) -> np.ndarray:
    """Apply a function to a few rows at a time, taking together those that need as many terms."""
    result = np.empty(len(columns[0]))
    for rows in np.array_split(np.argsort(columns[0]), len(result) // _CHUNK + 1):
        result[rows] = function(*(column[rows] for column in columns))
    return result
