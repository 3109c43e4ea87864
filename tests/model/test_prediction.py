import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxglm as jg
from tests.frames import policies
from tests.models import counts


def test_an_exposure_is_demanded_again():
    data = policies()
    by_name = jg.glm("claims ~ age", data, "poisson", exposure="years")
    by_value = jg.fit(np.c_[np.ones(300), data.age], data.claims, "poisson", exposure=data.years)
    with pytest.raises(jg.InputError, match="exposure 'years'"):
        by_name.predict({"age": [30]})
    with pytest.raises(jg.InputError, match="Pass exposure="):
        by_value.predict([[1, 30]])
    expected = 2 * np.exp(by_name.coef @ [1, 30])
    assert_allclose(by_name.predict({"age": 30}, exposure=2), [expected])
    assert_allclose(by_value.predict([[1, 30], [1, np.nan]], exposure=2), [expected, np.nan])


@pytest.mark.parametrize("term", ["I(age - age.mean())", "I(age / age.max())", "age.rank()"])
def test_a_term_that_depends_on_other_rows_does_not_predict(term):
    with pytest.raises(jg.InputError, match="all the rows at once"):
        jg.glm(f"claims ~ {term}", policies(), "poisson").predict(policies()[:5])


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_the_columns_of_a_matrix_are_matched_by_name(convert):
    data = policies()
    model = jg.fit(convert(data[["age", "years"]]), data.claims, "poisson")
    assert_allclose(model.predict(convert(data[["years", "age"]])), model.fitted)


def test_an_unseen_level_raises():
    with pytest.raises(jg.InputError, match="area has the level 'a999'"):
        jg.glm("claims ~ area", policies(), "poisson").predict({"area": ["a001", "a999"]})


def test_a_row_that_aliasing_leaves_open_is_nan():
    model = jg.glm("claims ~ region + area", policies(), "poisson")
    new = {"area": ["a001", "a001"], "region": ["r1", "r2"]}
    assert np.isnan(model.predict(new)).tolist() == [False, True]
    assert model.predict_interval(new).isna().sum(axis=1).tolist() == [0, 4]


def test_a_separated_model_predicts_its_limit():
    with pytest.warns(jg.SeparationWarning):
        model = jg.glm("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "binomial")
    assert_array_equal(model.predict({"x": [-9, 2, 2.5, 3, 9]}), [0, 0, np.nan, 1, 1])


def test_an_interval_for_a_mean_stays_in_range():
    X, y = counts()
    table = jg.fit(X, y + 0.5, "gamma").predict_interval([[1, 0, 0], [1, -2, 9]], level=1 - 1e-12)
    assert ((table.lower > 0) & (table.lower < table.fit) & (table.fit < table.upper)).all()


@pytest.mark.parametrize(
    ("family", "phi"),
    [(jg.Gamma(link="log"), 0.3), (jg.InverseGaussian(link="log"), 0.2), (jg.Tweedie(1.5), 0.2)],
)
def test_intervals_for_observations_cover_as_they_claim(family, phi):
    X = np.c_[np.ones(6000), np.tile(np.linspace(0, 1, 3000), 2)]
    y = jg.Distribution(family, np.exp(X[:, 1]), dispersion=phi, weights=2).sample()[0]
    model = jg.fit(X[:3000], y[:3000], family, weights=2)
    table = model.predict_interval(X[3000:], kind="observation", level=0.8, weights=2)
    outside = [(y[3000:] < table.lower).mean(), (y[3000:] > table.upper).mean()]
    assert_allclose(outside, 0.1, atol=0.025)  # About three and a half standard errors.
