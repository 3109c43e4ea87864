"""`estimate_variance`: the parameters of a user's variance function."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.core import moments
from jaxglm.errors import ConvergenceError, InputError
from jaxglm.families import Family, Quasi
from jaxglm.model.fitting import fit
from jaxglm.model.result import Fit

_MAX_STEPS = 300


class VarianceEstimate(NamedTuple):
    """Estimates of a variance function's `params`, their sandwich errors, and the fit at them."""

    params: np.ndarray
    se: np.ndarray
    fit: Fit

    @property
    def family(self) -> Family:
        return self.fit.family


def estimate_variance(
    X: ArrayLike, y: ArrayLike, family: Quasi, **options: Any
) -> VarianceEstimate:
    """Estimate the `params` of a `Quasi` family, starting from the values that it has.

    The estimates leave no trend in the squared Pearson residuals along any way in which the
    parameters change log V. They are consistent whatever the responses' distribution. The
    dispersion is estimated too, so no parameter should merely scale V.

    Parameters
    ----------
    options
        Passed on to `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> import jaxglm as jg
    >>> X = np.c_[np.ones(2000), np.linspace(0, 4, 2000)]
    >>> y = np.random.default_rng(0).gamma(5, np.exp(X[:, 1]) / 5)
    >>> jg.estimate_variance(X, y, jg.Quasi(lambda mu, k: mu**k, params=(1.5,))).params.round(1)
    array([2.])
    """
    if not isinstance(family, Quasi) or not family.variance.params:
        raise InputError(
            "estimate_variance needs a Quasi family with params, such as "
            "Quasi(lambda mu, k: mu**k, params=(1.5,)). fit estimates theta and the Tweedie power."
        )
    model = fit(X, y, family, **options)
    if not model.dispersion > 0:
        raise InputError("The fit is exact, and leaves no residuals to estimate V from.")
    values = np.array([np.log(model.dispersion), *family.variance.params])
    last, damping = np.zeros(len(values)), 1.0
    for _ in range(_MAX_STEPS):
        sums = model.total(moments.excess, model.point._replace(dispersion=np.exp(values[0])))
        inverse = _invert(sums.slope)
        step, se = inverse @ sums.score, np.sqrt(np.diag(inverse @ sums.observed @ inverse))
        if (np.abs(step) <= 1e-7 * se).all():
            return VarianceEstimate(values[1:], se[1:], model)
        damping = damping / 2 if step @ sums.slope @ last < 0 else min(1.2 * damping, 1)
        # No step should change log V by more than about a half.
        last = damping * step / max(2 * np.sqrt(step @ sums.slope @ step / sums.slope[0, 0]), 1)
        try:
            moved = family.replace(variance=family.variance.with_params((values + last)[1:]))
            options["start"] = model.coef
            model = fit(X, y, moved, **options)
        except (InputError, ConvergenceError):  # V is not valid there.
            damping /= 4
        else:
            values += last
    raise ConvergenceError(
        f"The params did not settle, and ended at {values[1:].round(6).tolist()}. The best values "
        "may lie where V stops being positive, or at infinity. Try a V with fewer parameters."
    )


def _invert(slope: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.outer(np.diag(slope), np.diag(slope)))
    if not (sizes.min() > 0 and np.linalg.cond(slope / sizes) < 1e12):
        raise InputError(
            "The params cannot be told apart from each other or from the dispersion. Remove any "
            "that only scales V, and check that the fitted means vary."
        )
    return np.linalg.inv(slope / sizes) / sizes
