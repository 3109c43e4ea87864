"""What can be computed from a family and rows with their means, however those were fitted."""

from jaxglm.diagnostics.distribution import Distribution
from jaxglm.diagnostics.pointwise import information_scale, residuals, unit_deviance

__all__ = ["Distribution", "information_scale", "residuals", "unit_deviance"]
