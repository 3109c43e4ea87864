"""Score tests of a model's assumptions, from the sums of `jaxglm.core.moments`.

Everything here takes one model, or many along a leading axis.
"""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from jaxglm.core import moments
from jaxglm.core.moments import Excess, Point, Zeros
from jaxglm.data.source import across
from jaxglm.diagnostics.advice import LEVEL, Finding, advise
from jaxglm.errors import NoAnswer
from jaxglm.pytree import Tensor

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("trend", "link", "variance", "dispersion", "zeros", "outliers")
COLUMNS = ("effect", "statistic", "p_value", "advice")
_CANDIDATES = 16  # Rows at each extreme whose exact tail probabilities are computed.


def check(fit: Any) -> "pd.DataFrame":
    import pandas as pd

    columns = tabulate(fit)
    del columns["model"]
    return pd.DataFrame(columns, index=[NAMES[i] for i in columns.pop("check")])


def tabulate(fit: Any) -> dict[str, np.ndarray]:
    """Return the columns of a table with a row for each model and each check that applies to it."""
    checkable = np.ravel((fit.df_resid >= 2) & (fit.deviance > 0))
    if not checkable.any():
        raise NoAnswer("The fit is exact, or nearly, and leaves no residuals to check.")
    with np.errstate(all="ignore"):  # A test that makes no sense for a model ends as NaN.
        found = _findings(fit)
    names, size = list(found), len(checkable)

    def listed(values: Any) -> np.ndarray:
        rest = np.shape(values)[len(fit.shape) :]
        return np.broadcast_to(values, fit.shape + rest).reshape(size, *rest)

    found = {name: Finding._make(map(listed, finding)) for name, finding in found.items()}
    models, places = np.nonzero(np.transpose([f.applies & checkable for f in found.values()]))
    effect, statistic, p_value = np.array([f[:3] for f in found.values()])[places, :, models].T
    advice = np.where(
        np.isnan(p_value), "Cannot be tested in this model.", "No sign of a problem."
    ).astype(object)

    @functools.lru_cache(1)
    def own(model: int) -> dict[str, Finding]:
        return {k: Finding(*[v[model] for v in f]) for k, f in found.items() if f.applies[model]}

    for row in np.flatnonzero(p_value < LEVEL):
        advice[row] = advise(names[places[row]], own(models[row]), fit.family)
    checks = np.array([NAMES.index(name) for name in names])[places]
    columns = zip(COLUMNS, (effect, statistic, p_value, advice), strict=True)
    return {"model": models, "check": checks, **dict(columns)}


def _findings(fit: Any) -> dict[str, Finding]:
    point, estimated, family = fit.point, fit.estimated, fit.family
    if estimated == "theta":  # The tests need V's slope in theta, which vanishes at infinity.
        point = point._replace(family=family.without("theta").given(np.minimum(fit.theta, 1e7)))
    powers, pearson, excess, zeros = fit.total(moments.survey, point)
    # Which of the ways that log V may err the fit has already taken up.
    absorbed = [0] * (not family.fixed_dispersion) + [1] * (estimated is not None)
    # The mean of a binary response fixes its whole distribution.
    trials = family.fixed_dispersion & (excess.expected[..., 0, 0] > 1e-6)
    varies = (zeros.inner > 0) | trials | (not family.variance.domain.has_high)

    spread: dict[str, Finding] = {}
    scale, lawful = fit.dispersion, fit.has_distribution
    if estimated != "power":
        spread["variance"] = _variance(excess, absorbed or [0])._replace(applies=varies)
    if not absorbed:
        found = _normal(pearson / fit.df_resid, excess.score[..., 0], excess.expected[..., 0, 0])
        spread["dispersion"] = found._replace(applies=varies)
        # Clear overdispersion would otherwise pass for a fault in the mean.
        scale = np.where(varies & (found.p_value < LEVEL), np.maximum(found.effect, 1), 1)
    if zeros.observed is not None and family.allows_ends:
        spread["zeros"] = _zeros(zeros, excess, point, absorbed)._replace(applies=varies & lawful)
    if np.any(lawful):
        spread["outliers"] = _outliers(fit)._replace(applies=lawful)
    return _mean(fit, point, powers, scale) | spread


class _Added(NamedTuple):
    """What some added variables would explain, their rank, and their coefficients."""

    gain: np.ndarray
    df: np.ndarray
    coef: np.ndarray


def _mean(fit: Any, point: Point, powers: np.ndarray, scale: Any) -> dict[str, Finding]:
    total, first, second = np.moveaxis(powers, -2, 0)
    centre = first / total
    spread = np.sqrt(np.maximum(second / total - centre**2, 1e-14 * centre**2 + 1e-300))
    sums, total = fit.total(moments.bend, point, centre, spread), total[..., 0]
    cross, own = point.basis.whiten(sums.cross), point.basis.whiten(across(sums.own_score))
    score = sums.score - (own * cross).sum(axis=-2)
    gram = np.nan_to_num(sums.gram - cross.mT @ cross, posinf=0, neginf=0)

    def add(columns: Any, models: Any = ...) -> _Added:
        sizes, axes = np.linalg.eigh(gram[models][..., columns, :][..., columns])
        kept, scores = sizes > 1e-6 * across(total[models]), score[models][..., columns]
        coef = _times(axes, np.where(kept, _times(axes.mT, scores) / sizes, 0))
        return _Added(np.vecdot(coef, scores), kept.sum(axis=-1), coef)

    def test(gain: np.ndarray, df: np.ndarray, detail: Any) -> Finding:
        rest = fit.df_resid - df
        statistic = np.where((df > 0) & (rest > 0), np.maximum(gain, 0) / scale, np.nan)
        if fit.family.fixed_dispersion:
            p_value = scipy.special.chdtrc(df, statistic)
        else:  # The statistic is then a share of Pearson's.
            share = np.minimum(statistic / fit.df_resid, 1)
            p_value = scipy.special.betaincc(df / 2, rest / 2, share)
        missed = np.fmax(statistic - df, 0) * scale
        effect = np.nan_to_num(np.sqrt(missed / (missed + total * spread[..., 0] ** 2)))
        return Finding(effect, statistic, p_value, detail)

    line, curve, everything = add(slice(2)), add(slice(3)), add(slice(None))
    trend, culprit = test(everything.gain, everything.df, None), np.full(fit.shape, None)
    if np.any(failed := trend.p_value < LEVEL):
        # Name a covariate only if it explains more than the fitted values do.
        names = fit.covariates[: score.shape[-1] - 4]
        gains = [add([0, 1, 4 + j], failed).gain for j in range(len(names))]
        least = 1.001 * np.maximum(curve.gain, 2 * line.gain)[failed]
        culprit[failed] = np.array([None, *names])[np.argmax([least, *gains], axis=0)]
    return {
        "trend": trend._replace(detail=culprit),
        "link": test(curve.gain - line.gain, curve.df - line.df, np.sign(curve.coef[..., 2])),
    }


def _normal(effect: Any, total: np.ndarray, variance: np.ndarray) -> Finding:
    z = total / np.sqrt(np.where(variance > 0, variance, np.nan))
    return Finding(effect, z, 2 * scipy.special.ndtr(-abs(z)))


def _variance(sums: Excess, absorbed: list[int]) -> Finding:
    """Test for a trend in the squared residuals, whose spread is taken from the data."""
    slope, contrast = sums.slope, np.zeros(sums.score.shape)
    contrast[..., -1], contrast[..., absorbed] = 1, -_regress(slope, slope[..., -1], absorbed)
    information = _form(slope, contrast)
    information = np.where(information > 1e-10 * slope[..., -1, -1], information, np.nan)
    weight, square = slope[..., 0, 0], sums.square[..., 0, 0]
    level = sums.score[..., 0] / weight
    squares = sums.observed[..., 0, 0] - 2 * level * sums.mixed[..., 0] + level**2 * square
    informative: np.ndarray = sums.expected[..., :1, :1] > sums.square[..., :1, :1] / 2
    shape: Tensor = np.where(informative, sums.expected, sums.square)
    variance = _form(shape, contrast) * squares / shape[..., 0, 0] + 0 * information
    total = np.vecdot(contrast, sums.score)
    effect = np.nan_to_num(total / information / np.maximum(1 + level, 1e-3))
    # How far that would change the variance, over two standard deviations of the fitted means.
    change = 2 * effect * np.sqrt(information / weight)
    return _normal(effect, total, variance)._replace(detail=change)


def _zeros(sums: Zeros, excess: Excess, point: Point, absorbed: list[int]) -> Finding:
    """Test the surplus of zeros, less what the estimated parameters' errors would explain."""
    shares = np.zeros(excess.score.shape)
    shares[..., absorbed] = _regress(excess.slope, sums.slope, absorbed)
    surplus = sums.observed - sums.expected + sums.bias - np.vecdot(shares, excess.score)
    with_coef = (point.basis.whiten(across(sums.with_coef)) ** 2).sum(axis=(-2, -1))
    variance = sums.variance - with_coef / point.dispersion
    variance += _form(excess.expected, shares) - 2 * np.vecdot(shares, sums.with_excess)
    # Where almost no zeros are expected, a tiny variance must not magnify rounding and bias.
    effect = (sums.observed + 0.5) / (sums.expected + 0.5)
    counts = np.stack([sums.observed, sums.expected], axis=-1)
    return _normal(effect, surplus, np.maximum(variance, 1e-2))._replace(detail=counts)


def _outliers(fit: Any) -> Finding:
    """Test the most extreme row, allowing for the number of rows."""
    z, distance, row = fit.reduce(_extreme, lambda *two: max(two, key=lambda one: abs(one[0])))
    if fit.family.fixed_dispersion:
        tail = scipy.special.ndtr(-abs(z))
    else:  # The row has inflated the dispersion that it is judged by.
        share = np.minimum(z**2 / fit.n_obs, 1)
        tail = scipy.special.betaincc(0.5, (fit.df_resid - 1) / 2, share) / 2
    p_value = abs(np.expm1(scipy.special.xlog1py(fit.n_obs, -2 * tail)))
    # Cook's distance times the rank is the squared shift, in standard errors.
    return Finding(distance, z, p_value, np.stack([row, np.sqrt(distance * fit.rank)], axis=-1))


def _extreme(fit: Any) -> list[np.ndarray]:
    """Return the normal score, Cook's distance and number of the row whose score is greatest."""
    distances, room = fit.cooks_distance(), 1 - fit.leverage()
    rough = np.divide(fit.residuals(), np.sqrt(room), out=np.zeros(room.shape), where=room > 0)
    count = min(_CANDIDATES, rough.shape[-1])
    lowest = np.argpartition(rough, count - 1)[..., :count]
    highest = np.argpartition(rough, -count)[..., -count:]
    rows = (*np.indices((*fit.shape, 2 * count))[:-1], np.concatenate([lowest, highest], axis=-1))
    valid = fit.used[rows] & (room[rows] > 0) & across(fit.has_distribution)
    z, chosen = np.zeros(valid.shape), tuple(index[valid] for index in rows)
    z[valid] = fit.distribution(chosen).least_scores(fit.y[chosen]) / np.sqrt(room[chosen])
    worst = np.argmax(np.where(valid, abs(z), -1), axis=-1, keepdims=True)
    found = z, distances[rows], fit.rows[rows]
    return [np.take_along_axis(values, worst, -1)[..., 0] for values in found]


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.vecdot(matrix, vector[..., None, :])


def _form(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.vecdot(vector, _times(matrix, vector))


def _regress(gram: np.ndarray, cross: np.ndarray, among: list[int]) -> np.ndarray:
    square = np.nan_to_num(gram[..., among, :][..., among], posinf=0, neginf=0)
    return _times(np.linalg.pinv(square, hermitian=True), cross[..., among])
