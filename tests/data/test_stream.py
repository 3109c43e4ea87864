"""Streamed and memory-mapped fits equal those in memory."""

import contextlib
import itertools
import threading
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.batches import quietly
from tests.models import counts
from tests.spread import assert_same_diagnostics, assert_same_fit, awkward, policies


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("jaxglm.data.stream._PIECE_VALUES", 1)
    monkeypatch.setattr("jaxglm.data.rows._PIECE", 2**14)


def batches(data, cuts):
    spans = [slice(*pair) for pair in itertools.pairwise([0, *cuts, None])]
    return lambda: ({name: values[span] for name, values in data.items()} for span in spans)


def test_a_stream_with_aliasing_and_separation_equals_a_fit_in_memory():
    data = awkward()
    expected = quietly(jg.fit, family="poisson", **data)
    with pytest.warns(jg.SeparationWarning):
        got = jg.fit_batches(batches(data, [0, 1, 1, 700, 5990]), "poisson")
    assert_same_fit(got, expected)
    assert_same_diagnostics(got, expected)
    assert_allclose(got.residuals(), expected.residuals(), atol=1e-9)
    assert np.array_equal(np.isinf(got.linear_predictor), np.isinf(expected.linear_predictor))
    for refused in (got.bootstrap, lambda: got.cov(cluster="area")):
        with pytest.raises(jg.InputError, match="all the rows in one process"):
            refused()


def test_a_parquet_dataset_equals_its_table(tmp_path):
    data, formula = policies(9000), "claims ~ area + bs(x, knots=[4], lower_bound=0, upper_bound=9)"
    data.to_parquet(tmp_path / "policies.parquet", row_group_size=1000)
    source = pyarrow.dataset.dataset(tmp_path).to_batches
    got = jg.fit_batches(source, "poisson", formula=formula, exposure="years")
    expected = jg.glm(formula, data, "poisson", exposure="years")
    assert_same_fit(got, expected)
    assert got.summary().splitlines()[3].startswith("8,943 observations (57 dropped")
    assert np.array_equal(got.rows, expected.rows)
    assert_allclose(got.predict(data[-3:]), expected.predict(data[-3:]))


def test_levels_are_taken_for_identifiers_only_if_there_are_so_many_among_all_the_rows():
    def fit(levels, batches):
        names = np.char.add("shop", (np.arange(3000 * batches) % levels).astype(str))
        parts = [{"shop": part, "y": np.arange(3000) % 7} for part in np.split(names, batches)]
        return jg.fit_batches(lambda: parts, "poisson", formula="y ~ shop")

    assert fit(300, 1).rank == 300
    with pytest.raises(jg.InputError, match="2,000 different values in 3,000 rows"):
        fit(2000, 1)
    with pytest.raises(jg.InputError, match="over 10,000 levels"):
        fit(10**6, 9)


@pytest.mark.parametrize("term", ["bs(x, df=4)", "center(x)", "poly(x, 2)", "I(x - x.mean())"])
def test_a_transform_that_learns_is_refused_with_the_remedy(term):
    with pytest.raises(jg.InputError, match="Give it what it would learn"):
        jg.fit_batches(lambda: [policies()], "poisson", formula=f"claims ~ {term}")


def test_a_spent_or_changing_source_is_refused():
    X, y = counts(n=5000)
    spent, rng = iter([{"X": X, "y": y}]), np.random.default_rng(0)
    tables = iter([policies()])
    for source, options in [
        (lambda: spent, {}),
        (lambda: tables, {"formula": "claims ~ x"}),
        (lambda: [{"X": X, "y": rng.permutation(y)}], {}),
        (lambda: [{"X": X + (np.arange(5000) == 4999)[:, None] * rng.random(), "y": y}], {}),
        (spent, {}),
    ]:
        with pytest.raises(jg.InputError, match="fresh iterator"):
            jg.fit_batches(source, "poisson", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, -1]}, "-1 in row 1 of batch 1"),
        ({"X": [[1, 0, 0], [1, np.inf, 0]]}, "inf in row 61, column 1"),
        ({"weights": [1, 1]}, "In batch 1: Batches must be alike"),
        ({"weight": [1, 1]}, "any of weights"),
    ],
)
def test_a_bad_batch_is_named(change, message):
    X, y = counts()
    with pytest.raises(jg.InputError, match=message):
        jg.fit_batches(lambda: [{"X": X, "y": y}, {"X": X[:2], "y": y[:2]} | change], "poisson")


def test_a_source_may_reuse_its_buffer():
    X, y = counts(n=5000)

    def source():
        buffer = np.empty((500, 4))
        for part in np.split(np.c_[X, y], 10):
            buffer[:] = part
            yield {"X": buffer[:, :3], "y": buffer[:, 3]}

    assert_same_fit(jg.fit_batches(source, "poisson"), jg.fit(X, y, "poisson"))


@pytest.mark.parametrize("precision", [contextlib.nullcontext, lambda: jax.enable_x64(True)])
def test_a_source_runs_in_its_owner_s_thread_and_precision(precision):
    threads = set()

    def source():
        with precision():
            for key in jax.random.split(jax.random.key(0), 3):
                threads.add(threading.current_thread())
                X = jax.random.normal(key, (3000, 3))
                yield {"X": X, "y": (X[:, 0] > X[:, 1] ** 2) + 1.0}

    X, y = (np.concatenate([batch[name] for batch in source()]) for name in "Xy")
    assert_same_fit(jg.fit_batches(source, "poisson"), jg.fit(X, y, "poisson"))
    assert threads == {threading.current_thread()}


def test_batches_without_columns_or_with_a_gap_in_integers_change_nothing():
    data = policies().assign(storeys=lambda table: table.x.round(0) % 3)
    parts = [pd.DataFrame(), data[:500], {}, data[500:]]
    got = jg.fit_batches(lambda: parts, "poisson", formula="claims ~ C(storeys)")
    assert_same_fit(got, jg.glm("claims ~ C(storeys)", data, "poisson"))


@pytest.mark.parametrize("returned", [None, {"X": [[1]], "y": [1]}, pd.DataFrame({"y": [1]})])
def test_a_source_must_return_batches(returned):
    with pytest.raises(jg.InputError, match="must return an iterator"):
        jg.fit_batches(lambda: returned, "poisson")


def test_memory_and_passes_do_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("jaxglm.data.stream._SAMPLE_VALUES", 1)
    # JAX frees a slab on another thread, so a peak may hold one more or less. Keep them small.
    monkeypatch.setattr("jaxglm.data.layout._SHARED_VALUES", 1)
    monkeypatch.setattr("jaxglm.data.layout._COPIED_VALUES", 1)
    (X, y), peaks, passes = counts(n=10_000), [], []

    def source(copies):
        passes.append(copies)
        return itertools.repeat({"X": X, "y": y}, copies)

    def analyse(copies):
        model = jg.fit_batches(lambda: source(copies), "poisson")
        assert passes.count(copies) <= 6
        return model.summary(cov="HC3"), model.check(), jg.plot.residuals(model, span=None)

    analyse(3)  # This compiles.
    for copies in (6, 48):
        tracemalloc.start()
        analyse(copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 420_000  # That would be one more byte for each row.


def test_a_mapped_array_in_pieces_equals_one_in_memory(tmp_path, monkeypatch):
    X, y = counts(n=50_000)
    y[45_678] = 40
    np.save(tmp_path / "X.npy", X)
    got = jg.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y, "poisson")
    checks, ax = got.check(), jg.plot.residuals(got)
    monkeypatch.undo()
    expected = jg.fit(X, y, "poisson")
    assert_same_fit(got, expected)
    pd.testing.assert_frame_equal(checks, expected.check(), rtol=1e-6)
    assert ax.texts[0].get_text() == "row 45678"
    whole = jg.plot.residuals(expected)
    assert np.array_equal(ax.images[0].get_array().filled(0), whole.images[0].get_array().filled(0))
    assert_allclose(ax.lines[-1].get_ydata(), whole.lines[-1].get_ydata(), atol=1e-6)
