"""`glm_many` equals a loop of `glm`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.batches import quietly

FORMULA = "y ~ log(x) + kind"


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.repeat(np.arange(10, 18), [40, 300, 35, 90, 50, 45, 3, 700]))
    kind, x = rng.choice([*"abc"], len(shop)), rng.uniform(1, 3, len(shop))
    data = pd.DataFrame({"shop": shop, "kind": kind, "x": x, "days": rng.uniform(1, 2, len(x))})
    data["y"] = rng.poisson(x * data.days).astype(float)
    data.loc[(shop == 10) & (kind == "a"), "kind"] = "c"  # No reference level.
    data.loc[(shop == 11) & (kind == "b"), "kind"] = "a"
    data.loc[(shop == 12) & (kind == "c"), "y"] = 0
    data.loc[(shop == 13) & (x < 1.2), "x"] = np.nan
    data.loc[np.argmax(shop == 14), "x"] = 0
    data.loc[shop == 16, "y"] = np.nan
    return data


def test_each_group_equals_a_fit_to_its_rows(shops):
    fits = quietly(jg.glm_many, FORMULA, shops, "poisson", by="shop", exposure="days")
    assert list(fits.labels) == list(range(10, 18))
    assert list(fits.status[[2, 4, 6]]) == ["separation", "invalid", "invalid"]
    assert f"row {np.argmax(shops.shop == 14)}," in str(fits.errors[4])
    table, checks, new = fits.table(cov="HC3"), fits.check(), shops.dropna()[:20]
    for i in (0, 1, 2, 3, 5, 7):
        own = shops[shops.shop == 10 + i]
        alone = quietly(jg.glm, FORMULA, own, "poisson", exposure="days")
        expected = alone.table(cov="HC3")
        assert_allclose(table.loc[10 + i].loc[expected.index, expected.columns], expected, 1e-6)
        assert fits.aliased[i].sum() == len(fits.names) - len(alone.names)
        assert np.array_equal(fits.rows[i], own.index[alone.rows])
        assert_allclose(fits.cooks_distance()[i], alone.cooks_distance(), 1e-6, 1e-12)
        assert_allclose(checks.loc[10 + i].p_value, alone.check().p_value, 1e-5)
        assert_allclose(fits.drop1().loc[10 + i].deviance, alone.drop1().deviance, 1e-6)
        known = new.kind.isin(own.kind).to_numpy()
        for predicted in (fits.predict(new)[i], fits[i].predict(new)):
            assert_allclose(predicted[known], alone.predict(new[known]), 1e-7)
            assert np.isnan(predicted[~known]).all()
    assert f"({shops.x.isna().sum()} dropped" in fits.labelled(13).summary()


def test_groups_may_have_several_keys_in_any_kind_of_table(shops):
    shops = shops[shops.shop.isin([15, 17])]
    fits = jg.glm_many(
        "y ~ .", pl.from_pandas(shops.drop(columns="days")), "poisson", by=["shop", "kind"]
    )
    alone = jg.glm("y ~ x", shops.query("shop == 17 and kind == 'b'"), "poisson")
    assert_allclose(fits[17, "b"].coef, alone.coef, 1e-7)
    assert fits.table().index.names == ["shop", "kind", "name"]


def test_a_missing_response_drops_its_row_from_that_model_alone(shops):
    data = shops[shops.shop == 17].assign(z=lambda d: d.y.where(d.kind != "a"), w=-1.0)
    fits = quietly(jg.glm_many, "~ log(x) + kind", data, "poisson", responses=["y", "z", "w"])
    alone = jg.glm("z ~ log(x) + kind", data, "poisson")
    assert_allclose(fits.table().coef["z"].dropna(), alone.coef, 1e-7)
    assert np.array_equal(np.isnan(fits.fitted[1]), data.kind == "a")
    assert np.array_equal(fits["z"].rows, alone.rows)
    assert fits["z"].summary().startswith("z ~ log(x) + kind")
    assert "'w' is -1" in str(fits.errors[2])


def test_an_infinite_value_beside_a_missing_one_spoils_only_its_group():
    data = {"y": [1, 2, 4] * 2, "x": [0, 1, 2, np.nan, np.inf, 1], "shop": [*"aaabbb"]}
    fits = quietly(jg.glm_many, "y ~ x", data, "poisson", by="shop")
    assert list(fits.status) == ["converged", "invalid"]
    assert_allclose(fits.coef[0], [0, np.log(2)], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass by="),
        ({"by": "shops"}, "Did you mean"),
        ({"by": range(99)}, "not their values"),
        ({"responses": ["kind"]}, "numbers"),
    ],
)
def test_a_bad_request_raises(shops, options, message):
    with pytest.raises(jg.InputError, match=message):
        jg.glm_many("y ~ x", shops, "poisson", **options)
