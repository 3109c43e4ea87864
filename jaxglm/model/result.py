"""`Fit`: a fitted model."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxglm.core.observations import Observations, fingerprint
from jaxglm.core.residuals import KINDS
from jaxglm.core.solver import Solution, Status
from jaxglm.data.rows import Rows
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model.null import null_deviance
from jaxglm.model.summary import Summary, summarize

if TYPE_CHECKING:
    import pandas as pd


class Fit:
    """A fitted model, as returned by `fit`. What the fit did not need is computed on first use.

    Attributes
    ----------
    coef, se
        Estimates and their standard errors, from the expected information. NaN where aliased.
    names
        A name for each column.
    aliased
        Whether each column was dropped, as a combination of earlier ones.
    dispersion
        1 for the Poisson, binomial and negative binomial; otherwise Pearson's statistic over
        `df_resid`.
    deviance
        Infinite if any response lies where the integral of V diverges.
    df_resid, df_null
        Observations of positive weight, less the rank or less the intercept.
    status
        ``"converged"``, or ``"boundary"`` if a mean lies on the edge of its range.
    """

    def __init__(
        self,
        family: Family,
        rows: Rows,
        solution: Solution,
        names: tuple[str, ...],
        *,
        has_intercept: bool,
    ) -> None:
        self._rows, self._solution, self._has_intercept = rows, solution, has_intercept
        self.family, self.names = family, names
        self.status = Status(int(solution.status)).name.lower()
        self.n_iter = int(solution.n_iter)
        self.aliased = np.array(solution.aliased)
        self.coef = np.where(self.aliased, np.nan, solution.coef)
        self.deviance = float(solution.deviance)
        self.df_resid = int(solution.n_obs) - int(np.count_nonzero(~self.aliased))
        self.df_null = int(solution.n_obs) - has_intercept
        pearson = float(solution.pearson) / self.df_resid if self.df_resid else np.nan
        self.dispersion = 1.0 if family.fixed_dispersion else pearson
        variances = self.dispersion * (solution.vectors**2).sum(axis=1, where=~self.aliased)
        self.se = np.where(self.aliased, np.nan, np.sqrt(variances))

    def __repr__(self) -> str:
        return (
            f"<Fit of {self.family!r} to {self._rows.count:,} rows and {len(self.names)} columns>"
        )

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta, or None for other families."""
        return self.family.parameters.get("theta")

    @property
    def power(self) -> float | None:
        """The Tweedie power, or None for other families."""
        return self.family.parameters.get("power")

    @property
    def statistic(self) -> np.ndarray:
        """coef / se."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.se

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided: normal if the dispersion is fixed, otherwise t on `df_resid` degrees."""
        from scipy import special

        tail = -np.abs(self.statistic)
        fixed = self.family.fixed_dispersion
        return 2 * (special.ndtr(tail) if fixed else special.stdtr(self.df_resid, tail))

    @functools.cached_property
    def null_deviance(self) -> float:
        """The deviance of the offset with an intercept, or of the offset alone if X has none."""
        X = np.broadcast_to(1.0, (self._rows.count, 1))
        rows = Rows(self._rows.arrays._replace(X=X))
        self._verify(rows.total(fingerprint), ignore="X")
        return null_deviance(rows, self.family, self._has_intercept)

    def cov(self) -> np.ndarray:
        """Return the covariance of `coef`: dispersion * inverse(X'WX), and NaN where aliased."""
        kept = self._solution.vectors[:, ~self.aliased]
        return np.where(
            self.aliased | self.aliased[:, None], np.nan, self.dispersion * kept @ kept.T
        )

    @property
    def rows(self) -> np.ndarray:
        """The positions of the input rows that per-row results describe."""
        return np.arange(self._rows.count)

    @property
    def y(self) -> np.ndarray:
        """The responses."""
        return self._per_row("y")

    @property
    def weights(self) -> np.ndarray:
        """The prior weights of one copy of each row."""
        return self._per_row("weights")

    @property
    def frequencies(self) -> np.ndarray:
        """How many times each row was observed."""
        return self._per_row("frequencies")

    @functools.cached_property
    def linear_predictor(self) -> np.ndarray:
        """eta = X coef + offset."""
        return self._per_row("eta")

    @functools.cached_property
    def fitted(self) -> np.ndarray:
        """The means mu."""
        return self._per_row("mu")

    def residuals(self, kind: str = "deviance") -> np.ndarray:
        """Return a residual for each row. `jaxglm.residuals` defines the kinds.

        Raises
        ------
        InputError
            If the fit shares an array that has since been overwritten.
        """
        choose(kind, KINDS, "kind of residual")
        return self._per_row(kind)

    def table(self) -> "pd.DataFrame":
        """Return `coef`, `se`, `statistic` and `p_value`, indexed by name."""
        import pandas as pd

        columns = ("coef", "se", "statistic", "p_value")
        return pd.DataFrame({name: getattr(self, name) for name in columns}, index=list(self.names))

    def summary(self) -> Summary:
        """Return the coefficients and the measures of fit, as text."""
        return summarize(self)

    def _per_row(self, quantity: str) -> np.ndarray:
        coef = np.pad(self._solution.coef, (0, self._rows.layout.width - len(self.names)))
        hashes, values = self._rows.map(_row_kernel(quantity), self.family, coef)
        self._verify(hashes)
        return values

    def _verify(self, hashes: Array, ignore: str = "") -> None:
        for name, now, then in zip(
            Observations._fields, hashes, self._solution.fingerprint, strict=True
        ):
            if now != then and name != ignore:
                raise InputError(
                    f"{name} has been overwritten since the fit, which shares large arrays instead "
                    f"of copying them. Restore it, or fit again passing {name}.copy()."
                )


@functools.cache
def _row_kernel(quantity: str) -> Callable[..., Any]:
    def kernel(
        block: Observations, positions: Array, family: Family, coef: Array
    ) -> tuple[Array, Array]:
        eta, weights = block.linear_predictor(coef), block.prior_weights(positions)
        mean = family.mean(eta)
        if quantity in KINDS:
            values = KINDS[quantity](family, block.y, mean, weights)
        else:
            frequencies = jnp.ones_like(eta) if block.frequencies is None else block.frequencies
            values = {
                "y": block.y,
                "weights": weights,
                "frequencies": frequencies,
                "eta": eta,
                "mu": mean.value,
            }[quantity]
        return fingerprint(block, positions), values

    return kernel
