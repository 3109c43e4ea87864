"""Problems that are fitted in memory and in other ways, and the comparison of the fits."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tests.models import counts


def awkward(n=6000):
    """Counts with an aliased column, a level of zeros at the very end, and some unused rows."""
    X, y = counts(n=n)
    late = np.arange(n) >= n - 40
    weights = np.where(np.arange(n) % 13, 1 + np.arange(n) % 2, 0.0)
    return {"X": np.c_[X, X[:, 1] - X[:, 2], late], "y": y * ~late, "weights": weights}


def policies(n=3000):
    """A table whose first level, and second label, come late."""
    rng = np.random.default_rng(1)
    area = np.where(np.arange(n) > n - 300, "a", rng.choice([f"z{i}" for i in range(14)], n))
    data = pd.DataFrame({"area": area, "x": rng.uniform(0, 9, n), "years": rng.uniform(1, 2, n)})
    data["claims"] = rng.poisson(data.years * np.exp(data.x / 9))
    data.loc[5:400:7, "x"] = np.nan
    return data


def assert_same_fit(got, expected):
    assert (got.status, got.names, got.df_resid) == (
        expected.status,
        expected.names,
        expected.df_resid,
    )
    finite = np.isfinite(expected.coef)
    assert np.array_equal(got.coef[~finite], expected.coef[~finite], equal_nan=True)
    assert (np.abs(got.coef[finite] - expected.coef[finite]) < 1e-9 * expected.se[finite]).all()
    for name in ("se", "deviance", "dispersion", "null_deviance", "aic"):
        assert_allclose(getattr(got, name), getattr(expected, name), rtol=1e-9, err_msg=name)


def assert_same_diagnostics(got, expected):
    assert_allclose(got.cov("HC3"), expected.cov("HC3"), rtol=1e-7, atol=1e-14)
    pd.testing.assert_frame_equal(got.check(), expected.check(), rtol=1e-6)
