"""Plots of how the responses are distributed about their means."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxglm.diagnostics import spread
from jaxglm.diagnostics.cloud import Cloud
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def qq(fit: Fitted, *, simulations: int = 0, seed: int = 0, ax: "Axes | None" = None) -> "Axes":
    """Plot sorted quantile residuals against normal quantiles.

    Under a right model, all the points stay inside the envelope about 95% of the time, or more
    often if the fit has few rows for each coefficient. A quasi family has no distribution to
    compare with, so its standardized Pearson residuals are drawn with no line and no envelope.

    Parameters
    ----------
    simulations
        If given, the envelope comes from refits to that many simulated responses. It is narrower,
        because it allows for what fitting absorbs. About 200 are enough.
    """
    ax, plot = canvas.new_axes(ax), spread.quantile_plot(fit, seed, simulations)
    ax.set_xlim(canvas.padded(plot.expected, margin=0.05))
    if plot.envelope is None:
        ax.plot([], [], " ", label="No distribution is assumed: the points need not lie on a line")
    else:
        band: dict[str, Any] = {
            "color": "0.87",
            "linewidth": 0,
            "label": "95% envelope" + f" from {simulations:,} refits" * bool(simulations),
        }
        ax.fill_between(plot.expected, *plot.envelope, **band)
        ax.plot(plot.expected[[0, -1]], plot.expected[[0, -1]], color="0.2", linewidth=0.6)
    reach = plot.expected if plot.envelope is None else plot.envelope
    ax.set_ylim(canvas.padded(plot.observed, margin=0.05, include=[reach.min(), reach.max()]))
    canvas.scatter(ax, Cloud.of(plot.expected, plot.observed))
    name = "Standardized Pearson residual" if plot.envelope is None else "Quantile residual"
    canvas.name_axes(ax, "Normal quantile", name)
    canvas.legend(ax)
    return ax


def variance(
    fit: Fitted, *, candidates: Sequence[str | Family] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot the variance of the responses in bins of the fitted mean, under curves of V.

    Parameters
    ----------
    candidates
        Families to draw beside the fit's own. Each one's dispersion, unless fixed, is chosen to
        suit the points. By default there are a few that the responses allow.
    """
    from matplotlib import ticker

    ax, bins = canvas.new_axes(ax), spread.binned_variance(fit)
    if candidates is None:
        rivals = spread.rivals(fit, bins)
    else:
        families = enumerate(map(as_known_family, candidates), 1)
        rivals = {f"{number}. {family.name}": family for number, family in families}
    positive = fit.family.variance.domain == (0, np.inf)
    grid = (np.geomspace if positive else np.linspace)(bins.mu[0], bins.mu[-1], 200)
    own = fit.dispersion * spread.variance_function(fit.family, grid)
    ax.plot(grid, own, color=canvas.ACCENT, label="This model", marker="_" * (len(bins.mu) == 1))
    for index, (name, family) in enumerate(rivals.items()):
        style: dict[str, Any] = {
            "color": canvas.OTHERS[index % 4],
            "linestyle": ["--", ":", "-."][index % 3],
        }
        values = bins.dispersion_for(family) * spread.variance_function(family, grid)
        ax.plot(grid, values, linewidth=1.3, label=name, **style)
    errors = np.abs(bins.limits - bins.variance)
    look: dict[str, Any] = {
        "fmt": "o",
        "color": canvas.POINTS,
        "markersize": 4,
        "linewidth": 0.8,
        "zorder": 3,
    }
    ax.errorbar(bins.mu, bins.variance, errors, label="Observed, with 95% interval", **look)
    if positive:
        ax.set(xscale="log", yscale="log")
        for axis in (ax.xaxis, ax.yaxis):
            decades = np.ptp(np.log10(axis.get_view_interval()))
            steps = (1,) if decades > 2.5 else (1, 2, 5)
            axis.set_major_locator(
                ticker.LogLocator(subs=steps) if decades > 0.8 else ticker.MaxNLocator(6)
            )
            axis.set_major_formatter(lambda value, _: canvas.format_number(float(f"{value:.10g}")))
            axis.set_minor_formatter(ticker.NullFormatter())
    else:
        ax.set_ylim(bottom=0)
    weighted = " at unit weight" * bool((fit.weights != 1).any())
    canvas.name_axes(ax, "Fitted mean", f"Variance of the response{weighted}")
    canvas.legend(ax)
    return ax
