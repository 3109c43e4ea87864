"""What a fit of one model needs of its rows, beyond sweeping them."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxglm.data.source import Source


class Dataset(Source):
    """The rows of one model.

    Attributes
    ----------
    first, positions
        The position in the input of the first row, or else of each, if some were dropped.
    size
        The number of rows on all hosts.
    streamed
        Whether a pass costs much the same, whatever is computed in it.
    unlimited
        The dataset from which this one was made by adding a `limit`, or None.
    hint
        The way that each row's eta seemed to diverge in an earlier attempt, or None.
    """

    first: int = 0
    positions: np.ndarray | None = None
    size: int
    streamed: bool = False
    unlimited: "Dataset | None" = None
    hint: np.ndarray | None = None

    def edit(self, function: Callable[[Any], Any]) -> "Dataset":
        """Return a dataset of the arrays that a function makes from each piece.

        It may reuse the piece's `arrays`, but reads only through `vectors`, `take` and kernels.
        """
        raise NotImplementedError

    def draw(self, size: int) -> Any:
        """Return the arrays of about so many scattered rows, or None if that saves little."""
        raise NotImplementedError

    def hold(self, arrays: Any) -> Source:
        """Make the result of `draw` ready for many sweeps, with the same padding of columns."""
        raise NotImplementedError

    def constants(self) -> np.ndarray | None:
        """Return each column's value where it is not zero and is the same in all rows with weight.

        Other columns get NaN. The result is None if no row has weight.
        """
        raise NotImplementedError

    def numbers(self) -> np.ndarray:
        if self.positions is None:
            return np.arange(self.first, self.first + self.count)
        return self.positions

    def numbered_as(self, other: "Dataset") -> Self:
        self.span, self.first, self.positions = other.span, other.first, other.positions
        return self

    def with_limits(self, function: Callable[[Any], np.ndarray]) -> "Dataset":
        limited = self.edit(lambda piece: piece.arrays._replace(limit=function(piece)))
        limited.unlimited = self.unlimited or self
        return limited


def common_values(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Merge two results of `Dataset.constants`."""
    return np.where(a == b, a, np.nan)
