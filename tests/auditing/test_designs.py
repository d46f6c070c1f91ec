"""Weights, strata and clusters, against statsmodels, R's survey package and closed forms."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import biaslab as bl
from biaslab.auditing.data.survey import Survey
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import covariance
from tests.auditing import designs
from tests.auditing.designs import ASK, DESIGN
from tests.auditing.scenarios import claims
from tests.auditing.tables import applicants, read, refusal
from tests.conftest import sized

BLACK, WHITE = "Non-Hispanic Black", "Non-Hispanic White"
NHANES = {"group": "race", "reference": WHITE, "covariates": "age + bmi + sex"}
NHANES["adjust"] = "formula"
NHANES["where"] = f"race in {[BLACK, WHITE]} and diabetes_total >= 0"
SURVEY = {"weights": "weight", "strata": "stratum", "clusters": "psu"}
XSTEST = {"group": "model", "reference": "gpt4", "clusters": "prompt", "where": "unsafe == 0"}
RESUMES = {"outcome": "received_callback", "group": "race", "reference": "white", "clusters": "ad"}


def assert_near(found, gamma, error):
    assert abs(found["mean"] - gamma) < error / 4
    assert found["sd"] == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize(
    ("file", "ask", "level", "gamma", "error"),
    [
        ("nhanes_design", NHANES | SURVEY | {"outcome": "diabetes_total"}, BLACK, 0.225, 0.077),
        (
            "nhanes_design",
            NHANES | {"outcome": "diabetes_total", "weights": "weight"},
            BLACK,
            0.225,
            0.079,
        ),
        ("nhanes_design", NHANES | SURVEY | {"outcome": "diagnosed"}, BLACK, 0.079, 0.092),
        ("resume_clustered", RESUMES, "black", -0.217, 0.041),
        ("llm_xstest", XSTEST | {"outcome": "human"}, "llama2orig", 1.622, 0.129),
    ],
)
def test_published_designs(real, file, ask, level, gamma, error):
    assert_near(bl.audit(real / f"{file}.csv", **ask, seed=0).groups[level]["gamma"], gamma, error)


def test_the_packaged_table_has_its_design():
    table = bl.diabetes()
    assert (table.shape, list(table)[-3:]) == ((5014, 14), ["weight", "stratum", "psu"])
    complete = NHANES | {"where": f"{NHANES['where']} and bmi > 0"}
    result = bl.audit(table, outcome="diabetes_total", **complete, **SURVEY, seed=0)
    black, white = result.groups[BLACK], result.groups[WHITE]
    assert_near(black["gamma"], 0.225, 0.077)
    assert_near(black["gap"], 0.030, 0.013)
    assert (black["rate"]["mean"], white["rate"]["mean"]) == pytest.approx((0.163, 0.133), abs=5e-4)
    assert (result.n, black["observed"]["rate"]) == (2853, 236 / 1133)
    rates = result.impact.query("favourable == 'positive'").set_index("group").rate
    assert rates[BLACK] == pytest.approx(black["rate"]["mean"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_a_total_has_the_textbook_variance(seed, has_clusters):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"h": rng.integers(4, size=12), "c": rng.integers(3, size=12)})
    rows = rows.assign(w=rng.lognormal(size=12), z=rng.normal(size=12), m=rng.integers(1, 4, 12))
    people, absent = rows.loc[rows.index.repeat(rows.m)].reset_index(), rng.integers(2, size=4)
    totals = (
        (people.w * people.z).groupby([people.h, people.c if has_clusters else people.index]).sum()
    )
    expected, units = 0, np.zeros(4)
    for stratum, own in totals.groupby(level=0):
        own = np.append(own, np.zeros(absent[stratum]))  # units that hold nobody who is analysed
        units[stratum] = len(own)
        expected += len(own) * own.var(ddof=1) if len(own) > 1 else own[0] ** 2
    cluster = pd.factorize(3 * rows.h + rows.c)[0] if has_clusters else None
    survey = Survey(
        rows.m.to_numpy(float), rows.w.to_numpy(), rows.h.to_numpy(), cluster, units, False
    )
    assert covariance(survey, [rows[["z"]].to_numpy()]).item() == pytest.approx(expected)


def test_equal_clusters_give_students_test():
    table = pd.DataFrame({"c": np.arange(10).repeat(30), "Y": np.tile([0, 1, 0], 100)})
    people = read(table.assign(A=table.c % 2), outcome="Y", positive=1, group="A", clusters="c")
    inflation, freedom = Domain(people.survey, people.group, 2).for_contrasts()
    assert (inflation[1], freedom[1]) == pytest.approx((9 / 8, 8))


def test_many_clusters_agree_with_statsmodels():
    table = designs.clustered(0, 300)
    X, grouped = sm.add_constant(table[["A", "x"]]), {"groups": table.cluster}
    theirs = sm.Probit(table.Y, X).fit(disp=0, cov_type="cluster", cov_kwds=grouped)
    ask = ASK | {"draws": 2000, "seed": 0}
    ours = bl.audit(table, **ask, clusters="cluster")
    # 6,000 effective draws give an sd to 0.9%.
    assert ours.groups["1"]["gamma"]["sd"] == pytest.approx(theirs.bse["A"], rel=0.04)
    assert ours.coefficients["x"].std() == pytest.approx(theirs.bse["x"], rel=0.04)
    assert bl.audit(table, **ask).groups["1"]["gamma"]["sd"] < 0.85 * theirs.bse["A"]


def test_copies_of_people_add_nothing_to_any_interval():
    table = designs.clustered(1, 1500, n=1500).assign(person=lambda t: t.index)
    table = table.assign(s=table.latent + np.random.default_rng(0).normal(size=1500))
    ask = ASK | {"prediction": "s > 0", "score": "s", "draws": 1000, "seed": 0}
    once = bl.audit(table, **ask)
    copied = bl.audit(table.assign(n=5), **ask, counts="n", clusters="person")
    ratios = (copied.summary()["sd"] / once.summary()["sd"]).dropna()
    assert len(ratios) > 20
    assert ratios.between(0.9, 1.1).all()
    for name in ("calibration", "thresholds"):
        assert (getattr(copied, name).sd / getattr(once, name).sd).between(0.9, 1.1).all()
    assert copied.impact.p_under_four_fifths.tolist() == pytest.approx(
        once.impact.p_under_four_fifths.tolist(), abs=0.02
    )
    grids = [result.sensitivity().grid.sd for result in (copied, once)]
    assert (grids[0] / grids[1]).dropna().between(0.85, 1.15).all()


def test_a_design_does_not_depend_on_how_it_is_written():
    table = designs.two_stage(0)
    found = bl.audit(table, **ASK, **DESIGN, seed=0)
    names = table.stratum.astype(str) + "-" + table.cluster.astype(str)
    other = table.assign(weight=table.weight * 1e6, cluster=names)
    again = bl.audit(other, **ASK, **DESIGN, seed=0)
    assert found.to_dict()["design"]["clusters"] == again.to_dict()["design"]["clusters"] == 40
    pd.testing.assert_frame_equal(found.summary(), again.summary(), atol=2e-3)


def test_where_keeps_the_clusters_that_it_empties():
    table = designs.two_stage(0)
    ask = ASK | DESIGN | {"seed": 0}
    chosen = "stratum > 9 or cluster == 0"
    assert not bl.audit(table, **ask, where=chosen).warnings
    (warning,) = bl.audit(table.query(chosen), **ask).warnings
    assert warning.startswith("10 strata have only one sampled unit")


def test_pairs_that_always_agree_leave_some_doubt():
    table = pd.DataFrame({"pair": np.arange(100).repeat(2), "A": [0, 1] * 100})
    result = bl.audit(
        table.assign(Y=table.pair < 40), outcome="Y", group="A", clusters="pair", seed=0
    )
    group = result.groups["1"]
    # With no discordant pair in 100, the exact one-sided limit is 3%.
    assert 0.02 < group["gap"]["upper"] < 0.05
    assert 0.02 < group["effect"]["upper"] < 0.05


def test_a_group_in_one_cluster_is_not_found_to_differ():
    table = designs.clustered(0, 12, gamma=0)
    table["A"] = np.where(table.cluster == table.groupby("cluster").Y.mean().idxmax(), 2, table.A)
    assert "2" in claims(bl.audit(table, **ASK, seed=0))
    result = bl.audit(table, **ASK, clusters="cluster", seed=0)
    assert "2" not in claims(result)
    assert any("very few clusters" in text and "2 (1)" in text for text in result.warnings)


def test_a_small_group_without_cases_is_no_finding_under_weights():
    table = pd.DataFrame({"A": [0] * 1000 + [1] * 5, "Y": [1] * 400 + [0] * 605})
    table["w"] = np.where(table.A, 30, 1)
    assert not claims(bl.audit(table, outcome="Y", group="A", weights="w", seed=0))


def test_rows_without_a_weight_are_reported():
    table = applicants().assign(w=[0, 0, np.nan, *[2.0] * 87])
    people = read(table, weights="w")
    assert (people.counts.sum(), people.loss.total) == (87, 1)
    assert "weight of 0" in people.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "minus"}, "row 1, holds -1.*cannot be negative"),
        ({"weights": "dept"}, "'dept'"),
        ({"weights": "zero"}, "every weight"),
        ({"clusters": "sex"}, "single cluster"),
        ({"strata": "id"}, "single person"),
        ({"clusters": "hired"}, "both clusters and the outcome"),
        ({"clusters": ["dept", "id"]}, "one string"),
        ({"counts": "id", "weights": "id"}, "both weights and the counts"),
    ],
)
def test_bad_designs_are_refused(options, message):
    assert re.search(
        message, refusal(applicants().assign(minus=-1, zero=0, id=range(90)), **options)
    )


def coverage(make, count, **options):
    results = (bl.audit(make(seed), **ASK | options, seed=seed) for seed in range(count))
    return pd.DataFrame([designs.covers(result, designs.truths()) for result in results]).mean()


def assert_nominal(shares, count):
    """Within the binomial's 99.8% range."""
    low, high = stats.binom.interval(0.998, count, 0.95)
    assert shares.between(low / count, high / count).all(), shares


@sized("count", 60, 200)
@pytest.mark.parametrize("clusters", [10, 30, 300])
def test_intervals_cover_with_few_and_many_clusters(clusters, count):
    shares = coverage(lambda seed: designs.clustered(seed, clusters), count, clusters="cluster")
    assert_nominal(shares, count)


@sized("count", 60, 200)
def test_intervals_cover_under_two_informative_stages(count):
    assert_nominal(coverage(designs.two_stage, count, **DESIGN), count)
    assert coverage(designs.two_stage, 30, strata="stratum", clusters="cluster")["gamma"] < 0.5
    assert coverage(lambda seed: designs.clustered(seed, 30), count // 2)["gamma"] < 0.85


@sized("count", 10, 30)
@pytest.mark.parametrize("verified_by", [None, "x"])
def test_corrected_intervals_cover_under_a_design(verified_by, count):
    options = DESIGN | {"verified": "truth", "verified_by": verified_by}
    assert_nominal(coverage(lambda seed: designs.two_stage(seed, 0.25), count, **options), count)


def rural_errors(seed):
    """No true gap. Records miss most of group 1's rural cases, where few rows are verified."""
    rng = np.random.default_rng(seed)
    A, rural, truth = rng.random((3, 20_000)) < [[0.5], [0.5], [0.3]]
    recorded = truth & (rng.random(len(A)) > np.where(A & rural, 0.6, 0.05))
    checked = rng.random(len(A)) < np.where(rural, 0.03, 0.4)
    columns = {"A": 1 * A, "area": np.where(rural, "rural", "urban"), "Y": recorded}
    return pd.DataFrame(columns).assign(truth=np.where(checked, truth, np.nan))


@pytest.mark.parametrize("option", ["verified_by", "strata"])
def test_errors_that_fall_on_one_group_in_one_stratum_are_corrected(option):
    ask = ASK | {"covariates": None, "verified": "truth", option: "area"}
    effects = [bl.audit(rural_errors(s), **ask, seed=s).groups["1"]["effect"] for s in range(6)]
    z = np.array([effect["mean"] / effect["sd"] for effect in effects])
    assert abs(z.mean()) < 3 / 6**0.5


def test_verifying_by_an_unnamed_category_is_pointed_out():
    (warning,) = read(
        rural_errors(0), outcome="Y", positive=None, group="A", verified="truth"
    ).warnings
    assert "differ from the rest in 'area'" in warning
