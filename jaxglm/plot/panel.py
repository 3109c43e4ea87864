"""The main plots in one figure."""

from typing import TYPE_CHECKING

from jaxglm.diagnostics.fitted import Fitted
from jaxglm.plot.leverage import influence
from jaxglm.plot.scatter import residuals
from jaxglm.plot.spread import qq, variance

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def panel(fit: Fitted) -> "Figure":
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 2, figsize=(12, 8.5), layout="constrained")
    # Under complete separation the means have no finite place on most scales.
    residuals(fit, ax=axes[0, 0], against="scale" if fit.working_weights.any() else "mu")
    qq(fit, ax=axes[0, 1])
    if fit.deviance > 0 and fit.df_resid:
        variance(fit, ax=axes[1, 0])
    else:
        axes[1, 0].set_axis_off()
    if fit.rank:
        influence(fit, ax=axes[1, 1])
    else:
        residuals(fit, against="row", ax=axes[1, 1])
    return figure
