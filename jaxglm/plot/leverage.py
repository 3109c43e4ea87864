"""The plot of which rows move a fit."""

from typing import TYPE_CHECKING

import numpy as np

from jaxglm.diagnostics.cloud import Cloud
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.errors import InputError
from jaxglm.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def influence(fit: Fitted, *, labels: int = 3, ax: "Axes | None" = None) -> "Axes":
    """Plot standardized Pearson residuals against leverage, with contours of Cook's distance.

    Parameters
    ----------
    labels
        How many of the rows of greatest Cook's distance get their row number.
    """
    if not fit.rank:
        raise InputError("With no design, no row has leverage. Pass X to diagnose.")
    ax, h, distances = canvas.new_axes(ax), fit.leverage(), fit.cooks_distance()
    shown = fit.used & np.isfinite(distances)
    if alone := np.count_nonzero(h == 1):
        ax.plot([], [], " ", label=f"{alone:,} with leverage 1 not shown")
    canvas.name_axes(ax, "Leverage", "Standardized Pearson residual")
    if shown.any():
        h, distances = h[shown], distances[shown]
        values = fit.residuals("pearson", standardized=True)[shown]
        ax.set(xlim=(0, 1.1 * h.max() or 1), ylim=canvas.padded(values))
        ax.ticklabel_format(axis="x", scilimits=(-3, 3), useMathText=True)
        canvas.levels(ax, 0)
        text = canvas.scatter(ax, Cloud.of(h, values))
        text.extremes(h, values, distances, fit.rows[shown], labels)
        _draw_contours(text, fit.rank, distances.max())
    canvas.legend(ax)
    return ax


def _draw_contours(text: canvas.Labels, rank: int, largest: float) -> None:
    """Draw the round distances on either side of the largest."""
    ax, rounds = text.ax, np.outer(10.0 ** np.arange(-15, 10), [1, 2, 5]).ravel()
    above = int(np.searchsorted(rounds[:-1], largest))
    h = np.linspace(0, min(ax.get_xlim()[1], 1), 300)[:0:-1]
    label = "Cook's distance"
    for distance in rounds[[max(above - 2, 0), above]]:
        for sign in (1, -1):
            curve = sign * np.sqrt(distance * rank * (1 - h) / h)
            ax.plot(h, curve, "--", color=canvas.GUIDE, linewidth=0.7, label=label)
            name = canvas.format_number(float(f"{distance:.0e}"))
            text.along(name, text.fractions(h, curve), canvas.GUIDE)
            label = "_"
