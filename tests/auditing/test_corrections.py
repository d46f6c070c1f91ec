"""Corrections for label errors are not trusted blindly."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import biaslab as bl
from biaslab.auditing.chances import verification
from biaslab.auditing.chances.verification import objection
from biaslab.inference import engine
from biaslab.inference.samplers.modes import newton
from tests.auditing import scenarios
from tests.auditing.scenarios import GAMMA, TRUE_RATES, claims, scored_texts
from tests.auditing.tables import read
from tests.conftest import invoke, said, sized

RECORDED = {"outcome": "Y", "group": "A", "reference": 0, "seed": 0, "draws": 250}
ASK = RECORDED | {"covariates": "x", "verified": "truth"}
ASK_OF_ROWS = {name: ASK[name] for name in ASK.keys() - {"seed", "draws"}} | {"positive": None}


def misses(result):
    """In standard deviations."""
    pairs = [(result.groups["1"]["gamma"], GAMMA)]
    pairs += [(result.groups[level]["true_rate"], TRUE_RATES[int(level)]) for level in "01"]
    return np.array([(found["mean"] - truth) / found["sd"] for found, truth in pairs])


def test_rows_nearest_a_threshold_withhold_the_finding(tmp_path):
    table = scored_texts(0, verified=300, nearest=True)
    result = bl.audit(table, **ASK)
    assert result.finding.startswith("No finding")
    assert "--verified-by" in result.withheld
    assert not claims(result)
    assert f"{result.groups['1']['true_rate']['mean']:.1%}" not in result.to_text(detail=True)
    table.to_csv(tmp_path / "t.csv", index=False)
    words = [f"--{name}={value}" for name, value in ASK.items()]
    assert (
        invoke("audit", tmp_path / "t.csv", *words, "--report", tmp_path / "p.html").exit_code == 1
    )

    explained = bl.audit(table, **ASK, verified_by="score")
    assert not explained.withheld
    assert said(explained, "rests on its prior")
    assert abs(misses(explained)).max() < 3


def partly_verified():
    table = randomly_verified(0, 0.4, 0.1, 600, 0.02).head(1500)
    return table.assign(x=table["noise"])


def test_a_column_that_only_marks_the_checked_rows_gives_no_finding():
    table = partly_verified()
    result = bl.audit(table.assign(truth=table["truth"].notna()), **ASK)
    assert "be empty in the others" in result.withheld
    assert not claims(result)


def test_threshold_curves_say_that_they_are_uncorrected():
    table = scored_texts(0, 1500, 300)
    plain, corrected = (
        [axis.get_title() for axis in bl.audit(table, **ask, score="score").plot_thresholds().axes]
        for ask in (RECORDED, ASK)
    )
    assert ["recorded labels" in title for title in corrected] == [False, True, True]
    assert not any("recorded" in title for title in plain)


def test_unchecked_rows_that_were_filled_with_zero_are_noticed():
    table = partly_verified()
    filled = read(table.fillna(0), **ASK_OF_ROWS)
    assert "of the recorded cases" in next(verification.perhaps_filled_in(filled))


@pytest.mark.parametrize("labels", [(0.3, 0.2, 4000, 0.1), (0.05, 0.6, 4000), (0.5, 0, 4000, 0.3)])
def test_a_table_that_really_is_verified_throughout_is_not_doubted(labels):
    for seed in range(20):
        people = read(randomly_verified(seed, *labels).eval("x = noise"), **ASK_OF_ROWS)
        assert not objection(people)
        assert not list(verification.perhaps_filled_in(people))


@pytest.mark.parametrize("kept", ["truth != Y", "not Y"])
def test_verified_rows_that_can_carry_no_finding_never_start_gradients(kept, monkeypatch):
    table, efforts, sample = partly_verified(), [], engine.sample
    table["truth"] = table["truth"].where(table.eval(kept))
    monkeypatch.setattr(engine, "sample", lambda *given: efforts.append(given[2]) or sample(*given))
    result = bl.audit(table, **ASK)
    assert all(effort.without_gradients for effort in efforts)
    assert said(result, "also where the record was right" if "!=" in kept else "rests on its prior")
    assert not claims(result)


def test_naming_the_score_removes_the_bias_of_choosing_by_it():
    table = scored_texts(1, 6000, 1200)
    ignored, named = bl.audit(table, **ASK), bl.audit(table, **ASK, verified_by="score")
    assert abs(misses(named)).max() < 3 < abs(misses(ignored)).max()
    assert said(ignored, "differ from the rest in 'score'")
    assert named.to_dict()["controlled_for"] == ["x"]
    assert "the recorded label and score" in named.to_text()
    assert named.warnings == []


def test_verified_by_serves_a_classifier_with_counts_and_one_sided_errors():
    rng = np.random.default_rng(0)
    A, truth = rng.integers(2, size=(2, 20_000))
    flag = rng.random(20_000) < 0.2 + 0.6 * truth
    Y = truth & (rng.random(20_000) > np.where(flag, 0.1, 0.5))
    checked = rng.random(20_000) < np.where(flag, 0.2, 0.02)
    table = pd.DataFrame({"A": A, "Y": Y, "flag": flag, "truth": np.where(checked, truth, np.nan)})
    options = {
        "prediction": "flag",
        "verified": "truth",
        "verified_by": "flag",
        "false_positive": 0,
    }
    result = bl.audit(
        table.value_counts(dropna=False).reset_index(), **RECORDED, **options, counts="count"
    )
    for name, expected in {"tpr": 0.8, "fpr": 0.2, "true_rate": 0.5, "gamma": 0}.items():
        found = result.groups["1"][name]
        assert abs(found["mean"] - expected) < 3 * found["sd"] < 0.35
    assert result.groups["1"]["tpr_naive"]["lower"] > 0.85


@sized("count", 60, 200)
def test_intervals_cover_with_rows_chosen_by_a_score(count):
    tables = (scored_texts(seed, 1500, 300) for seed in range(count))
    found = np.array([misses(bl.audit(table, **ASK, verified_by="score")) for table in tables])
    assert (np.mean(abs(found) < 1.96, axis=0) > 0.95 - 3 * (0.95 * 0.05 / count) ** 0.5).all()
    assert (abs(found.mean(0)) < 3 / count**0.5).all()


def randomly_verified(seed, rate, missed, verified, false=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.random(4000) < rate
    Y = np.where(truth, rng.random(4000) > missed, rng.random(4000) < false)
    table = pd.DataFrame({"A": np.arange(4000) % 2, "Y": Y, "noise": rng.normal(size=4000)})
    return table.assign(truth=pd.Series(truth * 1.0).sample(verified, random_state=seed))


@pytest.mark.parametrize(
    "labels", [(0.3, 0.2, 60, 0.1), (0.3, 0.8, 300), (0.02, 0.2, 200), (0.5, 0.25, 200, 0.25)]
)
def test_random_verification_is_seldom_doubted(labels):
    tables = (randomly_verified(seed, *labels) for seed in range(60))
    found = [
        read(table, outcome="Y", positive=None, group="A", verified="truth") for table in tables
    ]
    assert sum(bool(objection(people) or people.warnings) for people in found) <= 3


def test_a_correction_that_rests_on_its_prior_says_so():
    table = randomly_verified(0, 0.02, 0.2, 400)
    assert not said(bl.audit(table, **RECORDED, verified="truth"), "rests on its prior")
    table.loc[(table.A == 1) & (table.truth == 1), "truth"] = np.nan
    result = bl.audit(table, **RECORDED, verified="truth")
    assert "For A = 1, verified labels say too little" in result.finding
    assert said(result, "'1' rests on its prior")
    assert not claims(result)


def test_a_corrected_finding_gives_the_true_rates_and_only_errors_that_were_seen():
    result = bl.audit(randomly_verified(0, 0.3, 0.3, 600), **RECORDED, verified="truth")
    assert "Cases go unrecorded" in result.finding
    assert f"true rates are about {result.groups['1']['true_rate']['mean']:.1%}" in result.finding
    assert (
        "unrecorded"
        not in bl.audit(randomly_verified(0, 0.3, 0, 600), **RECORDED, verified="truth").finding
    )


@pytest.mark.parametrize(
    ("n", "level"), [(200, -0.3), pytest.param(600_000, -3.5, marks=pytest.mark.long)]
)
def test_sensitivity_cells_agree_with_full_audits(n, level):
    rng = np.random.default_rng(0)
    A = rng.integers(2, size=n)
    x = rng.normal(0.4 * A)
    table = pd.DataFrame({"A": A, "x": x, "Y": level + 0.1 * A + 0.4 * x + rng.normal(size=n) > 0})
    result = bl.audit(table, **RECORDED, covariates="x")
    grid = result.sensitivity().grid
    assert grid.conclusion[0] == result.groups["1"]["conclusion"]
    for cell in grid.iloc[[30, 41, 71]].itertuples():
        rates = {cell.error: {0: cell.rate_in_reference, 1: cell.rate_in_group}}
        full = bl.audit(table, **RECORDED, covariates="x", **rates).groups["1"]["gamma"]
        assert abs(cell.gamma - full["mean"]) < full["sd"] / 2


def test_a_cell_whose_mode_is_not_reached_is_not_taken_from_it(monkeypatch):
    result = scenarios.counted([30] * 40, 100, draws=250)
    monkeypatch.setattr(newton, "MOST_STEPS", 1)
    assert set(result.sensitivity().grid.query("rate_in_group > 0").conclusion) <= {
        "unknown",
        "ruled out",
    }


@pytest.mark.slow
def test_walkers_match_stock_nuts():
    """At an ESS of 2,000 each, the distance has a standard error of at most 0.016."""
    table = scored_texts(0, 600, 600).assign(truth=lambda t: t.truth.where(t.index % 3 == 0))
    ours, stock = (
        bl.audit(table, **ASK | {"draws": 1500}, constant_rates=True, sampler=name)
        for name in ("walkers", "nuts")
    )
    assert min(result.diagnostics["corrected"]["ess"] for result in (ours, stock)) > 2000
    for name in ("gamma", "false_positive", "false_negative", "true_rate"):
        pair = (np.vstack(result.draws[name]) for result in (ours, stock))
        assert stats.ks_2samp(*pair).statistic.max() < 0.06


@sized("tables", 4, 12)
def test_awkward_tables_converge_or_name_the_cause(tables):
    for seed in range(tables):
        table, ask = scenarios.awkward(seed, 400)
        result = bl.audit(table, **ask)
        assert result.converged or "far-out value of" in result.finding


def test_verifying_mostly_flagged_rows_is_noticed_and_allowed_for():
    rng = np.random.default_rng(0)
    A, truth = rng.integers(2, size=8000), rng.random(8000) < 0.2
    flag = rng.random(8000) < 0.05 + 0.75 * truth
    Y = np.where(truth, rng.random(8000) > 0.2, rng.random(8000) < 0.05)
    table = pd.DataFrame({"A": A, "Y": Y, "flag": flag})
    for chance in (0.05, 0):
        table["truth"] = np.where(rng.random(8000) < np.where(flag, 0.5, chance), truth, np.nan)
        result = bl.audit(table, **RECORDED, prediction="flag", verified="truth")
        group = result.groups["1"]
        assert "the recorded label and flag" in result.to_text()
        assert group["rests_on_prior"] == (not chance)
        assert abs(group["true_rate"]["mean"] - 0.2) < 3 * group["true_rate"]["sd"]


@pytest.mark.parametrize("unverified", ["Y == 0", "Y == 1"])
def test_a_recorded_label_that_was_never_verified_leaves_the_prior(unverified):
    table = randomly_verified(0, 0.2, 0.2, 1000, 0.03)
    result = bl.audit(
        table.assign(truth=table.truth.mask(table.eval(unverified))), **RECORDED, verified="truth"
    )
    assert "rests on its prior" in result.finding or result.withheld
    assert "true rates" not in result.finding
    assert "percentage points" not in result.finding


def test_too_few_verified_for_a_rare_outcome_leave_the_prior():
    rows = [
        (A, *row)
        for A in (0, 1)
        for row in ((1, 1, 10), (1, None, 10), (0, 0, 40), (0, None, 3940))
    ]
    table = pd.DataFrame(rows, columns=["A", "Y", "truth", "n"])
    assert "true rates" not in bl.audit(table, **RECORDED, verified="truth", counts="n").finding


def test_an_impossible_given_rate_withholds_the_finding():
    assert (
        "more than its recorded labels allow"
        in scenarios.counted([100, 120], 1000, false_positive=0.4).withheld
    )


def test_labels_alone_give_no_true_rates_in_the_finding():
    finding = scenarios.counted([20, 30], 100, noise="symmetric", draws=250).finding
    assert "rests on its prior" in finding
    assert "true rates are" not in finding
