"""The frame of Nelder's (1990) plot: the constant-information scale, and contours of constant y."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jaxglm import diagnostics
from jaxglm.data import arrays
from jaxglm.diagnostics.geometry import Axis
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def contours(
    family: str | Family,
    y: ArrayLike,
    *,
    mu: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the curve on which the deviance residuals of each response in `y` must lie.

    Parameters
    ----------
    mu
        The range of means to cover. By default it takes in every value of `y`.

    Examples
    --------
    >>> import jaxglm as jg
    >>> len(jg.plot.contours("poisson", y=[0, 1, 2, 4, 8, 16]).lines)
    6
    """
    family, levels = as_known_family(family), arrays.as_numbers(y, "y").astype(float).ravel()
    if levels.size == 0:
        raise InputError("y is empty. Pass the responses whose contours you want.")
    arrays.check_finite(levels, "y")
    arrays.check_responses(levels, family)
    axis = Axis.around(family, *(_default_range(family, levels) if mu is None else sorted(mu)))
    # Curves may rise without bound at the sides, so the middle of the plot sets the limits.
    middle = np.interp(np.linspace(axis.scale[0], axis.scale[-1], 11)[[1, -2]], axis.scale, axis.mu)
    ax = canvas.new_axes(ax)
    ax.set_ylim(canvas.padded(diagnostics.residuals(family, levels[:, None], middle)))
    set_scale(ax, family, axis)
    canvas.levels(ax, 0)
    canvas.name_axes(ax, "Fitted mean, on the constant-information scale", "Deviance residual")
    draw_contours(canvas.Labels(ax), family, "deviance", axis, levels, 1.0)
    return ax


def _default_range(family: Family, levels: np.ndarray) -> tuple[float, float]:
    """Span the levels, stopping short of an end that is infinitely far away on the scale."""
    domain = family.variance.domain
    span = np.array([levels.min(), levels.max()])
    if domain.has_low and domain.has_high:
        span = np.array(domain)
    elif span[0] == span[1] and not domain.contains(span[0]):
        span += [-1, 1] * np.array([domain.has_high, domain.has_low])
    inner = np.r_[levels[domain.contains(levels)], span.mean()]
    short = span + (np.array([inner.min(), inner.max()]) - span) / 10
    low, high = np.where(np.isfinite(diagnostics.information_scale(family, span)), span, short)
    return low, high


def set_scale(ax: "Axes", family: Family, axis: Axis) -> None:
    ticks = axis.ticks()
    ax.set_xticks(diagnostics.information_scale(family, ticks), map(canvas.format_number, ticks))
    ax.set_xlim(axis.scale[0], axis.scale[-1])


def draw_contours(
    text: canvas.Labels, family: Family, kind: str, axis: Axis, levels: np.ndarray, weight: float
) -> None:
    ax, (bottom, top) = text.ax, text.ax.get_ylim()
    curves = diagnostics.residuals(family, levels[:, None], axis.mu, kind=kind, weights=weight)
    x = np.linspace(axis.scale[0], axis.scale[-1], 400)
    for level, curve in zip(levels, curves, strict=True):
        name, inner = f"y = {canvas.format_number(level)}", family.variance.domain.contains(level)
        color = canvas.GUIDE if inner else "0.15"
        ax.plot(axis.scale, curve, color=color, linewidth=0.7, label=f"_{name}")
        if not np.isfinite(curve).any():
            continue
        if not inner:
            limits = np.clip(curve, bottom, top), top if np.median(curve) > 0 else bottom
            ax.fill_between(axis.scale, *limits, color="0.94", linewidth=0, zorder=0)
        # Label the curve at whichever of its ends in view is further from zero, and from the crowd.
        path = text.fractions(x, np.interp(x, axis.scale, curve))
        text.along(name, path[:: 1 if abs(curve[0]) > abs(curve[-1]) else -1], color)
