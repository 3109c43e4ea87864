"""Generalized linear models and their diagnostics, on JAX."""

from jaxglm import plot
from jaxglm.diagnostics import Distribution, information_scale, residuals, unit_deviance
from jaxglm.errors import ConvergenceError, InputError, SeparationWarning
from jaxglm.families import (
    Binomial,
    CustomLink,
    Family,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
    PowerLink,
    Quasi,
    QuasiBinomial,
    QuasiPoisson,
    Tweedie,
)
from jaxglm.model import (
    Diagnosis,
    Fit,
    VarianceEstimate,
    compare,
    diagnose,
    estimate_variance,
    fit,
    glm,
    load,
)

__all__ = [
    "Binomial",
    "ConvergenceError",
    "CustomLink",
    "Diagnosis",
    "Distribution",
    "Family",
    "Fit",
    "Gamma",
    "Gaussian",
    "InputError",
    "InverseGaussian",
    "NegativeBinomial",
    "Poisson",
    "PowerLink",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "SeparationWarning",
    "Tweedie",
    "VarianceEstimate",
    "compare",
    "diagnose",
    "estimate_variance",
    "fit",
    "glm",
    "information_scale",
    "load",
    "plot",
    "residuals",
    "unit_deviance",
]
