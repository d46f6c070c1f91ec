"""Flexible adjustment, on tables whose covariates do not act as the formula says."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import biaslab as bl
from biaslab.auditing.adjustment.balance import balance
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.regression.least_squares import LeastSquares
from tests.auditing import curves
from tests.auditing.scenarios import claims
from tests.auditing.tables import read, refusal
from tests.conftest import invoke_json, said, sized

ASK = {"outcome": "Y", "group": "A", "reference": 0, "seed": 0}


def first(make, groups=2, **options):
    return next(curves.audits(make, groups, [0], **options))


@sized("count", 20, 400)
@pytest.mark.parametrize("groups", [2, 6])
@pytest.mark.parametrize("make", curves.MADE_UP.values(), ids=list(curves.MADE_UP))
def test_curves_are_seldom_taken_for_a_gap(make, groups, count):
    audits = list(curves.audits(make, groups, range(count)))
    assert sum(bool(claims(audit)) for audit in audits) <= stats.binom.ppf(0.999, count, 0.05)
    assert sum("varies" in audit.finding for audit in audits) <= stats.binom.ppf(0.999, count, 0.01)


@pytest.mark.parametrize("make", [curves.hump, curves.unlogged_income, curves.heaped_debt])
def test_the_formula_as_written_does_take_them_for_one(make):
    def mean_z(**options):
        gammas = [a.groups["1"]["gamma"] for a in curves.audits(make, 2, range(6), **options)]
        return np.mean([gamma["mean"] / gamma["sd"] for gamma in gammas])

    assert abs(mean_z()) < 3 / 6**0.5 < abs(mean_z(adjust="formula"))


def test_a_true_gap_that_a_hump_hides_is_found():
    rng = np.random.default_rng(0)
    A = rng.random(40_000) < 0.3
    age = rng.normal(50 - 11 * A, 18 - 11 * A).clip(18, 90)
    log_odds = 0.3 - ((age - 48) / 20) ** 2
    table = pd.DataFrame(
        {"A": 1 * A, "age": age, "Y": rng.random(len(A)) < expit(log_odds - 0.25 * A)}
    )
    truth = (expit(log_odds - 0.25) - expit(log_odds)).mean()
    flexible, formula = (
        bl.audit(table, **ASK, covariates="age", adjust=adjust).groups["1"]["effect"]
        for adjust in ("flexible", "formula")
    )
    assert abs(flexible["mean"] - truth) < 3 * flexible["sd"] < abs(formula["mean"] - truth)


def test_linear_data_lose_little():
    def sd(**options):
        audits = curves.audits(curves.linear, 2, range(4), draws=1000, **options)
        return np.mean([audit.groups["1"]["gamma"]["sd"] for audit in audits])

    assert sd() < 1.05 * sd(adjust="formula")


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_added_columns_allow_for_every_function_in_the_basis(seed, groups):
    rng = np.random.default_rng(seed)
    group = rng.integers(groups, size=900)
    a, b = rng.normal(0.3 * group, 1, (2, 900))
    table = pd.DataFrame({"A": group, "a": a, "b": b, "job": rng.choice(list("xyz"), 900)})
    table = table.assign(Y=np.sin(a) * b + rng.normal(size=900), w=rng.lognormal(0, 0.3, 900))
    people = read(
        table, **ASK, positive=None, family="normal", covariates="a + b + job", weights="w"
    )
    domain, X = Domain(people.survey, people.group, groups), people.design.regressors
    added = balance(domain, groups, X, people.controls.variables, None)
    added.basis.fill(whole := np.empty((added.basis.width, 900)), slice(None))
    gaps, curve = np.append(0, rng.normal(size=groups - 1)), rng.normal(size=len(whole)) @ whole

    def error(X):
        return abs(
            LeastSquares(domain, X, gaps[people.group] + curve, groups).gaps().mean - gaps
        ).max()

    assert added.columns.shape[1] == groups - 1
    assert error(np.hstack([X, added.columns])) < 1e-3 * curve.std() < error(X)


def test_the_output_keeps_the_users_terms_and_says_what_was_added():
    audit, plain = (first(curves.pay_that_levels_off, adjust=a) for a in ("flexible", "formula"))
    group = audit.groups["1"]
    assert (
        list(audit.coefficients)
        == list(group["explained_by"])
        == ["years", "school", "curves and products"]
    )
    parts = sum(part["mean"] for part in group["explained_by"].values())
    assert parts + group["gamma"]["mean"] == pytest.approx(group["gap"]["mean"])
    assert "allows for curves in years and school, and for their product" in audit.to_text()
    assert list(plain.coefficients) == ["years", "school"]
    assert "fitted as written" in plain.to_text()


def test_the_command_takes_adjust(tmp_path):
    table, _ = curves.hump(np.random.default_rng(0), 2)
    table.to_csv(tmp_path / "t.csv", index=False)
    words = [
        "audit",
        tmp_path / "t.csv",
        "--outcome=Y",
        "--group=A",
        "--covariates=age",
        "--seed=0",
    ]
    assert invoke_json(*words)["adjustment"]["curves"] == ["age"]
    assert invoke_json(*words, "--adjust=formula")["adjustment"]["curves"] == []
    assert "choose from 'flexible', 'formula'" in refusal(table, adjust="splines")


def test_groups_that_barely_overlap_are_told_in_what():
    assert said(first(curves.far_apart), "A = 1 and A = 0 barely overlap in 'x'")
    rng = np.random.default_rng(0)
    A, a = rng.integers(2, size=3000), rng.normal(size=3000)
    table = pd.DataFrame(
        {"A": A, "a": a, "b": a + rng.normal(0.6 * A, 0.2), "Y": rng.random(3000) < 0.4}
    )
    assert said(bl.audit(table, **ASK, covariates="a + b"), "taken together, chiefly 'b', 'a'")


@pytest.mark.parametrize("groups", [2, 20])
def test_groups_that_overlap_are_not_said_not_to(groups):
    for make in (curves.product, lambda rng, groups: curves.linear(rng, groups, 600)):
        audits = curves.audits(make, groups, range(5), family="normal")
        assert not any(said(audit, "barely overlap") for audit in audits)
