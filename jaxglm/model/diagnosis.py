"""`diagnose`: residuals, checks and plots for means that were fitted elsewhere."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, final

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxglm.core import totals
from jaxglm.core.observations import Observations
from jaxglm.core.state import Solution
from jaxglm.data import arrays
from jaxglm.data.rows import Rows
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.diagnostics.pointwise import link_scale
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.model.estimators import Settings
from jaxglm.model.rank import Weighted, orthogonalize
from jaxglm.model.resampling import simulated_residuals
from jaxglm.model.schema import Schema, find_intercept
from jaxglm.plot.panel import panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@final
class Diagnosis(Fitted):
    """Responses with their predicted means, as returned by `diagnose`."""

    def __repr__(self) -> str:
        return f"<Diagnosis of {self._rows.count:,} predictions under {self.family!r}>"

    def simulated_residuals(self, kind: str, n: int, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
        return simulated_residuals(self, self.family, Settings(), kind, n, seed)

    def plot(self) -> "Figure":
        """Draw the residual, Q-Q, variance and influence plots in one figure."""
        return panel(self)


def diagnose(
    family: str | Family,
    y: ArrayLike,
    mu: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    X: ArrayLike | None = None,
) -> Diagnosis:
    """Give any model's predictions the `residuals`, `check` and `plot` of a `Fit`.

    Parameters
    ----------
    mu
        Predicted means, on the scale of y.
    X
        The design from which `mu` was fitted to these rows, under the family's link. Tests then
        allow for that. Without it `mu` is taken as fixed, as on a test set.

    Examples
    --------
    >>> import jaxglm as jg
    >>> jg.diagnose("poisson", [0, 4, 8], [4, 4, 4]).residuals("pearson").round(9)
    array([-2.,  0.,  2.])
    """
    family, y = as_known_family(family), arrays.as_numbers(y, "y")
    design = np.broadcast_to(0.0, (y.size, 1)) if X is None else X
    data = arrays.observations(design, y, family, weights)
    arrays.check_finite(data.X, "X")
    mu, used = arrays.as_column(mu, "mu", len(data.y)), arrays.used_rows(data)
    limit = np.where(family.means.contains(mu), 0, np.nan)
    for end, infinity in family.asymptotes().items():
        limit[(mu == end) & (data.y == end)] = infinity
    rule = f"Under the {family.link.name} link, means must lie inside {family.means}"
    arrays.refuse(used & np.isnan(limit), mu, "mu", rule)

    eta = link_scale(family, mu)
    rows = Rows(data._replace(offset=np.where(limit == 0, eta, 0), limit=limit))
    closed, information = rows.map(_measure, family)
    basis = orthogonalize(Rows(Weighted(data.X, information)))
    coef, nothing = np.zeros(data.X.shape[1]), np.zeros(())
    solution: Any = (coef, basis, *closed, *[nothing] * 3, None)
    names: tuple[str, ...] = ()
    if X is not None:
        schema = Schema.of_arrays(arrays.column_names(X), rows.columns, find_intercept(rows), {})
        names = tuple(schema.names)
    return Diagnosis(family, rows, Solution(*solution), names, rank=int((~basis.aliased).sum()))


def _measure(block: Observations, positions: Array, family: Family) -> tuple[Any, Array]:
    eta, weights = block.offset, block.total_weights(positions)
    information = jnp.where(weights > 0, weights * family.information(eta), 0)
    return totals.close(block, positions, family, eta), information
