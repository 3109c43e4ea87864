import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxglm as jg
from tests.frames import policies

FORMULA = "claims ~ bs(age, df=4) + area + C(power) + young"


def with_holes():
    data = policies().astype({"power": "Int64", "young": "boolean", "claims": "Int32"})
    for row, name in enumerate(["age", "area", "power", "young", "years", "claims"]):
        data.loc[10 * row, name] = None
    data.loc[77] = None
    data.loc[78, "area"] = ""
    return data


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.set_axis(np.arange(300)[::-1] // 2),
        lambda data: data.astype({"power": float, "young": object, "area": object}),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas,
        lambda data: pl.from_pandas(data).cast({"area": pl.Categorical}),
        pa.Table.from_pandas,
        lambda data: pa.Table.from_pandas(data).to_pydict(),
    ],
)
def test_every_kind_of_table_gives_the_fit_to_its_complete_rows(convert):
    rows = np.setdiff1d(np.arange(300), [0, 10, 20, 30, 40, 50, 77, 78])
    clean = jg.glm(FORMULA, policies().iloc[rows], "poisson", exposure="years")
    model = jg.glm(FORMULA, convert(with_holes()), "poisson", exposure="years")
    assert model.names == clean.names
    assert_array_equal(model.coef, clean.coef)
    assert_array_equal(model.rows, rows)
    assert "8 dropped" in model.summary()
    predicted = model.predict(convert(with_holes()))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [0, 10, 20, 30, 40, 77, 78]
    assert_allclose(predicted[rows], clean.fitted, rtol=1e-12)


def test_declared_order_is_kept_and_unused_levels_are_dropped():
    order, data = ["petrol", "steam", "diesel", "electric"], policies()
    declared = data.assign(fuel=pd.Categorical(data.fuel, order))
    enum = pl.from_pandas(data).cast({"fuel": pl.Enum(order)})
    for table in (declared, pa.Table.from_pandas(declared), enum):
        names = jg.glm("claims ~ fuel", table, "poisson").names
        assert names == ("Intercept", "fuel[T.diesel]", "fuel[T.electric]")


def test_the_forms_of_a_binomial_response_agree():
    data = policies()[["area", "young"]].assign(label=lambda d: np.where(d.young, "yes", "no"))
    grouped = data.groupby("area").young.agg(s="sum", n="size", p="mean").reset_index()
    grouped["f"] = grouped.n - grouped.s
    labelled = jg.glm("label ~ area", data, "binomial")
    assert "Success is 'yes'" in labelled.summary()
    for model in (
        jg.glm("young ~ area", data, "binomial"),
        jg.glm("I(label == 'yes') ~ area", data, "binomial"),
        jg.glm("s + f ~ area", grouped, "binomial"),
        jg.glm("p ~ area", grouped, "binomial", weights="n"),
    ):
        assert_allclose([model.coef, model.se], [labelled.coef, labelled.se], atol=1e-10)


def test_awkward_names_small_integers_and_own_functions_just_work():
    data = policies().assign(power=lambda d: (20 * d.power - 60).astype(np.int8))
    plain = jg.glm(
        "claims ~ log(age) + I(power**2) + area", data.astype({"power": float}), "poisson"
    )
    data = data.rename(columns={"age": "âge du conducteur", "area": "C", "claims": "n°"})
    square = lambda x: x * x  # noqa: E731, F841
    model = jg.glm("`n°` ~ log(`âge du conducteur`) + square(power) + C(C)", data, "poisson")
    assert_array_equal(model.coef, plain.coef)


def test_arrays_line_up_by_position():
    data = with_holes()
    weights = pd.Series(np.arange(300) % 3, index=np.arange(300)[::-1])
    by_name = jg.glm(FORMULA, data.assign(w=weights.to_numpy()), "poisson", weights="w")
    assert_array_equal(jg.glm(FORMULA, data, "poisson", weights=weights).coef, by_name.coef)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,234", "56", "7"], "'x' holds numbers as text, such as '1,234'. Convert"),
        (["12", "n/a", "7.5"], "'x' holds numbers as text, such as 'n/a'"),
        (["North", "north ", "South"], "'x' has the levels 'North' and 'north '.*Merge"),
        (pd.date_range("2020-01-01", periods=3), "'x' holds dates, such as '2020-01-01.*Derive"),
        (["2020-01-31", "2020-02-29", "2020-03-31"], "'x' holds dates"),
        ([f"P-{i}" for i in range(30)], "'x' looks like an identifier.*'P-0'. Drop"),
    ],
)
def test_a_doubtful_column_is_named_unless_its_levels_are_meant(values, message):
    data = pd.DataFrame({"x": np.resize(values, 30), "y": np.arange(30) + 1})
    with pytest.raises(jg.InputError, match=message):
        jg.glm("y ~ x", data, "poisson")
    assert len(jg.glm("y ~ C(x)", data, "poisson").coef) == len(values)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("claims ~ aeg", "no column 'aeg'. Did you mean 'age'"),
        ("claims ~ log(Years)", "no column 'Years'. Did you mean 'years'"),
        ("claims ~ lg(age)", "function 'lg' is not defined"),
        ("claims ~ log(power - 4)", r"'log\(power - 4\)' is -inf in row \d+"),
        ("I(claims - 99 * (age > 79)) ~ age", "cannot be negative, but 'I"),
        ("fuel ~ age", "'fuel' has 3 labels"),
        ("claims + power ~ age", "for binomial families"),
        ("age + power", "one response"),
        ("claims ~ (age", "cannot be read"),
    ],
)
def test_a_faulty_formula_is_explained(formula, message):
    with pytest.raises(jg.InputError, match=message):
        jg.glm(formula, policies(), "poisson")


def test_an_error_gives_the_row_in_the_whole_table():
    data = with_holes()
    data.loc[99, "years"] = 0
    with pytest.raises(jg.InputError, match="'years' is 0 in row 99"):
        jg.glm(FORMULA, data, "poisson", exposure="years")


def test_weights_that_are_all_missing_are_named():
    with pytest.raises(jg.InputError, match="Column 'w' is missing in 2"):
        jg.glm("y ~ 1", {"y": [1, 2], "w": [np.nan] * 2}, "poisson", weights="w")
