"""Estimators that take more than one optimization: theta, the Tweedie power, and Firth's."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from jaxglm.core.firth import Penalty
from jaxglm.core.observations import Observations
from jaxglm.core.solver import TOLERANCE
from jaxglm.core.state import Options
from jaxglm.data.arrays import used_rows
from jaxglm.data.dataset import Dataset
from jaxglm.data.rows import Rows
from jaxglm.distributions.likelihood import Likelihood
from jaxglm.errors import ConvergenceError, InputError
from jaxglm.families import Binomial, Family, Poisson
from jaxglm.model.driver import Optimum, maximize
from jaxglm.model.rank import blank_basis, variances

_POWERS = 1.01, 10.0
_FIRTH_ROUNDS = 1000


class Settings(NamedTuple):
    """What a user can choose about a fit, and what its refits inherit."""

    method: str = "ml"
    max_iter: int = 100
    progress: bool | None = False


def check_method(settings: Settings, family: Family) -> None:
    if settings.method == "firth" and not isinstance(family, Binomial | Poisson):
        raise InputError(
            f"method='firth' is for the Binomial and Poisson families, not {family!r}."
        )


def estimate(
    rows: Dataset, family: Family, settings: Settings, start: Any = math.nan, excluded: Any = False
) -> Optimum:
    check_method(settings, family)
    by_unknown = {None: maximize, "theta": _with_theta, "power": _with_power}
    estimator = _firth if settings.method == "firth" else by_unknown[family.unknown]
    return estimator(
        rows, family, Options(start, settings.max_iter, excluded=excluded), settings.progress
    )


def loglik(optimum: Optimum) -> Any:
    return Likelihood.of(optimum.family, optimum.rows, optimum.solution.deviance).value


def _with_theta(rows: Dataset, family: Family, options: Options, progress: bool | None) -> Optimum:
    """Climb from both sides, since large and small counts can each give the likelihood a peak."""
    starts = [1.0, 0.0]
    if (drawn := rows.draw(2048)) is not None:
        with contextlib.suppress(ConvergenceError, InputError):
            sample = Rows(drawn)
            peaks = _peaks(sample, family, options, False, starts)
            starts = [1 / peak.family.parameters["theta"] for peak in peaks]
    peaks = _peaks(rows, family, options, progress, starts)
    return max(peaks, key=loglik) if len(peaks) > 1 else peaks[0]


def _peaks(
    rows: Dataset, family: Family, options: Options, progress: bool | None, alphas: list[float]
) -> list[Optimum]:
    """Return the distinct optima that are reached from one or two values of 1 / theta."""
    first = maximize(rows, family, options._replace(alpha=alphas[0]), progress)
    for alpha in alphas[1:]:
        with contextlib.suppress(ConvergenceError):
            peak = 1 / first.family.parameters["theta"]
            other = first.again(
                family, options._replace(alpha=alpha, peak=np.inf if alpha else peak), progress
            )
            if not math.isclose(
                *(o.family.parameters["theta"] for o in (first, other)), rel_tol=1e-3
            ):
                return [other, first]
    return [first]


def _with_power(rows: Dataset, family: Family, options: Options, progress: bool | None) -> Optimum:
    """Maximize the likelihood over the power, with the coefficients and dispersion profiled out."""
    first = latest = maximize(rows, family.given(1.5), options, progress)
    if not first.solution.deviance > 0:
        raise ConvergenceError("The fit is exact, so it says nothing of the power. Give one.")

    def loss(power: float) -> float:
        nonlocal latest
        latest = latest.again(family.given(float(power)), options, progress)
        return -loglik(latest)

    # The first range is the usual one, and the only one possible if there are zeros.
    lowest, highest = _POWERS
    zeros = first.rows.reduce(lambda piece: _has_zeros(piece.vectors()), max)
    for bounds in [(lowest, 2.0)] + [(1.99, 4.0), (3.99, highest)] * (not zeros):
        power = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-7}).x
        if power < bounds[1] - 1e-5:
            break
    if not lowest + 1e-5 < power < highest - 1e-5:
        raise ConvergenceError(
            f"The likelihood is still rising at a Tweedie power of {power:.3g}, the limit of the "
            "search. Give a power, or for counts use QuasiPoisson or NegativeBinomial."
        )
    return first.again(family.given(float(power)), options, progress)


def _has_zeros(data: Observations) -> bool:
    return bool(np.any(data.y == 0, where=used_rows(data)))


def _firth(rows: Dataset, family: Family, options: Options, progress: bool | None) -> Optimum:
    """Refit with the last fit's leverages in the penalty until they reproduce themselves."""
    columns, width = rows.columns, rows.layout.width
    basis = blank_basis(rows, options.excluded)
    penalty = Penalty(np.zeros(width), basis, min(columns / rows.size, 1.0))
    optimum = maximize(rows, family, options._replace(penalty=penalty, wary=False), progress)
    change = math.inf
    for _ in range(_FIRTH_ROUNDS):
        coef, basis = optimum.solution.coef, optimum.solution.basis
        penalty = Penalty(rows.padded(coef), basis.resized(width), 0.0)
        optimum = optimum.again(family, options._replace(penalty=penalty), progress)
        se = np.sqrt(variances(basis))
        last, change = change, np.max(abs(optimum.solution.coef - coef) / np.where(se, se, 1))
        # A change that is tiny and no longer shrinks is rounding error.
        if change < TOLERANCE / 100 or last <= change < 1e-5:
            return optimum
    raise ConvergenceError(
        f"Firth's adjustment did not settle in {_FIRTH_ROUNDS} rounds. Try the canonical link."
    )
