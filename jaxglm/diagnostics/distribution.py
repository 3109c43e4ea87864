"""`Distribution`: a family's distribution at given means."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from jaxglm.data import arrays
from jaxglm.diagnostics.pointwise import broadcast, unit_deviance
from jaxglm.distributions.laws import HUGE_THETA
from jaxglm.distributions.likelihood import require_law
from jaxglm.errors import InputError
from jaxglm.families import Family, NegativeBinomial
from jaxglm.families.catalog import as_known_family

_UNDERFLOW = 1e-280


class Distribution:
    """The distribution with mean `mu` and variance ``dispersion * V(mu) / weights``.

    Arguments broadcast together. For the Poisson, binomial and negative binomial, ``weights * y``
    is the count and the dispersion is 1. Quasi families have no distribution.

    Examples
    --------
    >>> import jaxglm as jg
    >>> claims = jg.Distribution(jg.Tweedie(1.5), mu=1.0, dispersion=2.0)
    >>> claims.cdf([0, 1]).round(6)
    array([0.367879, 0.654254])
    """

    def __init__(
        self,
        family: str | Family,
        mu: ArrayLike,
        *,
        dispersion: ArrayLike = 1.0,
        weights: ArrayLike = 1.0,
    ) -> None:
        self.family = as_known_family(family)
        self._law, (low, high) = require_law(self.family), self.family.variance.domain
        (mu, dispersion, w), shape = broadcast(mu=mu, dispersion=dispersion, weights=weights)
        outside = (mu < low) | (mu > high) | ((mu == low) & (not self.family.allows_ends))
        arrays.refuse(outside, mu, "mu", f"Means must lie between {low:g} and {high:g}")
        arrays.refuse(w <= 0, w, "weights", "A distribution needs positive weights")
        arrays.refuse(dispersion <= 0, dispersion, "dispersion", "It must be positive")
        if self.family.fixed_dispersion and (dispersion != 1).any():
            raise InputError(f"The {self.family.name} family has a dispersion of 1. Pass no other.")
        if high == 1:
            whole = self._law.supports(np.zeros(len(w)), w)
            arrays.refuse(~whole, w, "weights", "Binomial trials must be whole numbers")
        self._mu, self._w = mu.reshape(shape), (w / dispersion).reshape(shape)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        """Return the log density, or the log probability of a count or of a Tweedie zero."""
        return self._apply(self._log_density, y)

    def log_cdf(self, y: ArrayLike) -> np.ndarray:
        """Return log P(Y <= y). Below -644 it is an asymptote, good to about five digits."""
        return self._apply(lambda *point: self._log_tails(*point)[0], y)

    def log_sf(self, y: ArrayLike) -> np.ndarray:
        """Return log P(Y > y), as accurately as `log_cdf`."""
        return self._apply(lambda *point: self._log_tails(*point)[1], y)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return P(Y <= y)."""
        return np.exp(self.log_cdf(y))

    def sf(self, y: ArrayLike) -> np.ndarray:
        """Return P(Y > y)."""
        return np.exp(self.log_sf(y))

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """Return the least y for which P(Y <= y) >= q."""
        q = arrays.as_numbers(q, "q")
        arrays.refuse(
            np.ravel((q <= 0) | (q >= 1)), np.ravel(q), "q", "It must lie between 0 and 1"
        )
        return self._apply(self._law.quantile, q)

    def normal_scores(self, y: ArrayLike, *, seed: int = 0) -> np.ndarray:
        """Return the normal quantiles of P(Y < y) + U P(Y = y), with U uniform."""
        size = np.prod(np.broadcast_shapes(np.shape(y), self._mu.shape), dtype=int)
        return self._scores_at(y, uniforms(seed, size))

    def least_scores(self, y: ArrayLike) -> np.ndarray:
        """Return the value nearest zero that `normal_scores` could take."""
        low, high = self._scores_at(y, np.array([[0.0], [1.0]]))
        return np.clip(0, low, high)

    def sample(self, n: int = 1, *, seed: int = 0) -> np.ndarray:
        """Return `n` draws at each mean, along a new first axis."""
        shape = (arrays.as_count(n, "n"), *self._mu.shape)
        return self._law.draw(
            generator(seed, b"samples"), np.broadcast_to(self._mu, shape), self._w
        )

    def _apply(self, function: Callable[..., np.ndarray], y: ArrayLike) -> np.ndarray:
        columns, shape = broadcast(y=y, mu=self._mu, weights=self._w)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = function(*(np.asarray(c, float) for c in columns))
        return values.reshape(values.shape[:-1] + shape)[()]

    def _scores_at(self, y: ArrayLike, shares: np.ndarray) -> np.ndarray:
        return self._apply(functools.partial(self._scores, share=shares), y)

    def _log_density(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        result = np.full(len(y), -np.inf)
        possible = self._law.supports(y, w) & (self.family.variance.domain.contains(mu) | (y == mu))
        y, mu, w = y[possible], mu[possible], w[possible]
        result[possible] = self._law.peak(y, w) - w * unit_deviance(self.family, y, mu) / 2
        return result

    def _log_tails(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray) -> np.ndarray:
        domain = self.family.variance.domain
        tails = np.array([y >= mu, y < mu], dtype=float)
        inner = domain.contains(mu) & (domain.contains(y) | self._law.supports(y, w))
        tails[:, inner] = self._law.tails(y[inner], mu[inner], w[inner])
        logs = np.where(tails > 0.5, np.log1p(-tails[::-1]), np.log(tails))
        side, far = np.nonzero(inner & (tails < _UNDERFLOW))
        if far.size:
            logs[side, far] = self._log_far_tail(y[far], mu[far], w[far], 2 * side - 1)
        return logs

    def _scores(self, y: np.ndarray, mu: np.ndarray, w: np.ndarray, share: Any) -> np.ndarray:
        (up_to, above), atom = self._log_tails(y, mu, w), np.full(len(y), -np.inf)
        heavy = self._law.discrete | (y == self.family.variance.domain.low)
        atom[heavy] = self._log_density(y[heavy], mu[heavy], w[heavy])
        below = up_to + np.log1p((share - 1) * np.exp(np.minimum(atom - up_to, 0)))
        above = np.logaddexp(above, atom + np.log1p(-share))
        return scipy.special.ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)

    def _log_far_tail(
        self, y: np.ndarray, mu: np.ndarray, w: np.ndarray, outward: np.ndarray
    ) -> np.ndarray:
        """Sum a tail as if the density went on falling at its present rate."""
        if self._law.discrete:
            count = np.where(self._law.supports(y, w), np.rint(w * y), np.floor(w * y))
            first, second = (
                self._log_density((count + (outward > 0) + outward * k) / w, mu, w) for k in (0, 1)
            )
            return np.where(first > -np.inf, first - np.log(-np.expm1(second - first)), first)
        step = outward * 1e-6 * np.fmin(np.abs(y - mu), np.abs(y))
        here, further = self._log_density(y, mu, w), self._log_density(y + step, mu, w)
        if not self.family.variance.domain.has_low:
            return here - np.log(np.abs(y - mu) * w)
        # Towards zero the density falls as a power, so the rate is taken on the scale of log(y).
        rate = np.abs((further - here) / np.log1p(step / y) + 1)
        zero = np.where(outward < 0, self._log_density(0 * y, mu, w), -np.inf)
        return np.logaddexp(zero, np.where(y > 0, here + np.log(y / rate), -np.inf))


class NegativeBinomials(Distribution):
    """The scores and samples of negative binomials with a theta each, which is 1 in units of it."""

    def __init__(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> None:
        self._unit, self._weights = np.minimum(theta, HUGE_THETA), weights
        super().__init__(NegativeBinomial(1), mu / self._unit, weights=weights * self._unit)

    def sample(self, n: int = 1, *, seed: int = 0) -> np.ndarray:
        return np.rint(super().sample(n, seed=seed) * self._w) / self._weights

    def _scores_at(self, y: ArrayLike, shares: np.ndarray) -> np.ndarray:
        return super()._scores_at(y / self._unit, shares)


def uniforms(seed: int, size: int) -> np.ndarray:
    """Return the U of `Distribution.normal_scores`."""
    return generator(seed, b"scores").random(size)


def generator(seed: int, purpose: bytes) -> np.random.Generator:
    """Return a stream of its own. The seed's plain stream may be the one that made the data."""
    return np.random.default_rng([seed, *purpose])
