"""The families that users name."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, final

from jaxglm.errors import InputError
from jaxglm.families import variances
from jaxglm.families.custom_variance import CustomVariance
from jaxglm.families.family import Family
from jaxglm.families.links import Link
from jaxglm.families.options import as_parameter, choose, require
from jaxglm.families.scaled import Number


@final
class Gaussian(Family):
    """Normal responses: V(mu) = 1."""

    name = "Gaussian"

    def __init__(self, *, link: str | Link = "identity") -> None:
        super().__init__(variances.ConstantVariance(), link)


@final
class Poisson(Family):
    """Counts, or rates weighted by their exposure: V(mu) = mu, with dispersion 1."""

    name = "Poisson"
    fixed_dispersion = True

    def __init__(self, *, link: str | Link = "log") -> None:
        super().__init__(variances.PoissonVariance(), link)


@final
class QuasiPoisson(Family):
    """V(mu) = mu, with the dispersion estimated."""

    name = "Quasi-Poisson"

    def __init__(self, *, link: str | Link = "log") -> None:
        super().__init__(variances.PoissonVariance(), link)


@final
class Binomial(Family):
    """Proportions weighted by their trials: V(mu) = mu (1 - mu), with dispersion 1."""

    name = "Binomial"
    fixed_dispersion = True

    def __init__(self, *, link: str | Link = "logit") -> None:
        super().__init__(variances.BinomialVariance(), link)


@final
class QuasiBinomial(Family):
    """V(mu) = mu (1 - mu), with the dispersion estimated."""

    name = "Quasi-binomial"

    def __init__(self, *, link: str | Link = "logit") -> None:
        super().__init__(variances.BinomialVariance(), link)


@final
class Gamma(Family):
    """Positive responses with a constant coefficient of variation: V(mu) = mu ** 2."""

    name = "Gamma"
    allows_ends = False

    def __init__(self, *, link: str | Link = "inverse") -> None:
        super().__init__(variances.GammaVariance(), link)


@final
class InverseGaussian(Family):
    """Positive responses with V(mu) = mu ** 3."""

    name = "Inverse Gaussian"
    allows_ends = False

    def __init__(self, *, link: str | Link = "inverse_squared") -> None:
        super().__init__(variances.InverseGaussianVariance(), link)


@final
class NegativeBinomial(Family):
    """Overdispersed counts: V(mu) = mu + mu ** 2 / theta, with dispersion 1.

    The dispersion is 1 as in R's ``glm.nb``; ``glm(family = negative.binomial(theta))`` would
    estimate it.

    Parameters
    ----------
    theta
        Positive. Infinity gives the Poisson model. None estimates it by maximum likelihood.
        `fit_many` also takes one for each model.
    """

    variance: variances.NegativeBinomialVariance
    name = "Negative binomial"
    fixed_dispersion = True

    def __init__(self, theta: Number | None = None, *, link: str | Link = "log") -> None:
        if theta is not None:
            theta = as_parameter(theta, "theta", allow_infinite=True)
            theta = require(theta, theta > 0, "theta must be positive, not {:g}.")
        super().__init__(variances.NegativeBinomialVariance(theta), link)

    @property
    def parameters(self) -> dict[str, Number]:
        return {"theta": self.variance.theta}


@final
class Tweedie(Family):
    """V(mu) = mu ** power. Between 1 and 2, responses are positive or exactly zero.

    Parameters
    ----------
    power
        At least 1. Responses may be zero if it is below 2. None estimates it by profile likelihood.
        `fit_many` also takes one for each model.
    """

    variance: variances.PowerVariance
    name = "Tweedie"

    def __init__(self, power: Number | None = None, *, link: str | Link = "log") -> None:
        if power is not None:
            power = as_parameter(power, "The Tweedie power")
            rule = (
                "The Tweedie power must be at least 1, not {:g}. Use Gaussian for a power of 0, "
                "and Quasi(lambda mu: mu**k) for any other."
            )
            power = require(power, power >= 1, rule)
        super().__init__(variances.PowerVariance(power), link)

    @property
    def parameters(self) -> dict[str, Number]:
        return {"power": self.variance.power}

    @property
    def allows_ends(self) -> Any:
        return self.variance.power is None or self.variance.power < 2


@final
class Quasi(Family):
    """A quasi-likelihood family, from its variance function alone.

    Parameters
    ----------
    variance
        Called as ``variance(mu, *params)``, and written with arithmetic and `jax.numpy`. It is
        traced once, here, so a variable that it reads keeps the value that it has now.
    domain
        The open interval on which V is positive. Responses may also lie on its ends.
    params
        Numbers passed on to `variance`. Changing them compiles nothing. For `fit_many`, each may
        be a vector with a value for each model.

    Examples
    --------
    Wedderburn's (1974) variance for proportions:

    >>> import jaxglm as jg
    >>> jg.Quasi(lambda mu: mu**2 * (1 - mu) ** 2, domain=(0, 1), link="logit")
    Quasi(domain=(0.0, 1.0), link='logit')
    """

    variance: CustomVariance
    name = "Quasi"

    def __init__(
        self,
        variance: Callable[..., Any],
        domain: tuple[float, float] = (0, math.inf),
        link: str | Link = "log",
        params: Sequence[Number] = (),
    ) -> None:
        super().__init__(CustomVariance(variance, domain, params), link)

    @property
    def parameters(self) -> dict[str, Number]:
        params = {"params": self.variance.params} if self.variance.params else {}
        return {"domain": tuple(self.variance.domain), **params}


_BY_NAME: dict[str, Callable[[], Family]] = {
    re.sub(r"\B(?=[A-Z])", "_", family.__name__).lower(): family
    for family in Family.__subclasses__()
    if family is not Quasi
}


def as_families(family: str | Family) -> Family:
    """Return a family, whose parameters may have a value for each model of a batch."""
    if isinstance(family, type) and issubclass(family, Family):
        raise InputError(f"Pass a family, not its class: {family.__name__}().")
    return family if isinstance(family, Family) else choose(family, _BY_NAME, "family")()


def as_family(family: str | Family) -> Family:
    family = as_families(family)
    if family.shape:
        raise InputError(
            f"Each parameter of the {family.name} family must be a single number here, but one "
            f"has {family.shape[0]:,} values. For a model with each, use fit_many."
        )
    return family


def as_known_family(family: str | Family) -> Family:
    """Refuse a family that only a fit could complete."""
    family = as_family(family)
    if family.unknown:
        raise InputError(
            f"{family!r} needs a value of {family.unknown} here. Give it one, or pass a fitted "
            "model's .family, which holds the estimate."
        )
    return family
