"""`fit_batches`: from a source of batches to a `Fit`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from jaxglm.data.batches import ArrayBatches, Reader
from jaxglm.data.dataset import Dataset
from jaxglm.data.layout import is_accelerator
from jaxglm.data.site import Site
from jaxglm.data.stream import Stream, changed
from jaxglm.errors import InputError
from jaxglm.families import Family
from jaxglm.model.request import Request, caller_names
from jaxglm.model.result import Fit
from jaxglm.model.schema import Schema, find_intercept


def fit_batches(
    source: Callable[[], Iterable[Any]],
    family: str | Family,
    *,
    formula: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    method: str = "ml",
    start: ArrayLike | None = None,
    max_iter: int = 100,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
    device: Any = None,
    mesh: Any = None,
) -> Fit:
    """Fit data that need not fit in memory, in a few passes. See `fit` and `glm`.

    The result keeps `source`, and calls it again for whatever needs the rows.

    Parameters
    ----------
    source
        A function that returns a fresh iterator of batches, which may be of any size. Each is a
        mapping with ``X``, ``y`` and any of ``weights``, ``frequencies``, ``offset`` and
        ``exposure``; or, with `formula`, a table.
    formula
        Levels are learned from all the batches. A transform that would learn from the data, such as
        a spline's knots, must be given its values.
    weights, frequencies, offset, exposure
        With `formula`, the name of a column.

    Raises
    ------
    InputError
        Also if a pass does not give the rows of the first, in the same order.

    Examples
    --------
    >>> import jaxglm as jg
    >>> batches = [{"X": [[1, 0], [1, 0]], "y": [1, 3]}, {"X": [[1, 1], [1, 1]], "y": [5, 7]}]
    >>> jg.fit_batches(lambda: batches, "poisson").predict([[1, 1]]).round(9)
    array([6.])
    """
    given = {"weights": weights, "frequencies": frequencies, "offset": offset, "exposure": exposure}
    request = Request.of(family, method, start, max_iter, progress, Site.of(device, mesh))
    if formula is not None:
        context = caller_names() if context is None else context
        return fit_tables(source, formula, given, context, request)
    if named := [role for role, name in given.items() if name is not None]:
        raise InputError(
            f"{named[0]}= names a column, for formula=. With arrays, put it in each batch."
        )
    parse = ArrayBatches(request.family)
    with request.site.active():
        rows = _stream(Reader(source, parse), request)
        roles = {role: True for role in parse.first["keys"] if role in given}
        schema = Schema.of_arrays(parse.first["names"], rows.columns, find_intercept(rows), roles)
        return request.fit(rows, schema)


def fit_tables(source: Any, formula: str, given: Any, context: Any, request: Request) -> Fit:
    from jaxglm.formulas.streaming import TableBatches

    parse = request.site.checked(lambda: TableBatches(formula, request.family, given, context))
    parse.learn(source, request.site.gather)
    with request.site.active():
        rows = _stream(reader := Reader(source, parse), request)
        if rows.size != parse.count:
            raise changed()
        dropped = sum(rows.everywhere(reader.extent)) - rows.size
        schema = Schema.of_formula(formula, parse.encoder, given, parse.success, dropped)
        return request.fit(rows, schema, stacklevel=4)


def _stream(reader: Reader, request: Request) -> Dataset:
    site = request.site
    mesh = site.devices() if site.mesh or is_accelerator(site.device) else None
    return request.joined(site.checked(lambda: Stream(reader, mesh)), reader.extent)
