"""Generalized linear models and their diagnostics, on JAX."""

from jaxglm import plot
from jaxglm.diagnostics import information_scale, residuals, unit_deviance
from jaxglm.errors import ConvergenceError, InputError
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
from jaxglm.model import Fit, fit

__all__ = [
    "Binomial",
    "ConvergenceError",
    "CustomLink",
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
    "Tweedie",
    "fit",
    "information_scale",
    "plot",
    "residuals",
    "unit_deviance",
]
