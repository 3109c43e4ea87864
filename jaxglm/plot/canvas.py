"""What the plots share: colours, axes, and points that stay readable in any number."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
POINTS, ACCENT, GUIDE = "#0072B2", "#D55E00", "0.45"

_MAX_POINTS, _BINS, _CROWDED = 5000, (240, 160), 3


def new_axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    return ax


def padded(values: np.ndarray) -> tuple[float, float]:
    """Return limits that hold zero and the finite values, with room for labels."""
    finite = np.isfinite(values)
    low, high = values.min(initial=0, where=finite), values.max(initial=0, where=finite)
    margin = 0.12 * (high - low) or 1
    return low - margin, high + margin


def zero_line(ax: "Axes") -> None:
    ax.hlines(0, 0, 1, transform=ax.get_yaxis_transform(), color="0.2", linewidth=0.6, zorder=1.5)


def scatter(ax: "Axes", x: np.ndarray, y: np.ndarray) -> None:
    """Draw points within the present limits. Those with an infinite y are marked on the edge."""
    finite = np.isfinite(y)
    if not finite.all():
        _mark_infinite(ax, x, y)
        x, y = x[finite], y[finite]
    if len(x) > _MAX_POINTS:
        isolated = _shade(ax, x, y)
        ax.scatter(
            x[isolated],
            y[isolated],
            s=2.5,
            color=POINTS,
            alpha=0.5,
            linewidths=0,
            zorder=2.5,
            rasterized=True,
        )
    else:
        size, alpha = (
            np.interp(np.log10(len(x) + 1), [2, 3.7], [20, 5]),
            0.8 if len(x) < 500 else 0.5,
        )
        ax.scatter(x, y, s=size, color=POINTS, alpha=alpha, linewidths=0, zorder=2.5)


def _mark_infinite(ax: "Axes", x: np.ndarray, y: np.ndarray) -> None:
    style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": ACCENT, "s": 16}
    for infinity, name, height, marker in [(-np.inf, "-∞", 0.015, "v"), (np.inf, "+∞", 0.985, "^")]:
        places = np.sort(x[y == infinity])
        if places.size:
            label, places = f"{places.size:,} at {name}", places[:: places.size // _MAX_POINTS + 1]
            ax.scatter(places, np.full_like(places, height), marker=marker, label=label, **style)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0, ncols=2)


def _shade(ax: "Axes", x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Shade crowded cells by the log of their count, and return which points are in none."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    limits = ax.get_xlim(), ax.get_ylim()
    column, row = (
        np.clip((values - low) * (bins / (high - low)), 0, bins - 1).astype(np.int32)
        for values, (low, high), bins in zip((x, y), limits, _BINS, strict=True)
    )
    cells = row * _BINS[0] + column
    counts = np.bincount(cells, minlength=_BINS[0] * _BINS[1])
    ax.imshow(
        np.ma.masked_less(counts, _CROWDED).reshape(_BINS[::-1]),
        extent=(*limits[0], *limits[1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        norm=LogNorm(_CROWDED, max(counts.max(), 2 * _CROWDED)),
        cmap=LinearSegmentedColormap.from_list("density", ["#8EC3E3", POINTS, "#002238"]),
        zorder=2.5,
    )
    return (counts < _CROWDED)[cells]
