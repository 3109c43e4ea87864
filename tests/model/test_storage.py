import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxglm as jg
from tests.frames import policies
from tests.models import counts

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def rewrite(path, old, new):
    arrays = dict(np.load(path))
    header = arrays["header"].tobytes().decode()
    assert old in header
    np.savez(path, **arrays | {"header": np.frombuffer(header.replace(old, new).encode(), "u1")})


@pytest.mark.filterwarnings("ignore::jaxglm.SeparationWarning")
@pytest.mark.parametrize(
    ("formula", "family", "areas"),
    [
        ("claims ~ bs(age, df=4) * fuel + poly(power, 2) + scale(years)", "negative_binomial", 4),
        ("I(claims * (area != 'a001')) ~ region + area + C(power, Sum)", "poisson", 4),
        ("claims ~ region + area + I(age > 40)", "quasi_poisson", 520),
    ],
)
def test_a_loaded_model_predicts_bit_for_bit(path, formula, family, areas):
    data = policies(6000 if areas > 4 else 300, areas=areas)
    model = jg.glm(formula, data, family, exposure="years")
    model.save(path)
    loaded = jg.load(path)
    loaded.save(path)
    assert jg.load(path).summary() == model.summary()
    assert_array_equal(loaded.predict_interval(data), model.predict_interval(data))
    assert [file.name for file in path.parent.iterdir()] == ["model.npz"]
    assert all(len(data) not in array.shape for array in np.load(path).values())
    with pytest.raises(jg.InputError, match="no data"):
        loaded.residuals()


def test_a_variance_function_and_link_are_passed_again_and_checked(path):
    X, y = counts()
    link = jg.CustomLink(lambda mu: jnp.log(jnp.expm1(mu)), lambda eta: jnp.logaddexp(0, eta))
    model = jg.fit(X, y, jg.Quasi(lambda mu, k: mu**k, link=link, params=(1.2,)))
    model.save(path)
    loaded = jg.load(path, variance=lambda mu, k: mu**k, link=link)
    assert_array_equal(loaded.predict(X), model.predict(X))
    for arguments, message in [
        ({"link": link}, "variance="),
        ({"variance": model.family}, "link="),
        ({"variance": lambda mu, k: mu**k + 1, "link": link}, "variance function passed is not"),
        ({"variance": model.family, "link": jg.CustomLink(jnp.log, jnp.exp)}, "link function"),
    ]:
        with pytest.raises(jg.InputError, match=message):
            jg.load(path, **arguments)


def test_a_transform_is_passed_again_and_checked(path):
    data, context = policies(), {"cap": lambda x, at: np.minimum(x, at), "limit": 60}
    model = jg.glm("claims ~ cap(age, limit)", data, "poisson", context=context)
    model.save(path)
    assert_array_equal(jg.load(path, context=context).predict(data), model.predict(data))
    with pytest.raises(jg.InputError, match="calls your cap"):
        jg.load(path)
    with pytest.raises(jg.InputError, match="does not give the values"):
        jg.load(path, context={"cap": np.maximum})


@pytest.mark.parametrize(
    "code", ["print(_0)", "_0.to_csv('x')", "np.load('x')", "(lambda: 1)()", "scale(_0, '\\\"')"]
)
def test_code_in_a_file_is_refused(path, code):
    jg.glm("claims ~ log(age)", policies(), "poisson").save(path)
    rewrite(path, '"log(_0)"', f'"{code}"')
    with pytest.raises(jg.InputError, match="known transforms"):
        jg.load(path)


def test_a_failed_save_leaves_the_old_file(path):
    jg.glm("claims ~ age", policies(), "poisson").save(path)
    before = path.read_bytes()
    with pytest.raises(jg.InputError, match="known transforms"):
        jg.glm("claims ~ area.str.upper()", policies(), "poisson").save(path)
    assert path.read_bytes() == before


def test_a_damaged_or_newer_file_is_explained(path):
    jg.fit(*counts(), "poisson").save(path)
    whole = path.read_bytes()
    rewrite(path, '"version": 1', '"version": 2')
    with pytest.raises(jg.InputError, match="format version 2"):
        jg.load(path)
    for content in (
        b"",
        b"y,x\n1,2\n",
        whole[:100],
        whole[:-1],
        whole[:150] + b"\0" * 9 + whole[159:],
    ):
        path.write_bytes(content)
        with pytest.raises(jg.InputError, match="truncated or damaged"):
            jg.load(path)


def test_a_version_1_file_opens():
    """Neither file may ever be made again."""
    model, expected = (
        jg.load(REFERENCE / "version1.npz"),
        json.loads((REFERENCE / "version1.json").read_text()),
    )
    for name in ("coef", "se", "theta", "theta_se", "aic", "null_deviance"):
        assert_allclose(getattr(model, name), expected[name], rtol=1e-13)
    assert_allclose(model.predict_interval(expected["new"]), expected["intervals"], rtol=1e-12)
