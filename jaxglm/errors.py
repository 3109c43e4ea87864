"""The exceptions and warnings that jaxglm raises."""


class InputError(ValueError):
    """The data, family or options are invalid. The message gives the cause and the remedy."""


class BadValue(InputError):
    """An `InputError` in parts, so that a caller can restate it in its own names and rows."""

    def __str__(self) -> str:
        return "{}, but {} is {} in row {}{}".format(*self.args)

    def restated(
        self, name: str | None = None, row: int | None = None, place: str = ""
    ) -> "BadValue":
        rule, own_name, value, own_row, rest = self.args
        return BadValue(
            rule, name or own_name, value, own_row if row is None else row, place + rest
        )


class ConvergenceError(RuntimeError):
    """The input is valid, but the fitter found no optimum."""


class SeparationWarning(UserWarning):
    """Some coefficients are infinite, and the fit returned is their limit."""


class Infeasible(ConvergenceError):
    """No coefficients were found that keep every mean in its range."""


class NoAnswer(InputError):
    """The request is sound, but this model cannot meet it. In a batch, its result is NaN."""


class BatchWarning(UserWarning):
    """Some models of a batch have no ordinary fit. Their `status` says why."""
