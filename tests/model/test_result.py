import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.models import counts, mostly_slow

CASES = json.loads((Path(__file__).parents[1] / "reference" / "fits.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']}-{case['link']}")
def test_fits_agree_with_r(case):
    family = getattr(jg, case["family"])(**dict(case["parameters"]), link=case["link"])
    model = jg.fit(case["X"], case["y"], family, weights=case["weights"], offset=case["offset"])
    for name in ("coef", "se", "dispersion", "deviance", "null_deviance", "df_resid", "df_null"):
        assert_allclose(getattr(model, name), np.array(case[name], float), rtol=1e-8, err_msg=name)
    assert_allclose(model.p_value[~model.aliased], case["p_value"], rtol=1e-6)
    for kind, expected in case["residuals"].items():
        assert_allclose(model.residuals(kind), expected, rtol=1e-7, atol=1e-7)
    measures = {
        "leverage": model.leverage(),
        "cooks_distance": model.cooks_distance(),
        "deviance": model.residuals(standardized=True),
        "pearson": model.residuals("pearson", standardized=True),
        "studentized": model.residuals("studentized"),
    }
    for name, expected in case["influence"].items():
        assert_allclose(measures[name], expected, rtol=1e-7, atol=1e-7, err_msg=name)


def assert_same_fit(a, b):
    for name in (
        "coef",
        "se",
        "p_value",
        "dispersion",
        "deviance",
        "null_deviance",
        "df_resid",
        "df_null",
        "theta",
        "theta_se",
        "power",
        "loglik",
        "aic",
        "bic",
    ):
        first, second = (np.array(getattr(model, name), float) for model in (a, b))
        # The power comes from a search on values of the likelihood, which has half the digits.
        assert_allclose(first, second, rtol=1e-5 if a.power else 1e-9, err_msg=name)


ESTIMATORS = [
    ("quasi_poisson", "ml"),
    ("poisson", "ml"),
    ("poisson", "firth"),
    ("negative_binomial", "ml"),
    ("tweedie", "ml"),
]


def overdispersed(family):
    X, y = counts()
    return X, y * (1 + np.sin(np.arange(60)) ** 2 if family == "tweedie" else 1 + np.arange(60) % 5)


@pytest.mark.parametrize(("family", "method"), ESTIMATORS)
def test_frequencies_are_repeated_rows(family, method):
    X, y = overdispersed(family)
    k, rest = np.arange(60) % 4, {"weights": 1 + np.arange(60) % 3, "offset": X[:, 1] ** 2 / 4}
    model = jg.fit(X, y, family, method=method, frequencies=k, **rest)
    rest = {name: values.repeat(k) for name, values in rest.items()}
    repeated = jg.fit(X.repeat(k, 0), y.repeat(k), family, method=method, **rest)
    assert_same_fit(model, repeated)
    assert_allclose(model.residuals().repeat(k), repeated.residuals(), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("family", "method"), mostly_slow(ESTIMATORS, 0))
def test_a_row_of_zero_weight_is_absent_however_wild(family, method):
    X, y = overdispersed(family)
    X[0], y[0] = [7, 1e4, -1e4], -5
    model = jg.fit(X, y, family, method=method, weights=np.arange(60) > 0)
    assert_same_fit(model, jg.fit(X[1:], y[1:], family, method=method))
    assert model.residuals()[0] == model.residuals("pearson")[0] == 0
    assert_allclose(model.linear_predictor, X @ model.coef)


def test_there_is_no_likelihood_for_a_quasi_family_or_a_fraction_of_a_count():
    X, y = counts()
    for model in (jg.fit(X, y, "quasi_poisson"), jg.fit(X, y + 0.5, "poisson")):
        assert model.loglik is model.aic is model.bic is None
        assert "a quasi-likelihood fit" in model.summary()
    with pytest.raises(jg.InputError, match="no distribution"):
        jg.fit(X, y, "quasi_poisson").simulate()


def test_simulated_responses_have_the_fitted_mean_and_variance():
    X, y = counts()
    weights = np.arange(60) % 3
    model = jg.fit(X, y + 0.5, jg.Gamma(link="log"), weights=weights)
    draws, used = model.simulate(2000, seed=1), weights > 0
    assert np.isnan(draws[:, ~used]).all()
    scaled = (draws / model.fitted - 1)[:, used] * np.sqrt(weights[used] / model.ml_dispersion)
    assert_allclose([scaled.mean(), scaled.var()], [0, 1], atol=0.02)  # About four errors.
    assert np.array_equal(draws, model.simulate(2000, seed=1), equal_nan=True)


def test_the_null_model_keeps_the_offset():
    X, y = counts()
    exposure = np.linspace(0.1, 3, 60)
    for columns, mu in [(X, exposure * y.sum() / exposure.sum()), (X[:, 1:], exposure)]:
        model = jg.fit(columns, y, "poisson", exposure=exposure)
        assert_allclose(model.null_deviance, jg.unit_deviance("poisson", y, mu).sum(), rtol=1e-12)


def test_only_a_column_constant_on_every_row_is_an_intercept():
    X, y = counts(n=1000)
    assert jg.fit(X[:, ::-1] * 3, y, "poisson").names == ("x0", "x1", "Intercept")
    X[501, 0] = 1.01
    assert jg.fit(X, y, "poisson").df_null == 1000


@pytest.mark.parametrize("n", [60, 100_000])
def test_a_small_fit_keeps_its_own_data(n):
    X, y = counts(n=n)
    expected, model = jg.fit(X, y, "poisson").residuals(), jg.fit(X, y, "poisson")
    X[:], y[:] = 0, 0
    assert np.array_equal(model.residuals(), expected)


def test_a_large_fit_notices_the_least_change_to_its_data():
    X, y = counts(n=200_000)
    model, i, j = jg.fit(X, y, "poisson"), np.argmin(y), np.argmax(y)
    expected = jg.fit(X, y, "poisson").residuals()
    for name, array, index, new in [
        ("X", X, (99_999, 2), np.nextafter(X[99_999, 2], 9)),
        ("X", X, [5, 517], X[[517, 5]]),
        ("X", X, ([70, 71], [1, 1]), -X[70:72, 1]),
        ("y", y, [i, j], y[[j, i]]),
    ]:
        old = array[index]
        array[index] = new
        for use in (model.residuals, model.leverage, model.dfbetas, model.check):
            with pytest.raises(jg.InputError, match=f"{name} has been overwritten"):
                use()
        array[index] = old
    assert np.array_equal(model.residuals(), expected)
    X[:] = 0
    assert "Null deviance" in model.summary()
    y[:] = 0
    assert np.array_equal(model.residuals(), expected)


def test_the_summary_shows_each_coefficient_and_the_measures_of_fit():
    model = jg.fit([[1, 0, 0], [1, 0, 0], [1, 1, 2], [1, 1, 2]], [1, 3, 5, 7], "poisson")
    lines = [" ".join(line.split()) for line in repr(model.summary()).splitlines()]
    assert lines[0] == "Poisson family, log link"
    assert f"x1 {np.log(3):.4f} {np.sqrt(1 / 4 + 1 / 12):.4f} 1.90 0.0571" in lines
    assert "x2 aliased" in lines
    assert model.table().loc["x1", "coef"] == model.coef[1]


def test_fitting_leaves_jax_in_single_precision():
    assert jg.fit(*counts(), "poisson").coef.dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_importing_loads_no_plots_or_frames():
    code = "import sys, jaxglm; sys.exit(bool({'matplotlib', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
