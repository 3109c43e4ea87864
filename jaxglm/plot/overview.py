"""The checks of many models in one figure."""

from typing import TYPE_CHECKING

import numpy as np

from jaxglm.diagnostics.checks import NAMES
from jaxglm.diagnostics.geometry import round_values
from jaxglm.errors import NoAnswer
from jaxglm.plot import canvas

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEVEL, _LEAST = 0.05, 1e-300
_EFFECTS = {
    "trend": "Share of the signal that is missed",
    "link": "Share of the signal that is missed",
    "variance": "Power of the mean that V lacks",
    "dispersion": "Dispersion",
    "zeros": "Observed over expected zeros",
    "outliers": "Cook's distance of the most extreme row",
}


def overview(checks: "pd.DataFrame", labels: int) -> "Figure":
    import matplotlib.pyplot as plt

    checks = checks[checks.q_value.notna()]
    kinds = checks.index.get_level_values(-1)
    if not (names := [name for name in NAMES if name in kinds]):
        raise NoAnswer("No model has residuals that can be checked.")
    columns = 3 if len(names) in (3, 5, 6) else min(len(names), 2)
    rows = -(-len(names) // columns)
    figure = plt.figure(figsize=(4.6 * columns, 3.7 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        _volcano(figure.add_subplot(rows, columns, place), name, checks[kinds == name], labels)
    return figure


def _volcano(ax: "Axes", name: str, table: "pd.DataFrame", labels: int) -> None:
    effect, q = table.effect.to_numpy(), table.q_value.to_numpy()
    logs, flagged = name in ("dispersion", "zeros", "outliers"), q < _LEVEL
    x = np.log10(np.clip(np.nan_to_num(effect), 1e-4, 1e9)) if logs else effect
    y = np.arcsinh(-np.log10(np.maximum(q, _LEAST)))  # So that the worst do not flatten the rest.
    guide = np.arcsinh(-np.log10(_LEVEL))
    ax.set(
        xlim=canvas.padded(x, margin=0.1, include=()), ylim=(-0.1, 1.15 * max(y.max(), 1.5 * guide))
    )
    for chosen, color in [(~flagged, canvas.POINTS), (flagged, canvas.ACCENT)]:
        size = np.interp(np.log10(chosen.sum() + 1), [2, 4], [16, 4])
        ax.scatter(
            x[chosen], y[chosen], size, color, alpha=0.6, linewidths=0, rasterized=len(x) > 5000
        )
    canvas.levels(ax, guide, linestyles=":")
    powers = [k for k in (0, 1, 2, 5, 10, 30, 100, 300) if np.arcsinh(k) < ax.get_ylim()[1]]
    ax.set_yticks(np.arcsinh(powers), [canvas.format_number(float(f"1e-{k}")) for k in powers])
    if logs:
        grid = np.linspace(*ax.get_xlim(), 200)
        ticks = round_values(10**grid, grid, 7)
        ax.set_xticks(np.log10(ticks), map(canvas.format_number, ticks))
    ax.set_title(
        f"{name.capitalize()}: {flagged.sum():,} of {len(q):,} fail at q < {_LEVEL}", loc="left"
    )
    canvas.name_axes(ax, _EFFECTS[name], "q-value")
    worst = np.lexsort((-np.abs(table.statistic), -y))[: min(labels, flagged.sum())]
    models = [", ".join(map(str, table.index[place][:-1])) for place in worst]
    canvas.Labels(ax, x[flagged], y[flagged]).name(x[worst], y[worst], models)
