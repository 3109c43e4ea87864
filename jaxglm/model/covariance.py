"""Model-based, sandwich and clustered covariances of the coefficients."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxglm.core import influence
from jaxglm.core.basis import Basis
from jaxglm.core.moments import Point
from jaxglm.core.observations import Observations
from jaxglm.data.coded import CodedMatrix
from jaxglm.errors import InputError
from jaxglm.families.options import choose

if TYPE_CHECKING:
    from jaxglm.model.result import Fit

_LEVERAGE_POWERS = {"model": 0, "HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_express = jax.jit(Basis.express)


def covariance(fit: "Fit", kind: str, cluster: Any) -> np.ndarray:
    power, factor = choose(kind, _LEVERAGE_POWERS, "kind of covariance"), fit.parameters.factor()
    if cluster is not None:
        if power:
            raise InputError(f"Clustered errors come as HC0 or HC1, not {kind}.")
        meat = _clustered(fit, cluster) * ((fit.n_obs - 1) / fit.df_resid if kind == "HC1" else 1)
        cov = factor @ meat @ factor.T
    elif kind == "model":
        cov = factor @ factor.T
        cov *= fit.dispersion
    else:
        cov = factor @ _unclustered(fit, power) @ factor.T
        cov *= fit.n_obs / (fit.df_resid or np.nan) if kind == "HC1" else 1
    open_ = ~np.isfinite(fit.coef)
    cov[open_], cov[:, open_] = np.nan, np.nan
    return cov


def _unclustered(fit: "Fit", power: int) -> np.ndarray:
    """Return the sum of the scores' outer products, in the basis."""
    gram, lengths = fit.total(_squared_scores, fit.point, power)
    basis, width = fit.point.basis, len(fit.names)
    with jax.enable_x64(True):
        inner, cross = jax.tree.map(np.asarray, _express(basis, gram, lengths))
    if basis.own is None:
        return np.where(basis.aliased | basis.aliased[:, None], 0, inner)[:width, :width]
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


def _clustered(fit: "Fit", cluster: Any) -> np.ndarray:
    """Cameron, Gelbach and Miller's (2011) sum for two ways, less that for their intersection."""
    import pandas as pd

    fit.verify()
    two = (
        isinstance(cluster, list | tuple)
        and len(cluster) in (1, 2)
        and (fit.n_obs > 2 or np.ndim(cluster) > 1)
    )
    ways, scores = [_groups(fit, way) for way in (cluster if two else [cluster])], fit.scores()
    meats = [_between(fit, codes, scores) for codes in ways]
    if len(ways) == 2:
        meats.append(
            -_between(fit, pd.factorize(ways[0] * (ways[1].max() + 1) + ways[1])[0], scores)
        )
    return np.sum(meats, axis=0)


def _groups(fit: "Fit", labels: Any) -> np.ndarray:
    """Return a code for each row's cluster. Labels may be given for all the table's rows."""
    import pandas as pd

    from jaxglm.formulas.table import Column

    if isinstance(labels, str) and not fit.selection:
        raise InputError("Only a model from glm knows columns by name. Pass a label for each row.")
    values = (
        fit.covariate(labels) if isinstance(labels, str) else Column.of("cluster", labels).values
    )
    if fit.selection and len(values) == fit.selection.table.count:
        values = values[fit.selection.rows]
    if len(values) != len(fit.used):
        raise InputError(
            f"cluster needs a label for each of the {len(fit.used):,} rows, but has "
            f"{len(values):,}."
        )
    codes = pd.factorize(values)[0]
    if (missing := np.flatnonzero((codes < 0) & fit.used)).size:
        raise InputError(
            f"The cluster of row {fit.rows[missing[0]]} is missing. Fill it in, or drop the row "
            "and fit again."
        )
    return np.maximum(codes, 0)


def _between(fit: "Fit", codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    X, basis = fit.optimum.rows.arrays.X, fit.parameters.basis
    count = np.count_nonzero(np.bincount(codes[fit.used]))
    if count < 2:
        raise InputError("Clustered errors need at least two clusters.")
    meat, step = np.zeros((X.shape[1],) * 2), max(2**23 // X.shape[1], 1)
    parts: Any = [slice(None)]
    if codes.max() >= step:  # The clusters' sums would be as large as X, so take some at a time.
        order = np.argsort(codes // step, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(codes // step))[:-1])
    for rows in parts:
        whitened = basis.whiten(_grouped(X[rows], codes[rows] % step, scores[rows]).T)
        meat += whitened @ whitened.T
    return meat * count / (count - 1)


def _grouped(X: Any, groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Sum the rows of X, each times its score, within groups."""
    members = scipy.sparse.csc_array((scores, groups, np.arange(len(groups) + 1)))
    if not isinstance(X, CodedMatrix):
        return members @ X
    sums = np.zeros((members.shape[0], X.shape[1] + 1))
    sums[:, X.columns.numeric], starts = members @ X.numeric, groups * sums.shape[1]
    for codes, values in zip(X.codes, X.values, strict=True):
        np.add.at(sums.ravel(), starts + codes, scores if values is None else scores * values)
    return sums[:, :-1]
