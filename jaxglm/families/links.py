"""Link functions, with inverses that stay accurate in both tails."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special

from jaxglm.errors import InputError
from jaxglm.families.domain import POSITIVE, REAL, UNIT, Domain, logistic
from jaxglm.families.options import as_domain, as_number, choose
from jaxglm.families.scaled import Number, Scaled
from jaxglm.families.traced import Traced
from jaxglm.precision import ByPrecision
from jaxglm.pytree import PyTree, select, static

_SERIES, _STEEP = ByPrecision(30, 8), ByPrecision(300, 40)


class Inverse(NamedTuple):
    """mu, 1 - mu and d mu / d eta at some eta."""

    mu: Scaled
    complement: Scaled
    slope: Scaled


class Link(PyTree):
    """A monotone map eta = g(mu). Subclasses give it and its inverse."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def means(self) -> Domain:
        """The values that mu can take."""
        return UNIT

    @property
    def ends(self) -> tuple[float, float]:
        """The limits of eta at the lower and upper end of `means`."""
        return -math.inf, math.inf

    def __call__(self, mu: Number) -> Array:
        raise NotImplementedError

    def inverse(self, eta: Array) -> Inverse:
        raise NotImplementedError


@final
class Identity(Link):
    means = REAL

    def __call__(self, mu: Number) -> Array:
        return jnp.asarray(mu)

    def inverse(self, eta: Array) -> Inverse:
        return Inverse(Scaled(eta), Scaled(1 - eta), Scaled())


@final
class Log(Link):
    means = POSITIVE

    def __call__(self, mu: Number) -> Array:
        return jnp.log(mu)

    def inverse(self, eta: Array) -> Inverse:
        mu = Scaled(exponent=eta)
        return Inverse(mu, Scaled(-jnp.expm1(eta)), mu)


@final
class Logit(Link):
    def __call__(self, mu: Number) -> Array:
        return special.logit(mu)

    def inverse(self, eta: Array) -> Inverse:
        mu, complement = logistic(eta)
        return Inverse(mu, complement, mu * complement)


def _symmetric(eta: Array, tail: Scaled, slope: Scaled) -> Inverse:
    """Assemble the inverse of a symmetric link from the smaller of mu and 1 - mu."""
    bulk = Scaled(1 - tail.value)
    return Inverse(select(eta < 0, tail, bulk), select(eta < 0, bulk, tail), slope)


@final
class Probit(Link):
    def __call__(self, mu: Number) -> Array:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Inverse:
        size, exponent = jnp.where(eta < 0, -eta, eta), -(eta**2) / 2
        # JAX's erfcx underflows to zero in a narrow band, before it turns to its own series.
        near, far = jnp.minimum(size, _SERIES()), jnp.maximum(size, _SERIES())
        density = (2 * math.pi) ** -0.5
        series = jnp.polyval(jnp.array([10395.0, -945, 105, -15, 3, -1, 1]), far**-2) / far
        factor = jnp.where(
            size < _SERIES(), special.erfcx(near / math.sqrt(2)) / 2, density * series
        )
        return _symmetric(eta, Scaled(factor, exponent), Scaled(density, exponent))


@final
class Cauchit(Link):
    def __call__(self, mu: Number) -> Array:
        return jnp.sign(mu - 0.5) / jnp.tan(math.pi * jnp.minimum(mu, 1 - mu))

    def inverse(self, eta: Array) -> Inverse:
        tail = Scaled(jnp.arctan2(1.0, jnp.where(eta < 0, -eta, eta)) / math.pi)
        return _symmetric(eta, tail, Scaled(1 / (math.pi * (1 + eta**2))))


@final
class Cloglog(Link):
    def __call__(self, mu: Number) -> Array:
        return jnp.log(-jnp.log1p(-mu))

    def inverse(self, eta: Array) -> Inverse:
        # Below -40, mu / exp(eta) rounds to 1. Far above, even log(1 - mu) is as good as infinite.
        rate = jnp.exp(jnp.clip(eta, -40, _STEEP()))
        mu = Scaled(-jnp.expm1(-rate) / jnp.where(eta < 0, rate, 1), jnp.where(eta < 0, eta, 0))
        return Inverse(mu, Scaled(exponent=-rate), Scaled(exponent=eta - rate))


@final
class Loglog(Link):
    def __call__(self, mu: Number) -> Array:
        return -jnp.log(-jnp.log(mu))

    def inverse(self, eta: Array) -> Inverse:
        complement, mu, slope = Cloglog().inverse(-eta)
        return Inverse(mu, complement, slope)


@final
class PowerLink(Link):
    """The link eta = mu ** power, for positive mu and eta.

    Powers of 0 and 1 stand for the log and identity links, as in R.

    Examples
    --------
    >>> import jaxglm as jg
    >>> jg.Gamma(link=jg.PowerLink(1 / 3))
    Gamma(link='power 0.333333')
    """

    power: float = static()
    means = POSITIVE

    def __init__(self, power: float) -> None:
        vars(self).update(power=as_number(power, "The power of a link"))

    @property
    def name(self) -> str:
        names = {-2.0: "inverse_squared", -1.0: "inverse", 0.5: "sqrt"}
        return names.get(self.power, f"power {self.power:g}")

    @property
    def ends(self) -> tuple[float, float]:
        return (0.0, math.inf) if self.power > 0 else (math.inf, 0.0)

    def __call__(self, mu: Number) -> Array:
        return jnp.power(mu, self.power)

    def inverse(self, eta: Array) -> Inverse:
        root = 1 / self.power
        mu = Scaled(eta ** int(root)) if root.is_integer() else Scaled(eta) ** root
        return Inverse(mu, Scaled(1 - mu.value), mu * Scaled(root / eta))


@final
class CustomLink(Link):
    """A link of your own, written with arithmetic and `jax.numpy`.

    Parameters
    ----------
    link, inverse
        eta as a function of mu, and mu as a function of eta. Both are traced once, here.
    domain
        The open interval of means on which `link` is defined and monotone.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> import jaxglm as jg
    >>> link = jg.CustomLink(lambda mu: jnp.log(jnp.expm1(mu)), lambda eta: jnp.logaddexp(0, eta))
    >>> jg.Poisson(link=link)
    Poisson(link='custom')
    """

    forward: Traced = static()
    backward: Traced = static()
    domain: Domain = static()
    limits: tuple[float, float] = static()
    name = "custom"

    def __init__(
        self,
        link: Callable[[Any], Any],
        inverse: Callable[[Any], Any],
        domain: tuple[float, float] = POSITIVE,
    ) -> None:
        forward, backward = Traced(link, 1, "link"), Traced(inverse, 1, "inverse link")
        means = as_domain(domain)
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            mu, back, limits = jax.device_get(_round_trip(forward, backward, means))
        wrong = ~np.isclose(back, mu, rtol=1e-8, atol=1e-12)
        if wrong.any():
            raise InputError(
                f"inverse(link(mu)) must equal mu on {means}, but it is {back[wrong][0]:g} at "
                f"mu = {mu[wrong][0]:g}. Correct the two functions, or pass their domain."
            )
        # A limit that the formula cannot evaluate, such as inf / inf, is taken to be infinite.
        direction = np.sign(limits[2] - limits[1])
        limits = np.where(
            np.isnan(limits[::3]), [-direction * np.inf, direction * np.inf], limits[::3]
        )
        vars(self).update(
            forward=forward, backward=backward, domain=means, limits=tuple(limits.tolist())
        )

    @property
    def means(self) -> Domain:
        return self.domain

    @property
    def ends(self) -> tuple[float, float]:
        return self.limits

    def __call__(self, mu: Number) -> Array:
        return self.forward(mu)

    def inverse(self, eta: Array) -> Inverse:
        mu, slope = jax.jvp(self.backward, (eta,), (jnp.ones_like(eta),))
        return Inverse(Scaled(mu), Scaled(1 - mu), Scaled(slope))


@jax.jit(static_argnums=(0, 1, 2))
def _round_trip(forward: Traced, backward: Traced, means: Domain) -> tuple[Array, Array, Array]:
    """Return some means, their images there and back, and eta at the ends and next to them."""
    mu = means.chart(jnp.linspace(-3, 3, 25)).value
    return mu, backward(forward(mu)), forward(jnp.array([means.low, mu[0], mu[-1], means.high]))


_NAMED = [Identity(), Log(), Logit(), Probit(), Cloglog(), Loglog(), Cauchit()]
_BY_NAME = {link.name: link for link in [*_NAMED, PowerLink(-1), PowerLink(-2), PowerLink(0.5)]}


def as_link(link: str | Link) -> Link:
    if isinstance(link, PowerLink) and link.power in (0, 1):
        return Identity() if link.power else Log()
    return link if isinstance(link, Link) else choose(link, _BY_NAME, "link")
