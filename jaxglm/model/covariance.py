"""Model-based, sandwich and clustered covariances of the coefficients."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core import influence
from jaxglm.core.basis import Basis
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations
from jaxglm.data.source import across
from jaxglm.errors import InputError
from jaxglm.families.options import choose
from jaxglm.model.clusters import clustered
from jaxglm.parcel import caller

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates

_LEVERAGE_POWERS = {"model": 0, "HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_call = caller(16)


def covariance(fit: "Estimates", kind: str, cluster: Any) -> np.ndarray:
    power, factor = choose(kind, _LEVERAGE_POWERS, "kind of covariance"), fit.parameters.factor()
    df = np.where(fit.df_resid, fit.df_resid, np.nan)
    if cluster is not None:
        if power:
            raise InputError(f"Clustered errors come as HC0 or HC1, not {kind}.")
        cov, scale = factor @ clustered(fit, cluster) @ factor.mT, {"HC1": (fit.n_obs - 1) / df}
    elif kind == "model":
        cov, scale = factor @ factor.mT, {"model": fit.dispersion}
    else:
        cov, scale = factor @ _unclustered(fit, power) @ factor.mT, {"HC1": fit.n_obs / df}
    cov *= across(across(scale.get(kind, 1)))
    open_ = ~np.isfinite(fit.coef)
    cov[open_], cov.mT[open_] = np.nan, np.nan
    return cov


def _unclustered(fit: "Estimates", power: int) -> np.ndarray:
    """Return the sum of the scores' outer products, in the basis."""
    gram, lengths = fit.total(_squared_scores, fit.point, power)
    basis, width = fit.point.basis, len(fit.names)
    with jax.enable_x64(True):
        if basis.own is None:
            inner = np.where(across(across(basis.rotates)), gram, basis.kept.mT @ gram @ basis.kept)
            dropped = across(basis.aliased) | basis.aliased[..., None, :]
            return np.where(dropped, 0, inner)[..., :width, :width]
        inner, cross = _call(Basis.express, basis, gram, lengths)
    meat, cross = np.diag(lengths * basis.scales**2), cross * basis.scales[:, None]
    meat[:, basis.own], meat[basis.own] = cross, cross.T
    meat[np.ix_(basis.own, basis.own)] = inner
    return meat


def _squared_scores(block: Observations, positions: Array, point: Point, power: Array) -> Any:
    eta, family = block.linear_predictor(point.coef), point.family
    scores = block.prior_weights(positions) * family.score(block.y, eta)
    room = jax.lax.cond(
        power > 0,
        lambda: (1 - influence.leverage(block, positions, family, eta, point.basis)) ** power,
        lambda: jnp.ones_like(eta),
    )
    # A row that fits itself has no score, however it is scaled.
    counted = (block.total_weights(positions) > 0) & (room > 0)
    return point.basis.measure(
        block.X, jnp.where(counted, block.copies(positions) * scores**2 / room, 0)
    )
