"""The comparison of every result of a batch with that of a single fit."""

import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import jaxglm as jg

NUMBERS = (
    *("coef", "se", "statistic", "p_value", "aliased", "separated", "dispersion", "theta"),
    *("theta_se", "power", "deviance", "null_deviance", "df_resid", "df_null", "loglik", "aic"),
    *("bic", "rank", "n_obs", "rows", "fitted", "linear_predictor"),
)


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jg.SeparationWarning)
        warnings.simplefilter("ignore", jg.BatchWarning)
        return function(*arguments, **options)


def calls(new, clusters, **given):
    kinds = ("deviance", "pearson", "response", "working", "anscombe", "studentized")
    return {
        **{name: lambda fit, name=name: getattr(fit, name) for name in NUMBERS},
        **{kind: lambda fit, kind=kind: fit.residuals(kind) for kind in kinds},
        **{kind: lambda fit, kind=kind: fit.cov(kind) for kind in ("model", "HC1", "HC3")},
        "standardized": lambda fit: fit.residuals("response", standardized=True),
        "clustered": lambda fit: fit.cov("HC1", cluster=clusters),
        "leverage": lambda fit: fit.leverage(),
        "cooks_distance": lambda fit: fit.cooks_distance(),
        "dfbetas": lambda fit: fit.dfbetas(),
        "partial_residuals": lambda fit: fit.partial_residuals(fit.names[-1]),
        "confint": lambda fit: fit.confint(0.9),
        "wald_test": lambda fit: np.transpose(fit.wald_test()),
        "predict": lambda fit: fit.predict(new, **given),
        "predict_interval": lambda fit: fit.predict_interval(new, **given),
        "table": lambda fit: fit.table(cov="HC0"),
        "check": lambda fit: fit.check(),
        "drop1": lambda fit: fit.drop1(),
        "anova": lambda fit: fit.anova("F"),
    }


def assert_same(got, expected, name):
    """Fits agree to 1e-8 standard errors, and a check's small differences magnify that."""
    if expected is None:
        assert got is None or np.isnan(got), name
    elif isinstance(expected, pd.DataFrame):
        frames = got[expected.columns], expected
        options = {"check_dtype": False, "check_names": False, "check_index_type": False}
        pd.testing.assert_frame_equal(*frames, rtol=1e-5, atol=1e-6, obj=name, **options)
    else:
        assert_allclose(got, expected, rtol=1e-6, atol=1e-7, err_msg=name)


def assert_batch_is_loop(fits, single, functions):
    """`single` takes a position, and fits that model alone."""
    results = {name: function(fits) for name, function in functions.items()}
    for i, status in enumerate(fits.status):
        try:
            alone = quietly(single, i)
        except (jg.InputError, jg.ConvergenceError) as error:
            alone = error
        if isinstance(alone, Exception):
            assert status == ("invalid" if isinstance(alone, ValueError) else "not_converged")
            assert np.isnan(fits.coef[i]).all()
            assert np.isnan(fits.fitted[i]).all()
            continue
        assert status == alone.status == fits[i].status
        assert np.array_equal(fits[i].coef, fits.coef[i], equal_nan=True)
        assert_same(fits[i].fitted, alone.fitted, "a member's means")
        for name, function in functions.items():
            got = results[name]
            if isinstance(got, pd.DataFrame):
                got = got[got.index.get_level_values(0) == fits.labels[i]].droplevel(0)
            elif got is not None:
                got = got[i]
            try:
                expected = function(alone)
            except jg.InputError:  # There is no answer.
                assert len(got) == 0 or np.isnan(got).any(), name
            else:
                assert_same(got, expected, f"{name} of model {i}")
        if alone.has_distribution:
            assert_same(
                fits.residuals("quantile")[i], alone.residuals("quantile", seed=i), "quantile"
            )
