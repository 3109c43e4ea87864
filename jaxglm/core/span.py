"""Whether a row is a combination of the rows from which a basis was made."""

from typing import Any, NamedTuple

import numpy as np

from jaxglm.core.basis import RANK_TOLERANCE, Basis
from jaxglm.core.design import Design

_PROBES = 4


def mixtures(vectors: Any) -> Any:
    """Return a few generic combinations of the columns. A row null on these is null on all."""
    return vectors @ np.random.default_rng(0).standard_normal((vectors.shape[1], _PROBES))


class Span(NamedTuple):
    """Mixtures of a basis's null vectors, and of the errors that rounding may have left in them."""

    null: Any
    slack: Any

    @classmethod
    def of(cls, basis: Basis, among: Any = True) -> "Span":
        """Use the null vectors of the aliased columns that are `among` those marked."""
        terms = abs(basis.lengths) ** 0.5 @ abs(basis.vectors)
        null = basis.vectors * ((basis.aliased & among) / (terms + 1e-150))[None]
        return cls(mixtures(null), RANK_TOLERANCE * mixtures(basis.kept))

    def excludes(self, X: Design) -> Any:
        return abs(X.times(self.null)).sum(axis=1) > abs(X.times(self.slack)).sum(axis=1)
