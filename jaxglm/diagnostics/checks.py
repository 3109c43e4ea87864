"""Score tests of a model's assumptions, from the sums of `jaxglm.core.moments`."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from jaxglm.core import moments
from jaxglm.core.moments import Excess, Point, Zeros
from jaxglm.diagnostics import advice
from jaxglm.diagnostics.advice import Finding
from jaxglm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_CANDIDATES = 50  # Rows at each extreme whose exact tail probabilities are computed.


def check(fit: Any) -> "pd.DataFrame":
    import pandas as pd

    if fit.df_resid < 2 or not fit.deviance > 0:
        raise InputError("The fit is exact, or nearly, and leaves no residuals to check.")
    point, estimated = fit.point, fit.estimated
    if estimated == "theta":  # The tests need V's slope in theta, which vanishes at infinity.
        variance = fit.family.variance.replace(theta=min(fit.family.parameters["theta"], 1e7))
        point = point._replace(family=fit.family.replace(variance=variance))
    excess, zeros = fit.total(moments.excess_and_zeros, point)
    # Which of the ways that log V may err the fit has already taken up.
    absorbed = [0] * (not fit.family.fixed_dispersion) + [1] * (estimated is not None)

    spread: dict[str, Finding] = {}
    scale = fit.dispersion
    # The mean of a binary response fixes its whole distribution.
    trials = fit.family.fixed_dispersion and excess.expected[0, 0] > 1e-6
    if zeros.inner or trials or not fit.family.variance.domain.has_high:
        if estimated != "power":
            spread["variance"] = _variance(excess, absorbed or [0])
        if not absorbed:
            spread["dispersion"] = found = _dispersion(fit, excess)
            # Clear overdispersion would otherwise pass for a fault in the mean.
            scale = max(found.effect, 1) if found.p_value < 0.01 else 1
        if zeros.observed is not None and fit.family.allows_ends and fit.has_distribution:
            spread["zeros"] = _zeros(zeros, excess, point, absorbed)
    findings = _mean(fit, point, scale) | spread
    if fit.has_distribution:
        findings["outliers"] = _outliers(fit)
    rows = {name: (*f[:3], advice.advise(name, findings, fit)) for name, f in findings.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=[*Finding._fields[:3], "advice"])


class _Added(NamedTuple):
    """What some added variables would explain, their rank, and their coefficients."""

    gain: float
    df: int
    coef: np.ndarray


def _mean(fit: Any, point: Point, scale: float) -> dict[str, Finding]:
    total, first, second = fit.total(moments.locate, point)
    total, centre = total[0], first / total
    spread = np.sqrt(np.maximum(second / total - centre**2, 1e-14 * centre**2 + 1e-300))
    sums = fit.total(moments.bend, point, centre, spread)
    cross = point.basis.whiten(sums.cross)
    score, gram = (
        sums.score - point.basis.whiten(sums.own_score) @ cross,
        sums.gram - cross.T @ cross,
    )

    def add(columns: Any) -> _Added:
        sizes, axes = np.linalg.eigh(gram[columns][:, columns])
        kept = sizes > 1e-6 * total
        coef = axes[:, kept] @ (score[columns] @ axes[:, kept] / sizes[kept])
        return _Added(float(coef @ score[columns]), int(kept.sum()), coef)

    def test(gain: float, df: int, detail: Any) -> Finding:
        statistic, rest = max(gain, 0) / scale, fit.df_resid - df
        if df == 0 or rest <= 0:
            return Finding(0.0, math.nan, math.nan)
        p_value = scipy.special.chdtrc(df, statistic)
        if not fit.family.fixed_dispersion:  # The statistic is then a share of Pearson's.
            p_value = scipy.special.betaincc(df / 2, rest / 2, min(statistic / fit.df_resid, 1))
        missed = max(statistic - df, 0) * scale
        return Finding(
            math.sqrt(missed / (missed + total * spread[0] ** 2)), statistic, p_value, detail
        )

    line, curve, everything = add(slice(2)), add(slice(3)), add(slice(None))
    gains = {
        name: add([0, 1, 4 + j]).gain for j, name in enumerate(fit.covariates[: len(score) - 4])
    }
    # Name a covariate only if it explains more than the fitted values do.
    culprit = max(gains, key=gains.__getitem__, default=None)
    culprit = culprit if culprit and gains[culprit] > max(curve.gain, 2 * line.gain) else None
    return {
        "trend": test(everything.gain, everything.df, culprit),
        "link": test(curve.gain - line.gain, curve.df - line.df, np.sign(curve.coef[2])),
    }


def _normal(effect: float, total: float, variance: float) -> Finding:
    if not variance > 0:
        return Finding(effect, math.nan, math.nan)
    z = total / math.sqrt(variance)
    return Finding(effect, z, 2 * scipy.special.ndtr(-abs(z)))


def _variance(sums: Excess, absorbed: list[int]) -> Finding:
    """Test for a trend in the squared residuals, whose spread is taken from the data."""
    slope, contrast = sums.slope, np.eye(len(sums.score))[-1]
    contrast[absorbed] = -np.linalg.solve(slope[np.ix_(absorbed, absorbed)], slope[absorbed, -1])
    information = contrast @ slope @ contrast
    if not information > 1e-10 * slope[-1, -1]:
        return Finding(0.0, math.nan, math.nan)
    level = sums.score[0] / slope[0, 0]
    squares = sums.observed[0, 0] - 2 * level * sums.mixed[0] + level**2 * sums.square[0, 0]
    shape = sums.expected if sums.expected[0, 0] > sums.square[0, 0] / 2 else sums.square
    variance = contrast @ shape @ contrast * squares / shape[0, 0]
    total = contrast @ sums.score
    finding = _normal(total / information / max(1 + level, 1e-3), total, variance)
    # How far that would change the variance, over two standard deviations of the fitted means.
    return finding._replace(detail=2 * finding.effect * math.sqrt(information / slope[0, 0]))


def _dispersion(fit: Any, sums: Excess) -> Finding:
    return _normal(fit.pearson_dispersion, sums.score[0], sums.expected[0, 0])


def _zeros(sums: Zeros, excess: Excess, point: Point, absorbed: list[int]) -> Finding:
    """Test the surplus of zeros, less what the estimated parameters' errors would explain."""
    square = np.ix_(absorbed, absorbed)
    shares = np.linalg.solve(excess.slope[square], sums.slope[absorbed])
    surplus = sums.observed - sums.expected + sums.bias - shares @ excess.score[absorbed]
    variance = sums.variance - (point.basis.whiten(sums.with_coef) ** 2).sum() / point.dispersion
    variance += shares @ (excess.expected[square] @ shares - 2 * sums.with_excess[absorbed])
    # Where almost no zeros are expected, a tiny variance must not magnify rounding and bias.
    effect = (sums.observed + 0.5) / (sums.expected + 0.5)
    return _normal(effect, surplus, max(variance, 1e-2))._replace(
        detail=(sums.observed, sums.expected)
    )


def _outliers(fit: Any) -> Finding:
    """Test the most extreme row, allowing for the number of rows."""
    room = 1 - fit.leverage()
    rough = np.nan_to_num(fit.residuals(standardized=True))
    count = min(_CANDIDATES, len(rough))
    rows = np.argpartition(rough, [count - 1, -count])[np.r_[:count, -count:0]]
    rows = rows[fit.used[rows] & (room[rows] > 0)]
    z = fit.distribution(rows).least_scores(fit.y[rows]) / np.sqrt(room[rows])
    row, z, df = rows[np.argmax(abs(z))], z[np.argmax(abs(z))], fit.df_resid
    tail = scipy.special.ndtr(-abs(z))
    if not fit.family.fixed_dispersion:  # The row has inflated the dispersion that it is judged by.
        tail = scipy.special.betaincc(0.5, (df - 1) / 2, min(z**2 / fit.n_obs, 1)) / 2
    p_value = abs(np.expm1(scipy.special.xlog1py(fit.n_obs, -2 * tail)))
    return Finding(float(fit.cooks_distance()[row]), z, p_value, int(fit.rows[row]))
