"""The classical distributions, in terms of the mean and the precision w = weight / dispersion."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, final

import numpy as np
import scipy

Tails = tuple[np.ndarray, np.ndarray]
HUGE_THETA = 1e30  # At which the negative binomial is the Poisson, to rounding.


class Law:
    """A distribution with variance V(mu) / w. If it is `discrete`, w y is a count."""

    discrete: ClassVar[bool] = False
    has_tails: ClassVar[bool] = True
    ripple = 0.0  # How many peaks the likelihood may have in a unit of log(dispersion).

    def supports(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return whether each response is possible."""
        return np.isfinite(y)

    def peak(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return the log density of y when mu = y."""
        raise NotImplementedError

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        """Return P(Y <= y) and P(Y > y), each to full relative precision."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def quantile(self, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return the least y with P(Y <= y) >= q. This is for a positive y, or an atom at zero."""

        def surplus(log_y: np.ndarray, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
            return self.tails(np.exp(log_y), mu, w)[0] - q

        from scipy.optimize import elementwise

        result, rows = np.zeros(len(q)), self.tails(mu * 1e-200, mu, w)[0] < q
        centre, arguments = np.log(mu[rows]), (q[rows], mu[rows], w[rows])
        bracket = elementwise.bracket_root(
            surplus, centre - 1, centre + 1, xmin=centre - 461, args=arguments
        ).bracket
        result[rows] = np.exp(
            elementwise.find_root(surplus, bracket, args=arguments, tolerances={"xatol": 1e-11}).x
        )
        return result

    def split_peak(self, y: np.ndarray, w: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return a and b for which `peak` is ``a + unit_peak(exp(b))``, or just a where b is NaN.

        A dispersion then only shifts b. Discrete laws have none.
        """
        raise NotImplementedError

    def unit_peak(self, w: np.ndarray) -> np.ndarray:
        """Return the log density at y = mu = 1."""
        return self.peak(np.ones_like(w), w)


@final
class Normal(Law):
    def peak(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return np.log(w / (2 * math.pi)) / 2

    def split_peak(self, y: np.ndarray, w: np.ndarray) -> tuple[Any, np.ndarray]:
        return 0, np.log(w)

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        z = (y - mu) * np.sqrt(w)
        return scipy.special.ndtr(z), scipy.special.ndtr(-z)

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return rng.normal(mu, w**-0.5)

    def quantile(self, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return mu + scipy.special.ndtri(q) / np.sqrt(w)


class Counts(Law):
    discrete = True

    def supports(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return (y >= 0) & _is_whole(w * y)


@final
class Poisson(Counts):
    def peak(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return poisson_peak(w * y)

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        return gamma_tails(_count(y, w) + 1, w * mu)[::-1]

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return rng.poisson(w * mu) / w

    def quantile(self, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return scipy.stats.poisson.ppf(q, w * mu) / w


@final
class Binomial(Counts):
    def supports(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return super().supports(y, w) & (y <= 1) & _is_whole(w)

    def peak(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return poisson_peak(w * y) + poisson_peak(w * (1 - y)) - poisson_peak(w)

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        successes, failures = _count(y, w), np.rint(w) - _count(y, w)
        above, below = _beta_tails(successes + 1, failures, mu, 1 - mu)
        return np.where(failures > 0, below, 1), np.where(failures > 0, above, 0)

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return rng.binomial(np.rint(w).astype(int), mu) / np.rint(w)

    def quantile(self, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return scipy.stats.binom.ppf(q, np.rint(w), mu) / np.rint(w)


@final
@dataclass(frozen=True)
class NegativeBinomial(Counts):
    theta: Any

    def peak(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        count, size = w * y, w * self.theta
        peaks = poisson_peak(count) + poisson_peak(size) - poisson_peak(count + size)
        return peaks - np.log1p(y / self.theta)

    def tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> Tails:
        total = mu + self.theta
        return _beta_tails(w * self.theta, _count(y, w) + 1, self.theta / total, mu / total)

    def draw(self, rng: np.random.Generator, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return rng.poisson(rng.gamma(w * self.theta, mu / self.theta)) / w

    def quantile(self, q: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        return scipy.stats.nbinom.ppf(q, w * self.theta, self.theta / (self.theta + mu)) / w


def poisson_peak(k: np.ndarray) -> np.ndarray:
    """Return log(k ** k exp(-k) / k!), by Stirling's series where its terms would cancel."""
    large = np.maximum(k, 20)
    series = np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / large**2) / large
    direct = scipy.special.xlogy(k, k) - k - scipy.special.gammaln(k + 1)
    return np.where(k < 20, direct, -np.log(2 * math.pi * large) / 2 - series)


def gamma_tails(shape: np.ndarray, x: np.ndarray) -> Tails:
    """Return both tails of the gamma distribution of unit scale."""
    shape, x = np.broadcast_arrays(shape, x)
    lower, upper = scipy.special.gammainc(shape, x), scipy.special.gammaincc(shape, x)
    # For large shapes SciPy cuts the lower tail's series short. The beta's limit does not.
    cut = (shape > 1e4) & (x < shape)
    lower[cut] = scipy.special.betainc(shape[cut], 1e40, x[cut] / 1e40)
    return lower, np.where(cut, 1 - lower, upper)


def _beta_tails(a: np.ndarray, b: np.ndarray, x: np.ndarray, complement: np.ndarray) -> Tails:
    """Return both tails of the beta distribution, from whichever of x and 1 - x has more digits."""
    flip = x > 0.5
    a, b, x = np.where(flip, b, a), np.where(flip, a, b), np.where(flip, complement, x)
    lower = scipy.special.betainc(a, b, x)
    upper = scipy.special.betaincc(a, b, x, out=1 - lower, where=lower > 0.999)  # It is slow.
    return np.where(flip, upper, lower), np.where(flip, lower, upper)


def _is_whole(values: np.ndarray) -> np.ndarray:
    """Allow for a rate or proportion that was once stored in single precision."""
    return np.abs(values - np.rint(values)) <= 2e-7 * np.abs(values)


def _count(y: np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.where(_is_whole(w * y), np.rint(w * y), np.floor(w * y))
