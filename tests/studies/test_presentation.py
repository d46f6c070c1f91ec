"""Results as tables and as figures."""

import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import biaslab as bl

pytestmark = pytest.mark.smoke

HOSTILE = r"[<b>_50% & $x^{$ \input{a}"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def study():
    grid = {"gamma": [-1, 0, 0.5, 1], "mu_gap": [0.2, 0.5, 1]}
    return bl.recover("linear", [40, 160], **grid, replicates=4, seed=0)


@pytest.fixture(scope="module")
def evaluation():
    classifiers = {"logistic": "logistic", HOSTILE: lambda X: X.X1 > 0}
    arguments = {"replicates": 3, "population_rows": 2000, "seed": 0}
    return bl.evaluate("noisy", [200, 400], q1=[0.3, 0.1], classifiers=classifiers, **arguments)


@pytest.fixture(scope="module")
def fit():
    return bl.fit("noisy", bl.simulate("noisy", seed=0), seed=0)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_table_shows_what_was_varied_and_nothing_else(study, evaluation):
    assert str(study).split()[:4] == ["n", "mu_gap", "gamma", "parameter"]
    assert str(evaluation).split()[:3] == ["n", "q1", "classifier"]
    row, cells = evaluation.summary().iloc[-1], evaluation.compact().iloc[-1]
    assert (cells.q1, cells.bias) == ("0.1", f"{row.bias:.3f} ({row.bias_mcse:.3f})")


def test_every_result_is_a_table_in_a_notebook_and_in_latex(study, evaluation, fit):
    check = bl.sbc("linear", 40, replicates=20, seed=0)
    plan = bl.plan("linear", gamma=2, replicates=20, seed=0)
    for result in (study, evaluation, fit, check, plan, bl.truth("noisy")):
        rows, columns = result.compact().shape
        assert columns <= 10
        assert result._repr_html_().count("<tr") == rows + 1
        lines = [line for line in result.to_latex().splitlines() if line.endswith(r"\\")]
        assert [len(re.findall(r"(?<!\\)&", line)) for line in lines] == [columns - 1] * (rows + 1)
        assert not re.search(r"(?<!\\)[_%]", result.to_latex())
    assert r"\caption{Bias in $\gamma$}" in study.to_latex(r"Bias in $\gamma$", "tab:bias")


def test_users_text_stays_text(evaluation):
    assert "<b>" not in evaluation._repr_html_()
    assert "&lt;b&gt;" in evaluation._repr_html_()
    assert not re.search(r"\\input|<|(?<!\\)\$", evaluation.to_latex())
    evaluation.plot(facets="classifier").savefig(io.BytesIO())  # mathtext would raise


def test_estimates_are_never_pooled(study):
    figure = study.plot_estimates("gamma")
    assert len(legend(figure)) == 12 + 1
    points = figure.axes[0].collections[0].get_offsets()
    expected = study.replicates.query("parameter == 'gamma' and gamma == -1 and mu_gap == 0.2")
    np.testing.assert_allclose(points[:, 1], expected["mean"])


def test_any_setting_may_take_the_axis_or_the_panels(study):
    figure = study.plot_performance("gamma", measures=["rmse"], x="gamma", facets="mu_gap")
    assert [axis.get_title().split("\n")[1] for axis in figure.axes] == [
        f"mu_gap = {value}" for value in (0.2, 0.5, 1)
    ]
    assert legend(figure) == ["n = 40", "n = 160"]
    rows = study.summary().query("parameter == 'gamma' and mu_gap == 1 and n == 160")
    x, y = figure.axes[2].containers[1][0].get_data()
    np.testing.assert_allclose(x.astype(float), rows.gamma, atol=0.03)
    np.testing.assert_allclose(y.astype(float), rows.rmse)


def test_colours_do_not_repeat(study):
    lines = study.plot_performance("gamma").axes[0].containers
    assert len({to_hex(line[0].get_color()) for line in lines}) == len(lines) == 12


def test_an_evaluation_plots_true_beside_measured(evaluation):
    axis = evaluation.plot("fpr_gap", x="q1", facets="n").axes[1]
    rows = evaluation.summary().query("measure == 'fpr_gap' and n == 400").sort_values("q1")
    rows = rows[rows.classifier == "logistic"]
    drawn = [lines[0].get_ydata().astype(float) for lines in axis.containers[:2]]
    np.testing.assert_allclose(drawn, [rows["true"], rows.measured])
    bias = evaluation.plot_bias("fpr_gap", x="q1", facets="n").axes[1].containers[0][0]
    np.testing.assert_allclose(bias.get_ydata().astype(float), rows.bias)


def test_figures_fit_a_page(study, evaluation, fit):
    for figure in (
        study.plot_estimates(facets="mu_gap"),
        study.plot_performance(facets=["n", "mu_gap"]),
        study.plot_zip("gamma"),
        evaluation.plot(facets="n"),
        fit.plot(),
    ):
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert (box.width < 6.6, box.height < 9.1) == (True, True)


def test_plots_draw_in_the_axes_that_they_are_given(study, evaluation, fit):
    figure, axes = plt.subplots(2, 3)
    assert evaluation.plot("tpr_gap", ax=axes[0, 0]) is figure
    study.plot_performance("gamma", ax=axes[0, 1:])
    fit.plot(["q0", "q1"], ax=axes[1, 0])
    assert [axis.has_data() for axis in figure.axes] == [True] * 4 + [False] * 2 + [True]
    assert (len(plt.get_fignums()), figure.legends) == (1, [])
    with pytest.raises(bl.InputError, match="4 panels, but ax holds 2"):
        evaluation.plot(ax=axes[1, 1:])


def test_a_fit_plots_its_posterior(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    (axis,) = bl.load(tmp_path / "fit.nc").plot("gamma", truth={"gamma": 0.5, "n": 9}).axes
    (density, edges, _), (_, shaded, _) = (patch.get_data() for patch in axis.patches)
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.003)
    assert shaded[[0, -1]] == pytest.approx(np.quantile(fit.draws["gamma"], [0.025, 0.975]))
    assert axis.lines[-1].get_xdata() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "gama"}, "'gama'"),
        ({"facets": "classifier"}, "Unknown facet"),
        ({"x": "n", "facets": "n"}, "both"),
        ({"measures": "speed"}, "Unknown measure"),
        ({"facets": ["gamma", "mu_gap"]}, "48 panels"),
        ({"ax": "left"}, "Matplotlib axes"),
    ],
)
def test_bad_plots(study, arguments, message):
    with pytest.raises(bl.InputError, match=message):
        study.plot_performance(**arguments)
