"""Nelder's (1990) plot of deviance residuals against the constant-information scale."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxglm import diagnostics
from jaxglm.data import arrays
from jaxglm.diagnostics.geometry import Axis, contour_levels
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Fitted(Protocol):
    """Rows with their means, however those were fitted."""

    @property
    def family(self) -> Family: ...
    @property
    def y(self) -> np.ndarray: ...
    @property
    def fitted(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def frequencies(self) -> np.ndarray: ...
    def residuals(self, kind: str = ...) -> np.ndarray: ...


def residuals(fit: Fitted, *, ax: "Axes | None" = None) -> "Axes":
    """Plot deviance residuals against fitted means on the constant-information scale.

    Rows with the same response lie on one curve, and some of those curves are drawn and labelled.
    No point can fall in the shaded region, beyond the curve of a response on the domain's end.
    A curve depends on the weight too, so none is drawn if the weights differ.

    Examples
    --------
    >>> import jaxglm as jg
    >>> model = jg.fit([[1, 0], [1, 1], [1, 2], [1, 3]], [0, 2, 1, 5], "poisson")
    >>> jg.plot.residuals(model).get_ylabel()
    'Deviance residual'
    """
    family, weights = fit.family, fit.weights
    used = (weights > 0) & (fit.frequencies > 0)
    y, mu, values, weights = (
        v[used] for v in (fit.y, fit.fitted, fit.residuals("deviance"), weights)
    )
    mu = np.clip(mu, *family.variance.domain)
    x = diagnostics.information_scale(family, mu)
    shown = mu[np.isfinite(x)]
    axis = Axis.around(family, shown.min(), shown.max())
    ax = _frame(ax, family, axis, canvas.padded(values))
    if weights.min() == weights.max():
        levels = contour_levels(
            family, y, axis.mu[np.searchsorted(axis.scale, np.mean(ax.get_xlim()))]
        )
        _draw_contours(ax, family, axis, levels, weights[0])
    canvas.scatter(ax, np.clip(x, *ax.get_xlim()), values)
    return ax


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
    ax = _frame(
        ax, family, axis, canvas.padded(diagnostics.residuals(family, levels[:, None], middle))
    )
    _draw_contours(ax, family, axis, levels, 1.0)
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


def _frame(ax: "Axes | None", family: Family, axis: Axis, heights: tuple[float, float]) -> "Axes":
    ax, ticks = canvas.new_axes(ax), axis.ticks()
    ax.set_xticks(diagnostics.information_scale(family, ticks), [_format(tick) for tick in ticks])
    ax.set(xlim=axis.scale[[0, -1]], ylim=heights)
    ax.set(xlabel="Fitted mean, on the constant-information scale", ylabel="Deviance residual")
    canvas.zero_line(ax)
    return ax


def _draw_contours(
    ax: "Axes", family: Family, axis: Axis, levels: np.ndarray, weight: float
) -> None:
    domain, (bottom, top) = family.variance.domain, ax.get_ylim()
    curves = diagnostics.residuals(family, levels[:, None], axis.mu, weights=weight)
    across = np.linspace(0.05, 0.95, 400)
    labelled: list[np.ndarray] = []
    for level, curve in zip(levels, curves, strict=True):
        color = canvas.GUIDE if domain.contains(level) else canvas.ACCENT
        ax.plot(axis.scale, curve, color=color, linewidth=0.7, label=f"_y = {_format(level)}")
        if not np.isfinite(curve).any():
            continue
        if not domain.contains(level):
            edge = bottom if level == domain.low else top
            ax.fill_between(
                axis.scale, np.clip(curve, bottom, top), edge, color="0.94", linewidth=0, zorder=0
            )

        # Label the curve near one of its two ends in view, as far as need be from other labels.
        x = axis.scale[0] + across * np.ptp(axis.scale)
        path = np.column_stack(
            [across, (np.interp(x, axis.scale, curve) - bottom) / (top - bottom)]
        )
        path = path[np.abs(path[:, 1] - 0.5) < 0.46][
            :: 1 if level > axis.mu[len(axis.mu) // 2] else -1
        ]
        for other in labelled:
            path = path[(np.abs(path - other) > [0.1, 0.055]).any(axis=1)]
        if len(path):
            labelled.append(path[0])
            box = {
                "facecolor": "white",
                "edgecolor": "none",
                "boxstyle": "round,pad=0.15",
                "alpha": 0.85,
            }
            ax.text(
                path[0, 0],
                path[0, 1],
                f"y = {_format(level)}",
                transform=ax.transAxes,
                color=color,
                fontsize="small",
                ha="center",
                va="center",
                bbox=box,
                zorder=2.2,
            )


def _format(value: float) -> str:
    plain = value == 0 or 1e-4 <= abs(value) < 1e5
    scientific = np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
    return f"{value:,.12g}" if plain else scientific
