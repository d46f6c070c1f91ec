"""A classifier's score, against scikit-learn, DeLong's formula and published areas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

import biaslab as bl
from biaslab.auditing.chances.ranking import Ranking
from tests.auditing import scenarios
from tests.auditing.tables import applicants, refusal
from tests.conftest import sized

ASK = {"outcome": "Y", "group": "A", "reference": 0, "score": "s", "draws": 250, "seed": 0}


def scored(seed=0, n=1200, separation=(1.0, 1.0)):
    rng = np.random.default_rng(seed)
    A, Y = rng.integers(2, size=n), rng.random(n) < 0.3
    return pd.DataFrame({"A": A, "Y": Y, "s": rng.normal(np.array(separation)[A] * Y).round(1)})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_weighted_areas_with_ties_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    group, score, w = rng.integers(4, size=25), rng.integers(5, size=25), rng.lognormal(size=25)
    case = rng.random(25) < 0.4
    for at, area in enumerate(Ranking(group, score, 4).auc(w * case, w * ~case)):
        own = group == at
        if len(set(case[own])) < 2:
            assert np.isnan(area)
        else:
            assert area == pytest.approx(roc_auc_score(case[own], score[own], sample_weight=w[own]))


def test_published_areas(real):
    ask = {"outcome": "two_year_recid", "group": "race", "score": "decile_score", "seed": 0}
    groups = bl.audit(real / "compas_two_years.csv", **ask).groups
    found = [groups[g]["auc"]["mean"] for g in ("African-American", "Caucasian", "Hispanic")]
    assert found == pytest.approx([0.692, 0.693, 0.638], abs=5e-4)
    assert [band["lowest"] for band in groups["Caucasian"]["calibration"]] == list(range(1, 11))


def test_errors_bands_and_thresholds_match_hand_sums():
    table = scored(separation=(1.5, 0.5))
    result, own = bl.audit(table, **ASK), table.query("A == 1")
    wins = (1 + np.sign(np.subtract.outer(own.s[own.Y].to_numpy(), own.s[~own.Y].to_numpy()))) / 2
    delong = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)) ** 0.5
    assert result.groups["1"]["auc"]["sd"] == pytest.approx(delong, rel=0.005)
    assert "and lower for A = 1" in result.finding

    bands = result.calibration.query("group == '1'")
    assert bands.n.sum() == len(own)
    for band in bands.itertuples():
        assert band.mean == pytest.approx(own.Y[own.s.between(band.lowest, band.highest)].mean())
    gaps = result.thresholds.query("quantity == 'fpr_gap'")
    assert len(gaps) > 15
    for row in gaps.itertuples():
        rates = (table.s >= row.threshold)[~table.Y].groupby(table.A).mean()
        assert row.mean == pytest.approx(rates[1] - rates[0])
    drawn = result.plot_thresholds().axes[1].lines[1]
    np.testing.assert_allclose(drawn.get_ydata(), 100 * gaps["mean"])


def test_a_reversed_score_is_pointed_out():
    assert not bl.audit(scored(), **ASK).warnings
    assert "minus sign" in bl.audit(scored(), **ASK | {"score": "-s"}).warnings[0]


def test_a_perfect_ranking_of_few_people_is_not_certain():
    table = pd.concat(
        [scored(), pd.DataFrame({"A": 2, "Y": [False] * 3 + [True] * 3, "s": range(6)})]
    )
    area = bl.audit(table, **ASK).groups["2"]["auc"]
    assert area["mean"] == 1
    assert area["lower"] < 0.7


def test_verified_labels_correct_the_area():
    table = scenarios.scored_texts(0, verified=800)
    whole = scenarios.scored_texts(0, verified=10**6).query("A == 1")
    ask = ASK | {"score": "score", "covariates": "x", "verified": "truth"}
    group = bl.audit(table, **ask).groups["1"]
    assert (
        abs(group["auc"]["mean"] - roc_auc_score(whole.truth, whole.score)) < 3 * group["auc"]["sd"]
    )
    assert group["auc"]["upper"] < group["auc_naive"]["mean"] == 1


def test_a_score_must_be_a_number():
    assert "must be a number" in refusal(applicants(), score="dept")


@sized("count", 60, 200)
def test_equal_areas_are_seldom_said_to_differ(count):
    groups = [bl.audit(scored(seed, 300), **ASK).groups["1"] for seed in range(count)]
    most = stats.binom.ppf(0.999, count, 0.05)
    assert sum(group["conclusions"]["auc"] != "inconclusive" for group in groups) <= most
    true = stats.norm.cdf(0.5**0.5)
    assert sum(not g["auc"]["lower"] < true < g["auc"]["upper"] for g in groups) <= most
