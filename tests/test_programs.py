import jax.numpy as jnp

from jaxglm.programs import recent


def test_only_recent_programs_are_kept(compilations):
    programs, x, counts = recent(jnp.sin, 2), jnp.ones(3), []
    for key in "abacab":
        compilations.clear()
        programs(key)(x)
        counts.append(len(compilations))
    assert counts == [1, 1, 0, 1, 0, 1]
