"""Sums of the scores within clusters of rows, for clustered errors."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from jaxglm.data.arrays import extremes
from jaxglm.data.coded import CodedMatrix
from jaxglm.data.source import across
from jaxglm.errors import InputError, NoAnswer

if TYPE_CHECKING:
    from jaxglm.model.estimates import Estimates


def clustered(fit: "Estimates", cluster: Any) -> np.ndarray:
    """Cameron, Gelbach and Miller's (2011) sum for two ways, less that for their intersection."""
    import pandas as pd

    fit.verify()
    between = _between_each if fit.shape else functools.partial(_between, fit.observations.X)
    # A short list holds ways to cluster, unless there are so few rows that it could be labels.
    short = isinstance(cluster, list | tuple) and len(cluster) in (1, 2)
    listed = short and (fit.y.shape[-1] > 2 or np.ndim(cluster) > 1)
    ways = [cluster_codes(fit, way) for way in (cluster if listed else [cluster])]
    scores = fit.scores()
    meats = [between(fit, codes, scores) for codes in ways]
    if len(ways) == 2:
        pairs = pd.factorize((ways[0] * (ways[1].max() + 1) + ways[1]).ravel())[0]
        meats.append(-between(fit, pairs.reshape(scores.shape), scores))
    return np.sum(meats, axis=0)


def cluster_codes(fit: "Estimates", labels: Any) -> np.ndarray:
    """Return a code for each row's cluster. Labels may be given for all the table's rows."""
    if isinstance(labels, str) and not fit.selection:
        raise InputError("Only a model from glm knows columns by name. Pass a label for each row.")
    count = fit.used.shape[-1]
    if isinstance(labels, str):
        labels = fit.selection.table.column(labels).values
    codes = _as_codes(labels)
    if fit.selection and len(codes) == fit.selection.table.count:
        codes = codes[fit.selection.rows]
    elif len(codes) != count:
        raise InputError(
            f"cluster needs a label for each of the {count:,} rows, but has {len(codes):,}."
        )
    if (missing := (codes < 0) & fit.used).any():
        raise InputError(
            f"The cluster of row {fit.rows[missing][0]} is missing. Fill it in, or drop the row "
            "and fit again."
        )
    return np.broadcast_to(np.maximum(codes, 0), fit.used.shape)


def _as_codes(labels: Any) -> np.ndarray:
    """Number the labels, with -1 for a missing one. Small integers serve as they are."""
    import pandas as pd

    from jaxglm.formulas.table import Column

    whole = isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind == "i"
    if whole and all(0 <= end < len(labels) for end in extremes(labels)):
        return labels.astype(int, copy=False)
    return pd.factorize(Column.of("cluster", labels).values)[0]


def _between(X: Any, fit: "Estimates", codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    basis = fit.parameters.basis
    count = np.count_nonzero(np.bincount(codes[fit.used]))
    if count < 2:
        raise NoAnswer("Clustered errors need at least two clusters.")
    meat, step = np.zeros((X.shape[1],) * 2), max(2**23 // X.shape[1], len(X) // 4, 1)
    parts: Any = [slice(None)]
    if codes.max() >= step:  # The clusters' sums would be as large as X, so take some at a time.
        order = np.argsort(codes // step, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(codes // step))[:-1])
    for rows in parts:
        sums = _grouped(X[rows], codes[rows] % step, scores[rows], min(step, codes.max() + 1))
        whitened = basis.whiten(sums.T)
        meat += whitened @ whitened.T
    return meat * count / (count - 1)


def _between_each(fit: "Estimates", codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Do as `_between` for many models, with each one's clusters numbered from zero."""
    stack, models = fit.optimum.rows, across(np.arange(len(codes)))
    codes = np.unique(codes + models * (codes.max() + 1), return_inverse=True)[1]
    codes -= codes.min(axis=1, keepdims=True)
    most, X = codes.max() + 1, stack.take(stack.arrays.X)
    X = np.dstack([np.broadcast_to(X, (*codes.shape, X.shape[2])) * across(scores), fit.used])
    groups = (codes + models * most).ravel()
    sums = _grouped(X.reshape(codes.size, -1), groups, np.ones(codes.size), len(codes) * most)
    sums = sums.reshape(len(codes), most, -1)
    whitened, count = sums[..., :-1] @ fit.parameters.basis.kept, (sums[..., -1] > 0).sum(axis=1)
    return whitened.mT @ whitened * across(across(count / np.where(count > 1, count - 1, np.nan)))


def _grouped(X: Any, groups: np.ndarray, scores: np.ndarray, size: int) -> np.ndarray:
    """Sum the rows of X, each times its score, within groups."""
    members = scipy.sparse.csc_array(
        (scores, groups, np.arange(len(groups) + 1)), (size, len(groups))
    )
    if not isinstance(X, CodedMatrix):
        return members @ X
    sums = np.zeros((members.shape[0], X.shape[1] + 1))
    sums[:, X.columns.numeric], starts = members @ X.numeric, groups * sums.shape[1]
    for codes, values in zip(X.codes, X.values, strict=True):
        np.add.at(sums.ravel(), starts + codes, scores if values is None else scores * values)
    return sums[:, :-1]
