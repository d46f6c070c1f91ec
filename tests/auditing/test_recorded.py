"""Recorded figures and the four-fifths table are plain arithmetic."""

import numpy as np
import pytest
from fairlearn import metrics
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats import proportion

import biaslab as bl
from biaslab.auditing.design.counts import Tally
from biaslab.auditing.presentation import wording
from tests.auditing.scenarios import counted
from tests.auditing.tables import ASK, applicants
from tests.real_tables import CASES

TABLE = applicants(400)


def test_no_prior_or_seed_moves_a_recorded_figure():
    first, second = (counted([10, 6, 0], [50, 40, 4], seed=seed).groups for seed in (0, 1))
    assert first["1"]["ratio"]["mean"] == pytest.approx(0.75, rel=1e-12)
    assert first["2"]["observed"] == {"n": 4, "positives": 0, "rate": 0}
    assert (first["2"]["rate"]["mean"], first["2"]["rate"]["lower"]) == (0, 0)
    for name in ("observed", "rate", "gap", "ratio"):
        assert first["1"][name] == second["1"][name]
    assert counted([0, 6], [50, 40]).groups["1"]["ratio"] is None


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 500)).filter(any), min_size=2, max_size=2)
)
def test_intervals_are_wilsons_and_newcombes(pairs):
    hits, people = np.array(pairs)[:, 0], np.sum(pairs, axis=1)
    interval = Tally(hits, people).interval(0.9)
    np.testing.assert_allclose(
        interval[1:], proportion.proportion_confint(hits, people, 0.1, "wilson"), atol=1e-12
    )
    theirs = proportion.confint_proportions_2indep(
        hits[1], people[1], hits[0], people[0], "newcomb", alpha=0.1
    )
    np.testing.assert_allclose(np.array(interval.gaps())[1:, 1], theirs, atol=1e-12)
    ratio, lower, upper = np.array(interval.ratios())[:, 1]
    assert lower <= ratio <= upper or not hits[0]


def test_the_ratios_interval_covers():
    hits = np.random.default_rng(0).binomial([80, 40], [0.3, 0.15], (2000, 2))
    ends = np.array([Tally(k, np.array([80, 40])).interval(0.95).ratios()[1:] for k in hits])[
        ..., 1
    ]
    assert abs(np.mean((ends[:, 0] < 0.5) & (ends[:, 1] > 0.5)) - 0.95) < 3 * (0.05 / 2000) ** 0.5


@pytest.mark.parametrize("options", [{"prob": 0.05}, {"link": "logit", "prob": 0.3}])
def test_no_mean_lies_outside_its_interval(options):
    table = (
        counted([1, 0, 3], [400, 9, 5], false_negative="Beta(1, 3)", **options).summary().dropna()
    )
    assert ((table.lower <= table["mean"]) & (table["mean"] <= table.upper)).all()


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1, "100%"), (0.0003, "0.030%"), (0.99996, "99.9960%"), (0.25, "25.0%")],
)
def test_a_rare_rate_is_not_shown_as_none(share, text):
    assert wording.percent(share) == text


def test_a_ratio_just_under_four_fifths_is_not_shown_as_it():
    assert [wording.ratio(value) for value in (0.7996, 0.8, 0.75)] == ["0.7996", "0.80", "0.75"]
    assert "no known group" in counted([50, 28], [100, 70], favourable="positive").to_text()


def test_observed_figures_and_ratios_equal_fairlearns():
    flag, y = TABLE.age > 40, TABLE.hired == "yes"
    result = bl.audit(
        TABLE, **ASK | {"group": "dept"}, prediction="age > 40", favourable="positive", seed=0
    )
    theirs = {
        "selection_rate": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
    }
    frame = metrics.MetricFrame(
        metrics=theirs, y_true=y, y_pred=flag, sensitive_features=TABLE.dept
    )
    for level, expected in frame.by_group.iterrows():
        for name, value in expected.items():
            group = result.groups[level]
            assert group["observed"][name] == group[name]["mean"] == pytest.approx(value, rel=1e-14)
    ratio = metrics.demographic_parity_ratio(y, flag, sensitive_features=TABLE.dept)
    assert result.impact.ratio.min() == pytest.approx(ratio, rel=1e-14)


def test_each_column_alone_their_intersections_and_the_unknown():
    table = TABLE.assign(
        sex=TABLE.sex.mask(TABLE.index % 10 == 0), dept=TABLE.dept.mask(TABLE.index < 20, "Unknown")
    )
    table.loc[:19, "hired"] = "yes"
    impact = bl.audit(table, **ASK | {"group": "sex,dept"}, seed=0).impact
    table["sex & dept"] = table.sex + " & " + table.dept
    assert set(impact.attribute) == {"sex", "dept", "sex & dept"}
    for (attribute, direction), rows in impact.groupby(["attribute", "favourable"]):
        favoured = (table.hired == "yes") == (direction == "positive")
        by_hand = favoured.groupby(table[attribute].fillna("(group missing)")).agg(
            ["size", "sum", "mean"]
        )
        best = by_hand["mean"][~by_hand.index.str.contains("Unknown|missing")].max()
        found = rows.set_index("group").loc[by_hand.index]
        np.testing.assert_array_equal(found[["n", "selected", "rate"]], by_hand)
        np.testing.assert_allclose(found.ratio, by_hand["mean"] / best, rtol=1e-14)
        assert rows.n.sum() == 400


def test_the_chance_of_being_under_four_fifths():
    draws = np.random.default_rng(0).beta([60.5, 30.5], [40.5, 30.5], (200_000, 2))
    expected = np.mean(draws[:, 1] < 0.8 * draws[:, 0])
    found = counted([60, 30], [100, 60], favourable="positive").impact.p_under_four_fifths
    assert found.tolist() == pytest.approx([0, expected], abs=4 * 0.5 / 200_000**0.5)


def test_denials_are_judged_by_approvals(real):
    file, arguments, *_ = CASES["hmda"]
    row = bl.audit(real / file, **arguments, favourable="negative", seed=0).impact.iloc[1]
    assert (row.group, row.n, row.selected, round(row.ratio, 2)) == ("yes", 339, 243, 0.79)
    assert row.p_under_four_fifths > 0.5


def test_a_logit_audit_gives_odds_ratios():
    found = counted([200, 400], 1000, link="logit").groups["1"]["odds_ratio"]
    assert abs(found["mean"] - (400 / 600) / (200 / 800)) < found["sd"] / 4
    assert "odds_ratio" not in counted([200, 400], 1000).groups["1"]


def test_the_four_fifths_sentence_leads_with_evidence_and_sets_tiny_groups_aside():
    result = counted([300, 130, 0, 2], [1000, 700, 3, 2], favourable="positive")
    assert result.impact.ratio.tolist() == [0.3, 130 / 700, 0, 1]
    assert result.impact.ratio_without_small.tolist()[:2] == pytest.approx([1, 130 / 210])
    assert (
        "under 2% of the people, it is under 0.80 for g = 1 (0.62, 700 people)." in result.to_text()
    )
    text = counted([300, 130, 0], [1000, 700, 3], favourable="positive").to_text()
    assert "for g = 1 (0.62, 700 people) and g = 2" in text
