"""The coefficients as they are reported, from the solver's, and what they can predict."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from jaxglm.core.basis import Basis
from jaxglm.core.span import Span
from jaxglm.model.rank import variances
from jaxglm.model.separation import Separation


class Parameters(NamedTuple):
    """A solution that has forgotten its rows.

    With a factor absorbed, the solver may drop an earlier column where the convention drops a
    later one. `recoding` is then the sparse matrix that turns its coefficients into those reported.
    """

    solved: np.ndarray
    basis: Basis
    separation: Separation | None
    aliased: np.ndarray
    recoding: Any

    @classmethod
    def of(cls, coef: np.ndarray, basis: Basis, separation: Separation | None) -> "Parameters":
        aliased = np.full(coef.shape, (separation or basis).aliased)
        parameters = cls(coef, basis, separation, aliased, None)
        if basis.own is None or not parameters.aliased[basis.own].any():
            return parameters
        aliased, recoding = _drop_the_latest(parameters.null, parameters.aliased, basis.lengths)
        return parameters._replace(aliased=aliased, recoding=recoding)

    @property
    def null(self) -> np.ndarray:
        return self.separation.null if self.separation else self.basis.null_vectors(np.True_)

    def recode(self, values: np.ndarray) -> np.ndarray:
        return values if self.recoding is None else self.recoding @ values

    def coef(self) -> np.ndarray:
        coef = self.recode(self.solved)
        if self.separation:
            identity = scipy.sparse.eye_array(coef.shape[-1], format="csr")
            coef = coef + self.separation.limits(self.recode(identity))
        return np.where(self.aliased, np.nan, coef)

    def variances(self) -> np.ndarray:
        """Return the variances at unit dispersion."""
        if self.recoding is None:
            return variances(self.basis)
        absorbed = self.recoding**2 @ self.basis.scales**2
        return (self.recode(self.basis.kept) ** 2).sum(axis=1) + absorbed

    def factor(self) -> np.ndarray:
        """Return a square T for which T T' is the covariance at unit dispersion."""
        basis = self.basis
        if basis.own is None:
            return basis.kept
        factor = np.diag(basis.scales)
        factor[:, basis.own] = basis.kept
        return self.recode(factor)

    def estimable(self) -> Span:
        """Return the span outside which aliasing leaves a prediction open."""
        if not self.separation:
            return Span.of(self.basis, self.null)
        shape = self.solved.shape
        return Span._make(np.broadcast_to(v, shape + v.shape[1:]) for v in self.separation.whole)


def _drop_the_latest(
    null: np.ndarray, aliased: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Reduce the null vectors to echelon form from the last column backwards."""
    units, aliased = np.sqrt(np.where(lengths > 0, lengths, 1))[:, None], aliased.copy()
    mixed = np.count_nonzero(null, axis=0) > 1
    aliased[np.flatnonzero(aliased)[mixed]] = False
    null, pivots = null[:, mixed] * units, []
    for done in range(null.shape[1]):
        null /= np.abs(null).max(axis=0)
        null[np.abs(null) < 1e-9] = 0
        pivots.append(row := np.flatnonzero(null[:, done:].any(axis=1))[-1])
        best = done + np.argmax(np.abs(null[row, done:]))
        null[:, [done, best]] = null[:, [best, done]]
        others = np.arange(null.shape[1]) != done
        null -= np.outer(null[:, done], null[row] / null[row, done] * others)
    null[np.abs(null) < 1e-9 * np.abs(null).max(axis=0, initial=0)] = 0
    null /= units
    aliased[pivots] = True
    identity = scipy.sparse.eye_array(len(null), format="csr")
    shares = scipy.sparse.csr_array(null / np.diag(null[pivots]))
    return aliased, identity - shares @ identity[pivots]
