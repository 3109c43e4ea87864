"""Fitting functions and their results."""

from jaxglm.model.fitting import fit
from jaxglm.model.result import Fit

__all__ = ["Fit", "fit"]
