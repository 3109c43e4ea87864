"""Variance functions, links and the families made from them. Pure JAX."""

from jaxglm.families.catalog import (
    Binomial,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
    Quasi,
    QuasiBinomial,
    QuasiPoisson,
    Tweedie,
)
from jaxglm.families.family import Family
from jaxglm.families.links import CustomLink, PowerLink

__all__ = [
    "Binomial",
    "CustomLink",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "NegativeBinomial",
    "Poisson",
    "PowerLink",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "Tweedie",
]
