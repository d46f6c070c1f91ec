"""Made-up audits with known answers. Tests run a few of each, and the benchmarks many."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr

import biaslab as bl
from biaslab.auditing.design.counts import Tally
from biaslab.auditing.findings.count_test import RiskBins


def counted(cases, people, **options):
    """An audit of counts, whose first group is the reference."""
    table = pd.DataFrame({"g": range(len(cases)), "k": cases, "n": people})
    ask = {"outcome": "k", "trials": "n", "group": "g", "reference": 0, "seed": 0}
    return bl.audit(table, **ask | options)


def claims(result):
    return [name for name, g in result.groups.items() if g.get("conclusion") in ("higher", "lower")]


def exact_false_findings(people, rate, reference=1000):
    """Summed over all pairs of counts. It is a limit, as the posterior must agree too."""
    chances = [stats.binom.pmf(np.arange(n + 1), n, rate) for n in (reference, people)]
    total, sizes = 0.0, np.array([reference, people])
    for first in np.flatnonzero(chances[0] > 1e-6):
        for second in np.flatnonzero(chances[1] > 1e-6):
            cases = np.array([first, second])
            _, lower, upper = Tally(cases, sizes).interval(0.95).gaps()
            if not lower[1] <= 0 <= upper[1]:
                z = RiskBins.alike(cases, sizes).z(1, np.array([0]))
                total += chances[0][first] * chances[1][second] * (abs(z) > 1.96)
    return total


def many_groups(seed, rates, people=150):
    cases = np.random.default_rng(seed).binomial(people, rates)
    return counted(cases, people, seed=seed, draws=250)


def matched_sets(seed, sets, size, gamma=0.0):
    """Half of each set is in each group, and the sets differ in their own chances."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"set": np.arange(sets).repeat(size), "A": np.tile([0, 1], sets * size // 2)}
    )
    score = 0.7 * rng.normal(size=sets)[table.set] + gamma * table.A
    return table.assign(Y=score + rng.normal(size=len(table)) > 0)


GAMMA, SHIFT = 0.3, 0.4
TRUE_RATES = ndtr(np.array([-0.6, -0.6 + GAMMA + 0.5 * SHIFT]) / 1.25**0.5)


def scored_texts(seed, n=3000, verified=400, nearest=False):
    """A classifier's labels, verified more often the nearer its score is to the threshold."""
    rng = np.random.default_rng(seed)
    A = rng.integers(2, size=n)
    x = rng.normal(SHIFT * A)
    truth = -0.6 + GAMMA * A + 0.5 * x + rng.normal(size=n) > 0
    log_odds = 2.6 * truth - 1.5 - 0.5 * A + rng.normal(0, 1.2, n)
    chance = 0.12 + np.exp(-(log_odds**2))
    checked = rng.random(n) < verified * chance / chance.sum()
    if nearest:
        checked = abs(log_odds) <= np.sort(abs(log_odds))[verified - 1]
    columns = {"A": A, "x": x, "score": expit(log_odds), "Y": log_odds > 0}
    return pd.DataFrame(columns).assign(truth=pd.Series(truth * 1.0).where(checked))


def awkward(seed, n):
    """A table and its question, with one or two of the things that upset samplers."""
    rng = np.random.default_rng([seed, n])
    group = rng.choice(4, n, p=[0.55, 0.3, 0.13, 0.02])
    X = rng.normal(0.3 * (group == 1), 1, (3, n))
    troubles = rng.choice(["outlier", "codes", "near tie", "rare", "tail", "level"], 2)
    level = -2.3 if "rare" in troubles else -0.3
    truth = level + X[0] * rng.choice([0, 0.4]) - 0.3 * (group == 1) + rng.normal(size=n) > 0
    site = rng.choice(3, n)
    if "outlier" in troubles:
        X[0, rng.integers(n)] = rng.choice([-1, 1]) * 10 ** rng.uniform(2, 7)
    if "codes" in troubles:
        X[1, rng.integers(n, size=rng.integers(1, 6))] = rng.choice([999, 8888, 999999.4])
    if "near tie" in troubles:
        X[2] = rng.choice([0, 0.3, 0.1 + 0.2, 1], n)
    elif "tail" in troubles:
        X[2] = np.exp(3 * X[2])
    if "level" in troubles:
        site[np.flatnonzero(~truth)[:4]] = 3
    table = pd.DataFrame(dict(zip("abc", X, strict=True))).assign(g=group, site=site, Y=truth)
    ask = {"outcome": "Y", "group": "g", "covariates": "a + b + c + C(site)", "seed": seed}
    if seed % 4 == 3:
        table["Y"] &= rng.random(n) > 0.2
        table["truth"], ask["verified"] = np.where(rng.random(n) < 0.2, truth, np.nan), "truth"
    return table, ask
