"""A logarithmic barrier, for optima that put a mean on the edge of its range."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxglm.pytree import select

_PATIENCE = 8  # Signs of an edge, before the barrier is raised.
_STAGES, _SHRINK = 7, 100


class Barrier(NamedTuple):
    """The term ``strength * sum(log(d / (d + a)))`` in the objective. Most fits never raise it.

    d and a are the distances of eta and of the anchor from an edge. Plain log(d) would grow without
    bound, and so outweigh a likelihood with a heavy tail.

    Attributes
    ----------
    stake
        A typical row's misfit at the start, which gives the first strength its units.
    stiffness
        The strength used for the curvature. It lags by one step, which makes that step land on the
        new optimum instead of overshooting the edge.
    crowding
        About the sum of 1 / d ** 2 at the last stage's optimum. It grows from stage to stage
        only if the barrier is all that keeps a mean from the edge.
    holds
        Whether the last stage has been reached, and a mean is on the edge.
    """

    stake: Array
    strength: Array
    stiffness: Array
    crowding: Array
    collisions: Array
    stage: Array
    holds: Array

    @classmethod
    def down(cls) -> "Barrier":
        zero, count = jnp.zeros(()), jnp.zeros((), int)
        return cls(zero, zero, zero, zero, count, count, jnp.zeros((), bool))

    @property
    def shrinking(self) -> Array:
        return (self.strength > 0) & ~self.holds

    def collide(self) -> "Barrier":
        """Count a step that left the range, or a point where the objective is not concave."""
        strength = self.stake / _SHRINK
        raised = self._replace(strength=strength, stiffness=strength)
        return select(self.collisions == _PATIENCE, raised, self)._replace(
            collisions=self.collisions + 1
        )

    def follow(self, decrement: Array, noise: Array, crowding: Array) -> tuple["Barrier", Array]:
        """Move to the next stage if this one's optimum is reached, and say whether it was."""
        reached = self.shrinking & (decrement <= jnp.maximum(self.strength / 100, noise))
        # One more stage would bring a mean within rounding of the edge.
        last = (self.stage == _STAGES) | ((self.stage > 0) & (noise > 1e-6 * self.strength))
        holds = last & (crowding > 10 * self.crowding)
        strength = jnp.where(last, self.strength * holds, self.strength / _SHRINK)
        stiffness = jnp.where(last, strength, self.strength)
        moved = self._replace(
            strength=strength,
            stiffness=stiffness,
            crowding=crowding,
            stage=self.stage + 1,
            holds=holds,
        )
        return select(reached, moved, self._replace(stiffness=self.strength)), reached
