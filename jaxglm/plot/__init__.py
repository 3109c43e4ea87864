"""Plots. Each takes `ax=` and returns the Axes; none calls `show` or changes `rcParams`."""

from jaxglm.plot.leverage import influence
from jaxglm.plot.nelder import contours
from jaxglm.plot.scatter import partial, residuals
from jaxglm.plot.spread import qq, variance

__all__ = ["contours", "influence", "partial", "qq", "residuals", "variance"]
