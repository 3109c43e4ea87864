"""The exceptions and warnings that jaxglm raises."""


class InputError(ValueError):
    """The data, family or options are invalid. The message gives the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """The input is valid, but the fitter found no optimum."""


class SeparationWarning(UserWarning):
    """Some coefficients are infinite, and the fit returned is their limit."""
