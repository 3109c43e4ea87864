"""Plots. Each takes `ax=` and returns the Axes; none calls `show` or changes `rcParams`."""

from jaxglm.plot.nelder import contours, residuals

__all__ = ["contours", "residuals"]
