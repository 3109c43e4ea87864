"""Tables with a row for each model and each of some names, and q-values across the models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxglm.model.wald import q_values

if TYPE_CHECKING:
    import pandas as pd


def of_array(
    labels: "pd.Index", values: np.ndarray, columns: Sequence[str], level: str, names: Sequence[Any]
) -> "pd.DataFrame":
    """Take an array of shape (models, names, columns)."""
    models, places = np.indices(values.shape[:2]).reshape(2, -1)
    named = dict(zip(columns, values.reshape(-1, len(columns)).T, strict=True))
    return of_columns(labels, named, models, level, names, places)


def of_columns(
    labels: "pd.Index",
    columns: dict[str, Any],
    models: np.ndarray,
    level: str,
    names: Sequence[Any],
    places: np.ndarray,
) -> "pd.DataFrame":
    """`models` and `places` give each row's position in `labels` and in `names`."""
    import pandas as pd

    keys = [(labels.get_level_values(i), models) for i in range(labels.nlevels)]
    keys.append((pd.Index(names), places))
    coded = [(*pd.factorize(values), rows) for values, rows in keys]
    codes, levels = [own[rows] for own, _, rows in coded], [found for _, found, _ in coded]
    table = pd.DataFrame(columns, pd.MultiIndex(levels, codes, names=[*labels.names, level]))
    if "p_value" in columns:
        q = np.empty(len(places))
        for place in range(len(names)):
            q[places == place] = q_values(columns["p_value"][places == place])
        table.insert(list(columns).index("p_value") + 1, "q_value", q)
    return table
