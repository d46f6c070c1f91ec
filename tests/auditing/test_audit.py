"""Audits of made-up tables: the estimates, the options and the refusals."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import ndtr

import biaslab as bl
from tests.conftest import sized

ASK = {"outcome": "hired", "positive": "yes", "group": "sex", "reference": "man", "covariates": "x"}


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), bl.simulate("linear", 1500, seed=0)
    return pd.DataFrame(
        {
            "hired": np.where(rows.Y, "yes", "no"),
            "y": rows.Y,
            "sex": np.where(rows.A, "woman", "man"),
            "x": rows.X1.astype(float),
            "age": rng.integers(18, 70, 1500),
            "site": rng.choice(["north", "south"], 1500, p=[0.7, 0.3]),
        }
    )


def audit(table, **changes):
    return bl.audit(table, **ASK | changes, seed=0)


def said(result, words):
    return [warning for warning in result.warnings if words in warning]


def gamma(result, level="woman"):
    return result.groups[level]["gamma"]


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_estimates_match_statsmodels(table, link):
    reference = getattr(smf, link)("y ~ sex + x", table).fit(disp=False)
    result, error = audit(table, link=link, adjust="formula"), reference.bse.iloc[1]
    woman = result.groups["woman"]
    assert abs(woman["gamma"]["mean"] - reference.params.iloc[1]) < error / 4
    assert woman["gamma"]["sd"] == pytest.approx(error, rel=0.1)
    effect = reference.get_margeff(dummy=True).margeff[0]
    assert abs(woman["effect"]["mean"] - effect) < woman["effect"]["sd"] / 4
    rates = table.groupby("sex").y.mean()
    for parts in (["gap"], ["gap_features", "gap_direct", "gap_noise"]):
        total = sum(woman[part]["mean"] for part in parts)
        assert abs(total - (rates.woman - rates.man)) < woman["gap"]["sd"] / 4
    assert az.summary(result.to_arviz()).loc["beta[x]", "mean"] == pytest.approx(
        reference.params.x, rel=0.02
    )
    assert result.warnings == []


def test_units_and_spelling_change_nothing(table):
    messy = table.assign(
        x=1e9 + 1e6 * table.x,
        hired=table.hired.mask(table.index % 3 == 0, " " + table.hired.str.upper()),
    )
    result = audit(messy.rename(columns=str.upper), where="site != 'SOUTH'", covariates="-1 + x")
    expected = audit(table[table.site == "north"])
    assert result.n == expected.n
    assert gamma(result) == pytest.approx(gamma(expected), abs=1e-3)


@pytest.mark.parametrize("kind", ["wild value", "long tail", "year squared"])
def test_the_prior_stays_weak_whatever_the_covariates_look_like(kind):
    """The groups differ in x alone, so a prior that held its coefficient back would invent bias."""
    rng = np.random.default_rng(0)
    A = rng.binomial(1, 0.5, 2000)
    z, formula = rng.normal(A, 1), "x"
    x = score = np.exp(3 * z) if kind == "long tail" else z.copy()
    if kind == "wild value":
        x[0] = 1e5
    if kind == "year squared":
        z = rng.normal(0, 1 + A)
        x, score, formula = 2010 + z, z**2 / 2, "x + I(x**2)"
    rows = pd.DataFrame(
        {"A": A, "x": x, "z": z, "s": score, "Y": score + rng.normal(size=2000) > 1}
    )
    plain = rows[rows.s < 30].astype(float)  # the rest are certain, and tell nothing
    reference = smf.probit("Y ~ A + s" + " + z" * (formula != "x"), plain).fit(disp=False)
    result = bl.audit(rows, **SIMULATED | {"covariates": formula}, adjust="formula")
    assert result.converged
    assert abs(gamma(result, "1")["mean"] - reference.params.A) < reference.bse.A / 4
    slope = result.to_arviz().posterior["beta"][..., -1].mean() * (1 + (formula != "x"))
    assert abs(slope - reference.params.s) < reference.bse.s / 2


@pytest.mark.smoke
@pytest.mark.parametrize(
    "where",
    [
        "rank >= 'mid'",
        "day > '2020-01-10'",
        "day.dt.month == 2",
        "single <= 0.1",
        "code == 2",
        "kids != '5+'",
    ],
)
def test_conditions_agree_with_pandas(table, where):
    turn = np.arange(len(table))
    typed = table.assign(
        rank=pd.Categorical.from_codes(turn % 3, ["low", "mid", "high"], ordered=True),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(turn % 50, "D"),
        single=np.float32(turn % 3 / 10),
        code=pd.Categorical(turn % 3),
        kids=np.array(["1", "2", "3", "5+"])[turn % 4],
    )
    assert audit(typed, where=where).n == len(typed.query(where))


def test_declared_and_coded_levels_are_levels(table):
    turn = table.index % 3
    coded = table.assign(a=pd.Categorical(turn), b=np.array(["1.1", "1.10", "2"])[turn])
    assert [len(audit(coded, covariates=term).coefficients) for term in ("a", "C(b)")] == [
        2,
        2,
    ]
    banded = table.assign(hired=np.where(table.y, "0", np.array(["1", "2", "3+"])[turn]))
    assert gamma(audit(banded, positive=0, negative="1,2,3+", covariates="Q('x')")) == gamma(
        audit(table)
    )
    assert "0.1" in audit(table.assign(sex=np.float32(turn / 10)), reference=0).groups


def test_what_only_the_prior_decides_is_said(table):
    ruled = table.assign(hired=np.where(table.x > 0.5 * (table.sex == "man"), "yes", "no"))
    assert said(audit(ruled), "together decide every outcome")
    flag = (table.x > 0) & (table.sex == "man")
    assert said(audit(table.assign(flag=flag), prediction="flag"), "positive in 'woman'")


def test_a_rare_outcome_keeps_its_digits():
    rows = pd.DataFrame({"A": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [10**7, 1000, 10**7, 2000]})
    finding = bl.audit(rows, outcome="Y", group="A", reference=0, counts="n", seed=0).finding
    assert "is 0.0100 percentage points more likely" in finding


def test_counts_equal_repeated_rows(table):
    coarse = table.assign(x=table.x.round())
    counted = audit(coarse.value_counts(["hired", "sex", "x"]).reset_index(), counts="count")
    assert counted.n == 1500
    for name, expected in audit(coarse).summary().loc["woman"].iterrows():
        assert counted.groups["woman"][name] == pytest.approx(
            expected.to_dict(), abs=0.2 * expected.sd
        )


def test_intersections_conditions_and_the_default_reference(table):
    result = audit(table, group=["sex", "age <= 25"], reference=None)
    sizes = table.groupby([table.sex, table.age <= 25]).size()
    assert {k: v["n"] for k, v in result.groups.items()} == {
        f"{a} & {b}": n for (a, b), n in sizes.items()
    }
    assert result.reference == "{} & {}".format(*sizes.idxmax())
    assert "gamma" not in result.groups[result.reference]
    assert any("the largest known group" in note for note in result.to_dict()["notes"])


def test_only_used_columns_cost_rows_and_the_loss_is_reported(table):
    holes = table.assign(
        age=np.nan, sex=table.sex.mask(table.index < 40, "NA"), x=table.x.mask(table.index == 50)
    )
    result = audit(holes).to_dict()
    assert (result["n"], result["dropped"]) == (1459, 41)
    assert result["missing_tokens"] == {"sex": {"NA": 40}, "x": {"(empty)": 1}}
    assert result["dropped_by_group"] == {"(group missing)": 40, table.sex[50]: 1}
    assert audit(holes, missing=["?"]).groups["NA"]["n"] == 40


def test_awkward_covariates_are_coped_with_and_named(table):
    rare = table.site.mask((table.index < 12) & (table.y == 1), "island")
    result = audit(
        table.assign(one=1, twice=2 * table.x, site=rare), covariates="x + one + twice + site"
    )
    assert result.converged
    assert said(result, "constant: 'one'")
    assert said(result, "duplicates of other covariates: 'twice'")
    assert said(result, "separated level")
    assert abs(gamma(result)["mean"] - gamma(audit(table))["mean"]) < 0.02


def test_a_tiny_group_and_no_covariates(table):
    result = audit(table.assign(sex=table.sex.mask(table.index == 0, "other")), covariates=None)
    assert said(result, "other (1)")
    assert result.groups["other"]["conclusion"] == "inconclusive"


def test_classifier_measures_match_fairlearn(table):
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    theirs = {
        "selection_rate": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
        "precision": precision_score,
    }
    flagged = table.x > 0.2
    frame = metrics.MetricFrame(
        metrics=theirs, y_true=table.y, y_pred=flagged, sensitive_features=table.sex
    )
    groups = audit(table.assign(flagged=flagged), prediction="flagged").groups
    for name, expected in frame.by_group.items():
        assert groups["man"][name]["mean"] == pytest.approx(expected.man, abs=0.003)
        assert groups["woman"][f"{name}_gap"]["mean"] == pytest.approx(
            expected.woman - expected.man, abs=0.005
        )


@pytest.fixture(scope="module")
def missed():
    """No direct effect, but 30% of group 1's positives are recorded as negative."""
    table = bl.simulate("linear", 3000, gamma=0, d=1, seed=1)
    lost = (table.A == 1) & (np.random.default_rng(1).random(3000) < 0.3)
    return table.assign(true=table.Y, Y=table.Y.mask(lost, 0), flag=table.X1 > 0)


SIMULATED = {"outcome": "Y", "group": "A", "reference": 0, "covariates": "X1", "seed": 0}


@pytest.mark.parametrize(
    "noise",
    [
        {"false_negative": {1: 0.3}},
        {"false_negative": {"1": "Beta(60, 140)"}},
        {"verified": "some"},
    ],
)
def test_corrections_undo_one_sided_errors(missed, noise):
    table = missed.assign(some=missed.true.where(missed.index % 4 == 0))
    result = bl.audit(table, **SIMULATED, prediction="flag", **noise)
    group, truth = result.groups["1"], bl.truth("linear", gamma=0)
    expected = {
        "gamma": 0,
        "false_negative": 0.3,
        "gap_noise": -0.3 * truth["rate_1"],
        "fpr": truth["fpr_clean_1"],
    }
    for name, value in expected.items():
        assert abs(group[name]["mean"] - value) < 3 * group[name]["sd"] + 1e-6
    for name in ("gamma", "fpr"):
        assert (
            abs(group[f"{name}_naive"]["mean"] - expected[name]) > 4 * group[f"{name}_naive"]["sd"]
        )
    assert group["conclusions"]["gamma"] == "inconclusive"
    assert group["conclusions"]["gamma_naive"] == "lower"


def test_verifying_only_negatives_serves_where_positives_are_certain(missed):
    table = missed.assign(some=missed.true.where((missed.index % 4 == 0) & (missed.Y == 0)))
    result = bl.audit(table, **SIMULATED, prediction="flag", verified="some", false_positive=0)
    precision, flagged = result.groups["1"]["precision"], missed.query("A == 1 and flag")
    assert abs(precision["mean"] - flagged.true.mean()) < 3 * precision["sd"] < 0.1
    assert not said(result, "contradict")


def test_inverted_verified_labels_are_noticed(missed):
    table = missed.assign(some=1 - missed.true.where(missed.index % 4 == 0))
    assert said(bl.audit(table, **SIMULATED, verified="some"), "contradict the recorded")


def test_the_sweep_finds_the_rate_that_a_full_fit_confirms(missed):
    points = bl.audit(missed, **SIMULATED).sensitivity().tipping_points.set_index(["error", "in"])
    rate = points.rate["false_negative", "group"]
    at_the_tipping_point = gamma(bl.audit(missed, **SIMULATED, false_negative={1: rate}), "1")
    assert abs(at_the_tipping_point["upper"]) < 0.25 * at_the_tipping_point["sd"]
    assert np.isnan(points.rate["false_negative", "reference"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["symmetric", "separate"])
def test_labels_alone_say_how_far_the_prior_decides(kind):
    result = bl.audit(bl.simulate("noisy", 2000, d=1, seed=0), **SIMULATED, noise=kind)
    group = result.groups["1"]
    assert result.converged
    assert abs(group["false_negative"]["mean"] - 0.25) < 3 * group["false_negative"]["sd"]
    shift = abs(group["gamma"]["mean"] - group["gamma_sceptical"]["mean"])
    assert said(result, f"moves gamma by {shift:.3f}")


@pytest.mark.slow
def test_a_skewed_posterior_matches_stock_nuts(missed):
    """At an ESS of 2,000 each, the distance has a standard error of at most 0.016."""
    table = missed.head(1000).assign(some=missed.true.where(missed.index % 8 == 0))
    stock, mixture, default = (
        bl.audit(table, **SIMULATED, verified="some", constant_rates=True, sampler=name)
        for name in ("nuts", "mixture", "auto")
    )
    ess = [result.diagnostics["corrected"]["ess"] for result in (stock, mixture, default)]
    assert min(ess[:2]) > 2000
    for ours, limit in ((mixture, 0.06), (default, 0.06 * (1000 / ess[0] + 1000 / ess[2]) ** 0.5)):
        for name in ("gamma", "false_positive", "false_negative", "true_rate"):
            pair = (np.vstack(result.draws[name]) for result in (ours, stock))
            assert stats.ks_2samp(*pair).statistic.max() < limit


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        ({}, {"positive": None}, "which level of 'hired'.*'no' .578., 'yes'"),
        ({}, {"positive": "ja"}, "'ja' does not occur.*'no', 'yes'"),
        ({}, {"reference": "men"}, "'men' does not occur.*'man', 'woman'"),
        ({}, {"outcome": "age", "positive": 30}, "too many"),
        ({}, {"covariates": "wage"}, "no column 'wage'"),
        ({}, {"covariates": "x +"}, "Cannot read the covariates"),
        ({}, {"covariates": "y ~ x"}, "without ~"),
        ({}, {"covariates": "np.log(x)"}, "'np.log\\(x\\)' is nan in row 1"),
        ({}, {"covariates": "x + hired"}, "both the outcome and a covariate"),
        ({}, {"covariates": "x + y"}, "'y' separate the outcome"),
        ({}, {"covariates": "x + sex"}, "'sex' determine the group"),
        ({}, {"group": "age <= 25", "reference": None, "covariates": "x + age"}, "'age' determine"),
        (
            {"hired": lambda t: np.where(t.x + t.age / 20 > 2, "yes", "no")},
            {"covariates": "site + x + age"},
            "'x', 'age' separate",
        ),
        (
            {"id": lambda t: "p" + t.index.astype(str)},
            {"covariates": "id"},
            "'id' has 1,500 levels",
        ),
        (
            {"age": lambda t: t.age.astype(object).mask(t.index == 8, "old")},
            {"covariates": "age"},
            "'age', row 9, holds 'old'",
        ),
        (
            {"age": lambda t: t.age.astype(str) + "%"},
            {"covariates": "age"},
            "'age', row 1.*not a finite number",
        ),
        ({}, {"group": "x", "reference": None, "covariates": None}, "condition such as"),
        ({}, {"where": "site != 'west'"}, "'west' does not occur"),
        ({}, {"where": "age > 100"}, "No rows are left"),
        ({}, {"where": "age"}, "true or false"),
        ({}, {"where": "age = 3"}, "Compare with =="),
        ({}, {"where": "sex == 'man'"}, "every analysed row is in 'man'"),
        ({}, {"where": "y == 1"}, "Every analysed row has hired = yes"),
        ({"x-rank": 1}, {"covariates": "x-rank"}, "`x-rank` in backticks"),
        ({"day": "31/1/2020"}, {"where": "day < '1/2/2020'"}, "not a date that reads one way"),
        (
            {"true": lambda t: t.hired.mask(t.index > 99, "not checked")},
            {"verified": "true", "verified_positive": "yes"},
            "'no', 'not checked'. List any",
        ),
        ({"n": 0.5}, {"counts": "n"}, "whole numbers"),
        ({"true": np.nan}, {"verified": "true"}, "empty in every"),
        (
            {"true": lambda t: 1 - t.y},
            {"verified": "true", "false_positive": 0},
            "verified rows show some",
        ),
        ({}, {"false_positive": 0.5, "false_negative": 0.5}, "add up to 1"),
        ({}, {"false_positive": {"women": 0.1}}, "'women' does not occur"),
        ({}, {"false_positive": "Normal(0, 1)"}, "outside the range"),
    ],
)
def test_refusals_name_the_cause(table, columns, changes, message):
    with pytest.raises(bl.InputError, match=message):
        audit(table.assign(**columns), **changes)


@sized("share", 0.2, 1)
@pytest.mark.parametrize(
    ("name", "setting", "replicates"),
    [("linear", {}, 300), ("linear", {"gamma": -0.5}, 300), ("noisy", {}, 120)],
)
def test_intervals_cover_the_truth(name, setting, replicates, share):
    replicates = round(share * replicates)
    truth, covered = bl.truth(name, **setting), []
    gamma = setting.get("gamma", 0.5)
    expected = {part: truth[part] for part in ("gap", "gap_features", "gap_direct", "gap_noise")}
    expected |= {f"{k}_gap": truth[f"{k}_clean_1"] - truth[f"{k}_clean_0"] for k in ("tpr", "fpr")}
    expected["gamma"] = gamma
    expected["effect"] = sum(ndtr((m + gamma) / 2**0.5) - ndtr(m / 2**0.5) for m in (0, 0.5)) / 2
    for seed in range(replicates):
        table = bl.simulate(name, 1500, d=1, latent=True, seed=seed, **setting)
        table["flag"], options = table.X1 + gamma * table.A > 0, {"seed": seed, "draws": 250}
        if name == "noisy":
            table["some"], options["verified"] = table.Y_clean.where(table.index % 4 == 0), "some"
        group = bl.audit(table, **SIMULATED | options, prediction="flag").groups["1"]
        covered.append(
            {k: group[k]["lower"] <= value <= group[k]["upper"] for k, value in expected.items()}
        )
    coverage = pd.DataFrame(covered).mean().drop("gap_noise" if name == "linear" else [])
    print(coverage.round(3).to_dict())
    assert (abs(coverage - 0.95) < 3 * (0.95 * 0.05 / replicates) ** 0.5).all()
