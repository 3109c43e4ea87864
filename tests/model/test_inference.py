import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxglm as jg
from tests.models import counts

(R,) = json.loads((Path(__file__).parents[1] / "reference" / "inference.json").read_text())
DATA = pd.DataFrame(R["data"])


def epilepsy(
    family="poisson", terms="lbase + trt + lage + visit + lbase:trt", data=DATA, **options
):
    return jg.glm(f"y ~ {terms}", data, family, **options)


def test_sandwich_errors_agree_with_r():
    model = epilepsy()
    for kind, expected in R["se"].items():
        assert_allclose(model.table(cov=kind).se, expected, rtol=1e-7)
    assert_allclose(model.table(cluster="subject").se, R["one_way"], rtol=1e-7)
    assert_allclose(model.table(cov="HC1", cluster=DATA.subject).se, R["one_way_hc1"], rtol=1e-7)
    assert_allclose(model.cov(cluster=["subject", "visit"]), R["two_way"], rtol=1e-6)


def test_a_cluster_for_each_of_many_rows_is_hc0():
    model, n = jg.fit(*counts(n=150_000, p=60), "poisson"), 150_000
    assert_allclose(model.cov(cluster=np.arange(n)) * (n - 1) / n, model.cov("HC0"), atol=1e-16)


def test_frequencies_are_repeated_rows_in_every_inference():
    copies = np.arange(len(DATA)) % 3
    weighted = epilepsy("quasi_poisson", frequencies=copies)
    repeated = epilepsy("quasi_poisson", data=DATA.loc[DATA.index.repeat(copies)])
    for measure in (
        lambda model: model.cov("HC3"),
        lambda model: model.cov("HC1", cluster=["subject", "visit"]),
        lambda model: model.drop1("score"),
        lambda model: model.confint(method="profile", names="lage"),
    ):
        assert_allclose(measure(weighted), measure(repeated), rtol=1e-7)


def test_tests_of_terms_agree_with_r():
    assert_allclose(epilepsy("quasi_poisson").anova().p_value, R["anova"], rtol=1e-6)
    assert_allclose(epilepsy().anova("F").p_value, R["anova"], rtol=1e-6)
    assert_allclose(epilepsy().anova("score").statistic, R["score"], rtol=1e-6)
    table = epilepsy().drop1()
    assert list(table.index) == ["lage", "visit", "lbase:trt"]
    assert_allclose(table.p_value, R["drop1"], rtol=1e-6)


def test_theta_is_estimated_again_in_tests_and_profiles():
    model, smaller = (
        epilepsy("negative_binomial"),
        epilepsy("negative_binomial", "lbase * trt + lage"),
    )
    assert_allclose(model.drop1().deviance["visit"], R["theta"], rtol=1e-7)
    assert_allclose(jg.compare(smaller, model).change.iloc[1], R["theta"], rtol=1e-7)
    limit = model.confint(method="profile", names="lage")[0, 1]
    held = epilepsy("negative_binomial", "lbase * trt + visit", offset=limit * DATA.lage)
    assert_allclose(2 * (model.loglik - held.loglik), stats.chi2.ppf(0.95, 1), rtol=1e-7)


def test_intervals_agree_with_r():
    assert_allclose(epilepsy().confint(method="profile"), R["profile"], atol=1e-7)
    model = epilepsy("gaussian", "lbase + trt", weights=np.tile([1, 2], 118))
    table = model.predict_interval(DATA[:3], kind="observation", weights=2)
    assert_allclose(table[["fit", "lower", "upper"]], R["observation"], rtol=1e-8)
    assert_allclose(model.confint(method="profile"), model.confint(), rtol=1e-9)


def test_profiles_reach_an_infinite_coefficient_and_stop_at_an_edge():
    X, y, cut = np.repeat(np.eye(2), 5, axis=0), [0] * 5 + [1, 2, 3, 4, 5], stats.chi2.ppf(0.95, 1)
    with pytest.warns(jg.SeparationWarning):
        limits = jg.fit(X, y, "poisson").confint(method="profile")
    assert_allclose(limits[0], [-np.inf, np.log(cut / 10)], rtol=1e-7)
    limits = jg.fit(X, y, jg.Poisson(link="identity")).confint(method="profile")
    assert_allclose(limits[0], [0, cut / 10], atol=1e-7)


def test_differences_of_infinite_deviances_are_finite():
    X, y = counts()
    family = jg.Quasi(lambda mu: mu**2)
    model, smaller = jg.fit(X, y, family), jg.fit(X[:, :2], y, family)
    objective = [2 * (y / m.fitted + np.log(m.fitted)).sum() for m in (smaller, model)]
    assert model.deviance == np.inf
    assert_allclose(model.drop1().deviance["x2"], objective[0] - objective[1], rtol=1e-9)


def test_the_forms_of_a_wald_hypothesis_agree():
    model = epilepsy("quasi_poisson")
    assert_allclose(model.wald_test("lage").p_value, model.table().p_value["lage"])
    assert_allclose(model.wald_test("visit"), model.wald_test(np.eye(8)[4:7]))
    assert_allclose(
        model.wald_test("lage = lbase + 1"), model.wald_test([0, -1, 0, 1, 0, 0, 0, 0], 1)
    )
    with pytest.raises(jg.InputError, match="not a term"):
        model.wald_test("age")


def test_compare_tests_only_nested_models_and_ranks_only_likelihoods():
    models = [
        epilepsy(terms="lbase"),
        epilepsy(terms="lbase + trt"),
        epilepsy(terms="lage + visit"),
    ]
    table = jg.compare(*models, epilepsy("quasi_poisson"))
    assert table.p_value.notna().tolist() == [False, True, False, False]
    assert table.delta_aic.notna().tolist() == [True, True, True, False]
    assert_allclose(table.p_value.iloc[1], models[1].drop1().p_value["trt"])
    assert jg.compare(models[0], epilepsy("gaussian")).delta_aic.isna().all()
    with pytest.raises(jg.InputError, match="different rows"):
        jg.compare(models[0], epilepsy(data=DATA.assign(lage=DATA.lage.where(DATA.index > 0))))


def test_a_summary_gives_ratios_and_escapes_what_users_wrote():
    model = epilepsy(terms="trt", data=DATA.assign(trt=DATA.trt + "<b>\x1b"))
    summary = model.summary(exponentiate=True, cluster="subject")
    assert f"{np.exp(model.coef[1]):#.5g}" in summary
    assert "rate ratio" in summary
    assert "clustered by subject" in summary
    assert "\x1b" not in summary
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
