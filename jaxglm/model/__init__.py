"""Fitting functions and their results."""

from jaxglm.model.fitting import fit
from jaxglm.model.pointwise import information_scale, residuals, unit_deviance
from jaxglm.model.result import Fit

__all__ = ["Fit", "fit", "information_scale", "residuals", "unit_deviance"]
