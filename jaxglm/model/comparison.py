"""`compare`: several models of the same rows, side by side."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxglm.data.rows import Rows
from jaxglm.distributions.likelihood import law_of
from jaxglm.errors import InputError
from jaxglm.model import rank
from jaxglm.model.refits import deviance_change
from jaxglm.model.result import Fit
from jaxglm.model.wald import Test, frame, reference_df

if TYPE_CHECKING:
    import pandas as pd


def compare(*fits: Fit) -> "pd.DataFrame":
    """Tabulate models, and test each against the one before it if either is nested in the other.

    Returns
    -------
    A row for each model, in order. `df`, `change` (in deviance), `statistic` and `p_value`
    are NaN where the two are not nested, and otherwise use the dispersion of the largest model.
    `delta_aic` is the distance from the least AIC. It is NaN for a quasi family, and for all
    if some models are discrete and others not, since probabilities and densities do not compare.

    Raises
    ------
    InputError
        If the models were fitted to different rows, responses or weights.

    Examples
    --------
    >>> import jaxglm as jg
    >>> data = {"y": [1, 3, 5, 7], "x": [0, 0, 1, 1]}
    >>> table = jg.compare(*(jg.glm(f, data, "poisson") for f in ("y ~ 1", "y ~ x")))
    >>> round(float(table.p_value.iloc[1]), 4)
    0.0408
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("compare takes two or more fits, as separate arguments.")
    for index, fit in enumerate(fits[1:], 1):
        for name in ("rows", "y", "weights", "frequencies"):
            if not np.array_equal(getattr(fit, name), getattr(fits[0], name)):
                raise InputError(
                    f"Models 0 and {index} were fitted to different "
                    f"{'responses' if name == 'y' else name} ({fits[0].n_obs:,} and {fit.n_obs:,} "
                    "observations), so their fits do not compare. If values are missing, drop "
                    "those rows before fitting any of the models."
                )
    columns = {
        "family": [repr(fit.family) for fit in fits],
        "df_resid": [fit.df_resid for fit in fits],
    }
    numbers = {
        name: np.array([getattr(fit, name) for fit in fits], float)
        for name in ("deviance", "loglik", "aic", "bic")
    }
    laws = [law_of(fit.family) for fit in fits if fit.aic is not None]
    alike = len({law.discrete for law in laws if law}) == 1
    numbers["delta_aic"] = numbers["aic"] - (np.nanmin(numbers["aic"]) if alike else np.nan)
    tests = np.full((4, len(fits)), np.nan)
    for index in range(1, len(fits)):
        smaller, larger = sorted(fits[index - 1 : index + 1], key=lambda fit: fit.rank)
        if _same_family(smaller, larger) and _nested(smaller, larger):
            largest = max((f for f in fits if _same_family(f, larger)), key=lambda fit: fit.rank)
            change, df = deviance_change(smaller, larger), larger.rank - smaller.rank
            test = Test.of(change / largest.dispersion, df, reference_df(largest))
            tests[:, index] = test.df, change, test.statistic, test.p_value
    numbers |= dict(zip(("df", "change", "statistic", "p_value"), tests, strict=True))
    return frame(
        columns | numbers, [fit.schema.formula or f"model {i}" for i, fit in enumerate(fits)]
    )


def _same_family(a: Fit, b: Fit) -> bool:
    first, second = (jax.tree.flatten(fit.refitted_family) for fit in (a, b))
    return first == second and a.method == b.method == "ml"


def _nested(smaller: Fit, larger: Fit) -> bool:
    """Test whether a generic linear predictor of the smaller model is one of the larger's."""
    lengths = smaller.parameters.basis.lengths
    sizes = np.sqrt(np.where(lengths > 0, lengths, 1))
    generic = np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes
    values, weights = smaller.combine(generic), larger.used.astype(float)
    values /= np.abs(values[larger.used]).max() or 1
    for sign, fit in [(1, smaller), (-1, larger)]:
        if (offset := fit.observations.offset) is not None:
            values += sign * np.asarray(offset, float)
    larger.verify()
    X = larger.observations.X
    basis = rank.orthogonalize(Rows(rank.Weighted(X, weights)))
    cross = rank.transpose_times(Rows(rank.Weighted(X, weights * values)))
    rest = values - larger.combine(basis.unwhiten(basis.whiten(cross)))
    return bool(np.abs(rest[larger.used]).max() < 1e-6)
