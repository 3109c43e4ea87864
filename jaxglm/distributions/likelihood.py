"""Which families have a distribution, and the likelihood of a fit."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from jaxglm import families
from jaxglm.core.observations import Observations
from jaxglm.distributions import laws, tweedie
from jaxglm.errors import InputError
from jaxglm.families import Family


def _negative_binomial(theta: float) -> laws.Law:
    return laws.NegativeBinomial(theta) if theta < math.inf else laws.Poisson()


def _tweedie(power: float) -> laws.Law | None:
    general = tweedie.CompoundPoisson if power < 2 else tweedie.TiltedStable
    named: dict[float, type[tweedie.PowerLaw]] = {2: tweedie.Gamma, 3: tweedie.InverseGaussian}
    return named.get(power, general)(power) if power > 1 else None


_LAWS: dict[type[Family], Callable[..., laws.Law | None]] = {
    families.Gaussian: laws.Normal,
    families.Poisson: laws.Poisson,
    families.Binomial: laws.Binomial,
    families.NegativeBinomial: _negative_binomial,
    families.Gamma: lambda: _tweedie(2),
    families.InverseGaussian: lambda: _tweedie(3),
    families.Tweedie: _tweedie,
}


def law_of(family: Family) -> laws.Law | None:
    return _LAWS[type(family)](**family.parameters) if type(family) in _LAWS else None


def require_law(family: Family) -> laws.Law:
    if (law := law_of(family)) is None:
        raise InputError(
            f"{family!r} gives a mean and a variance but no distribution, so it has no density, "
            "likelihood or samples. Use a family that has one."
        )
    return law


class Likelihood(NamedTuple):
    """The greatest log likelihood over the dispersion, and whether the responses are possible."""

    value: float
    dispersion: float
    proper: bool

    @classmethod
    def of(cls, family: Family, data: Observations, deviance: float) -> "Likelihood":
        law = require_law(family)
        y, w, copies = (
            np.broadcast_to(np.asarray(1 if values is None else values, float), len(data.y))
            for values in (data.y, data.weights, data.frequencies)
        )
        y, w, copies = (values[(w > 0) & (copies > 0)] for values in (y, w, copies))
        peak_sum, proper = law.peak_sum(y, w, copies), bool(law.supports(y, w).all())
        if family.fixed_dispersion:
            return cls(peak_sum(1) - deviance / 2, 1.0, proper)
        if deviance == 0:
            return cls(math.inf, 0.0, proper)

        def loss(log_ratio: float) -> float:
            dispersion = guess * math.exp(log_ratio)
            return deviance / dispersion / 2 - peak_sum(dispersion)

        guess = deviance / copies.sum()
        grid, step = np.linspace(-1.5, 1.5, 2 * int(law.ripple) + 3, retstep=True)
        start = min(grid, key=loss)
        best = scipy.optimize.minimize_scalar(loss, (start, start + step / 4))
        return cls(-float(best.fun), guess * math.exp(best.x), proper)
