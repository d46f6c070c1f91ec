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
from tests.conftest import sized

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
    ask = {"family": "normal", "seed": 0}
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
    result = bl.audit(table, **ASK, covariates=COVARIATES)
    women, formula = result.groups["F"], f"np.log(pay) ~ I(1 * (sex == 'F')) + {COVARIATES}"
    spread = smf.ols(formula, table).fit().resid.groupby(table.sex).transform("var")
    theirs = smf.wls(formula, table, weights=1 / spread).fit(cov_type="HC1")
    name = "I(1 * (sex == 'F'))"
    assert_near(women["gamma"], theirs.params[name], theirs.bse[name])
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
