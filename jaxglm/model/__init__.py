"""Fitting functions and their results."""

from jaxglm.model.comparison import compare
from jaxglm.model.diagnosis import Diagnosis, diagnose
from jaxglm.model.fits import Fits
from jaxglm.model.fitting import fit, glm
from jaxglm.model.fitting_batches import fit_batches
from jaxglm.model.fitting_many import fit_many, glm_many
from jaxglm.model.resampling import Bootstrap
from jaxglm.model.result import Fit, load
from jaxglm.model.variance import VarianceEstimate, estimate_variance

__all__ = [
    "Bootstrap",
    "Diagnosis",
    "Fit",
    "Fits",
    "VarianceEstimate",
    "compare",
    "diagnose",
    "estimate_variance",
    "fit",
    "fit_batches",
    "fit_many",
    "glm",
    "glm_many",
    "load",
]
