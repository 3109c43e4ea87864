"""Saved models: one .npz file of arrays and a JSON header, from which no code is run."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxglm import families
from jaxglm.core.basis import Basis
from jaxglm.core.span import Span
from jaxglm.core.state import Solution
from jaxglm.core.theta import Theta
from jaxglm.diagnostics.pointwise import link_scale, variance_function
from jaxglm.distributions.likelihood import Likelihood
from jaxglm.errors import InputError
from jaxglm.families import CustomLink, Family, PowerLink, Quasi
from jaxglm.families.domain import Domain
from jaxglm.model.cone import Cone
from jaxglm.model.estimators import Settings
from jaxglm.model.schema import Schema
from jaxglm.model.separation import Separation

if TYPE_CHECKING:
    from jaxglm.model.result import Fit

VERSION = 1
_DAMAGE = EOFError, LookupError, OSError, TypeError, ValueError, zipfile.BadZipFile, zlib.error


def _records() -> dict[str, Any]:
    """The named tuples that a file may hold. Their names and fields are part of the format."""
    from jaxglm.formulas.assembly import Block
    from jaxglm.formulas.encoder import Encoder
    from jaxglm.formulas.expression import Expression
    from jaxglm.formulas.operand import Coding

    solved = (Basis, Cone, Likelihood, Separation, Settings, Solution, Span, Theta)
    return {kind.__name__: kind for kind in (*solved, Block, Coding, Encoder, Expression, Schema)}


def write(fit: "Fit", path: str | os.PathLike[str], contents: dict[str, Any]) -> None:
    schema, arrays = fit.schema, dict[str, Any]()
    if schema.encoder:
        schema = schema._replace(encoder=schema.encoder.without_code())
    contents = contents | {"schema": schema, "family": _describe(fit.family)}
    header = {
        "format": "jaxglm",
        "version": VERSION,
        "contents": _encode(contents, arrays, _records()),
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    target = Path(path)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as file:
            np.savez_compressed(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(
    path: str | os.PathLike[str], variance: Any, link: Any, context: Mapping[str, Any]
) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["version"] > VERSION:
                    raise InputError(
                        f"{path} has format version {header['version']}, and this jaxglm reads up "
                        f"to {VERSION}. Upgrade jaxglm."
                    )
                contents = _decode(header["contents"], arrays, _records())
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{path} is not a saved jaxglm model, or is truncated or damaged. Copy or save it "
                "again."
            ) from error
    schema = contents["schema"]
    if schema.encoder:
        contents["schema"] = schema._replace(encoder=schema.encoder.with_code(context))
    return contents | {"family": _rebuild(contents["family"], variance, link)}


def _encode(value: Any, arrays: dict[str, Any], records: dict[str, Any]) -> Any:
    if type(value) in records.values():
        return {
            type(value).__name__: {
                k: _encode(v, arrays, records) for k, v in value._asdict().items()
            }
        }
    if isinstance(value, Mapping):
        return {"dict": [_encode(pair, arrays, records) for pair in value.items()]}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays, records) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if (array := np.asarray(value)).dtype.hasobject:
        raise InputError(
            f"The model holds a {type(value).__name__}, which cannot be saved without pickle."
        )
    arrays[name := str(len(arrays))] = array
    return {"array": name}


def _decode(value: Any, arrays: Any, records: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, records) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in records:
        return records[kind](**{k: _decode(v, arrays, records) for k, v in content.items()})
    return arrays[content] if kind == "array" else dict(_decode(content, arrays, records))


def _describe(family: Family) -> dict[str, Any]:
    with jax.enable_x64(True):
        mu = np.asarray(Domain(*family.means).chart(np.linspace(-6, 6, 49)).value)
    link = family.link.power if isinstance(family.link, PowerLink) else family.link.name
    samples = {"mu": mu, "variance": variance_function(family, mu), "link": link_scale(family, mu)}
    return {
        "name": type(family).__name__,
        "parameters": family.parameters,
        "link": link,
        "samples": samples,
    }


def _rebuild(
    stored: dict[str, Any], variance: Callable[..., Any] | Quasi | None, link: Any
) -> Family:
    kind = {family.__name__: family for family in Family.__subclasses__()}[stored["name"]]
    arguments: dict[str, Any] = stored["parameters"] | {"link": stored["link"]}
    if kind is families.Quasi:
        if variance is None:
            raise InputError(
                "The model has its own variance function. Pass that again, as variance=."
            )
        arguments["variance"] = (
            variance.variance.function if isinstance(variance, Quasi) else variance
        )
    if stored["link"] == "custom":
        if not isinstance(link, CustomLink):
            raise InputError("The model has its own link. Pass that CustomLink again, as link=.")
        arguments["link"] = link
    elif isinstance(stored["link"], float):
        arguments["link"] = PowerLink(stored["link"])
    family, samples = kind(**arguments), stored["samples"]
    for name, function in [("variance", variance_function), ("link", link_scale)]:
        values = function(family, samples["mu"])
        close = np.isclose(values, samples[name], 1e-10, 1e-14 * (name == "link"), equal_nan=True)
        if (wrong := np.flatnonzero(~close)).size:
            raise InputError(
                f"The {name} function passed is not the one that was fitted: at mu = "
                f"{samples['mu'][wrong[0]]:g} it is {values[wrong[0]]:.12g}, and was "
                f"{samples[name][wrong[0]]:.12g}."
            )
    return family
