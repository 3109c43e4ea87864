"""Row kernels whose sums test a model's mean, variance and zeros, and estimate its variance.

Higher moments come from V as they would in an exponential family. A wrong guess at them costs
efficiency, but leaves each estimating equation unbiased.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxglm.core import influence, kinds
from jaxglm.core.basis import Basis
from jaxglm.core.observations import Observations
from jaxglm.families import Family
from jaxglm.pytree import Tensor

MAX_COVARIATES = 64


class Point(NamedTuple):
    """A fit, as these kernels need it."""

    family: Family
    coef: Tensor
    basis: Basis
    dispersion: Tensor


class _Rows:
    """What the kernels share. Rows without weight are moved to where everything is finite."""

    def __init__(self, block: Observations, positions: Array, point: Point) -> None:
        family, used = point.family, block.total_weights(positions) > 0
        eta = block.linear_predictor(point.coef)
        self.leverage = influence.leverage(block, positions, family, eta, point.basis)
        self.copies = jnp.where(used, block.copies(positions), 0)
        self.weights = jnp.where(used, block.prior_weights(positions), 1)
        self.eta = jnp.where(used, eta, family.link(jnp.asarray(family.means.inner, float)))
        self.y = jnp.where(used, block.y, family.mean(self.eta).value)
        self.information = self.weights * family.information(self.eta)
        self.score = self.weights * family.score(self.y, self.eta)

    def covariates(self, block: Observations) -> Array:
        columns = block.X.numeric()[:, :MAX_COVARIATES]
        return jnp.column_stack([self.eta, jnp.where(self.copies[:, None] > 0, columns, 0)])


class Bends(NamedTuple):
    """For added variables Z: Z' u, Z' W Z and X' W Z. Also X' u, where u holds the rows' scores."""

    score: Tensor
    gram: Tensor
    cross: Tensor
    own_score: Tensor


def bend(
    block: Observations, positions: Array, point: Point, centre: Array, spread: Array
) -> Bends:
    """Add 1, eta, its square and cube, and the square of each covariate.

    The powers level off beyond three standard deviations, so that no few rows decide a test.
    """
    rows = _Rows(block, positions, point)
    z = (rows.covariates(block) - centre[None]) / spread[None]
    s = z * jax.lax.rsqrt(1 + z**2 / 9)
    Z = jnp.column_stack([jnp.ones(len(z)), z[:, 0], s[:, 0] ** 2, s[:, 0] ** 3, s[:, 1:] ** 2])
    scores, weighted = rows.copies * rows.score, Z * (rows.copies * rows.information)[:, None]
    times = block.X.transpose_times
    return Bends(scores @ Z, weighted.T @ Z, times(weighted), times(scores))


class Excess(NamedTuple):
    """Sums for the regression of e = r ** 2 - 1 - skewness * r on ways f in which log V may err.

    Here r is the Pearson residual over the root of the dispersion. Subtracting its share makes e
    insensitive to errors in the coefficients. With weights a, `score` sums a e f, `slope` a f f',
    `expected` a^2 Var(e) f f', `observed` a^2 e^2 f f', `mixed` a^2 e f and `square` a^2 f f'.
    """

    score: Tensor
    slope: Tensor
    expected: Tensor
    observed: Tensor
    mixed: Tensor
    square: Tensor


class Zeros(NamedTuple):
    """Sums for the count of zeros, with its covariances with the two other kinds of score.

    `bias` is how far fitting the coefficients lowers the surplus, and `slope` is the change in the
    expected count along each f. `inner` counts responses on no end of the domain.
    """

    observed: Tensor
    expected: Tensor
    bias: Tensor
    variance: Tensor
    with_coef: Tensor
    with_excess: Tensor
    slope: Tensor
    inner: Tensor


def excess(block: Observations, positions: Array, point: Point) -> Excess:
    """Let f be 1, then the slope of log V in each of its parameters."""
    rows = _Rows(block, positions, point)
    return _excess(rows, point, _parameter_slopes(point.family, _log_variance, rows.eta))[0]


class Survey(NamedTuple):
    """The first pass of the checks.

    `powers` sums the powers 0, 1 and 2 of eta and of each covariate, under the working weights.
    """

    powers: Tensor
    pearson: Tensor
    excess: Excess
    zeros: Zeros


def survey(block: Observations, positions: Array, point: Point) -> Survey:
    rows = _Rows(block, positions, point)
    weights, covariates = rows.copies * rows.information, rows.covariates(block)
    powers = jnp.stack([weights @ covariates**k for k in range(3)])
    return Survey(powers, pearson(block, positions, point), *_excess_and_zeros(block, rows, point))


def pearson(block: Observations, positions: Array, point: Point) -> Array:
    mean = point.family.mean(block.linear_predictor(point.coef))
    return (kinds.pearson(point.family, block.y, mean, block.total_weights(positions)) ** 2).sum()


def _excess_and_zeros(block: Observations, rows: _Rows, point: Point) -> tuple[Excess, Zeros]:
    """Let f be as for `excess`, and then a measure of the size of the mean."""
    family = point.family
    mean, domain = family.mean(rows.eta), family.variance.domain
    size = _log_variance(family, rows.eta) if domain.has_high else mean.above.log()
    size = size if domain.has_low else mean.value
    f = jnp.column_stack([_parameter_slopes(family, _log_variance, rows.eta), size])
    sums, weighted_excess = _excess(rows, point, f)

    def log_chance(family: Family, eta: Array) -> Array:
        residual = family.variance.deviance_residual(jnp.zeros_like(eta), family.mean(eta))
        return -rows.weights * residual**2 / point.dispersion / 2

    copies, inner = rows.copies, rows.copies @ domain.contains(rows.y)
    if not (family.fixed_dispersion or "power" in family.parameters):
        return sums, Zeros._make([None] * 7 + [inner])
    logs, score = log_chance(family, rows.eta), rows.weights * family.score(0 * rows.y, rows.eta)
    chance = jnp.exp(logs)
    slopes = _parameter_slopes(family, log_chance, rows.eta).at[:, 0].set(-logs)
    weighted, weight = weighted_excess(score)
    at_zero = jnp.where(chance * weight > 0, chance * weighted, 0)
    return sums, Zeros(
        observed=copies @ (rows.y == 0),
        expected=copies @ chance,
        bias=copies @ jnp.where(weight > 0, rows.leverage * at_zero / weight / 2, 0),
        variance=copies @ (chance * -jnp.expm1(logs)),
        with_coef=block.X.transpose_times(copies * chance * score),
        with_excess=copies * at_zero @ f,
        slope=copies * chance @ slopes,
        inner=inner,
    )


def _excess(
    rows: _Rows, point: Point, f: Array
) -> tuple[Excess, Callable[[Array], tuple[Array, Array]]]:
    """Also return a function from any scores to their a e, and a."""
    family, dispersion, information = point.family, point.dispersion, rows.information

    def in_mu(eta: Array) -> Array:
        mean = family.mean(eta)
        return (
            _slope(lambda t: _log_variance(family, t), eta)
            * (family.variance(mean) / mean.slope).value
        )

    growth = _slope(lambda eta: _log_variance(family, eta), rows.eta)
    curvature = _slope(in_mu, rows.eta) / family.mean(rows.eta).slope.value
    variance = jnp.maximum(2 + dispersion / rows.weights * jnp.nan_to_num(curvature, posinf=0), 0)
    # The weight is 1 / (2 + skewness ** 2), which keeps rare events from swamping the sums.
    share = jnp.nan_to_num(1 / (2 * information + dispersion * growth**2), posinf=0)
    weight = share * information

    def weighted_excess(score: Array) -> tuple[Array, Array]:
        return share * (score**2 / dispersion - information - growth * score), weight

    terms = weighted_excess(rows.score)[0] + weight * rows.leverage * variance / 2

    def gram(values: Array) -> Array:
        return f.T * (rows.copies * values)[None] @ f

    grams = map(gram, (weight, weight**2 * variance, terms**2))
    score, mixed = rows.copies * terms @ f, rows.copies * terms * weight @ f
    return Excess._make([score, *grams, mixed, gram(weight**2)]), weighted_excess


def _log_variance(family: Family, eta: Array) -> Array:
    return family.variance(family.mean(eta)).log() + jnp.zeros_like(eta)


def _slope(function: Callable[[Array], Array], eta: Array) -> Array:
    return jax.jvp(function, (eta,), (jnp.ones_like(eta),))[1]


def _parameter_slopes(family: Family, function: Callable[..., Array], eta: Array) -> Array:
    """Return a column of ones, then the function's slope in each of the variance's parameters."""

    def vary(values: Any) -> Array:
        return function(family.replace(variance=family.variance.replace(**values)), eta)

    names = {"theta", "power", "params"} & family.parameters.keys()
    values = jax.tree.map(jnp.asarray, {name: family.parameters[name] for name in names})
    slopes = jax.tree.leaves(jax.jacfwd(vary)(values)) if names else []
    return jnp.column_stack([jnp.ones_like(eta), *slopes])
