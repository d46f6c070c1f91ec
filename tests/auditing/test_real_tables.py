"""Audits against published and maximum-likelihood answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import biaslab as bl
from tests.conftest import invoke_json, sized
from tests.real_tables import CASES

AS_PUBLISHED = {"adjust": "formula", "seed": 0}
GOLD = {"obesity": ("obese_measured", 0.995), "diabetes": ("diabetes_total", 0.217)}


def audit(real, name, table=None, **changes):
    file, arguments, *_ = CASES[name]
    return bl.audit(real / file if table is None else table, **AS_PUBLISHED | arguments | changes)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("hmda", "ucb")))
        for name in CASES
    ],
)
def test_reference_values(real, name):
    *_, level, (n, gamma, error, effect) = CASES[name]
    result = audit(real, name)
    group = result.groups[level]
    assert (result.n, result.converged) == (n, True)
    assert abs(group["gamma"]["mean"] - gamma) < error / 4
    assert group["gamma"]["sd"] == pytest.approx(error, rel=0.1)
    assert abs(group["effect"]["mean"] - effect) < group["effect"]["sd"] / 4 + 0.0005  # as rounded


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes", "gamma"),
    [
        ("hmda", {"link": "logit"}, 0.688),
        ("compas", {"link": "logit"}, 0.477),
        ("ucb", {"covariates": None}, -0.376),
        *((name, {"outcome": column}, gamma) for name, (column, gamma) in GOLD.items()),
        *((name, {"verified": column}, gamma) for name, (column, gamma) in GOLD.items()),
    ],
)
def test_variations(real, name, changes, gamma):
    found = audit(real, name, **changes).groups[CASES[name][2]]["gamma"]
    assert abs(found["mean"] - gamma) < found["sd"] / 4


def test_compas_error_rates(real):
    words = ["--outcome", "two_year_recid", "--group", "race", "--reference", "Caucasian"]
    words += ["--prediction", "score_text", "--prediction-positive", "Medium,High", "--seed", 0]
    groups = invoke_json("audit", real / "compas_two_years.csv", *words)["groups"]
    for level, published in (
        ("African-American", (0.4485, 0.2799)),
        ("Caucasian", (0.2345, 0.4772)),
    ):
        found = groups[level]["fpr"]["mean"], 1 - groups[level]["tpr"]["mean"]
        assert found == pytest.approx(published, abs=0.001)


@pytest.mark.parametrize(
    ("name", "covariates", "message"),
    [
        ("compas", "sex + decile_score", "'decile_score' separate"),
        ("compas", "c_charge_desc", "levels"),
        ("ricci", "Position + Combine", "'Combine' separate"),
        ("ricci", "Position + Oral + Written", "'Oral', 'Written' separate"),
        ("german", "duration + age", "'age' determine"),
    ],
)
def test_traps_are_refused(real, name, covariates, message):
    with pytest.raises(bl.InputError, match=message):
        audit(real, name, covariates=covariates)


def largest_rmse(samples):
    """The 99th percentile of the RMSE of so many standard normal errors."""
    return (stats.chi2.ppf(0.99, samples) / samples) ** 0.5


@sized("samples", 8, 30)
@pytest.mark.parametrize("name", GOLD)
def test_a_random_15_percent_verified_recovers_the_gold_gamma(real, name, samples):
    (column, gold), table, found = GOLD[name], pd.read_csv(real / CASES[name][0]), []
    for seed in range(samples):
        some = table[column].where(np.random.default_rng(seed).random(len(table)) < 0.15)
        result = audit(real, name, table.assign(some=some), verified="some", seed=seed, draws=250)
        assert result.converged
        found.append(result.draws["gamma"][..., 1].ravel())
    rmse = np.sqrt(np.mean((np.mean(found, axis=1) - gold) ** 2))
    lower, upper = np.quantile(found, [0.025, 0.975], axis=1)
    covered = ((lower < gold) & (gold < upper)).sum()
    print(f"{name}: RMSE {rmse:.3f}, covered in {covered} of {samples}")
    assert rmse <= 0.12 * largest_rmse(samples) / largest_rmse(30)
    assert covered >= stats.binom.ppf(0.005, samples, 0.95)  # 25 of 30
