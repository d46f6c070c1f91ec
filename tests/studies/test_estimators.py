"""What users' estimators get from a recovery study, and how scenarios are chosen."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import biaslab as bl
from biaslab.inference import engine
from tests.conftest import said
from tests.hand_written import THREE_GROUPS

from .test_studies import difference_in_rates, same

RAW = {"estimators": {"raw": difference_in_rates}, "fit": False, "seed": 0}


def test_a_study_without_our_fit_samples_nothing(monkeypatch, tmp_path):
    with_fit = bl.recover("linear", 80, replicates=6, **RAW | {"fit": True})
    monkeypatch.delattr(engine, "sample")
    bl.recover("linear", 80, replicates=2, out=tmp_path, **RAW)
    study = bl.recover("linear", 80, replicates=6, out=tmp_path, **RAW)
    theirs = with_fit.replicates.query("estimator == 'raw'")
    assert study.replicates["mean"].tolist() == theirs["mean"].tolist()
    assert (study.converged, study.warnings) == (True, [])
    same(bl.load_study(tmp_path), study)
    with pytest.raises(bl.InputError, match="fit=False"):
        study.fit(0, 0)


@pytest.mark.slow
def test_hidden_columns_come_on_request_and_reach_no_fit():
    def oracle(table):
        return {"gap_clean": table.groupby("A").Y_clean.mean().diff().iloc[1]}

    arguments = {"estimators": {"oracle": oracle}, "replicates": 60, "seed": 0}
    blind = bl.recover("noisy", 300, **arguments)
    study = bl.recover("noisy", 300, latent=True, twins=True, **arguments)
    assert "Y_clean" in blind.warnings[0]
    row = study.summary().iloc[-1]
    assert abs(row.bias) < 4 * row.bias_mcse
    ours = [found.replicates.query("estimator == 'biaslab'")["mean"] for found in (blind, study)]
    assert ours[0].tolist() == ours[1].tolist()
    assert "Y_twin" in study.table(0, 0)


def test_quantities_of_ones_own_naming():
    def mine(table):
        shift = table.X1[table.A == 1].mean()
        return {"twice": 2 * shift, "half": table.A.mean(), "rows": len(table), "gamma_2": 1}

    truths = {"twice": lambda scenario: 2 * scenario["mu_gap"], "half": 0.5, "rows": None}
    arguments = RAW | {"estimators": {"mine": mine}, "truths": truths, "replicates": 40}
    study = bl.recover("linear", 200, mu_gap=[0.2, 1], **arguments)
    summary = study.summary()
    scored = summary.dropna(subset="truth")
    assert scored.truth.tolist() == [0.4, 0.5, 2, 0.5]
    assert (abs(scored.bias) < 4 * scored.bias_mcse).all()
    assert summary.query("parameter == 'rows'").estimate.tolist() == [200, 200]
    assert [warning.split(",")[0] for warning in study.warnings] == [
        "No truth is known for 'gamma_2'"
    ]


def test_population_values_are_simulated_for_a_process_without_quadrature():
    def gap_2(table):
        return {"gap_2": table.groupby("region").hired.mean().diff(2).iloc[2]}

    study = bl.recover(THREE_GROUPS, replicates=100, **RAW | {"estimators": {"raw": gap_2}})
    (row,), truth = study.summary().itertuples(), bl.truth(THREE_GROUPS)
    assert row.truth == truth["gap_2"]
    assert row.bias_mcse == pytest.approx(np.hypot(row.estimate_mcse, truth["gap_2_mcse"]))
    assert abs(row.bias) < 4 * row.bias_mcse


def test_an_audit_or_a_fit_may_be_returned():
    def audit(**more):
        question = {"outcome": "Y", "group": "A", "covariates": "X1", "draws": 200, "seed": 0}
        return lambda table: bl.audit(table, **question, **more)

    estimators = {"chosen": audit(reference=0), "largest": audit(), "reversed": audit(reference=1)}
    estimators["fit"] = lambda table: bl.fit("linear", table, draws=200, seed=0)
    study = bl.recover("linear", 1500, replicates=6, **RAW | {"estimators": estimators})
    assert study.warnings == []
    summary = study.summary().set_index(["parameter", "estimator"])
    assert not summary.failed.any()
    assert (abs(summary.bias) <= 4 * summary.posterior_sd / 6**0.5 + 1e-9).all()
    assert set(summary.loc["gamma"].index) == set(estimators)
    assert (summary.width["gamma"] > 0).all()
    assert list(summary.loc["gap_direct"].index) == ["chosen"]


def test_a_trained_classifier_is_not_silently_scored_as_the_best():
    estimators = {"trained": lambda table: {"tpr_observed_1": 0.6}}
    assert said(
        bl.recover("noisy", 50, replicates=2, **RAW | {"estimators": estimators}), "evaluate"
    )


def test_listed_scenarios_are_crossed_with_the_grid_and_keep_their_seeds():
    listed = [{"n": 40, "gamma": 1}, {"n": 60, "mu_gap": 0}]
    study = bl.recover("linear", scenarios=listed, d=[1, 2], replicates=2, **RAW)
    assert study.scenarios[["n", "mu_gap", "gamma", "d"]].to_numpy().tolist() == [
        [40, 0.5, 1, 1],
        [40, 0.5, 1, 2],
        [60, 0, 0.5, 1],
        [60, 0, 0.5, 2],
    ]
    assert study.table(3, 1).equals(bl.recover("linear", 60, mu_gap=0, d=2, **RAW).table(0, 1))
    same(bl.recover("linear", scenarios=pd.DataFrame(listed), d=[1, 2], replicates=2, **RAW), study)


def test_common_random_numbers_sharpen_differences():
    def spread_of_differences(common):
        arguments = RAW | {"common_random_numbers": common, "replicates": 40}
        rows = bl.recover("linear", 400, gamma=[0.5, 0.55], **arguments).replicates
        return (
            rows.pivot(index="replicate", columns="gamma", values="mean").diff(axis=1).std()[0.55]
        )

    assert spread_of_differences(True) < spread_of_differences(False) / 4


def test_a_plan_with_a_wrong_model():
    arguments = {"gamma": 1, "q1": 0.4, "replicates": 40, "max_n": 2000, "seed": 0}
    assert bl.plan("noisy", fit_as="linear", **arguments).n is None  # it finds the wrong sign
    no_noise = arguments | {"q0": 0, "q1": 0}
    ours, expected = (
        bl.plan("noisy", fit_as="linear", **no_noise),
        bl.plan("linear", gamma=1, replicates=40, max_n=2000, seed=0),
    )
    assert ours.n == expected.n
    with pytest.raises(bl.InputError, match="linear process does not estimate q1-q0"):
        bl.plan("noisy", fit_as="linear", detect="q1-q0")


def test_every_study_says_why_a_fit_failed(monkeypatch):
    sample = engine.sample

    def first_fails(*arguments):
        first, *rest = sample(*arguments)
        return [first._replace(r_hat=first.r_hat * 0 + [1, 1.5]), *rest]

    monkeypatch.setattr(engine, "sample", first_fails)
    study = bl.recover("linear", 50, replicates=10, seed=0)
    check = bl.sbc("linear", 50, replicates=10, seed=0)
    for result in (study, check, bl.plan("linear", gamma=2, replicates=20, max_n=20, seed=0)):
        assert said(result, "largest R-hat is 1.500 (gamma)")
    assert str(study).count("1 (10% left out, which may bias this row)") == 2
    rare = bl.recover("linear", 50, replicates=120, batch_size=120, seed=0).summary()
    assert (rare.failed.tolist(), rare.caution.tolist()) == ([1, 1], ["", ""])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fit": False}, "`fit=False` is for a study with `estimators`"),
        ({"latent": True}, "`latent` is for a study with `estimators`"),
        (RAW | {"fixed": {"gamma": 0}}, "`fixed` is for biaslab's own fits"),
        (RAW | {"draws": 500}, "`draws` is for biaslab's own fits"),
        ({"estimators": {"a": LogisticRegression()}}, "`evaluate`"),
        (RAW | {"truths": {"a": "one"}}, "truth of a must be a finite number"),
        (RAW | {"truths": {"a": lambda gamma, n: 0}}, "function of one dictionary"),
        ({"scenarios": {"gamma": [0, 1]}}, "list of dictionaries"),
        ({"scenarios": []}, "number of scenarios"),
        ({"scenarios": [{"gamma": 0}], "gamma": 1}, "gamma is given both"),
        ({"scenarios": [{"gama": 0}]}, "'gama'"),
        ({"fit_as": "selected"}, "Cannot fit the selected.*'D'"),
        ({"process": "selected", "quantities": ["gap"]}, "no posterior for gap"),
    ],
)
def test_bad_studies(arguments, message):
    with pytest.raises(bl.InputError, match=message):
        bl.recover(**{"process": "linear", "replicates": 2} | arguments)


@pytest.mark.parametrize("change", [{"group": "B"}, {"outcome": "B"}, {"where": "X1 > 0"}])
def test_an_audit_of_another_question_is_not_scored(change):
    def audit(table):
        return bl.audit(table, **{"outcome": "Y", "group": "A", "draws": 100, "seed": 0} | change)

    with pytest.raises(bl.InputError, match=f"audit with {next(iter(change))}="):
        bl.recover("intersectional", estimators={"audit": audit}, fit=False, replicates=1, seed=0)


def test_a_plan_tells_false_alarms_and_wrong_signs_from_power():
    options = {"fit_as": "linear", "replicates": 20, "max_n": 2000, "seed": 0}
    assert (
        "share of false alarms is 1.000"
        in bl.plan("mismeasured", gamma=0, shift=-1, **options).message
    )
    assert (
        "100% of intervals find the opposite sign"
        in bl.plan("mismeasured", gamma=0.2, shift=2, **options).message
    )
    assert "opposite" not in bl.plan("linear", gamma=0.01, **options).message
