"""A fit as a JAX function, differentiated through its score equation."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxglm.core import kinds, solver
from jaxglm.core.arguments import as_rows, floats, result_type
from jaxglm.core.basis import ACCURATE, MAX_ROUNDS, Basis
from jaxglm.core.design import Dense
from jaxglm.core.observations import Observations
from jaxglm.core.rowwise import elementwise
from jaxglm.core.state import Options, Status
from jaxglm.core.sweep import Slab
from jaxglm.families import Family
from jaxglm.families.catalog import as_known_family
from jaxglm.precision import exact_products
from jaxglm.programs import recent


class Result(NamedTuple):
    """What `fit` returns. Unless `status` is 0 or 1, the rest is NaN.

    Attributes
    ----------
    status
        A `Status`: 0 if converged, and 1 if a mean is on the edge of its range. Separated data
        give 3 or more; `jaxglm.fit` finds their limit. Invalid values give 6.
    """

    coef: Array
    se: Array
    dispersion: Array
    deviance: Array
    status: Array


def fit(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Family,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    max_iter: int = 100,
    dtype: Any = None,
) -> Result:
    """Fit a model with the solver of `jaxglm.fit`, under any of `jit`, `vmap` and `grad`.

    Derivatives in X, y, the weights, the offset and the family's parameters are exact, from the
    observed information. They are NaN unless the status is 0.

    Examples
    --------
    >>> import jax
    >>> import jax.numpy as jnp
    >>> from jaxglm import core
    >>> with jax.enable_x64(True):
    ...     log_mean = lambda y: core.fit(jnp.ones((2, 1)), y, "poisson").coef[0]
    ...     print(jax.grad(log_mean)(jnp.array([1.0, 3.0])).round(9))
    [0.25 0.25]
    """
    dtype, family = result_type(dtype, X, y, weights, offset), floats(as_known_family(family))
    X, (y, weights, offset) = as_rows(X, y=y, weights=weights, offset=offset)
    data = Observations(X, y, weights, offset=offset)
    *numbers, status = _fits(_key(family, X))(family, data, max_iter)
    return Result._make([*(values.astype(dtype) for values in numbers), status])


def leverage(
    family: str | Family,
    X: ArrayLike,
    mu: ArrayLike,
    *,
    weights: ArrayLike = 1.0,
    dtype: Any = None,
) -> Array:
    """Return the diagonal of the hat matrix at the means `mu`. Aliased columns add nothing."""
    dtype, family = result_type(dtype, X, mu, weights), floats(as_known_family(family))
    X, (mu, weights) = as_rows(X, mu=mu, weights=weights)
    return _leverages(_key(family, X))(family, X, mu, weights).astype(dtype)


@exact_products
def _fit(family: Family, data: Observations, max_iter: Array) -> Result:
    width = data.X.shape[1]
    options = Options(jnp.full(width, jnp.nan), max_iter, False, excluded=jnp.zeros(width, bool))
    fixed_family, fixed = lax.stop_gradient((family, data))
    solution = solver.solve_slab(Slab.of(fixed), fixed_family, options)
    basis, (X, y) = solution.basis, data[:2]
    weights = jnp.ones_like(y) if data.weights is None else data.weights
    status = jnp.where(weights.any(), solution.status, Status.INVALID)

    def eta_at(step: Array) -> Array:
        return X @ (solution.coef + basis.unwhiten(step)) + data.offsets()

    def score(step: Array) -> Array:
        whitened = basis.whiten(_score(family, y, eta_at(step), weights) @ X)
        return jnp.where(basis.aliased, step, whitened)

    @exact_products
    def solve_linear(operator: Any, target: Array) -> Array:
        inverse = jnp.linalg.inv(jax.jacfwd(operator)(target))
        return jnp.where(status == Status.CONVERGED, inverse, jnp.nan) @ target

    # In the solver's basis the root is at zero, and its equation is well conditioned. JAX 0.10
    # needs that zero to be batched whenever the solution is.
    step = lax.custom_root(score, 0 * solution.coef, lambda _, root: root, solve_linear)
    eta, kept = eta_at(step), basis.kept
    df_resid = (weights > 0).sum() - (~basis.aliased).sum()
    pearson = (_pearson(family, y, eta, weights) ** 2).sum()
    per_df = pearson / jnp.where(df_resid, df_resid, jnp.nan)
    dispersion = jnp.ones(()) if family.fixed_dispersion else per_df
    inverse = _inverse(X @ kept, _information(family, eta, weights), basis)
    variances = jnp.where(basis.aliased, 1, dispersion * (kept @ inverse * kept).sum(axis=1))
    found = status <= Status.BOUNDARY
    return Result(
        coef=jnp.where(found & ~basis.aliased, solution.coef + basis.unwhiten(step), jnp.nan),
        se=jnp.where(found & ~basis.aliased, jnp.sqrt(variances), jnp.nan),
        dispersion=jnp.where(found, dispersion, jnp.nan),
        deviance=jnp.where(found, (_deviance(family, y, eta, weights) ** 2).sum(), jnp.nan),
        status=status,
    )


@exact_products
def _leverage(family: Family, X: Array, mu: Array, weights: Array) -> Array:
    information = _information(family, family.link(mu), weights)
    design, fixed = Dense(lax.stop_gradient(X)), lax.stop_gradient(information)

    def refine(carry: tuple[Basis, Array, Array]) -> tuple[Basis, Array, Array]:
        basis, _, rounds = carry
        return *basis.refine(*basis.measure(design, fixed), jnp.ones((), bool)), rounds + 1

    start = Basis.identity(jnp.zeros(X.shape[1], bool)), jnp.full((), jnp.inf), jnp.zeros((), int)
    basis = lax.while_loop(lambda c: ~(c[1] < ACCURATE) & (c[2] < MAX_ROUNDS), refine, start)[0]
    whitened = X @ basis.kept
    return information * (whitened @ _inverse(whitened, information, basis) * whitened).sum(axis=1)


_fits, _leverages = recent(_fit, 24), recent(_leverage, 24)


def _key(family: Family, X: Array) -> Hashable:
    return jax.tree.structure(family), X.shape


def _inverse(whitened: Array, information: Array, basis: Basis) -> Array:
    """Invert the information in the basis. It is nearly the identity, but has a derivative."""
    return jnp.linalg.inv(Dense(whitened).gram(information) + jnp.diag(basis.aliased * 1.0))


@elementwise
def _score(family: Family, y: Array, eta: Array, weights: Array) -> Array:
    return _weigh(weights, family.score(y, eta))


@elementwise
def _information(family: Family, eta: Array, weights: Array) -> Array:
    return _weigh(weights, family.information(eta))


@elementwise
def _pearson(family: Family, y: Array, eta: Array, weights: Array) -> Array:
    return kinds.pearson(family, y, family.mean(eta), weights)


@elementwise
def _deviance(family: Family, y: Array, eta: Array, weights: Array) -> Array:
    return kinds.deviance(family, y, family.mean(eta), weights)


def _weigh(weights: Array, values: Array) -> Array:
    """A row of no weight may be out of range. If it is not, it has a derivative in its weight."""
    return weights * jnp.where((weights > 0) | jnp.isfinite(values), values, 0)
