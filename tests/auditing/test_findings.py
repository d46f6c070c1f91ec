"""Findings hold their error rate, and answer the question that was asked."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import biaslab as bl
from biaslab.auditing.findings.count_test import RiskBins
from biaslab.models.distributions.contrasts import Contrasts
from tests.auditing import scenarios
from tests.auditing.scenarios import claims, counted, many_groups
from tests.auditing.tables import refusal
from tests.conftest import said, sized


@pytest.mark.parametrize(
    ("cases", "people"),
    [([50, 5], [1000, 30]), ([10, 2], [1000, 10]), ([300, 1], [1000, 20]), ([3, 9], [12, 12])],
)
def test_the_count_test_is_fishers_mid_p(cases, people):
    law = stats.hypergeom(sum(people), sum(cases), people[1])
    below = law.cdf(cases[1]) - law.pmf(cases[1]) / 2
    z = RiskBins.alike(np.array(cases), np.array(people)).z(1, np.array([0]))
    assert z == pytest.approx(stats.norm.ppf(below), abs=0.08)


def test_a_group_without_cases_gets_its_whole_p_value():
    z = RiskBins.alike(np.array([100, 0]), np.array([1000, 40])).z(1, np.array([0]))
    assert z == pytest.approx(stats.norm.ppf(stats.hypergeom(1040, 100, 40).pmf(0)), abs=0.08)


def test_the_count_test_allows_for_unequal_risks():
    """The small group's risks are all high, which a test that ignored them would take for bias."""
    rng, group, score = np.random.default_rng(0), np.array([0, 0, 1]), np.array([-3, 0.0, 0])
    people = np.array([400, 100, 25])
    cases = rng.binomial(people, expit(score - 1), (400, 3))
    rejected = [
        np.mean([abs(RiskBins(group, known, people, k).z(1, np.array([0]))) > 1.96 for k in cases])
        for known in (score, 0 * score)
    ]
    assert abs(rejected[0] - 0.05) < 3 * (0.05 * 0.95 / 400) ** 0.5
    assert rejected[1] > 0.4


@pytest.mark.parametrize(
    ("people", "rate"), [(30, 0.05), (5, 0.01), (10, 0.01), (60, 0.05), (300, 0.01), (8, 0.4)]
)
def test_one_small_group_is_seldom_found_falsely(people, rate):
    assert scenarios.exact_false_findings(people, rate) <= 0.055


def test_the_audit_follows_that_test():
    assert counted([50, 0], [1000, 30]).finding.startswith("Inconclusive")
    assert claims(counted([300, 0], [1000, 30])) == ["1"]


@sized("count", 50, 150)
def test_many_equal_groups_are_seldom_found_to_differ_but_one_bad_one_is(count):
    most = 0.05 + 0.025 * (150 / count) ** 0.5
    equal = [many_groups(seed, [0.3] * 20) for seed in range(count)]
    assert np.mean([bool(claims(result)) for result in equal]) <= most
    assert all(
        bool(claims(result)) != result.finding.startswith("Inconclusive") for result in equal
    )
    uncorrected = [
        (result.summary().xs("gamma", level=1).eval("lower * upper") > 0).any() for result in equal
    ]
    assert np.mean(uncorrected) > 0.3
    found = [claims(many_groups(seed, [0.3] * 19 + [0.14])) for seed in range(count)]
    assert np.mean(["19" in named for named in found]) >= 0.8
    assert np.mean([bool({*named} - {"19"}) for named in found]) <= most


@pytest.mark.slow
def test_two_hundred_groups_do_not_drag_the_reference():
    cases = np.random.default_rng(0).binomial(60, [0.5] + [ndtr(-0.8)] * 199)
    cases[0] = 30
    gamma = counted(cases, 60, draws=250).summary().xs("gamma", level=1)
    assert gamma["mean"].mean() == pytest.approx(-0.8, abs=0.06)
    assert ((gamma.lower < -0.8) & (gamma.upper > -0.8)).mean() >= 0.9


def test_the_prior_of_contrasts_is_a_correlated_normal():
    law = stats.multivariate_normal(cov=2 * (np.eye(3) + 1))
    values = law.rvs(5, random_state=0)
    np.testing.assert_allclose(Contrasts(2.0, 3).log_prob(values), law.logpdf(values), rtol=1e-5)


@pytest.mark.parametrize(("sets", "size"), [(40, 2), (60, 4), (12, 2)])
def test_a_term_for_each_matched_set_is_refused(sets, size):
    table, ask = (
        scenarios.matched_sets(1, sets, size),
        {"outcome": "Y", "positive": None, "group": "A"},
    )
    assert "Leave out 'C(set)'" in refusal(table, **ask, covariates="C(set)")


def test_moderately_small_sets_are_warned_of_and_rare_levels_are_not():
    table, ask = scenarios.matched_sets(0, 20, 12), {"outcome": "Y", "group": "A", "seed": 0}
    assert said(bl.audit(table, **ask, covariates="C(set)", draws=250), "inflates gamma")
    assert not said(bl.audit(table, **ask, covariates="C(set // 5)"), "inflates gamma")


def test_equal_rates_among_many_people_are_a_narrow_bound():
    finding = counted([20000, 20050, 19980], 66667).finding
    assert finding.startswith("No difference found")
    assert "at most 0.6 percentage points" in finding
    assert counted([20, 25, 18], 66667).finding.startswith("Inconclusive")  # may be twice as likely


def test_the_largest_differences_come_first():
    finding = counted([500, 400, 200, 650, 500], 1000).finding
    assert finding.index("g = 2") < finding.index("g = 3") < finding.index("g = 1")
    assert "g = 4" not in finding


def test_a_classifiers_audit_leads_with_its_errors():
    """Group b has the outcome more often, and only group c is flagged unfairly."""
    rows = [
        (group, y, flag, round(1000 * (base if y else 1 - base) * (rate if flag else 1 - rate)))
        for group, base, fpr in (("a", 0.3, 0.2), ("b", 0.6, 0.2), ("c", 0.3, 0.4))
        for y, rate in ((0, fpr), (1, 0.7))
        for flag in (0, 1)
    ]
    table = pd.DataFrame(rows, columns=["g", "y", "flag", "n"])
    ask = {"outcome": "y", "group": "g", "prediction": "flag", "counts": "n", "seed": 0}
    result = bl.audit(table, **ask)
    assert "for g = c it wrongly flags 40.0% of non-cases against 20.0%" in result.finding
    assert claims(result) == ["c"]
    assert result.groups["b"]["conclusions"]["gamma"] == "higher"
    assert "not adjusted" not in result.to_text()
    assert bl.audit(table[table.g != "c"], **ask).finding.startswith("Inconclusive")
