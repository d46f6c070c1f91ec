"""Partial pooling, against quadrature, stock NUTS and the whole of a real table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import log_ndtr, logsumexp, ndtr

import biaslab as bl
from biaslab.models.regression.group_effects import SPREAD_RATE, SPREAD_SHAPE, TAIL_FREEDOM
from tests.auditing import designs
from tests.auditing.scenarios import claims, counted
from tests.auditing.tables import applicants, refusal
from tests.conftest import sized

CASES, PEOPLE = np.array([60, 0, 3, 14, 1, 2]), np.array([200, 25, 8, 20, 3, 40])


def exact_rates(freedom):
    """Each group's posterior mean and sd, by sums over the intercept, the spread and its level."""
    level, intercept = np.linspace(-9, 6, 751), np.linspace(-4, 3, 141)
    spread = np.exp(np.linspace(-3.5, 1.8, 54))
    fit = CASES * log_ndtr(level[:, None]) + (PEOPLE - CASES) * log_ndtr(-level[:, None])
    prior = stats.t.pdf(level, freedom, intercept[:, None, None], spread[:, None])
    moments = [prior @ (np.exp(fit) * ndtr(level)[:, None] ** power) for power in range(3)]
    log_weight = np.log(moments[0]).sum(-1) + stats.norm.logpdf(intercept, 0, 3)[:, None]
    log_weight += stats.gamma.logpdf(spread, SPREAD_SHAPE, scale=1 / SPREAD_RATE) + np.log(spread)
    weight = np.exp(log_weight - logsumexp(log_weight))[..., None]
    mean, square = ((weight * moment / moments[0]).sum((0, 1)) for moment in moments[1:])
    return mean, np.sqrt(square - mean**2)


def test_pooled_rates_match_quadrature():
    result = counted(CASES, PEOPLE, pool=True, draws=4000)
    assert result.diagnostics["naive"]["sampler"] == "pooling"
    rates, ess = result.draws["rate"].reshape(-1, 6), result.diagnostics["naive"]["ess"]

    def largest_z(mean, sd):
        return abs((rates.mean(0) - mean) / sd).max() * ess**0.5

    mean, sd = exact_rates(TAIL_FREEDOM)
    assert largest_z(mean, sd) < 4
    np.testing.assert_allclose(rates.std(0), sd, rtol=0.05)
    assert largest_z(*exact_rates(100)) > 4  # normal tails
    assert result.groups["1"]["observed"]["rate"] == 0 < result.groups["1"]["rate"]["lower"]


def test_billions_of_people_keep_their_own_rates_and_errors():
    people = np.array([10**9, 10**9, 50, 10**6])
    groups = counted(people * [3, 4, 2, 1] // 10, people, pool=True).groups
    assert groups["1"]["rate"]["mean"] == pytest.approx(0.4, abs=2e-6)
    assert groups["1"]["rate"]["sd"] == pytest.approx((0.24 / 10**9) ** 0.5, rel=0.07)


def crossed(seed=0, n=1500):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.choice(4, n, p=[0.6, 0.3, 0.08, 0.02]), "b": rng.choice(3, n)})
    table["x"] = rng.normal(0.3 * table.b)
    table["z"] = -0.5 + 0.6 * table.x - 0.4 * table.a + 0.3 * table.b + rng.normal(size=n)
    return table.assign(Y=table.z > 0, flag=table.z + rng.normal(size=n) > 0.3 * table.b)


@sized("draws", 400, 2000)
def test_crossed_effects_with_a_covariate_match_stock_nuts(draws):
    ask = {"outcome": "z", "family": "normal", "group": ["a", "b"], "covariates": "x", "pool": True}
    ours, theirs = (
        bl.audit(crossed(n=300), **ask, sampler=s, draws=draws, seed=0) for s in ("auto", "nuts")
    )
    gammas = [result.draws["gamma"][..., 1:] for result in (ours, theirs)]
    error = sum(1 / result.diagnostics["naive"]["ess"] for result in (ours, theirs)) ** 0.5
    assert (
        abs(gammas[0].mean((0, 1)) - gammas[1].mean((0, 1))) < 4 * error * gammas[1].std((0, 1))
    ).all()


def test_a_classifiers_rates_are_pooled_and_its_counts_are_not():
    ask = {
        "outcome": "Y",
        "group": ["a", "b"],
        "prediction": "flag",
        "covariates": "x",
        "draws": 250,
    }
    pooled, plain = (bl.audit(crossed(), **ask, pool=pool, seed=0) for pool in (True, False))
    assert pooled.converged
    assert set(pooled.diagnostics) == {"naive", "rate", "selection_rate", "tpr", "fpr", "precision"}
    small, own = pooled.groups["3 & 1"], plain.groups["3 & 1"]
    assert small["observed"] == own["observed"]
    assert all(small[name]["sd"] < own[name]["sd"] for name in ("rate", "fpr", "gamma"))
    assert any("--pool" in text for text in plain.warnings)
    assert not any("small" in text for text in pooled.warnings)


def test_copies_of_people_do_not_loosen_the_pooling():
    table = crossed().assign(person=lambda t: t.index, w=lambda t: 1 + 20 * (t.a == 3))
    ask = {"outcome": "Y", "group": ["a", "b"], "pool": True, "seed": 0}
    once = bl.audit(table, **ask).summary().xs("rate", level=1)
    for options in ({"weights": "w"}, {"counts": "n", "clusters": "person"}):
        other = bl.audit(table.assign(n=4), **ask | options).summary().xs("rate", level=1)
        assert (abs(other["mean"] - once["mean"]) < 0.3 * once["sd"]).all()
        assert (other["sd"] / once["sd"]).between(0.8, 1.25).all()


def test_many_groups_effects_are_interpolated():
    table = crossed(n=4000).assign(g=lambda t: t.index % 40)
    table["Y"] = table.z + (table.g - 20) / 15 > 0
    result = bl.audit(
        table, outcome="Y", group="g", covariates="x", adjust="formula", draws=500, seed=0
    )
    gamma, beta = result.draws["gamma"].mean((0, 1)), result.coefficients["x"].mean()
    intercept = smf.probit("I(1 * Y) ~ C(g) + x", table).fit(disp=0).params["Intercept"]
    rates = ndtr(intercept + gamma[:, None] + beta * table.x.to_numpy()).mean(1)
    effect = result.draws["effect"]
    assert (abs(effect.mean((0, 1)) - (rates - rates[0])) <= 0.25 * effect.std((0, 1))).all()


def test_two_groups_cannot_be_pooled():
    assert "three groups" in refusal(applicants(), pool=True)


@sized("samples", 3, 8)
def test_pooling_halves_the_error_in_samples_of_adult(real, samples):
    adult = designs.adult_bands(real)
    pooled, raw, covered = np.mean([designs.pooled_sample(adult, k) for k in range(samples)], 0)
    error = (8 / samples) ** 0.5  # relative to the Monte Carlo error of the full run
    assert pooled / raw < 0.5 + 0.05 * error
    assert covered > 0.95 - 0.07 * error


@sized("count", 8, 20)
def test_one_badly_treated_group_is_found_and_few_others(count):
    assert sum("4 & 4" in claims(designs.planted(seed, -1)) for seed in range(count)) > count / 2
    false = sum(bool(claims(designs.planted(seed, 0, crossed=False))) for seed in range(2 * count))
    assert false <= stats.binom.ppf(0.999, 2 * count, 0.05)


@sized("replicates", 40, 150)
def test_the_pooled_model_is_calibrated(replicates):
    process = bl.models.regression_process((3, 2), covariates=1, pool=True)
    assert bl.sbc(process, n=60, replicates=replicates, draws=250, seed=0).passed
