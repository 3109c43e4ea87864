"""What the plots share: colours, axes, labels, and points that stay readable in any number."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxglm.diagnostics.cloud import MAX_POINTS, Cloud, extent
from jaxglm.diagnostics.smoothing import Smooth

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
POINTS, ACCENT, GUIDE = "#0072B2", "#D55E00", "0.45"
OTHERS = "#009E73", "#CC79A7", "#E69F00", "#56B4E9"

_BINS, _CROWDED = (240, 160), 3


def new_axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    return ax


def name_axes(ax: "Axes", x: str, y: str) -> None:
    """Label the axes. A user's column name is never read as mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def legend(ax: "Axes") -> None:
    """Put the key above the plot, where it hides nothing, and below any title that is set later."""
    from matplotlib.transforms import ScaledTranslation

    labels = ax.get_legend_handles_labels()[1]
    if count := len(labels):
        spacing: dict[str, Any] = {"borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.5}
        columns = count if sum(map(len, labels)) < 64 and count <= 3 else min((count + 1) // 2, 3)
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": columns}
        key = ax.legend(frameon=False, fontsize="small", **place, **spacing)
        # A title avoids inset axes, but not a legend.
        points = key.prop.get_size() * (1.5 * math.ceil(count / columns) + 0.4)
        inches = ax.figure.dpi_scale_trans + ScaledTranslation(0, 1, ax.transAxes)  # type: ignore[arg-type]
        ax.inset_axes((0, 0, 0.01, points / 72), transform=inches, visible=False)


def padded(values: np.ndarray, *, margin: float = 0.12, include: Any = (0,)) -> tuple[float, float]:
    """Return limits that hold the finite values and those to `include`, with room for labels."""
    low, high = extent(values)
    low, high = min([low, *include]), max([high, *include])
    room = margin * (high - low) if high - low > 1e-12 * abs(high) else abs(high) / 2 or 1
    return low - room, high + room


def levels(ax: "Axes", heights: Any, **style: Any) -> None:
    usual: dict[str, Any] = {"color": "0.2", "linewidth": 0.6, "zorder": 1.5}
    ax.hlines(heights, 0, 1, transform=ax.get_yaxis_transform(), **usual | style)


def curve(ax: "Axes", smooth: Smooth, label: str, *, band: bool = True) -> None:
    """Draw a smooth with its pointwise 95% band."""
    from matplotlib.patheffects import withStroke

    value, halo = smooth.value[0], [withStroke(linewidth=2.8, foreground="white")]
    if band:
        limits = value - 1.96 * smooth.se, value + 1.96 * smooth.se
        label += ", with 95% band"
        ax.fill_between(smooth.x, *limits, color=ACCENT, alpha=0.2, linewidth=0, zorder=2.6)
    ax.plot(smooth.x, value, color=ACCENT, label=label, path_effects=halo, zorder=3)


def scatter(ax: "Axes", cloud: Cloud) -> "Labels":
    """Draw points within the present limits. Those with an infinite y are marked on the edge."""
    x, y, count = np.clip(cloud.values[0], *ax.get_xlim()), cloud.values[1], cloud.counts.sum()
    shown = np.isfinite(y)
    _mark_infinite(ax, x, y, cloud.counts)
    text = Labels(ax, x[shown], y[shown])
    style: dict[str, Any] = {"color": POINTS, "linewidths": 0, "zorder": 2.5}
    if count > MAX_POINTS:
        _shade(ax, *cloud.image())
        shown &= (cloud.counts < _CROWDED) | np.isinf(cloud.values[0])
        ax.scatter(x[shown], y[shown], s=3.5, alpha=0.6, rasterized=True, **style)
    else:
        size = np.interp(np.log10(count + 1), [2, 3.7], [20, 5])
        ax.scatter(x[shown], y[shown], s=size, alpha=0.8 if count < 500 else 0.5, **style)
    return text


class Labels:
    """Text placed in fractions of the axes. It is left out rather than hide text or points."""

    def __init__(self, ax: "Axes", x: Any = (), y: Any = ()) -> None:
        inches = ax.get_position().width * ax.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
        self.ax, self._letter = ax, 0.037 / inches  # Half a letter's width.
        self._taken = np.zeros(_BINS[::-1], dtype=bool)
        column, row = np.clip(self.fractions(x, y) * _BINS, 0, np.subtract(_BINS, 1)).astype(int).T
        self._taken[row, column] = True

    def fractions(self, x: Any, y: Any) -> np.ndarray:
        return self.ax.transLimits.transform(np.column_stack([x, y]))

    def place(self, text: str, spots: np.ndarray, **style: Any) -> bool:
        """Centre the text on the first of the spots that is free, and say whether one was."""
        half = np.array([self._letter * len(text) + 0.008, 0.028])
        for spot in spots[(np.abs(spots - 0.5) < 0.5 - half).all(axis=1)]:
            (left, bottom), (right, top) = np.rint(
                [spot - half, spot + half] * np.array(_BINS)
            ).astype(int)
            if not self._taken[bottom:top, left:right].any():
                self._taken[bottom:top, left:right] = True
                style |= {"transform": self.ax.transAxes, "ha": "center", "va": "center"}
                self.ax.text(spot[0], spot[1], text, fontsize="small", **style)
                return True
        return False

    def along(self, text: str, path: np.ndarray, color: str) -> None:
        box = {
            "facecolor": "white",
            "edgecolor": "none",
            "boxstyle": "round,pad=0.15",
            "alpha": 0.85,
        }
        self.place(text, path, color=color, bbox=box, zorder=2.7)

    def extremes(
        self, x: np.ndarray, y: np.ndarray, sizes: np.ndarray, rows: np.ndarray, count: int
    ) -> None:
        """Write the row number beside each of the points of greatest finite size."""
        sizes = np.where(np.isfinite(sizes), sizes, -1)
        count = min(count, int((sizes > 0).sum()))
        worst = np.argpartition(-sizes, range(count))[:count] if count > 0 else np.empty(0, int)
        self.name(x[worst], y[worst], [f"row {row}" for row in rows[worst]])

    def name(self, x: np.ndarray, y: np.ndarray, texts: list[str]) -> None:
        """Ring each point, and write its text beside it."""
        ring: dict[str, Any] = {"s": 32, "facecolors": "none", "edgecolors": "0.1", "zorder": 3.5}
        for *point, text in zip(x, y, texts, strict=True):
            side, up = self._letter * len(text) + 0.018, np.copysign(0.04, point[1])
            steps = [(i * side, j * up) for j in (1, 0, -1) for i in (0, 1, -1) if i or j]
            spots = self.fractions(*point) + np.array(sorted(steps, key=all))
            if self.place(text, spots, zorder=3.5, parse_math=False):
                self.ax.scatter(*point, linewidths=0.7, **ring)


def _mark_infinite(ax: "Axes", x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> None:
    style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": POINTS, "s": 16}
    for infinity, name, height, marker in [(-np.inf, "-∞", 0.015, "v"), (np.inf, "+∞", 0.985, "^")]:
        if (places := x[y == infinity]).size:
            label = f"{counts[y == infinity].sum():,.0f} at {name}"
            ax.scatter(places, np.full_like(places, height), marker=marker, label=label, **style)


def _shade(ax: "Axes", counts: np.ndarray, limits: Any) -> None:
    """Shade crowded cells by the log of their count."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    ax.imshow(
        np.ma.masked_less(counts, _CROWDED),
        extent=limits,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        norm=LogNorm(_CROWDED, max(counts.max(), 2 * _CROWDED)),
        cmap=LinearSegmentedColormap.from_list("density", ["#8EC3E3", POINTS, "#002238"]),
        zorder=2.5,
    )


def format_number(value: float) -> str:
    plain = value == 0 or 1e-4 <= abs(value) < 1e5
    scientific = np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
    return f"{value:,.12g}" if plain else scientific
