"""A gap that varies with a covariate, and the sentences that must not appear when it does not."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

import biaslab as bl
from tests.conftest import sized

ASK = {"outcome": "Y", "group": "A", "reference": 0, "seed": 0, "draws": 250}
NUMERIC = {"outcome": "z", "family": "normal"}


def people(seed, n, score):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"A": rng.integers(2, size=n), "age": rng.uniform(20, 80, n).round()})
    table = table.assign(x=rng.normal(0.8 * table.A), site=rng.choice(["N", "S"], n))
    z = table.eval(score) + rng.normal(size=n)
    return table.assign(z=z, Y=z > 0)


@pytest.mark.parametrize("options", [{}, NUMERIC])
def test_a_gap_that_varies_is_given_at_each_end(options):
    table = people(0, 60_000, "A * (age - 50) / 100")
    audit = bl.audit(table, **ASK | options, covariates="age + x")
    (found,) = audit.to_dict()["variations"]
    assert (found["higher"]["level"], found["lower"]["level"]) == ("over 60", "at most 40")
    for end, gap in ((found["higher"], 0.2025), (found["lower"], -0.1975)):
        assert abs(end["gap"] - (gap if options else ndtr(gap) - 0.5)) < 3 * end["sd"]
    assert audit.finding.startswith("Inconclusive")
    assert "varies with age: it is about +" in audit.finding
    if not options:
        assert bl.audit(table, **ASK, covariates="x").finding.startswith("No difference found")


def test_a_gap_of_one_sign_may_vary_between_levels():
    audit = bl.audit(people(0, 8000, "A * (0.1 + 0.5 * (site == 'N'))"), **ASK, covariates="site")
    assert "where site is N, and +" in audit.finding
    assert not audit.to_dict()["reversals"]


NULLS = {
    "a constant gamma, whose gap in points does vary": "0.6 * A + (age - 70) / 20",
    "a slope that differs by level": "x * (0.9 * (site == 'N') - 0.2)",
    "a constant gamma beside a hump": "0.4 * A + 0.5 - 0.5 * x**2",
}


@sized("count", 15, 300)
@pytest.mark.parametrize("options", [{}, NUMERIC, {"adjust": "formula"}])
@pytest.mark.parametrize("score", NULLS.values(), ids=list(NULLS))
def test_a_gap_that_does_not_vary_is_seldom_said_to(score, options, count):
    ask = ASK | options | {"covariates": "age + x + site"}
    found = [bl.audit(people(seed, 4000, score), **ask).to_dict() for seed in range(count)]
    for kind, rate in (("variations", 0.01), ("reversals", 0.05)):
        assert sum(bool(each[kind]) for each in found) <= stats.binom.ppf(0.999, count, rate)


def test_a_slope_that_differs_by_level_makes_no_gap_within_it():
    table = people(0, 20_000, NULLS["a slope that differs by level"])

    def largest_z(adjust):
        gaps = bl.audit(table, **ASK, covariates="x", by="site", adjust=adjust).by
        return abs(gaps["mean"] / gaps["sd"]).max()

    assert largest_z("flexible") < 3 < largest_z("formula")


@pytest.mark.parametrize("correction", [{"false_negative": {1: 0.3}}, {"verified": "checked"}])
def test_after_a_correction_it_is_the_true_gap_that_must_vary(correction):
    def findings(score):
        table = people(0, 8000, score)
        table["Y"] &= (table.A == 0) | (table.index % 10 > 2)
        table["checked"] = (1.0 * (table.z > 0)).where(table.index // 10 % 4 == 0)
        return [bl.audit(table, **ASK, covariates="x", **more).finding for more in ({}, correction)]

    assert ["varies with x" in text for text in findings("x")] == [True, False]
    assert "varies with x" in findings("x - 0.7 * A * x")[1]
