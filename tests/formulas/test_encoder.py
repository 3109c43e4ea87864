import formulaic
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxglm as jg
from jaxglm.data.coded import CodedMatrix
from jaxglm.formulas.frame import Parsed
from jaxglm.formulas.table import Table
from tests.frames import policies
from tests.models import mostly_slow


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "area * fuel * age",
        "0 + area:fuel + young",
        "area / age + fuel:C(power)",
        "bs(age, df=4):fuel + poly(years, 2) + scale(power)",
        "0 + bs(age, df=5, include_intercept=True) + area",
        "C(area, contr.sum) * fuel + C(power, Poly)",
        "C(area, Treatment('a002')):np.log(age) + C(young) + 2.5:years",
        "C(fuel, levels=['petrol', 'diesel', 'electric']) + I(age > 40):area + cr(age, df=3)",
    ],
)
def test_the_design_is_formulaics(terms, coded):
    data = policies()
    expected, table = formulaic.model_matrix(terms, data), Table(data)
    parsed = Parsed.of(f"claims ~ {terms}", table, {})
    selection = parsed.select(table, {})
    encoder = parsed.learn(selection)[0]._replace(coded=coded)
    X = encoder.design(selection.columns, len(data))
    assert [name for block in encoder.blocks for name in block.names()] == list(expected.columns)
    assert_allclose(X.sparse().toarray() if coded else X, expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore::jaxglm.SeparationWarning")
@pytest.mark.parametrize(
    ("terms", "areas", "empty"),
    mostly_slow(
        [
            ("area + fuel * age + I(age + 1e7):young", 40, []),
            ("0 + area + fuel", 40, ["a007"]),
            ("region + area + age", 40, ["a000", "a013"]),
            ("age + area + fuel", 520, []),
            ("region + area + I(age + 1e7)", 520, ["a000", "a300"]),
        ],
        4,
    ),
)
def test_codes_give_the_results_of_their_matrix(terms, areas, empty):
    data = policies(6000, areas=areas)
    data.loc[data.area.isin(empty), "claims"] = 0
    coded = jg.glm(f"claims ~ {terms}", data, "quasi_poisson", exposure="years")
    X = formulaic.model_matrix(terms, data).to_numpy(float)
    dense = jg.fit(X, data.claims, "quasi_poisson", exposure=data.years)
    assert isinstance(coded.optimum.rows.arrays.X, CodedMatrix)
    assert (coded.parameters.basis.own is not None) == (areas > 512)
    assert_array_equal(coded.aliased, dense.aliased)
    slack = 1e-7 * np.nan_to_num(dense.se)
    assert np.allclose(coded.coef, dense.coef, rtol=0, atol=slack, equal_nan=True)
    for measure in (
        lambda model: model.se,
        lambda model: model.leverage(),
        lambda model: model.table(cov="HC3").se,
        lambda model: model.table(cluster=data.power).se,
        lambda model: model.table(cluster=np.arange(6000)).se,
        lambda model: model.check().statistic[["link", "variance"]],
    ):
        assert_allclose(measure(coded), measure(dense), rtol=1e-6)
    assert_allclose(coded.dfbetas(), dense.dfbetas(), atol=1e-6)
    assert_allclose(coded.predict(data), dense.fitted, rtol=1e-7)


def test_rare_levels_in_large_data_reach_the_optimum():
    data = policies(150_001, areas=30)
    data.loc[[5, 70_000, 150_000], ["area", "claims"]] = "rare", 1
    data.loc[[6, 90_000], ["area", "claims"]] = "none", 0
    with pytest.warns(jg.SeparationWarning, match="none"):
        model = jg.glm("claims ~ area + fuel + age", data, "poisson", exposure="years")
    assert_allclose(
        data.assign(r=model.residuals("response")).groupby("area").r.sum(), 0, atol=1e-6
    )
