"""The frozen base class of objects that pass through JAX transformations."""

import copy
import dataclasses
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

T = TypeVar("T")
Tensor = Any  # A JAX array in compiled code, and a NumPy array once it has been fetched.


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a small, hashable field that is part of a compiled program's identity."""
    return dataclasses.field(default=default, metadata={"static": True})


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


def first_true(conditions: list[Any], choices: list[Any], default: Any) -> jax.Array:
    """Do as `jnp.select`, whose search would be compiled apart from the code around it."""
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        default = jnp.where(condition, choice, default)
    return default


@jax.custom_batching.custom_vmap
def share(flag: jax.Array) -> jax.Array:
    """Return the flag as a number, or under `vmap` the share of the batch for which it is set."""
    return flag.astype(jnp.float32)


@share.def_vmap
def _share_of_batch(size: int, batched: list[bool], flags: jax.Array) -> tuple[jax.Array, bool]:
    return share(flags.astype(jnp.float32).mean()), False


def anywhere(flag: jax.Array) -> jax.Array:
    """Return the flag, or under `vmap` whether it is set for any member of the batch.

    `lax.cond` on a batched flag runs both branches. On this one it still skips a rare branch, which
    must then give right results for the members that did not ask for it.
    """
    return share(flag) > 0
