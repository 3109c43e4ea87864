"""Whether a row is a combination of the rows from which a basis was made."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxglm.core.basis import RANK_TOLERANCE, Basis

_PROBES = 4


def generic(count: int) -> np.ndarray:
    """Return weights for a few mixtures of vectors. A row that is null on these is null on all."""
    return np.random.default_rng(0).standard_normal((count, _PROBES))


class Span(NamedTuple):
    """Mixtures of a basis's null vectors, and of the errors that rounding may have left in them."""

    null: Any
    slack: Any

    @classmethod
    def of(cls, basis: Basis, null: np.ndarray) -> "Span":
        terms = abs(basis.lengths[..., None, :]) ** 0.5 @ abs(null)
        slack = RANK_TOLERANCE.double * basis.unwhiten(generic(null.shape[-2]))
        return cls(null / (terms + 1e-150) @ generic(null.shape[-1]), slack)

    def excludes(self, times: Callable[[Any], Any]) -> Any:
        """Take the function that multiplies some rows by a matrix."""
        return abs(times(self.null)).sum(axis=1) > abs(times(self.slack)).sum(axis=1)
