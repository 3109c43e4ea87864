"""Generalized linear models and their diagnostics, on JAX."""

from jaxglm.errors import ConvergenceError, InputError
from jaxglm.families import *
from jaxglm.model import *
