"""A family: a variance function and a link, with what is known of the dispersion."""

import math
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from jaxglm.errors import InputError
from jaxglm.families.domain import Domain, Mean
from jaxglm.families.links import Link, as_link
from jaxglm.families.scaled import Number
from jaxglm.families.variances import Variance
from jaxglm.pytree import PyTree


class Family(PyTree):
    """The base of all families: Var(y) = dispersion * V(mu) / weight, and link(mu) = eta."""

    variance: Variance
    link: Link

    name: ClassVar[str]
    fixed_dispersion: ClassVar[bool] = False

    def __init__(self, variance: Variance, link: str | Link) -> None:
        vars(self).update(variance=variance, link=as_link(link))
        if not self.means.low < self.means.high:
            raise InputError(
                f"The {self.link.name} link gives means in {self.link.means}, outside the family's "
                f"domain {variance.domain}. Choose another link."
            )

    def __repr__(self) -> str:
        arguments = {**self.parameters, "link": self.link.name}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"

    @property
    def parameters(self) -> dict[str, Number]:
        """The constructor's arguments, other than the link and any function."""
        return {}

    @property
    def unknown(self) -> str | None:
        """The name of the parameter that a fit must estimate, if there is one."""
        return next((name for name, value in self.parameters.items() if value is None), None)

    @property
    def shape(self) -> tuple[int, ...]:
        """Empty, unless the parameters have a value for each model of a batch."""
        return max(map(np.shape, jax.tree.leaves(self)), default=())

    def take(self, models: Any) -> Self:
        """Return the family of one model of a batch, or of several."""
        kind: Any = float if np.isscalar(models) else np.asarray
        return jax.tree.map(lambda v: kind(v[models]) if np.ndim(v) else v, self)

    def given(self, value: Number) -> Self:
        """Return the family with its unknown parameter set."""
        return self.replace(variance=self.variance.replace(**{str(self.unknown): value}))

    def without(self, name: str) -> Self:
        """Return the family with a parameter unknown again."""
        return self.replace(variance=self.variance.replace(**{name: None}))

    @property
    def allows_ends(self) -> bool:
        """Whether a response may equal a finite end of the variance's domain."""
        return True

    def allows(self, y: Number) -> Number:
        """Return whether each response is in range."""
        domain = self.variance.domain
        return domain.contains(y) | (((y == domain.low) | (y == domain.high)) & self.allows_ends)

    @property
    def means(self) -> Domain:
        """The means that both the variance function and the link allow."""
        return self.variance.domain & self.link.means

    @property
    def canonical(self) -> bool:
        """Whether d mu / d eta is known to equal V, so that the two need not be computed."""
        return type(self.link) is self.variance.canonical_link

    @property
    def concave(self) -> bool:
        """Whether the quasi-likelihood is known to be concave for all eta, and so has one peak."""
        return self.canonical or type(self.link) in self.variance.concave_links

    @property
    def stabilized(self) -> bool:
        """Whether the expected information is known not to depend on the mean."""
        return type(self.link) is self.variance.stabilizing_link

    def edges(self) -> list[Number]:
        """Return the finite values that eta must not reach. Most families have none."""
        ends = zip(self.means, self.link.means, self.link.ends, strict=True)
        return [
            limit if end == link_end else self.link(end)
            for end, link_end, limit in ends
            if end != link_end or math.isfinite(limit)
        ]

    def asymptotes(self) -> dict[float, float]:
        """Return the finite ends of `means` that mu nears as eta diverges, with that infinity."""
        ends = zip(self.means, self.link.means, self.link.ends, strict=True)
        return {
            end: limit
            for end, link_end, limit in ends
            if end == link_end and math.isfinite(end) and math.isinf(limit)
        }

    def mean(self, eta: Array) -> Mean:
        mu, complement, slope = self.link.inverse(eta)
        mean = self.variance.domain.mean(mu.value)
        return mean.replace(
            above=mu if mean.domain.low == 0 else mean.above,
            below=complement if mean.domain.high == 1 else mean.below,
            slope=slope,
        )

    def mean_at(self, mu: Array) -> Mean:
        """Describe a given mean without rounding it through the link and back."""
        return self.variance.domain.mean(mu).replace(slope=self.link.inverse(self.link(mu)).slope)

    def score(self, y: Array, eta: Array) -> Array:
        """Return the slope in eta of the log quasi-likelihood, at unit weight and dispersion."""
        mean = self.mean(eta)
        return mean.difference(y) if self.canonical else self.variance.score(y, mean).value

    def information(self, eta: Array) -> Array:
        """Return the variance of `score`, which is the working weight."""
        mean = self.mean(eta)
        return (mean.slope if self.canonical else self.variance.information(mean)).value
