"""Fitting functions and their results."""

from jaxglm.model.comparison import compare
from jaxglm.model.diagnosis import Diagnosis, diagnose
from jaxglm.model.fitting import fit, glm
from jaxglm.model.result import Fit, load
from jaxglm.model.variance import VarianceEstimate, estimate_variance

__all__ = [
    "Diagnosis",
    "Fit",
    "VarianceEstimate",
    "compare",
    "diagnose",
    "estimate_variance",
    "fit",
    "glm",
    "load",
]
