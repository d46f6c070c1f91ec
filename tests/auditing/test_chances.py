"""One correction: every quantity from each row's chance of being a true case."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, log_expit, ndtr, softmax
from sklearn.metrics import roc_auc_score

import biaslab as bl
from biaslab.auditing.chances.chances import Chances
from biaslab.auditing.chances.imputation import closest_normal
from biaslab.auditing.chances.projection import projected
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.regression import subsampling
from biaslab.auditing.regression.fitting import Method
from biaslab.auditing.regression.fractional import with_prior
from biaslab.inference import DesignMatrix, Effort, glm_mode
from tests.auditing import scenarios
from tests.auditing.tables import read
from tests.conftest import sized

ASK = {"outcome": "Y", "group": "A", "reference": 0, "seed": 0, "verified": "checked"}


def labelled(seed, n, gamma=0.0, curve=lambda x: 0.9 * x):
    rng = np.random.default_rng(seed)
    A = rng.integers(2, size=n)
    x = rng.normal(0.6 * A)
    truth = curve(x) - 0.4 + gamma * A + rng.normal(size=n) > 0
    Y = truth ^ (rng.random(n) < np.where(truth, 0.15 + 0.15 * A, 0.08))
    score = 0.8 * x + truth + rng.normal(size=n)
    return pd.DataFrame({"A": A, "x": x, "truth": truth, "Y": Y, "s": score, "flag": score > 0.5})


def checking(table, chance, seed=0):
    rows = np.random.default_rng([seed, 1]).random(len(table)) < chance
    return table.assign(checked=(1.0 * table.truth).where(rows))


def assert_within_3_sd(found, truth, widest):
    assert abs(found["mean"] - truth) < 3 * found["sd"] < widest


@pytest.mark.parametrize("way", ["by a covariate", "by choose_rows"])
def test_precision_is_right_however_the_rows_were_chosen(way):
    table = checking(table := labelled(0, 12_000), np.where(table.x > 1, 0.4, 0.04))
    if way == "by choose_rows":
        rows = bl.choose_rows(table, outcome="Y", group="A", covariates="x", budget=1500, seed=0)
        table["checked"] = 1.0 * table.truth.loc[rows]
    groups = bl.audit(table, **ASK, covariates="x", prediction="flag").groups
    for level, flagged in table[table.flag].groupby("A"):
        assert_within_3_sd(groups[str(level)]["precision"], flagged.truth.mean(), 0.08)


@pytest.mark.parametrize("own", ["x", "1"])
def test_a_set_without_the_covariate_that_chose_the_rows_is_right(own):
    table = labelled(1, 12_000)
    table = checking(table, np.where((table.x > 0.3) == (table.A == 1), 0.25, 0.02))
    sets = bl.audit(table, **ASK, covariates=own, compare="1" if own == "x" else "x").covariate_sets
    assert_within_3_sd(sets.loc["1", "1", "effect"], table.groupby("A").truth.mean().diff()[1], 0.1)
    assert_within_3_sd(sets.loc["x", "1", "effect"], 0, 0.1)


def test_the_spelling_of_a_given_rate_changes_nothing():
    table = labelled(2, 4000).assign(Y=lambda t: t.Y & t.truth)
    table = checking(table, np.where(table.flag, 0.3, 0.05))
    first, *others = (
        bl.audit(table, **ASK, prediction="flag", false_positive=rate).groups
        for rate in (0, {"*": 0}, {0: 0.0, 1: 0})
    )
    assert others == [first, first]
    assert first["1"]["false_positive"]["upper"] == 0


@sized("count", 5, 60)
def test_few_verified_among_many_rows_follow_a_curved_outcome(count):
    def hump(x):
        return 0.8 - 0.7 * x**2

    x = np.random.default_rng(0).normal(np.tile([0, 0.6], 10**5))
    truth, z = (ndtr(hump(x) - 0.37) - ndtr(hump(x) - 0.4)).mean(), []
    for seed in range(count):
        table = checking(labelled(seed, 30_000, 0.03, hump), 400 / 30_000, seed)
        effect = bl.audit(table, **ASK, covariates="x", draws=250).groups["1"]["effect"]
        z.append((effect["mean"] - truth) / effect["sd"])
    assert abs(np.mean(z)) < 3 / count**0.5
    assert np.sum(np.abs(z) > 1.96) <= stats.binom.ppf(0.999, count, 0.05)


def test_rows_chosen_by_their_true_label_inform_only_the_error_rates():
    table = labelled(3, 6000, gamma=1.0).query("truth or index % 3 == 0")
    rows = table.groupby(["A", "truth"]).sample(150, random_state=0).index
    table["checked"], rates = 1.0 * table.truth.loc[rows], table.groupby("A").truth.mean()
    named = bl.audit(table, **ASK, verified_by="checked", prediction="flag")
    for level in (0, 1):
        assert_within_3_sd(named.groups[str(level)]["true_rate"], rates[level], 0.2)
    assert "chosen by their true label" in named.to_text()
    unnamed = bl.audit(table, **ASK).groups["1"]["true_rate"]
    assert unnamed["upper"] < rates[1]


def test_a_balanced_calibration_set(real):
    path = real.parent / "cases" / "balanced_calibration.csv"
    ask = {"outcome": "hired", "group": "sex", "verified": "checked", "verified_by": "checked"}
    groups = bl.audit(path, **ask, seed=0).groups
    for level, truth in (("F", 0.812), ("M", 0.899)):
        assert (
            abs(groups[level]["true_rate"]["mean"] - truth)
            < groups[level]["true_rate"]["sd"]
            < 0.08
        )


def test_only_the_arguments_choose_the_joint_model():
    table = checking(labelled(4, 2000), 0.15)
    two_step, joint = (
        bl.audit(table, **ASK, covariates="x", constant_rates=constant)
        for constant in (False, True)
    )
    samplers = [audit.diagnostics["corrected"]["sampler"] for audit in (two_step, joint)]
    assert samplers[0] == "variational" != samplers[1]
    assert_within_3_sd(joint.groups["1"]["gamma"], 0, 3.1 * two_step.groups["1"]["gamma"]["sd"])


def test_given_rates_correct_an_area():
    table = labelled(5, 10_000)
    rates = {"false_positive": 0.08, "false_negative": {0: 0.15, 1: 0.3}}
    group = bl.audit(table, **ASK | {"verified": None}, score="s", **rates).groups["1"]
    own = table.query("A == 1")
    assert_within_3_sd(group["auc"], truth := roc_auc_score(own.truth, own.s), 0.05)
    assert group["auc_naive"]["upper"] < truth - 0.1


def test_a_pooled_audit_has_a_sensitivity_analysis():
    cases, people = [3000, 3300, 2950, 3050, 9], [10_000] * 4 + [25]
    audit = scenarios.counted(cases, people, pool=True)
    grid = audit.sensitivity().grid.query("group == '1' and error == 'false_negative'")
    cell = grid.query("rate_in_group == 0.2 and rate_in_reference == 0")
    full = scenarios.counted(cases, people, pool=True, false_negative={"*": 0.2, 0: 0})
    assert (
        abs(cell.gamma.item() - full.groups["1"]["gamma"]["mean"]) < full.groups["1"]["gamma"]["sd"]
    )


def test_a_sensitivity_analysis_too_large_to_compute_says_so(monkeypatch):
    monkeypatch.setattr("biaslab.auditing.families.binary.refitting.MOST_TO_REFIT", 1)
    audit = scenarios.counted([30, 50], 100)
    assert "is unknown, as it could not be computed" in audit.to_text(sensitivity=True)
    assert set(audit.sensitivity().grid.query("rate_in_group > 0").conclusion) == {"unknown"}


def test_the_closest_normal_matches_quadrature_where_no_error_was_seen():
    people, level = 60, np.linspace(-16, 2, 4000)
    exact = softmax(people * log_expit(-level) - (level + 2.5) ** 2 / (2 * 2.5**2))
    design = DesignMatrix(np.zeros(1, int), 1, np.empty((1, 0)))
    prior = {"root": np.full((1, 1), 2.5), "mean": np.full(1, -2.5)}
    glm = with_prior("logit", design, np.zeros(1, bool), np.full(1, 1.0 * people), **prior)

    def mean_rate(mode):
        return softmax(-(((level / 2.5 - mode.point) / mode.axes[0]) ** 2) / 2) @ expit(level)

    assert mean_rate(closest_normal(glm)[0]) == pytest.approx(exact @ expit(level), rel=0.05)
    assert mean_rate(glm_mode(glm)) > 1.5 * exact @ expit(level)


def test_sums_from_a_sample_and_their_regression_match_all_the_rows():
    people = read(labelled(6, 20_000), **ASK | {"verified": None}, positive=None, covariates="x")
    domain, X = Domain(people.survey, people.group, 2), people.design.regressors
    Z = np.column_stack([np.ones(len(X)), people.group, X, people.outcome.values])
    draws = [-1.5, 0.3, 0.7, 3] + 0.25 * np.random.default_rng(0).normal(size=(1000, 4))
    visited = []

    def model(columns, draws):
        visited.append(len(columns["Z"]) * len(draws))
        return expit(columns["Z"] @ draws.T)

    chances, exact = Chances(model, {"Z": Z}, draws, None, None), expit(Z @ draws.T)
    (shifts,) = chances.shifts(domain, [X])
    sums = (exact - chances.mean[:, None]).T @ X
    assert (shifts - sums).std() < subsampling.TOLERANCE_IF_IMPUTED * sums.std()
    assert sum(visited) < 0.3 * exact.size

    gamma = projected(chances, domain, X, Method("probit", Effort(250), 0, 0.95)).gamma[..., 1]
    probit = sm.families.Binomial(sm.families.links.Probit())
    theirs = np.array([sm.GLM(c, Z[:, :3], probit).fit().params[1] for c in exact.T[:25]])
    # Ours add the error of having sampled these people, which is about a seventh of the spread.
    assert (gamma.ravel()[:25] - theirs).std() < 0.25 * theirs.std()


def test_a_group_without_cases_has_no_share_of_them_that_goes_unrecorded():
    table = labelled(0, 300).assign(checked=lambda t: 1.0 * t.truth)
    table.loc[table.A == 1, ["Y", "checked"]] = False, 0.0
    found = bl.audit(table, **ASK)
    assert found.groups["1"]["false_negative"] is None
    assert found.finding.count("of those among") == 1


def test_a_negligible_error_rate_leaves_a_small_groups_rate_as_uncertain():
    cells = [(0, 1, 1, 130), (0, 1, 0, 140), (0, 0, 1, 125), (0, 0, 0, 1105)]
    cells += [(1, 1, 1, 6), (1, 0, 1, 3), (1, 0, 0, 31)]
    table = pd.DataFrame(cells, columns=["A", "Y", "flag", "people"])
    ask = ASK | {"verified": None, "prediction": "flag", "counts": "people"}
    tpr = bl.audit(table, **ask, false_negative=0.001).groups["1"]["tpr"]
    assert tpr["lower"] == pytest.approx(stats.beta(6.5, 0.5).ppf(0.025), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "correction", [{}, {"verified": None, "false_negative": 0.1, "false_positive": 0.02}]
)
def test_corrected_error_rates_seldom_single_out_one_of_many_small_groups(correction):
    audits, false_findings = 30, 0
    for seed in range(audits):
        rng, A = np.random.default_rng(seed), np.repeat(np.arange(16), [1500, *[40] * 15])
        risk = rng.normal(-1.2, 0.85, len(A))
        truth = risk + rng.normal(size=len(A)) > 0
        Y = truth ^ (rng.random(len(A)) < np.where(truth, 0.1, 0.02))
        table = pd.DataFrame({"A": A, "truth": truth, "Y": Y, "flag": risk > -0.25})
        ask = ASK | correction | {"prediction": "flag", "draws": 250}
        false_findings += bool(scenarios.claims(bl.audit(checking(table, 0.25, seed), **ask)))
    assert false_findings <= stats.binom.ppf(0.99, audits, 0.05)
