"""Means and intervals for new rows."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxglm.core.basis import Basis
from jaxglm.core.span import Span
from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.data.source import across
from jaxglm.data.stack import Designs, Stack
from jaxglm.diagnostics import Distribution
from jaxglm.diagnostics.pointwise import (
    inverse_link,
    inverse_link_slope,
    link_scale,
    variance_function,
)
from jaxglm.distributions.likelihood import require_law
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model.new_rows import read_rows
from jaxglm.model.wald import critical_value

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates

_SCALES = {"response": True, "link": False}


def predict(fit: "Estimates", data: Any, scale: str, **given: Any) -> np.ndarray:
    response, new = choose(scale, _SCALES, "scale"), read_rows(fit, data, given)
    eta = linear(fit, new.X, new.offset)[0]
    return new.spread(inverse_link(fit.family, eta) if response else eta)


def predict_interval(
    fit: "Estimates", data: Any, scale: str, kind: str, level: float, **given: Any
) -> dict[str, np.ndarray]:
    response = choose(scale, _SCALES, "scale")
    observation = choose(kind, {"mean": False, "observation": True}, "kind of interval")
    if observation and not response:
        raise InputError(
            "An observation has no value on the scale of the link. Use scale='response'."
        )
    critical, family = across(critical_value(fit, level)), fit.family
    needed = {role: value for role, value in given.items() if observation or role != "weights"}
    new = read_rows(fit, data, needed)
    centre, norms = linear(fit, new.X, new.offset, fit.parameters.basis)
    se = np.where(np.isfinite(centre), np.sqrt(across(fit.dispersion) * norms), np.nan)
    reach = critical * se
    limits: Any = centre - reach, centre + reach
    if response:
        first, second = (inverse_link(family, _within_edges(family, eta)) for eta in limits)
        limits = np.minimum(first, second), np.maximum(first, second)
        se *= np.abs(inverse_link_slope(family, centre))
        centre = inverse_link(family, centre)
    if observation:
        se, limits = _observation(fit, centre, se, new.weights, critical)
    columns = {"fit": centre, "se": se, "lower": limits[0], "upper": limits[1]}
    return {name: new.spread(values) for name, values in columns.items()}


def _within_edges(family: Family, eta: np.ndarray) -> np.ndarray:
    """An interval stops where the mean would leave its range."""
    with jax.enable_x64(True):
        for edge in map(float, family.edges()):
            inside = link_scale(family, np.array([family.means.inner]))
            eta = np.maximum(eta, edge) if inside > edge else np.minimum(eta, edge)
    return eta


def _observation(
    fit: "Estimates", mu: np.ndarray, se: np.ndarray, weights: Any, critical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take the fitted distribution's quantiles, further out by what the mean's error adds.

    For a normal response this is the exact interval.
    """
    require_law(fit.family)
    family, rows = fit.family, np.isfinite(se) & fit.family.means.contains(mu)
    dispersion = 1.0 if family.fixed_dispersion else (fit.ml_dispersion or 0) * fit.inflation
    weights = np.broadcast_to(1.0 if weights is None else weights, len(mu))[rows]
    law = Distribution(family, mu[rows], dispersion=dispersion, weights=weights)
    variance = dispersion * variance_function(family, mu[rows]) / weights
    total, limits = np.full(len(mu), np.nan), np.full((2, len(mu)), np.nan)
    total[rows] = np.sqrt(variance + se[rows] ** 2)
    tail = scipy.special.ndtr(-np.minimum(critical * total[rows] / np.sqrt(variance), 8))
    limits[:, rows] = law.quantile([tail, 1 - tail])
    return total, limits


class _Design(NamedTuple):
    X: Any


def linear(
    fit: "Estimates", X: Any, offset: Any = None, basis: Basis | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return eta, and given the basis its variance at unit dispersion."""
    parameters = fit.parameters
    if not len(X):
        return np.empty((*fit.shape, 0)), np.empty((*fit.shape, 0))
    rows = Stack(_Design(Designs(X)), *fit.shape) if fit.shape else Rows(_Design(X))
    span = jax.tree.map(rows.padded, parameters.estimable()) if parameters.aliased.any() else None
    eta, norms = rows.empty(), rows.empty()
    arguments = rows.padded(parameters.solved), span, basis and basis.resized(rows.layout.width)
    rows.fill((eta, norms if basis else None), _kernel, *arguments)
    if isinstance(X, np.ndarray) and not np.isfinite(eta).all():
        arrays.refuse(np.isinf(X), X, "X", "Values must be finite or missing")
    if parameters.separation:
        known = np.isfinite(eta).reshape(-1, len(X)).all(axis=0)
        eta[..., known] += parameters.separation.limits(X if known.all() else X[known])
    return eta if offset is None else eta + offset, norms


def _kernel(
    block: _Design, positions: Array, coef: Array, span: Span | None, basis: Basis | None
) -> Any:
    eta = block.X.times(coef)
    if span:
        eta = jnp.where(span.excludes(block.X.times), jnp.nan, eta)
    return None, (eta, basis and basis.norms(block.X))
