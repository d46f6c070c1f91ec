"""What results say at their edges, and how a folder knows an estimator that is biaslab's own."""

import functools
import inspect

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

import biaslab as bl
from biaslab._core.fingerprint import fingerprint


def test_a_coverage_of_0_or_1_has_an_error_bar():
    estimators = {
        "always": lambda table: {"gamma": (0.0, -99.0, 99.0)},
        "never": lambda table: {"gamma": (98.0, 97.0, 99.0)},
    }
    study = bl.recover("linear", 50, replicates=12, estimators=estimators, fit=False, seed=0)
    figure = study.plot_performance("gamma", measures="coverage")
    bars = [bar.lines[2][0].get_segments()[0][:, 1] for bar in figure.axes[0].containers]
    plt.close(figure)
    expected = [proportion_confint(hits, 12, method="wilson") for hits in (12, 0)]
    np.testing.assert_allclose(bars, expected, atol=1e-9)


def test_a_constant_population_value_has_an_sd_of_zero():
    population = bl.fit("linear", bl.simulate("linear", 300, seed=0), seed=0).population()
    assert population.loc["rate_0", "sd"] == 0 < population.loc["rate_1", "sd"]
    assert "e-" not in population["sd"].to_string()


@pytest.fixture
def misfitting():
    """Groups 0 and 1, whose risk is high at both ends of x."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=2000)
    outcome = generator.random(2000) < np.where(abs(x) > 0.7, 0.8, 0.2)
    return pd.DataFrame({"A": np.arange(2000) % 2, "x": x, "Y": outcome})


def test_a_plan_names_numbered_groups_with_their_column(misfitting):
    plan = bl.plan_verification(misfitting, outcome="Y", group="A", reference=0, budget=50, seed=0)
    assert "against A = 0 " in plan.message
    assert "for A = 1 " in plan.message


def test_the_predictive_check_names_numbered_groups_with_their_column(misfitting):
    result = bl.audit(misfitting, outcome="Y", group="A", reference=0, covariates="x", seed=0)
    assert "outcomes of 'A = 0', 'A = 1' in" in " ".join(result.warnings)


def test_a_folder_resumes_after_our_estimator_is_reworded(tmp_path, monkeypatch):
    estimators = {"audit": functools.partial(bl.audit, outcome="Y", group="A", draws=100, seed=0)}
    options = {"estimators": estimators, "fit": False, "seed": 0, "out": tmp_path}
    bl.recover("linear", 100, replicates=2, **options)
    getsource = inspect.getsource
    monkeypatch.setattr(inspect, "getsource", lambda code: getsource(code) + "# reworded")
    study = bl.recover("linear", 100, replicates=3, **options)
    assert study.replicates["replicate"].nunique() == 3


@pytest.mark.parametrize("function", [bl.fit, bl.audit])
def test_our_functions_are_known_by_name_and_arguments(function, monkeypatch):
    @functools.wraps(function)
    def lookalike(table):
        return function(table, seed=1)

    ours = [function, functools.partial(function, seed=1), functools.partial(function, seed=2)]
    before = list(map(fingerprint, ours))
    assert len({*before, fingerprint(lookalike), fingerprint(bl.truth)}) == 5
    monkeypatch.setattr(inspect, "getsource", lambda code: "reworded")
    assert list(map(fingerprint, ours)) == before
