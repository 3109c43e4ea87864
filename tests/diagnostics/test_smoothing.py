import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.nonparametric.smoothers_lowess import lowess

from jaxglm.diagnostics.smoothing import Bins


def smooth(x, y, span=2 / 3, **options):
    """Merge the bins of two unequal pieces."""
    parts = [
        {k: v[part] if np.ndim(v) else v for k, v in options.items()} | {"x": x[part], "y": y[part]}
        for part in (slice(5), slice(5, None))
    ]
    result = Bins.of(**parts[0]).merge(Bins.of(**parts[1])).smooth(span)
    return result._replace(value=result.value[0])


@pytest.mark.parametrize("span", [0.1, 2 / 3, 1])
@pytest.mark.parametrize(("n", "tolerance"), [(200, 1e-10), (40_000, 5e-4)])  # Binning moves x.
def test_the_smooth_is_lowess_without_robustness_steps(span, n, tolerance):
    rng = np.random.default_rng(0)
    x = rng.gamma(3, size=n)
    y = np.sin(x) + rng.standard_normal(n)
    result = smooth(x, y, span=span)
    assert_allclose(result.value, lowess(y, x, span, it=0, xvals=result.x), atol=tolerance)


def test_the_error_is_the_norm_of_the_weights_and_frequencies_are_repeats():
    x, copies = np.linspace(0, 1, 30) ** 2, 1 + np.arange(30) % 3
    responses = np.eye(copies.sum())
    weights = np.array([smooth(x.repeat(copies), y).value for y in responses])
    result = smooth(x, np.cos(9 * x), frequencies=copies, variances=4)
    assert_allclose(result.value, np.cos(9 * x).repeat(copies) @ weights, atol=1e-12)
    assert_allclose(result.se, 2 * np.linalg.norm(weights, axis=0))


def test_a_few_distinct_values_get_their_means():
    assert_allclose(smooth(np.repeat([0.0, 1], [9, 3]), np.arange(12.0)).value, [4, 10])
