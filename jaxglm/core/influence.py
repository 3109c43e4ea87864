"""How much each row matters to a fit, given the basis at its optimum."""

import jax.numpy as jnp
from jax import Array

from jaxglm.core.basis import Basis
from jaxglm.core.observations import Observations
from jaxglm.families import Family


def leverage(
    block: Observations, positions: Array, family: Family, eta: Array, basis: Basis
) -> Array:
    """Return the hat matrix's diagonal, for one copy of each row."""
    values = block.prior_weights(positions) * family.information(eta) * basis.norms(block.X)
    values = jnp.where(block.total_weights(positions) > 0, values, 0)
    return jnp.where(values > 1 - 1e-10, 1, values)


def dfbeta(
    block: Observations, positions: Array, family: Family, eta: Array, basis: Basis
) -> Array:
    """Return the one-step change in the coefficients that one copy of each row accounts for."""
    h = leverage(block, positions, family, eta, basis)
    scores = jnp.where(h > 0, block.prior_weights(positions) * family.score(block.y, eta), 0)
    whitened = block.X.times(basis.unwhiten(jnp.eye(len(basis.aliased))))
    return basis.unwhiten(whitened.T).T * (scores / jnp.where(h < 1, 1 - h, jnp.nan))[:, None]
