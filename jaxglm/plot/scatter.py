"""Residuals against fitted values or a covariate, with a smooth."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.core.kinds import KINDS
from jaxglm.diagnostics.cloud import Cloud
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.diagnostics.geometry import Axis, contour_levels
from jaxglm.diagnostics.picture import (
    OFF_CENTRE,
    Picture,
    Request,
    as_places,
    envelope,
    place,
    select,
)
from jaxglm.diagnostics.smoothing import Bins
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.plot import canvas, nelder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEANS = {
    "scale": "{}, on the constant-information scale",
    "mu": "{}",
    "linear_predictor": "Linear predictor",
}


def residuals(
    fit: Fitted,
    *,
    kind: str = "deviance",
    against: str | ArrayLike = "scale",
    span: float | None = 2 / 3,
    labels: int = 3,
    simulations: int = 0,
    seed: int = 0,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw Nelder's (1990) plot: by default, deviance residuals against the fitted means.

    Rows with the same response and weight lie on one curve. If the weights are equal, some of those
    curves are drawn, and the region that no point can reach is grey. Poisson rates are drawn as
    expected counts, which makes their weights equal. Dotted guides mark one standard deviation.

    Parameters
    ----------
    kind
        Any kind that `Fit.residuals` takes.
    against
        ``"scale"`` for the means on the constant-information scale, ``"mu"``,
        ``"linear_predictor"``, ``"row"``, the name of a covariate, or a value for each row.
    span
        The share of the rows behind each point of the smooth, or None for no smooth. Under a right
        model the smooth is flat, and zero lies in its band at 95% of points.
    labels
        How many of the most extreme points get their row number.
    simulations
        If given, the band is replaced by one that holds, at each point, 95% of the smooths of
        refits to that many simulated responses. It allows for what fitting absorbs.

    Examples
    --------
    >>> import jaxglm as jg
    >>> model = jg.fit([[1, 0], [1, 1], [1, 2], [1, 3]], [0, 2, 1, 5], "poisson")
    >>> jg.plot.residuals(model).get_ylabel()
    'Deviance residual'
    """
    request = Request(kind, against, labels)
    picture, ax = Picture.of(fit, request), canvas.new_axes(ax)
    (x, values, *_, rows), (least, most) = picture.cloud.values, picture.ranges[0]
    guides = np.sqrt(most) * np.array([-1, 1])
    level = np.isfinite(most) and most - least <= 1e-9 * most
    ax.set_ylim(canvas.padded(values, include=guides if level else (0,)))
    canvas.levels(ax, 0)
    if level:
        canvas.levels(ax, guides, linestyles=":", linewidth=0.9, label="±1 standard deviation")

    if request.by_mean:
        name, contours = _against_means(ax, fit.family, picture, request)
    else:
        name, contours = request.name, None
        _against_other(ax, x, picture.levels)
    text = canvas.scatter(ax, picture.cloud)
    text.extremes(np.clip(x, *ax.get_xlim()), values, np.abs(values), rows.astype(int), labels)
    if contours:
        nelder.draw_contours(text, fit.family, kind, *contours)
    if span is not None and picture.bins.ends[0] < picture.bins.ends[1]:
        title = "Smooth of Pearson residuals" if kind in OFF_CENTRE else "Smooth"
        canvas.curve(ax, picture.bins.smooth(span, ax.get_xlim()), title, band=not simulations)
        if simulations:
            others = envelope(fit, request, simulations, seed).smooth(span, ax.get_xlim())
            limits = np.nanquantile(others.value, [0.025, 0.975], axis=0, method="weibull")
            style: dict[str, Any] = {"color": "0.3", "alpha": 0.25, "linewidth": 0, "zorder": 2.6}
            ax.fill_between(others.x, *limits, label=f"95% of {simulations:,} refits", **style)
    canvas.name_axes(ax, name, f"{kind.capitalize()} residual")
    canvas.legend(ax)
    return ax


def partial(fit: Any, term: str, *, span: float = 2 / 3, ax: "Axes | None" = None) -> "Axes":
    """Plot a term's partial residuals against its covariate.

    Where the smooth leaves the fitted effect, it shows the shape that the term should have.
    """
    choose(term, fit.terms, "term")
    used = fit.used & (fit.working_weights > 0)
    effect, ax = fit.contribution(term)[used], canvas.new_axes(ax)
    values, weights = effect + fit.residuals("working")[used], fit.working_weights[used]
    name = fit.covariate_of(term)
    x, levels = as_places(fit.covariate(name), name, used)
    _against_other(ax, x, levels)
    # A working residual is huge where its weight is tiny, and must not flatten the picture.
    stride = len(x) // 100_000 + 1
    bulk = np.quantile(
        values[::stride], [0.005, 0.995], weights=weights[::stride], method="inverted_cdf"
    )
    low, high = np.clip(
        [values.min(), values.max()], *(bulk + np.ptp(bulk) * np.array([-0.5, 0.5]))
    )
    ax.set_ylim(
        canvas.padded(np.array([low, high]), margin=0.06, include=[effect.min(), effect.max()])
    )
    shown = (values >= low) & (values <= high)
    canvas.scatter(ax, Cloud.of(x[shown], values[shown]))
    if hidden := np.count_nonzero(~shown):
        ax.plot([], [], " ", label=f"{hidden:,} out of view")

    some = np.r_[0 : len(x) : len(x) // 2000 + 1, x.argmin(), x.argmax()]
    some = some[np.argsort(x[some])]
    ax.plot(x[some], effect[some], "--", color="0.1", linewidth=1.2, label="Fitted", zorder=3.2)
    if x.min() < x.max():
        copies = select(fit.frequencies, used)
        bins = Bins.of(
            x, values, variances=fit.dispersion / weights, weights=weights, frequencies=copies
        )
        canvas.curve(ax, bins.smooth(span), "Smooth")
    canvas.name_axes(ax, name, f"Partial residual for {term}")
    canvas.legend(ax)
    return ax


def _against_other(ax: "Axes", x: np.ndarray, levels: Any) -> None:
    if levels is not None:
        step = len(levels) // 12 + 1
        ax.set_xticks(range(len(levels))[::step], levels[::step].astype(str), parse_math=False)
    ax.set_xlim(canvas.padded(x, margin=0.05, include=()))


def _against_means(
    ax: "Axes", family: Family, picture: Picture, request: Request
) -> tuple[str, Any]:
    """Set up the axis. Return its name, and how to draw any contours."""
    (x, _, y, mu, _), counts = picture.cloud
    (kind, against, _), weights, noun = request, picture.ranges[1], "Fitted mean"
    if request.as_counts(family) and (weights != 1).any():
        weights, noun = np.ones(2), "Expected count"
    if not (finite := np.isfinite(x)).any():
        raise InputError("Every row is fitted exactly, at infinity. Plot against 'mu' instead.")
    axis = Axis.around(family, mu[finite].min(), mu[finite].max())
    if against == "scale":
        nelder.set_scale(ax, family, axis)
    else:
        ax.set_xlim(canvas.padded(x, margin=0.05, include=()))
        grid = axis.mu[family.means.contains(axis.mu)]
        order = np.argsort(places := place(family, against, grid))
        axis = Axis(grid[order], places[order])

    contours = None
    if kind in KINDS and (weights[0] == weights[1] or kind in ("response", "working")):
        middle = np.quantile(mu, 0.5, weights=counts, method="inverted_cdf")
        middle = np.clip(middle, *np.sort(axis.mu[[0, -1]]))
        contours = axis, contour_levels(family, y, counts, middle, kind), weights[1]
    return _MEANS[against].format(noun), contours
