"""Pay and other numeric outcomes, against least squares and Welch's test."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import biaslab as bl
from tests.auditing.scenarios import claims
from tests.auditing.tables import read, refusal
from tests.auditing.test_designs import assert_near
from tests.conftest import said, sized

ASK = {"outcome": "np.log(pay)", "family": "normal", "group": "sex", "reference": "M", "seed": 0}
COVARIATES = "years + I(years**2) + grade"


def staff(seed=0, n=600, gap=-0.06):
    """Women are fewer, junior, and paid more alike. The noise is skewed, and grows with grade."""
    rng = np.random.default_rng(seed)
    female = rng.random(n) < 0.25
    years, senior = rng.gamma(4, 3 - female), rng.random(n) < 0.5 - 0.2 * female
    noise = (rng.gamma(4, size=n) - 4) * (0.1 - 0.04 * female) * (1 + senior)
    log_pay = 10.5 + 0.03 * years - 0.0004 * years**2 + 0.3 * senior + gap * female + noise
    columns = {"sex": np.where(female, "F", "M"), "years": years, "pay": np.exp(log_pay)}
    return pd.DataFrame(columns).assign(grade=np.where(senior, "senior", "junior"))


def test_published_pay_gaps(real):
    covariates = "education + experience + I(experience**2)"
    ask = {"family": "normal", "adjust": "formula", "seed": 0}
    wages = bl.audit(
        real / "pay_cps1985.csv",
        outcome="np.log(wage)",
        group="gender",
        covariates=covariates,
        **ask,
    )
    assert_near(wages.groups["female"]["gamma"], -0.257, 0.039)
    assert wages.groups["female"]["gap"]["mean"] == pytest.approx(-0.231, abs=5e-4)
    covariates = "rank + discipline + yrs.since.phd + yrs.service"
    salaries = bl.audit(
        real / "pay_professors.csv", outcome="salary", group="sex", covariates=covariates, **ask
    )
    assert_near(salaries.groups["Female"]["gamma"], -4783, 2457)


def test_the_gap_and_its_parts_match_least_squares():
    table = staff()
    result = bl.audit(table, **ASK, covariates=COVARIATES, adjust="formula")
    women, formula = result.groups["F"], f"np.log(pay) ~ I(1 * (sex == 'F')) + {COVARIATES}"
    theirs = smf.ols(formula, table).fit(cov_type="HC2")
    name = "I(1 * (sex == 'F'))"
    assert women["gamma"]["mean"] == pytest.approx(theirs.params[name])
    assert women["gamma"]["sd"] == pytest.approx(theirs.bse[name], rel=0.005)
    columns = pd.DataFrame(theirs.model.exog, columns=theirs.params.index).groupby(table.sex).mean()
    parts = (columns.loc["F"] - columns.loc["M"]) * theirs.params
    assert set(women["explained_by"]) == {"years", "grade"}
    for covariate, found in women["explained_by"].items():
        assert abs(found["mean"] - parts.filter(like=covariate).sum()) < 0.1 * found["sd"]
    total = women["gap_features"]["mean"] + women["gamma"]["mean"]
    assert abs(total - women["gap"]["mean"]) < 0.1 * women["gap"]["sd"]
    assert women["residual_sd"]["upper"] < result.groups["M"]["residual_sd"]["lower"]

    assert women["gamma_percent"]["lower"] == pytest.approx(100 * np.expm1(women["gamma"]["lower"]))
    normal = stats.norm(women["gamma"]["mean"], women["gamma"]["sd"])
    beyond = normal.cdf(np.log(0.95)) + normal.sf(np.log(1.05))
    assert women["p_over_limit"] == pytest.approx(beyond, abs=0.035)  # 4 Monte Carlo errors


def test_the_raw_gap_has_welchs_interval():
    table = staff(n=40)
    gap = bl.audit(table, **ASK | {"outcome": "pay"}).groups["F"]["gap"]
    welch = stats.ttest_ind(*(pay for _, pay in table.groupby("sex").pay), equal_var=False)
    assert (gap["lower"], gap["upper"]) == pytest.approx(tuple(welch.confidence_interval()))


def test_a_group_on_one_wage_leaves_a_lone_person_uncertain():
    table = pd.concat([staff(), pd.DataFrame({"sex": ["intern"] * 80 + ["X"], "pay": 30_000.0})])
    pooled_sd = smf.ols("np.log(pay) ~ sex", table).fit().scale ** 0.5
    assert bl.audit(table, **ASK).groups["X"]["gamma"]["sd"] > 0.9 * pooled_sd


def test_placeholders_that_swamp_a_logarithm_are_named():
    def warnings(table):
        return read(table, **ASK, positive=None).warnings

    assert (
        "'pay', row 1, holds 55"
        in warnings(staff().assign(pay=lambda t: t.pay.mask(t.index < 1, 55)))[0]
    )
    assert not any(warnings(staff(seed)) for seed in range(40))


def test_two_people_who_are_paid_alike_leave_their_gap_uncertain():
    table = pd.concat([staff(), pd.DataFrame({"sex": "X", "pay": [30_000.0, 30_100.0]})])
    groups = bl.audit(table, **ASK).groups
    assert groups["X"]["gap"]["sd"] > 3 * groups["F"]["gap"]["sd"]
    assert groups["X"]["geometric_mean"]["mean"] == pytest.approx(30_050, abs=1)


def test_percent_does_not_depend_on_the_base_or_the_currency():
    def percent(outcome):
        return bl.audit(staff(), **ASK | {"outcome": outcome}).groups["F"]["gamma_percent"]["mean"]

    assert percent("np.log10(pay)") == pytest.approx(percent("log(pay / 12)"), abs=0.01)
    assert percent("pay * 1e9") == pytest.approx(percent("pay"), abs=0.01)


def test_a_column_that_is_a_logarithm_already_gets_no_percent():
    result = bl.audit(
        staff().assign(log_pay=lambda t: np.log(t.pay)), **ASK | {"outcome": "log_pay"}
    )
    assert "gamma_percent" not in result.groups["F"]
    assert result.groups["F"]["p_over_limit"] is None
    assert "no gap in percent" in result.to_text()
    with pytest.raises(bl.InputError, match="limit is a percentage"):
        bl.audit(
            staff().assign(lnpay=lambda t: np.log(t.pay)), **ASK | {"outcome": "lnpay"}, limit=0.02
        )


def test_a_gap_is_called_small_only_within_the_limit():
    table = staff(n=6000, gap=0)
    assert bl.audit(table, **ASK, covariates=COVARIATES).finding.startswith("No difference found")
    assert bl.audit(table, **ASK, covariates=COVARIATES, limit=0.002).finding.startswith(
        "Inconclusive"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "np.log(years - 5)"}, r"row \d+.*is nan there.*--where"),
        ({"outcome": "grade"}, "must be a number"),
        ({"outcome": "2 * years + pay * 0", "covariates": "years"}, "give the outcome exactly"),
        ({"prediction": "years > 3"}, "prediction is for a yes-or-no outcome"),
        ({"verified": "years"}, "verified is for a yes-or-no outcome"),
        ({"link": "logit"}, "link is for a yes-or-no outcome"),
        ({"family": "binary", "outcome": "pay"}, "--family normal"),
        ({"family": "binary", "limit": 0.1}, "needs family='normal'"),
    ],
)
def test_bad_questions_are_refused(options, message):
    assert re.search(message, refusal(staff(), **ASK | {"positive": None} | options))


def test_a_limit_in_percent_is_refused():
    with pytest.raises(bl.InputError, match=r"0\.05 for 5%"):
        bl.audit(staff(), **ASK, limit=5)


@sized("count", 60, 200)
def test_intervals_cover_under_skewed_and_unequal_noise(count):
    ask = ASK | {"covariates": COVARIATES, "draws": 250}
    results = [bl.audit(staff(seed, 200, gap=0), **ask | {"seed": seed}) for seed in range(count)]
    low, high = stats.binom.interval(0.998, count, 0.95)
    assert (
        low
        <= sum(
            r.groups["F"]["gamma"]["lower"] < 0 < r.groups["F"]["gamma"]["upper"] for r in results
        )
        <= high
    )
    assert sum(bool(claims(result)) for result in results) <= count - low


@sized("replicates", 100, 300)
def test_the_normal_model_is_calibrated(replicates):
    process = bl.models.regression_process(3, covariates=2, family="normal")
    assert bl.sbc(process, n=100, replicates=replicates, seed=0).passed


def test_gaps_within_grades_have_their_own_spread(real):
    ask = ASK | {"outcome": "np.log(Base_Salary)", "group": "Gender", "by": "Grade"}
    by = bl.audit(real / "pay_montgomery.csv", **ask).to_dict()["by"]
    welch = {
        "C4": (-0.089, -0.134, -0.044),
        "B2": (-0.003, -0.011, 0.006),
        "B1": (0.015, 0.009, 0.021),
    }
    for grade, expected in (welch | {"B4": (0, 0, 0)}).items():
        found = by[grade]["F"]["gamma"]
        assert (found["mean"], found["lower"], found["upper"]) == pytest.approx(expected, abs=6e-4)
    assert [by[grade]["F"]["conclusion"] for grade in ("17", "B4")] == ["lower", "inconclusive"]


def test_with_nothing_controlled_for_the_gap_is_exact_in_every_level():
    table = staff(n=120)
    table.loc[table.grade == "junior", "pay"] **= 0.05
    first, second = (bl.audit(table, **ASK | {"seed": seed}, by="grade") for seed in (1, 2))
    assert first.groups["F"]["gamma"] == second.groups["F"]["gamma"] == first.groups["F"]["gap"]
    for grade, own in table.groupby("grade"):
        welch = stats.ttest_ind(
            *(np.log(pay) for _, pay in own.groupby("sex").pay), equal_var=False
        )
        found = first.by.loc[grade, "F", "gamma"]
        assert (found.lower, found.upper) == pytest.approx(tuple(welch.confidence_interval()))


@pytest.mark.parametrize("outcome", ["np.log1p(bonus)", "np.log(bonus + 1)", "log10(0.5 + bonus)"])
def test_a_logarithm_with_a_constant_gives_no_percent_that_the_units_decide(outcome):
    table = staff().assign(bonus=lambda t: t.pay * (t.index % 3 > (t.sex == "F")))
    result = bl.audit(table, **ASK | {"outcome": outcome})
    assert "%" not in result.finding.replace("95%", "")
    assert not {"gamma_percent", "gap_percent"} & result.groups["F"].keys()
    assert said(result, "would change with the units")
    negligible = bl.audit(table.assign(bonus=table.pay), **ASK | {"outcome": outcome}).groups["F"]
    percent = bl.audit(table, **ASK).groups["F"]["gamma_percent"]
    assert negligible["gamma_percent"] == pytest.approx(percent, rel=1e-3)


@sized("count", 300, 2000)
def test_a_small_group_with_skewed_pay_is_seldom_called_lower(count):
    sex, found, by_t = np.repeat(["F", "M"], [30, 1000]), [], 0
    for seed in range(count):
        table = pd.DataFrame({"sex": sex, "pay": np.random.default_rng(seed).lognormal(0, 1, 1030)})
        group = bl.audit(table, **ASK | {"outcome": "pay", "draws": 100}).groups["F"]
        found.append(group["conclusion"])
        by_t += group["gamma"]["upper"] < 0
    assert found.count("lower") <= stats.binom.ppf(0.999, count, 0.025) < by_t


def test_a_pile_at_the_maximum_is_pointed_out():
    table = staff(n=2000)
    capped = table.assign(pay=table.pay.clip(upper=table.pay.quantile(0.9)))
    assert said(bl.audit(capped, **ASK), "10.0% of the people have exactly the highest value")
    for pay in (
        table.pay,
        table.pay.round(-4),
        pd.qcut(table.pay, 5, labels=range(1, 6)).astype(int),
    ):
        assert not said(bl.audit(table.assign(pay=pay), **ASK), "have exactly")


@sized("count", 40, 400)
def test_a_numeric_outcome_has_a_check_of_fit(count):
    def misses(table, **options):
        audit = bl.audit(table, **ASK, **options, draws=100)
        assert bool(said(audit, "predictive check")) == audit.predictive_check.misfit.any()
        return audit.predictive_check.misfit.any()

    alarms = sum(misses(staff(seed), covariates=COVARIATES) for seed in range(count))
    assert alarms <= stats.binom.ppf(0.999, count, 0.01)
    bent = staff().assign(pay=lambda t: t.pay * np.exp(np.minimum(t.years, 8) / 3))
    assert misses(bent, covariates="years", adjust="formula")
