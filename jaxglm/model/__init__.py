"""Fitting functions and their results."""

from jaxglm.model.diagnosis import Diagnosis, diagnose
from jaxglm.model.fitting import fit
from jaxglm.model.result import Fit
from jaxglm.model.variance import VarianceEstimate, estimate_variance

__all__ = ["Diagnosis", "Fit", "VarianceEstimate", "diagnose", "estimate_variance", "fit"]
