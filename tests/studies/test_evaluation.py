"""Evaluating classifiers: measured against true fairness."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, precision_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import biaslab as bl
from biaslab.estimands.fairness import fairness_measures
from biaslab.truths.people import confusion
from tests.conftest import STORED, invoke, invoke_json
from tests.hand_written import THREE_GROUPS
from tests.truths.test_simulated import LIMIT, threshold_rule

from .test_studies import same

QUICK = {"population_rows": 5000, "seed": 0}


def above_zero(X):
    return X.X1 > 0


def by_measure(study, classifier=None):
    summary = study.summary()
    return (summary[summary.classifier == classifier] if classifier else summary).set_index(
        "measure"
    )


def test_a_fixed_rule_against_its_closed_form():
    study = bl.evaluate("noisy", 2000, classifiers={"rule": above_zero}, replicates=200, **QUICK)
    summary, exact = by_measure(study), threshold_rule(0)
    assert list(summary.index) == ["accuracy", "selection_rate_gap", "tpr_gap", "fpr_gap"]
    for column, kind in (("true", "clean"), ("measured", "observed")):
        pairs = [
            [exact[f"{name}_{a}"] for a in (0, 1)]
            for name in (f"accuracy_{kind}", "selection_rate", f"tpr_{kind}", f"fpr_{kind}")
        ]
        expected = [np.mean(pairs[0]), *np.diff(pairs[1:]).ravel()]
        assert (abs(summary[column] - expected) < LIMIT * summary[f"{column}_mcse"]).all()
    rows = study.replicates.query("measure == 'fpr_gap'")
    errors = rows.measured - rows["true"]
    assert summary.loc["fpr_gap", ["bias", "bias_mcse", "rmse"]].tolist() == pytest.approx(
        [errors.mean(), stats.sem(errors), np.sqrt((errors**2).mean())]
    )


@pytest.mark.parametrize(("q1", "biased"), [(0, False), (0.05, True)])
def test_there_is_bias_only_with_label_noise(q1, biased):
    """The nearest neighbour would look perfect on the table that it was trained on."""
    classifiers = {"logistic": LogisticRegression(), "neighbour": KNeighborsClassifier(1)}
    arguments = {"q0": 0, "q1": q1, "d": 2, "replicates": 150, "population_rows": 2000, "seed": 0}
    summary = bl.evaluate("noisy", 500, classifiers=classifiers, **arguments).summary()
    assert (abs(summary.bias) > LIMIT * summary.bias_mcse).any() == biased


def test_true_is_that_of_the_classifier_that_was_trained():
    study = bl.evaluate("noisy", 40, replicates=3, seed=0)
    for replicate, rows in study.replicates.groupby("replicate"):
        X, y, _ = bl.to_sklearn("noisy", study.table(0, replicate))
        truth = bl.truth("noisy", classifier=LogisticRegression().fit(X, y))
        error = truth["accuracy_clean_mcse"] * 11**0.5  # ours has a tenth of the rows
        assert abs(rows["true"].iloc[0] - truth["accuracy_clean"]) < LIMIT * error
    assert study.replicates.query("measure == 'accuracy'")["true"].std() > 2 * LIMIT * error


@pytest.mark.smoke
@given(st.integers(0, 2**32), st.integers(2, 4))
def test_the_measures_are_fairlearns(seed, count):
    generator = np.random.default_rng(seed)
    groups, predicted, label = generator.integers([[count], [2], [2]], size=(3, 400))
    ours = fairness_measures(confusion(groups, predicted, label, count), "0123"[:count])
    metrics = {"tpr": true_positive_rate, "fpr": false_positive_rate}
    metrics |= {"accuracy": accuracy_score, "precision": precision_score}
    frame = MetricFrame(metrics=metrics, y_true=label, y_pred=predicted, sensitive_features=groups)
    for name, theirs in frame.by_group.items():
        assert ours[name] == pytest.approx(frame.overall[name])
        assert ours[f"{name}_gap"] == pytest.approx(theirs[1] - theirs[0])
        assert ours[f"{name}_{count - 1}"] == pytest.approx(theirs[count - 1])


def test_mitigators_get_the_groups_and_close_the_gap():
    classifiers = {
        "plain": LogisticRegression(),
        "thresholds": ThresholdOptimizer(estimator=LogisticRegression()),
        "piped": make_pipeline(
            StandardScaler(), ThresholdOptimizer(estimator=LogisticRegression())
        ),
        "reduced": ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=10),
    }
    arguments = {"classifiers": classifiers, "mu_gap": 1, "replicates": 3, **QUICK}
    study = bl.evaluate("linear", 2000, **arguments)
    gaps = by_measure(study).loc["selection_rate_gap"].set_index("classifier")["true"]
    assert gaps.pop("plain") > 0.25
    assert (abs(gaps) < 0.06).all()
    assert not hasattr(classifiers["plain"], "coef_")
    same(bl.evaluate("linear", 2000, **arguments, batch_size=1), study)  # though they randomise


def test_every_form_of_classifier_sees_the_same_people():
    class Homemade:
        def fit(self, X, y, sensitive_features):
            assert not vars(self)
            self.inner = LogisticRegression().fit(X, y)

        def predict(self, X):
            return self.inner.predict(X)[:, None]

    def vandal(X):
        X["X1"] = 0.0
        return X.X2 > 0

    seen = []

    def train(X, y, A):
        seen.append((X, y, A))
        return LogisticRegression().fit(X, y).predict

    classifiers = {"vandal": vandal, "named": "logistic", "class": Homemade(), "function": train}
    classifiers["by group"] = lambda X, sensitive_features: sensitive_features
    study = bl.evaluate("selected", 200, classifiers=classifiers, replicates=2, **QUICK)
    for name in ("class", "function"):
        assert by_measure(study, name).bias.equals(by_measure(study, "named").bias)
    assert by_measure(study, "by group")["true"]["selection_rate_gap"] == 1
    X, y, A = bl.to_sklearn("selected", study.table(0, 0))
    assert all(map(lambda a, b: a.equals(b), seen[0], (X.astype(float), y, A)))


def test_users_measures():
    def tpr_gap(y_true, y_pred, *, sensitive_features):
        return y_pred[y_true == 1].groupby(sensitive_features).mean().diff().iloc[-1]

    measures = {"mine": tpr_gap, "right": accuracy_score, "broken": lambda y, p: 1 / 0}
    study = bl.evaluate("noisy", 300, measures=measures, replicates=3, **QUICK)
    summary = by_measure(study)[["true", "measured", "failed"]]
    np.testing.assert_allclose(summary.loc[["mine", "right"]], summary.loc[["tpr_gap", "accuracy"]])
    assert summary.failed["broken"] == 3
    assert "'broken' raised ZeroDivisionError" in study.warnings[0]


def test_failures_say_why_and_beside_the_numbers():
    study = bl.evaluate("linear", [6, 400], replicates=30, **QUICK)
    small, large = (rows for _, rows in study.summary().groupby("n"))
    one_class = sum(study.table(0, r).Y.nunique() == 1 for r in range(30))
    assert small.failed.iloc[0] == one_class > 0
    assert small.failed.iloc[-1] > one_class
    assert study.replicates.error.str.contains("fpr_gap is undefined").any()
    assert study.replicates.error.str.contains("ValueError.*class").any()
    assert small.caution.str.contains("may bias").all()
    assert (large.caution == "").all()
    assert str(study).count("may bias") == len(small)
    assert not study.converged


def test_more_groups_and_intersections():
    rule = {"rule": lambda X: X.X > 0}
    summary = by_measure(bl.evaluate(THREE_GROUPS, classifiers=rule, replicates=20, **QUICK))
    row = summary.loc["selection_rate_gap_2"]
    assert abs(row["true"] - (stats.norm.cdf(0.8) - 0.5)) < LIMIT * row.true_mcse
    crossed = {"group": ["A", "B"], "classifiers": "demographic_parity", "replicates": 2}
    study = bl.evaluate("intersectional", **crossed, measures=["tpr_A1_B1"], **QUICK)
    assert (study.summary().measure.tolist(), study.warnings) == (["tpr_A1_B1"], [])


def test_a_folder_resumes_with_every_option(tmp_path):
    def arguments(trees=3):
        return QUICK | {
            "classifiers": {"forest": RandomForestClassifier(trees), "rule": above_zero},
            "measures": {"precision": precision_score},
            "scenarios": [{"n": 60, "fn1": 0.5}, {"n": 90, "gamma": None}],
            "common_random_numbers": True,
            "n_test": 300,
            "d": [1, 2],
        }

    bl.evaluate("linear+noise", **arguments(), replicates=2, batch_size=1, out=tmp_path)
    min(tmp_path.glob("replicates/*")).unlink()
    resumed = bl.evaluate(
        "linear+noise", **arguments() | {"seed": None}, replicates=3, out=tmp_path
    )
    same(resumed, bl.evaluate("linear+noise", **arguments(), replicates=3))
    assert str(bl.load_study(tmp_path)) == str(resumed)
    with pytest.raises(bl.InputError, match="different study, with classifiers"):
        bl.evaluate("linear+noise", **arguments(trees=4), replicates=3, out=tmp_path)


@pytest.mark.smoke
def test_format_3_still_opens(tmp_path):
    assert set(bl.load_study(STORED / "recover-3").summary().estimator) == {"raw"}
    shutil.copytree(STORED / "evaluate-3", tmp_path / "old")
    stored = bl.load_study(tmp_path / "old")
    assert stored.summary().replicates.tolist() == [4] * 4
    again = bl.evaluate("noisy", 50, replicates=4, **QUICK).replicates
    pd.testing.assert_frame_equal(stored.replicates, again, atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classifiers": LogisticRegression()}, "dictionary by name"),
        ({"classifiers": {}}, "dictionary by name"),
        ({"classifiers": {"a": LogisticRegression}}, r"Give LogisticRegression\(\)"),
        ({"classifiers": ["svm"]}, "Unknown classifier 'svm'"),
        ({"classifiers": {"a": 3}}, "'a' must be an object with predict"),
        ({"classifiers": {"a": lambda X: X.X1}}, "'a' must predict 0 or 1"),
        ({"classifiers": {"a": lambda X, y: y.to_numpy()}}, "function of X and y"),
        ({"measures": ["auc"]}, "Unknown measure 'auc'"),
        ({"measures": [lambda y_true, y_pred: 0.0]}, "dictionary of functions"),
        ({"measures": {"a": lambda y, p: y}}, "'a' must return a number"),
        ({"n_test": 0}, "n_test"),
        ({"fit_as": "linear"}, "'fit_as'"),
    ],
)
def test_bad_evaluations(arguments, message):
    with pytest.raises(bl.InputError, match=message):
        bl.evaluate("noisy", 50, replicates=1, **QUICK, **arguments)


def test_a_named_classifier_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fairlearn.postprocessing", None)
    with pytest.raises(bl.InputError, match="`classifiers` extra"):
        bl.evaluate("noisy", classifiers="equalized_odds")


def test_the_command(tmp_path):
    names = "logistic,tree,forest,boosting,demographic_parity,equal_opportunity,equalized_odds"
    words = ["evaluate", "noisy", "--n", 150, "--replicates", 1, "--population-rows", 1000]
    found = invoke_json(*words, "--classifiers", names, "--seed", 0)
    arguments = {"replicates": 1, "population_rows": 1000, "seed": 0}
    assert found == bl.evaluate("noisy", 150, classifiers=names.split(","), **arguments).to_dict()
    listed = ["--scenario", "q1=0.1,mu-gap=0", "--scenario", "q1=0.4", "--common-random-numbers"]
    result = invoke(*words, *listed, "--plot", tmp_path / "p.png", "--x", "q1")
    assert result.stdout.split()[:4] == ["n", "mu_gap", "q1", "classifier"]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "give --plot too" in invoke(*words, "--x", "q1").stderr
    assert "each name once" in invoke(*words, "--scenario", "q1").stderr
    failing = invoke("evaluate", "linear", "--n", 2, "--replicates", 5, "--seed", 0, "--json")
    assert (failing.exit_code, len(json.loads(failing.stdout)["warnings"])) == (1, 1)


def test_a_measure_gets_its_arguments_by_their_names():
    def recall(y_pred, y_true):
        return y_pred[y_true == 1].mean()

    small = {"replicates": 2, "population_rows": 1000, "seed": 0}
    true = (
        bl.evaluate("linear", measures=["tpr", recall], **small).summary().set_index("measure").true
    )
    assert true["recall"] == pytest.approx(true["tpr"])
    with pytest.raises(bl.InputError, match="argument 'weights'"):
        bl.evaluate("linear", measures={"mine": lambda y_true, y_pred, weights: 0.0}, **small)


def test_each_contrast_is_measured_once():
    study = bl.evaluate(
        "intersectional", group=["A", "B"], replicates=2, population_rows=1000, seed=0
    )
    gaps = [name for name in study.summary().measure if name.startswith("tpr")]
    assert gaps == ["tpr_gap_A0_B1", "tpr_gap_A1_B0", "tpr_gap_A1_B1"]
