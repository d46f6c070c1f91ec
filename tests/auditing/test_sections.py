"""Where a gap lies: within levels, behind a reversal, and under other covariates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import biaslab as bl
from tests.auditing import designs
from tests.auditing.tables import applicants, refusal
from tests.auditing.test_designs import assert_near
from tests.conftest import sized

ASK = {"outcome": "Y", "group": "A", "reference": 0, "covariates": "x + branch", "seed": 0}
AS_WRITTEN = ASK | {"adjust": "formula"}


def branches(seed=0, gammas=(0.45, -0.4, 0.0), n=3000):
    rng = np.random.default_rng(seed)
    at, A = rng.integers(len(gammas), size=n), rng.integers(2, size=n)
    x = rng.normal(0.5 * A)
    z = 0.2 * at - 0.3 + 0.5 * x + np.array(gammas)[at] * A + rng.normal(size=n)
    return pd.DataFrame(
        {"branch": np.array(list("NSEWXYZ"))[at], "A": A, "x": x, "z": z, "Y": 1 * (z > 0)}
    )


def test_gaps_within_levels_match_an_interaction():
    table = branches()
    theirs = smf.probit("Y ~ x + branch + branch:A", table).fit(disp=0)
    result = bl.audit(table, **AS_WRITTEN, by="branch")
    by = result.to_dict()["by"]
    for branch, rows in table.groupby("branch"):
        found, name = by[branch]["1"], f"branch[{branch}]:A"
        assert (found["n"], by[branch]["0"]["n"]) == (rows.A.sum(), (1 - rows.A).sum())
        assert_near(found["gamma"], theirs.params[name], theirs.bse[name])
        effect = (theirs.predict(rows.assign(A=1)) - theirs.predict(rows.assign(A=0))).mean()
        assert abs(found["effect"]["mean"] - effect) < found["effect"]["sd"] / 4
    assert [by[branch]["1"]["conclusion"] for branch in "NSE"] == [
        "higher",
        "lower",
        "inconclusive",
    ]
    assert result.by.loc[("N", "1", "gamma"), "mean"] == by["N"]["1"]["gamma"]["mean"]

    linear = smf.ols("z ~ x + branch + branch:A", table).fit()
    numeric = bl.audit(
        table, **AS_WRITTEN | {"outcome": "z"}, family="normal", by="branch"
    ).to_dict()["by"]
    assert_near(numeric["S"]["1"]["gamma"], linear.params["branch[S]:A"], linear.bse["branch[S]:A"])


def test_a_classifier_is_judged_within_each_level():
    table = branches(gammas=(0, 0))
    wrongly = np.random.default_rng(1).random(len(table)) < np.where(
        (table.branch == "N") == table.A, 0.5, 0.1
    )
    table["flag"] = (table.Y == 1) | wrongly
    result = bl.audit(table, **ASK, prediction="flag", score="z", by="branch")
    rates = table.query("Y == 0").groupby(["branch", "A"]).flag.mean()
    for branch, said in (("N", "higher"), ("S", "lower")):
        cell = result.to_dict()["by"][branch]["1"]
        assert cell["fpr_gap"]["mean"] == pytest.approx(rates[branch, 1] - rates[branch, 0])
        assert (cell["conclusion"], cell["auc"]["mean"]) == (said, 1)
    assert "Within the levels of branch, the false-positive rate gap is" in result.finding


def test_a_level_without_both_groups_has_no_gap():
    table = branches().query("branch != 'E' or A == 1")
    cell = bl.audit(table, **ASK, by="branch").to_dict()["by"]["E"]["1"]
    assert (cell["gamma"], cell["effect"], cell["conclusion"]) == (None, None, "inconclusive")


def test_gaps_within_the_clusters_themselves_keep_their_error():
    table = designs.clustered(0, 6, whole_clusters=False)
    plain, clustered = (
        bl.audit(table, **designs.ASK, by="cluster", clusters=c, seed=0).by
        for c in (None, "cluster")
    )
    assert (clustered.sd / plain.sd).between(0.85, 1.15).all()


@pytest.mark.parametrize("options", [{}, {"outcome": "z", "family": "normal"}])
def test_the_default_audit_tells_of_a_reversal(options):
    result = bl.audit(branches(), **ASK | options)
    (found,) = result.to_dict()["reversals"]
    assert (found["column"], found["higher"]["level"], found["lower"]["level"]) == (
        "branch",
        "N",
        "S",
    )
    assert "hides a reversal" in result.finding
    assert any("--by branch" in text for text in result.warnings)


def test_a_reversal_is_never_called_no_difference():
    table = branches(gammas=(0.3, -0.3), n=60_000)
    assert bl.audit(table, **ASK | {"covariates": "x"}, draws=250).finding.startswith(
        "No difference"
    )
    assert bl.audit(table, **ASK, draws=250).finding.startswith("Inconclusive")


@sized("count", 30, 100)
def test_gaps_of_one_sign_are_seldom_called_a_reversal(count):
    """The hardest case: one level has a plain gap, so any chance gap in another would do."""
    ask = ASK | {"draws": 100, "by": "branch"}
    found = [
        bl.audit(branches(seed, (0.8, 0, 0, 0, 0), 1500), **ask).to_dict() for seed in range(count)
    ]
    most = stats.binom.ppf(0.999, count, 0.05)
    assert sum(bool(result["reversals"]) for result in found) <= most
    assert (
        sum(any(r["by"][b]["1"]["conclusion"] != "inconclusive" for b in "SEWX") for r in found)
        <= most
    )


@pytest.mark.parametrize("formula", ["sex * dept", "age + C(dept):sex"])
def test_an_interaction_with_the_group_points_to_by(formula):
    assert "--by dept" in refusal(applicants(), covariates=formula)


def test_bad_sections_are_refused():
    assert "give a condition" in refusal(applicants(), by="age")
    assert "both by and the group" in refusal(applicants(), by="sex")
    assert "two levels" in refusal(applicants(), by="age > 0")
    assert "compare" in refusal(applicants(), covariates=["age", "age + dept"])


def test_covariate_sets_share_their_rows():
    table = branches(gammas=(0, 0)).assign(x=lambda t: t.x.mask(t.index < 500))
    result = bl.audit(table, **AS_WRITTEN | {"covariates": "branch"}, compare=["1", "x"])
    sets = result.covariate_sets.xs(("1", "gamma"), level=(1, 2))
    assert (result.n, list(sets.index)) == (2500, ["1", "x", "branch"])
    for covariates, found in sets.iterrows():
        theirs = smf.probit(f"Y ~ A + {covariates}", table.dropna()).fit(disp=0)
        assert_near(found, theirs.params["A"], theirs.bse["A"])
    assert "depends on which covariates" in result.finding
    assert "depends" not in bl.audit(table, **ASK, compare="x").finding


def test_among_many_levels_each_has_the_gap_of_its_own_regression():
    rng = np.random.default_rng(0)
    A, branch = rng.integers(2, size=6000), rng.integers(20, size=6000)
    grade = (30 * rng.beta(1.5 - 0.5 * A, 1 + 0.5 * A)).astype(int)
    pay = (0.6 + 0.03 * branch) * grade / 30 + rng.normal(0, 0.08, 6000)
    table = pd.DataFrame({"A": A, "branch": branch, "grade": grade, "Y": pay})
    ask = ASK | {"family": "normal", "covariates": "C(grade)", "by": "branch"}
    flexible, shared = (
        bl.audit(table, **ask, adjust=adjust).by.xs("gamma", level="quantity")
        for adjust in ("flexible", "formula")
    )
    alone = {
        str(level): smf.ols("Y ~ A + C(grade)", part).fit().params["A"]
        for level, part in table.groupby("branch")
    }
    assert flexible["mean"].droplevel("group").to_dict() == pytest.approx(alone, abs=1e-6)
    assert (flexible.conclusion == "inconclusive").all()
    assert (shared.conclusion != "inconclusive").any()


@pytest.mark.slow
def test_pooling_keeps_the_precision_of_a_level_with_little_spread():
    rng = np.random.default_rng(0)
    A, job = rng.integers(3, size=1500), rng.integers(3, size=1500)
    pay = -0.03 * (A == 1) * (job == 0) + rng.normal(0, np.array([0.03, 0.15, 0.6])[job])
    ask = ASK | {"family": "normal", "covariates": None, "by": "job"}
    alone, pooled = (
        bl.audit(pd.DataFrame({"A": A, "job": job, "Y": pay}), **ask, pool=pool).by.loc[
            "0", "1", "gamma"
        ]
        for pool in (False, True)
    )
    assert pooled["sd"] == pytest.approx(alone["sd"], rel=0.25)
    assert abs(pooled["mean"] - alone["mean"]) < alone["sd"]
    assert pooled["conclusion"] == "lower"
