"""The frozen base class of objects that pass through JAX transformations."""

import copy
import dataclasses
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

T = TypeVar("T")
Tensor = Any  # A JAX array in compiled code, and a NumPy array once it has been fetched.


def static() -> Any:
    """Declare a small, hashable field that is part of a compiled program's identity."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class PyTree:
    """A frozen dataclass whose fields are leaves unless declared `static`.

    `jax.tree_util.register_dataclass` would not do: its tree definitions compare equal across
    classes with the same fields, so `jit` could run one variance function's code for another.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(
            cls, frozen=True, eq=False, repr=False, init="__init__" not in vars(cls)
        )
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        statics = [field.name for field in fields if field.metadata.get("static")]
        leaves = [field.name for field in fields if field.name not in statics]

        def flatten(tree: PyTree) -> tuple[list[Any], tuple[Any, ...]]:
            values = vars(tree)
            return [values[name] for name in leaves], tuple([values[name] for name in statics])

        def unflatten(static_values: tuple[Any, ...], leaf_values: Any) -> PyTree:
            tree = object.__new__(cls)
            vars(tree).update(zip(leaves + statics, (*leaf_values, *static_values), strict=True))
            return tree

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, without validating them."""
        tree = copy.copy(self)
        vars(tree).update(changes)
        return tree


def select(condition: jax.typing.ArrayLike, if_true: T, if_false: T) -> T:
    """Choose between two pytrees of the same structure, leaf by leaf."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
