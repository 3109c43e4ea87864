import numpy as np
import pytest

import jaxglm as jg
from tests.models import counts, design

POWER = jg.Quasi(lambda mu, k: mu**k, params=(1.0,))


@pytest.mark.parametrize(
    ("family", "truth", "draw"),
    [
        (POWER, 2, lambda rng, mu: mu * rng.lognormal(-0.08, 0.4, len(mu))),
        (POWER, 1.5, lambda rng, mu: rng.gamma(rng.poisson(mu**0.5), mu**0.5)),
        (
            jg.Quasi(lambda mu, a: mu + a * mu**2, params=(1.0,)),
            0.25,
            lambda rng, mu: rng.poisson(rng.gamma(4, mu / 4)),
        ),
    ],
)
def test_estimates_are_centred_on_the_truth_with_honest_errors(family, truth, draw):
    rng = np.random.default_rng(0)
    X = design(rng, 2000)
    results = [jg.estimate_variance(X, draw(rng, np.exp(1 + X[:, 1])), family) for _ in range(60)]
    z = np.array([(result.params[0] - truth) / result.se[0] for result in results])
    assert abs(z.mean()) < 0.45  # Three and a half standard errors, as below.
    assert 0.7 < z.std() < 1.35
    assert results[0].family.parameters["params"] == tuple(results[0].params)


def test_a_parameter_that_only_scales_the_variance_is_refused():
    with pytest.raises(jg.InputError, match="only scales V"):
        jg.estimate_variance(*counts(), jg.Quasi(lambda mu, k: k * mu, params=(2.0,)))
