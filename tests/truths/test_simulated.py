"""Truths by simulation: for any process, any groups and any classifier."""

import json

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression

import biaslab as bl
from tests.conftest import invoke, invoke_json
from tests.hand_written import ENUMERATED, NOISY, THREE_GROUPS

LIMIT = 4  # Monte Carlo errors


def z_scores(found, exact):
    return np.array([(found[k] - x) / (found[f"{k}_mcse"] + 1e-9) for k, x in exact.items()])


def both_positive(first, second, correlation):
    """P(first + U > 0, second + V > 0), for correlated standard normals."""
    return stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]]).cdf([first, second])


def threshold_rule(cut, mu_gap=0.5, gamma=0.5, q0=0.1, q1=0.25):
    """The closed form of the noisy process's values for the classifier X1 > cut."""
    found = {}
    for a, q in enumerate([q0, q1]):
        score = (mu_gap + gamma) * a / 2**0.5
        selected, rate = ndtr(mu_gap * a - cut), ndtr(score)
        hits = both_positive(mu_gap * a - cut, score, 0.5**0.5)
        recorded = (q * selected + (1 - 2 * q) * hits, q + (1 - 2 * q) * rate)
        found[f"selection_rate_{a}"] = selected
        for kind, (both, positive) in {"clean": (hits, rate), "observed": recorded}.items():
            found[f"tpr_{kind}_{a}"] = both / positive
            found[f"fpr_{kind}_{a}"] = (selected - both) / (1 - positive)
            found[f"accuracy_{kind}_{a}"] = 1 - selected - positive + 2 * both
    return found


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("linear", {"gamma": -1, "share": 0.2}),
        ("nonlinear", {}),
        ("noisy", {}),
        ("mismeasured", {"error": 2}),
        ("noisy+noise", {"fp1": 0.2}),
    ],
)
def test_simulation_agrees_with_quadrature(name, setting):
    found = bl.truth(name, method="simulation", **setting)
    exact = bl.truth(name, **setting)
    assert set(found) == {*exact, *(f"{name}_mcse" for name in exact)}
    assert abs(z_scores(found, exact)).max() < LIMIT
    assert found["gap_mcse"] < 0.0015


def test_a_slightly_different_process_does_not():
    found = bl.truth("noisy", method="simulation")
    assert abs(z_scores(found, bl.truth("noisy", q1=0.26))).max() > LIMIT


def test_the_stated_errors_are_the_actual_ones():
    exact = bl.truth("noisy")
    runs = [bl.truth("noisy", method="simulation", rows=20_000, seed=seed) for seed in range(200)]
    z = np.array([z_scores(run, exact) for run in runs])
    assert abs(z.std(0) - 1).max() < LIMIT / (2 * 200) ** 0.5
    assert abs(z.mean(0)).max() < LIMIT / 200**0.5


@given(st.floats(0, 3), st.floats(-3, 3), st.floats(0, 1000))
def test_the_mismeasured_quadrature_holds_at_any_error(mu_gap, gamma, error):
    truth = bl.truth("mismeasured", mu_gap=mu_gap, gamma=gamma, error=error)
    assert truth["rate_1"] == pytest.approx(ndtr((mu_gap + gamma) / 2**0.5), abs=1e-6)
    assert truth["gap_features"] == pytest.approx(ndtr(mu_gap / 2**0.5) - 0.5, abs=1e-6)
    correlation = (2 * (1 + error**2)) ** -0.5
    assert truth["accuracy_clean_0"] == pytest.approx(
        0.5 + np.arcsin(correlation) / np.pi, abs=1e-6
    )


@pytest.mark.slow
def test_a_hand_written_process_has_the_built_in_ones_truths():
    declared = bl.truth(ENUMERATED, q1=0.3)
    assert abs(z_scores(declared, bl.truth("noisy", q1=0.3))).max() < LIMIT
    assert bl.truth(NOISY)["gap_noise"] == 0  # it has no clean label to compare with


@pytest.mark.slow
def test_selective_labels_against_their_closed_form():
    exact = {f"rate_{a}": both_positive(a / 2**0.5, 0, (1 + 0.5) / 2) for a in (0, 1)} | {
        k: x for k, x in bl.truth("linear").items() if "clean" in k or k == "gap_direct"
    }
    assert abs(z_scores(bl.truth("selected", rows=300_000), exact)).max() < LIMIT


def test_three_groups():
    found = bl.truth(THREE_GROUPS)
    rates, indirect = (ndtr(slope * np.arange(3) / 2**0.5) for slope in (0.1, 0.4))
    exact = {f"rate_{g}": rates[g] for g in range(3)} | {"gap": rates[1] - 0.5}
    exact |= {f"gap_direct_{g}": rates[g] - indirect[g] for g in (1, 2)}
    exact |= {"ratio_2": rates[2] / 0.5, "selection_rate_2": ndtr(0.2)}
    assert abs(z_scores(found, exact)).max() < LIMIT


@pytest.mark.slow
def test_intersections_and_the_best_classifier_that_cannot_see_them():
    setting = {"gamma_b": 2, "share_b": 0.1}
    crossed = bl.truth("intersectional", group=["A", "B"], **setting)
    exact = {"rate_A0_B1": ndtr(2 / 2**0.5), "selection_rate_A1_B1": ndtr(2.4)}
    assert abs(z_scores(crossed, exact)).max() < LIMIT
    x = np.linspace(-3, 3, 60_001)
    cut = x[np.argmax(0.9 * ndtr(x) + 0.1 * ndtr(x + 2) > 0.5)]
    blind = bl.truth("intersectional", **setting)
    assert abs(z_scores(blind, {"selection_rate_0": ndtr(-cut)})) < LIMIT


def _label_first(n):
    spread = numpyro.sample("spread", dist.HalfNormal())
    with numpyro.plate("rows", n):
        A = numpyro.sample("A", dist.Bernoulli(0.5))
        Y = numpyro.sample("Y", dist.Bernoulli(0.5 - 0.3 * A))
        numpyro.sample("X", dist.Normal(2.0 * Y - 1, spread))


def test_features_may_be_consequences_of_the_label():
    process = bl.Process("first", _label_first, {"spread": 1}, ["A", "X", "Y"], features="X")
    exact = {"tpr_clean_0": ndtr(1), "tpr_clean_1": ndtr(1 - np.log(4) / 2), "gap_direct": -0.3}
    assert abs(z_scores(bl.truth(process), exact)).max() < LIMIT


def _thresholded(n):
    gamma = numpyro.sample("gamma", dist.Normal())
    with numpyro.plate("rows", n):
        A = numpyro.sample("A", dist.Bernoulli(0.5))
        X = numpyro.sample("X", dist.Normal(0.5 * A))
        numpyro.deterministic("Y", X + gamma * A + numpyro.sample("e", dist.Normal()) > 0)


@pytest.mark.slow
def test_a_label_may_be_computed_from_hidden_noise():
    found = bl.truth(bl.Process("step", _thresholded, {"gamma": 0.5}, ["A", "X", "Y"]), rows=1e5)
    assert abs(z_scores(found, bl.truth("linear"))).max() < LIMIT


def _wages(n):
    penalty = numpyro.sample("penalty", dist.Normal())
    with numpyro.plate("rows", n):
        A = numpyro.deterministic("A", (numpyro.sample("u", dist.Normal()) > 0).astype(int))
        X = numpyro.deterministic("X", A + numpyro.sample("e", dist.Normal()))
        numpyro.sample("Y", dist.Normal(2 * X + penalty * A))


def test_a_numeric_outcome_has_means_and_no_classifier():
    process = bl.Process("wages", _wages, {"penalty": -0.5}, ["A", "X", "Y"])
    found = bl.truth(process)
    assert found["gap_direct"] == pytest.approx(-0.5, abs=1e-6)
    assert abs(z_scores(found, {"gap": 1.5, "gap_features": 2})).max() < LIMIT
    assert "accuracy_clean" not in found
    assert "no 0/1 label" in found.warnings[0]
    with pytest.raises(bl.InputError, match="without a classifier"):
        bl.solve(process, "penalty", accuracy_clean=0.7)


def test_a_classifier_against_its_closed_form():
    found = bl.truth("noisy", classifier=lambda X: X.X1 > 0.3, q1=0.3)
    assert abs(z_scores(found, threshold_rule(0.3, q1=0.3))).max() < LIMIT
    assert abs(z_scores(found, threshold_rule(0.32, q1=0.3))).max() > LIMIT
    assert (found["gap"], found["gap_mcse"]) == (bl.truth("noisy", q1=0.3)["gap"], 0)


def test_a_fitted_classifier_sees_what_to_sklearn_gives():
    X, y, _ = bl.to_sklearn("noisy", bl.simulate("noisy", 500, d=1, seed=0))
    fitted = LogisticRegression().fit(X, y)
    exact = threshold_rule(-float(fitted.intercept_[0] / fitted.coef_[0, 0]))
    assert abs(z_scores(bl.truth("noisy", classifier=fitted, d=1), exact)).max() < LIMIT


def test_a_classifier_that_memorised_a_table_meets_other_people():
    seen = pd.Index(bl.simulate("linear", 1000, seed=0).X1.astype(float))
    found = bl.truth("linear", classifier=lambda X: X.X1.isin(seen), rows=1000, seed=0)
    assert found["selection_rate_0"] < 0.01


def test_settings_share_their_noise():
    low, high = (bl.truth(NOISY, gamma=gamma, rows=100_000) for gamma in (0.5, 0.51))
    exact = np.diff([bl.truth("noisy", gamma=gamma)["gap"] for gamma in (0.5, 0.51)])[0]
    assert low["rate_0"] == high["rate_0"]
    assert abs(high["gap"] - low["gap"] - exact) < low["gap_mcse"] / 5


def test_solving_by_simulation_states_its_error():
    exact = 2**0.5 * ndtri(0.6) - 0.5
    found = [
        bl.solve("linear", "gamma", gap=0.1, method="simulation", rows=50_000, seed=seed)
        for seed in range(12)
    ]
    z = np.array([(value - exact) / value.mcse for value in found])
    assert stats.chi2(12).ppf(0.001) < (z**2).sum() < stats.chi2(12).ppf(0.999)
    assert "Monte Carlo error" in repr(found[0])
    assert json.loads(json.dumps(found[0])) == float(str(found[0])) == found[0]


def test_solving_for_a_classifier_and_at_the_end_of_a_range():
    wanted = threshold_rule(0, q1=0.2)["fpr_observed_1"]
    q1 = bl.solve("noisy", "q1", fpr_observed_1=wanted, classifier=lambda X: X.X1 > 0, rows=2e5)
    assert abs(q1 - 0.2) < LIMIT * q1.mcse
    for seed in range(3):
        assert bl.solve(NOISY, "mu_gap", gap=0, gamma=0, seed=seed) < 0.03


def _linear_probability(n):
    lift = numpyro.sample("lift", dist.Normal())
    with numpyro.plate("rows", n):
        numpyro.sample("Y", dist.Bernoulli(0.5 + lift * numpyro.sample("A", dist.Bernoulli(0.5))))


@pytest.mark.slow
def test_solving_steps_around_values_that_the_model_cannot_take():
    process = bl.Process("lifted", _linear_probability, {"lift": 0.1}, ["A", "Y"])
    lift = bl.solve(process, "lift", gap=0.2)
    assert abs(lift - 0.2) < LIMIT * lift.mcse


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classifier": lambda X: X.X1}, "0 or 1, but gave -?[0-9]"),
        ({"classifier": lambda X: 1}, "one prediction for each"),
        ({"classifier": LogisticRegression()}, "NotFittedError"),
        ({"classifier": "logistic"}, "object with predict"),
        ({"classifier": lambda X: X.X1 > 0, "method": "quadrature"}, "no quadrature"),
        ({"group": "X"}, "whole numbers"),
        ({"group": "B"}, "Unknown column"),
        ({"rows": 10}, "rows must lie"),
        ({"gamma": None}, "number for gamma"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(bl.InputError, match=message):
        bl.truth("noisy", **arguments)


@pytest.mark.parametrize(
    ("parameter", "target", "message"),
    [("gamma", 0.4, "from -0.2[45].. to 0.2[45].. in"), ("q0", 0.1, "does not depend on q0")],
)
def test_solving_by_simulation_says_what_it_cannot_do(parameter, target, message):
    quantity = "gap" if parameter == "gamma" else "rate_1"
    with pytest.raises(bl.InputError, match=message):
        bl.solve(NOISY, parameter, **{quantity: target})


def test_the_commands():
    words = ["truth", "intersectional", "--group", "A,B", "--rows", 5000, "--seed", 1]
    assert invoke_json(*words) == bl.truth("intersectional", group=["A", "B"], rows=5000, seed=1)
    assert invoke(*words).stdout.split()[:3] == ["quantity", "value", "mcse"]
    solved = invoke_json(
        "solve", "linear", "gamma", "--target", "gap=0.1", "--method", "simulation"
    )
    assert (
        abs(solved["gamma"] - bl.solve("linear", "gamma", gap=0.1)) < LIMIT * solved["gamma_mcse"]
    )
