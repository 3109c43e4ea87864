"""The numbers behind the Q-Q and variance plots."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from jaxglm import families
from jaxglm.data.arrays import all_whole
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.diagnostics.pointwise import variance_function
from jaxglm.errors import InputError
from jaxglm.families import Family

_MAX_COPIES = 10**7


class QuantilePlot(NamedTuple):
    expected: np.ndarray
    observed: np.ndarray
    envelope: np.ndarray | None


def quantile_plot(fit: Fitted, seed: int, simulations: int = 0) -> QuantilePlot:
    """Return every point near the ends, and enough of those between to draw an unbroken line."""
    rows = np.flatnonzero(fit.used)
    if fit.n_obs > len(rows):  # Each copy of a row gets its own random quantile.
        share = min(max(_MAX_COPIES, len(rows)) / fit.n_obs, 1)
        rows = rows.repeat(
            np.random.default_rng(seed).binomial(fit.frequencies[rows].astype(int), share)
        )
    if fit.has_distribution:
        values = fit.distribution(rows).normal_scores(fit.y[rows], seed=seed)
    else:
        values = np.nan_to_num(fit.residuals("pearson", standardized=True)[rows])
    n = len(values)
    ranks = np.arange(1, n + 1)
    if n > 2000:
        ranks = np.unique(np.ceil(n * scipy.special.ndtr(np.linspace(-6, 6, 2000)))).astype(int)
    expected, envelope = scipy.special.ndtri((ranks - 3 / 8) / (n + 1 / 4)), None
    if simulations:
        parts = fit.simulated_residuals("quantile", simulations, seed)
        envelope = _envelope(
            np.vstack([np.sort(v)[:, (ranks - 1) * v.shape[1] // n] for _, v in parts])
        )
    elif fit.has_distribution:
        tails = _local_level(n) / 2 * np.array([[1], [-1]]) + [[0], [1]]
        envelope = scipy.special.ndtri(scipy.special.betaincinv(ranks, n + 1 - ranks, tails))
    return QuantilePlot(expected, np.sort(values)[ranks - 1], envelope)


def _envelope(curves: np.ndarray) -> np.ndarray:
    """Return a band that a new curve stays inside 95% of the time, as wide as their spread."""
    count, centre, spread = len(curves), curves.mean(axis=0), curves.std(axis=0) + 1e-300
    # Judge each curve as a new one would be, by the mean and spread of the others.
    worst = (np.abs(curves - centre) / spread).max(axis=1)
    worst = worst * np.sqrt(count / np.maximum(count - 1 - worst**2, 1e-3))
    return centre + np.quantile(worst, 0.95, method="weibull") * spread * np.array([[-1], [1]])


def _local_level(n: int) -> float:
    """Return the level at each of n order statistics that gives 5% for all of them together.

    The effective number of tests grows as log(n) log(log(n)). The constants fit simulations.
    """
    return 0.05 / min(n, 3.1 * math.log(n + 2) * math.log(math.log(n + 2) + 0.5))


class Bins(NamedTuple):
    """Each bin's mean and variance at unit weight, and 95% limits for the variance."""

    mu: np.ndarray
    variance: np.ndarray
    limits: np.ndarray

    def dispersion_for(self, family: Family) -> float:
        ratios = self.variance / variance_function(family, self.mu)
        return 1.0 if family.fixed_dispersion else float(np.exp(np.log(ratios).mean()))


def binned_variance(fit: Fitted) -> Bins:
    """Average the squared Pearson residuals, so that the spread of means in a bin adds nothing."""
    room = 1 - fit.leverage()
    used = fit.used & (fit.working_weights > 0) & (room > 0)
    mu, copies = fit.fitted[used], fit.frequencies[used]
    squares = fit.residuals("pearson")[used] ** 2 / room[used]
    if not squares.any():
        raise InputError("The fit is exact, and leaves no variance to plot.")
    count = int(np.clip(math.sqrt(copies.sum()) / 2, 2, 20))
    sample = mu[:: len(mu) // 100_000 + 1]
    cuts = np.quantile(sample, np.arange(1, count) / count, method="lower")
    cells = np.searchsorted(cuts, mu * (1 - 1e-9 * np.sign(mu)))
    sums = np.array([np.bincount(cells, copies * v) for v in (1, mu, squares, squares**2)])
    sums = sums[:, sums[2] > 0]
    centre, ratio, second = sums[1:] / sums[0]
    # Squares are skewed, so the interval is that of a scaled chi-square with the same two moments.
    shape = np.maximum(sums[0] / np.maximum(second / ratio**2 - 1, 1), 0.5)
    variance = ratio * variance_function(fit.family, centre)
    return Bins(
        centre, variance, variance * shape / scipy.special.gammaincinv(shape, [[0.975], [0.025]])
    )


def rivals(fit: Fitted, bins: Bins) -> dict[str, Family]:
    """Choose families that the responses allow, leaving out any whose curve is the fit's own."""
    domain, found = fit.family.variance.domain, dict[str, Family]()
    if domain == (0, 1) and domain.contains(fit.y).any():
        found = {"Quasi-binomial": families.QuasiBinomial()}
    elif bins.mu[0] > 0 and not domain.has_high:
        found = {"∝ mean": families.Tweedie(1), "∝ mean²": families.Tweedie(2)}
        alpha = (bins.variance - bins.mu).sum() / (bins.mu**2).sum()
        counts = domain.has_low and all_whole(fit.y)
        if counts and alpha > 0 and "theta" not in fit.family.parameters:
            found["Negative binomial"] = families.NegativeBinomial(1 / alpha)
    own = fit.dispersion * variance_function(fit.family, bins.mu)

    def differs(family: Family) -> bool:
        curve = bins.dispersion_for(family) * variance_function(family, bins.mu)
        same_shape = np.ptp(np.log(curve / own)) < 1e-9 and not fit.family.fixed_dispersion
        return not (same_shape or np.allclose(curve, own, rtol=0.05, atol=0))

    return {name: family for name, family in found.items() if differs(family)}
