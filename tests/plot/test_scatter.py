import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from numpy.testing import assert_allclose

import jaxglm as jg
from tests.models import counts


def points(ax):
    return max((c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)), key=len)


def contours(ax):
    return {float(c.get_label()[5:]): c.get_data() for c in ax.lines if c.get_label()[0] == "_"}


@pytest.mark.parametrize("unit", [1e-7, 1, 1e9])
def test_points_and_ticks_are_on_the_information_scale(unit):
    X, y = counts()
    model, settings = jg.fit(X, unit * (y + 0.5), jg.Gamma(link="log")), dict(plt.rcParams)
    _, ax = plt.subplots()
    assert jg.plot.residuals(model, ax=ax) is ax
    assert_allclose(points(ax), np.c_[np.log(model.fitted), model.residuals()])
    ticks = [float(label.get_text().replace(",", "")) for label in ax.get_xticklabels()]
    assert len(ticks) >= 4
    assert_allclose(ax.get_xticks(), np.log(ticks), atol=1e-12)
    assert dict(plt.rcParams) == settings


def test_poisson_rates_are_drawn_as_expected_counts():
    (X, y), exposure = counts(), np.linspace(0.5, 3, 60)
    as_counts = jg.plot.residuals(jg.fit(X, y, "poisson", exposure=exposure))
    as_rates = jg.plot.residuals(jg.fit(X, y / exposure, "poisson", weights=exposure))
    assert_allclose(points(as_rates), points(as_counts), atol=1e-9)
    x, r = contours(as_rates)[0]
    assert_allclose(r, -x / np.sqrt(2), rtol=1e-12)


def test_other_contours_need_a_common_weight():
    X, y = counts()
    assert contours(jg.plot.residuals(jg.fit(X, y, jg.Tweedie(1.5), weights=4)))
    assert not contours(jg.plot.residuals(jg.fit(X, y, jg.Tweedie(1.5), weights=y + 1)))


@pytest.mark.parametrize("kind", ["deviance", "pearson", "response", "working", "anscombe"])
@pytest.mark.parametrize("against", ["scale", "mu", "linear_predictor"])
def test_points_lie_on_their_contours(kind, against):
    X, y = counts()
    ax = jg.plot.residuals(jg.fit(X, y, "poisson"), kind=kind, against=against)
    assert {0, 1} <= contours(ax).keys()
    for level, line in contours(ax).items():
        x, r = points(ax)[y == level].T
        assert_allclose(np.interp(x, *line), r, atol=1e-3)  # The line is a polygon.


def test_the_smooth_is_flat_for_right_binary_data_though_deviance_residuals_trend():
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(100_000), rng.uniform(-3, 3, 100_000)]
    ax = jg.plot.residuals(jg.fit(X, rng.logistic(size=len(X)) < X[:, 1], "binomial"))
    assert contours(ax).keys() == {0, 1}
    assert np.abs(ax.lines[-1].get_ydata()).max() < 0.04


def test_infinite_residuals_are_counted_on_the_edge():
    X, y = counts()
    ax = jg.plot.residuals(jg.fit(X, y, jg.Quasi(lambda mu: mu**2)))
    assert f"{(y == 0).sum()} at -∞" in ax.get_legend_handles_labels()[1]


def test_many_rows_are_shaded_and_an_outlier_stays_visible_and_is_labelled():
    X, y = counts(n=30_000)
    y[7] = 40
    model = jg.fit(X, y, "poisson")
    ax = jg.plot.residuals(model)
    unshaded = 30_000 - ax.images[0].get_array().sum()
    assert len(points(ax)) <= unshaded <= 2 * len(points(ax))
    assert points(ax)[:, 1].max() == model.residuals()[7]
    assert ax.texts[0].get_text() == "row 7"


def test_a_column_name_stays_text():
    X, y = counts()
    name = r"cost in $\frac$"
    model = jg.fit(pd.DataFrame(X, columns=["one", name, "z"]), y, "poisson")
    for ax in (jg.plot.residuals(model, against=name), jg.plot.partial(model, name)):
        ax.figure.canvas.draw()
        assert ax.get_xlabel() == name
        assert_allclose(np.sort(points(ax)[:, 0])[[0, -1]], [X[:, 1].min(), X[:, 1].max()])


@pytest.mark.filterwarnings("ignore::jaxglm.SeparationWarning")
@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: jg.fit(X, y, "poisson"),
        lambda X, y: jg.fit(X[:, :1], y, "quasi_poisson", frequencies=np.arange(60) % 3),
        lambda X, y: jg.fit(X, y - 9, "gaussian"),
        lambda X, y: jg.fit(X, X[:, 1] > 0, "binomial"),
        lambda X, y: jg.fit(np.c_[X, np.eye(60)[:, :9]], y, "poisson"),
        lambda X, y: jg.diagnose("poisson", y, np.exp(X[:, 1] / 4)),
    ],
)
def test_the_panel_draws_awkward_fits_with_no_text_on_other_text(build):
    figure = build(*counts()).plot()
    figure.canvas.draw()
    boxes = [text.get_window_extent() for ax in figure.axes for text in ax.texts]
    boxes += [ax.get_legend().get_window_extent() for ax in figure.axes if ax.get_legend()]
    assert len(figure.axes) == 4
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_a_title_goes_above_the_legend():
    model = jg.fit(*counts(), "poisson")
    for ax in (jg.plot.residuals(model), jg.plot.variance(model)):
        title = ax.set_title("Claims")
        ax.figure.canvas.draw()
        assert title.get_window_extent().y0 > ax.get_legend().get_window_extent().y1
