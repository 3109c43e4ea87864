"""Residuals against fitted values or a covariate, with a smooth."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.core.kinds import KINDS
from jaxglm.data import arrays
from jaxglm.diagnostics import information_scale
from jaxglm.diagnostics.fitted import Fitted
from jaxglm.diagnostics.geometry import Axis, contour_levels
from jaxglm.diagnostics.pointwise import link_scale
from jaxglm.diagnostics.smoothing import smooth
from jaxglm.errors import InputError
from jaxglm.families import Family, Poisson, QuasiPoisson
from jaxglm.families.options import choose
from jaxglm.plot import canvas, nelder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEANS = {
    "scale": "{}, on the constant-information scale",
    "mu": "{}",
    "linear_predictor": "Linear predictor",
}
# These do not have mean zero under the model, so the smooth is of Pearson residuals instead.
_OFF_CENTRE = ("deviance", "anscombe", "studentized")


def residuals(
    fit: Fitted,
    *,
    kind: str = "deviance",
    against: str | ArrayLike = "scale",
    span: float | None = 2 / 3,
    labels: int = 3,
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

    Examples
    --------
    >>> import jaxglm as jg
    >>> model = jg.fit([[1, 0], [1, 1], [1, 2], [1, 3]], [0, 2, 1, 5], "poisson")
    >>> jg.plot.residuals(model).get_ylabel()
    'Deviance residual'
    """
    used = slice(None) if fit.used.all() else fit.used
    values, ax = fit.residuals(kind)[used], canvas.new_axes(ax)
    variances = _select(fit.residual_variances(kind), used)
    guides = np.sqrt(np.max(variances)) * np.array([-1, 1])
    level = np.isfinite(guides[1]) and np.ptp(variances) <= 1e-9 * np.max(variances)
    ax.set_ylim(canvas.padded(values, include=guides if level else (0,)))
    canvas.levels(ax, 0)
    if level:
        canvas.levels(ax, guides, linestyles=":", linewidth=0.9, label="±1 standard deviation")

    if isinstance(against, str) and against in _MEANS:
        x, name, contours = _against_means(ax, fit, used, kind, against)
    else:
        (x, name), contours = _against_other(ax, fit, used, against), None
    text = canvas.Labels(ax, canvas.scatter(ax, x, values))
    text.extremes(x, values, np.abs(values), fit.rows[used], labels)
    if contours:
        nelder.draw_contours(text, fit.family, kind, *contours)
    if span is not None:
        off_centre = kind in _OFF_CENTRE
        if off_centre:
            values = fit.residuals("pearson")[used]
            values /= np.sqrt(fit.dispersion) if kind == "studentized" else 1
        title = "Smooth of Pearson residuals" if off_centre else "Smooth"
        _draw_smooth(ax, fit, used, x, values, title, span=span, variances=variances)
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
    x, name = _against_other(ax, fit, used, fit.covariate_of(term))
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
    canvas.scatter(ax, x[shown], values[shown])
    if hidden := np.count_nonzero(~shown):
        ax.plot([], [], " ", label=f"{hidden:,} out of view")

    some = np.r_[0 : len(x) : len(x) // 2000 + 1, x.argmin(), x.argmax()]
    some = some[np.argsort(x[some])]
    ax.plot(x[some], effect[some], "--", color="0.1", linewidth=1.2, label="Fitted", zorder=3.2)
    options = {"span": span, "variances": fit.dispersion / weights, "weights": weights}
    _draw_smooth(ax, fit, used, x, values, "Smooth", **options)
    canvas.name_axes(ax, name, f"Partial residual for {term}")
    canvas.legend(ax)
    return ax


def _select(values: Any, used: Any) -> Any:
    """Take the used rows' values, or just one if the array repeats it."""
    return np.ravel(values)[0] if not any(np.asarray(values).strides) else values[used]


def _draw_smooth(
    ax: "Axes", fit: Fitted, used: Any, x: np.ndarray, y: np.ndarray, title: str, **options: Any
) -> None:
    options["frequencies"] = _select(fit.frequencies, used)
    if "variances" in options and np.ndim(options["variances"]):
        options["variances"] = np.nan_to_num(options["variances"], posinf=0)
    if x.min() < x.max():
        canvas.curve(ax, smooth(x, y, **options), f"{title}, with 95% band")


def _against_other(ax: "Axes", fit: Fitted, used: Any, against: Any) -> tuple[np.ndarray, str]:
    if not isinstance(against, str):
        name = str(getattr(against, "name", None) or "Covariate")
        x = arrays.as_column(against, name, len(fit.rows))
    else:
        name, x = ("Row", fit.rows) if against == "row" else (against, fit.covariate(against))
    if hasattr(x, "categories"):
        step = len(x.categories) // 12 + 1
        ax.set_xticks(
            range(len(x.categories))[::step], x.categories[::step].astype(str), parse_math=False
        )
        x = np.where(x.codes < 0, np.nan, x.codes)
    x = arrays.as_numbers(x, name)[used].astype(float)
    arrays.check_finite(x, name)
    ax.set_xlim(canvas.padded(x, margin=0.05, include=()))
    return x, name


def _against_means(
    ax: "Axes", fit: Fitted, used: Any, kind: str, against: str
) -> tuple[np.ndarray, str, Any]:
    """Set up the axis. Return the points' places, its name, and how to draw any contours."""
    family, y, weights = fit.family, fit.y[used], _select(fit.weights, used)
    mu, noun = np.clip(fit.fitted[used], *family.variance.domain), "Fitted mean"
    counts = isinstance(family, Poisson | QuasiPoisson) and kind not in ("response", "working")
    if counts and against != "linear_predictor" and np.any(weights != 1):
        y, mu, weights, noun = (y * weights).round(9), mu * weights, 1.0, "Expected count"

    x = fit.linear_predictor[used] if against == "linear_predictor" else _place(family, against, mu)
    finite = np.isfinite(x)
    if not finite.any():
        raise InputError("Every row is fitted exactly, at infinity. Plot against 'mu' instead.")
    axis = Axis.around(
        family, mu.min(initial=np.inf, where=finite), mu.max(initial=-np.inf, where=finite)
    )
    if against == "scale":
        nelder.set_scale(ax, family, axis)
    else:
        ax.set_xlim(canvas.padded(x, margin=0.05, include=()))
        grid = axis.mu[family.means.contains(axis.mu)]
        order = np.argsort(places := _place(family, against, grid))
        axis = Axis(grid[order], places[order])

    contours = None
    if kind in KINDS and (np.ptp(weights) == 0 or kind in ("response", "working")):
        middle = np.clip(np.median(mu[:: len(mu) // 10_000 + 1]), *np.sort(axis.mu[[0, -1]]))
        contours = axis, contour_levels(family, y, middle, kind), np.max(weights)
    return x if finite.all() else np.clip(x, *ax.get_xlim()), _MEANS[against].format(noun), contours


def _place(family: Family, against: str, mu: np.ndarray) -> np.ndarray:
    scales = {"scale": information_scale, "linear_predictor": link_scale}
    return scales[against](family, mu) if against in scales else mu
