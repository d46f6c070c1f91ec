"""How often an audit is wrong, and how long it takes on awkward tables."""

import itertools
import statistics
from functools import partial

import numpy as np
from scipy.special import ndtr

import biaslab as bl
from tests.auditing import scenarios
from tests.auditing.scenarios import claims, many_groups

from .common import SEED, figure, timed

SEEDS = range(SEED, SEED + 400)
TWO_GROUPS = {"outcome": "Y", "group": "A", "reference": 0, "draws": 250}


def _share(hits):
    hits = list(hits)
    mean = np.mean(hits)
    return f"{mean:.1%} ({100 * (mean * (1 - mean) / len(hits)) ** 0.5:.1f})", len(hits)


def _found_in_sets(seed, sets, size, covariates):
    table = scenarios.matched_sets(seed, sets, size)
    try:
        return bool(claims(bl.audit(table, **TWO_GROUPS, covariates=covariates, seed=seed)))
    except bl.InputError:
        return None


def _covers(estimate, truth):
    return estimate["lower"] < truth < estimate["upper"]


def findings():
    yield "case", "measured", "share (Monte Carlo error)", "audits"
    sizes, rates = (5, 8, 10, 15, 20, 30, 50, 75, 100, 150, 300), (0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
    worst = max(itertools.starmap(scenarios.exact_false_findings, itertools.product(sizes, rates)))
    case = "One group of 5 to 300 beside 1,000, rates of 1% to 40%"
    yield case, "false findings, at worst", f"{worst:.1%}", "exact"
    for groups, people, rate in ((6, 150, 0.3), (20, 150, 0.3), (50, 150, 0.3), (20, 30, 0.05)):
        found = (bool(claims(many_groups(seed, [rate] * groups, people))) for seed in SEEDS)
        yield f"{groups} groups of {people} at {rate:.0%}", "false findings", *_share(found)
    found = ("19" in claims(many_groups(seed, [0.3] * 19 + [0.14])) for seed in SEEDS)
    yield "One group of 150 at 14%, among 19 at 30%", "found", *_share(found)
    refused = (_found_in_sets(seed, 40, 2, "C(set)") is None for seed in SEEDS)
    yield "40 matched pairs, with a term for each", "refused", *_share(refused)
    found = (_found_in_sets(seed, 40, 2, None) for seed in SEEDS)
    yield "The same without that term", "false findings", *_share(found)

    covered = []
    for seed in SEEDS[:40]:
        gammas = np.random.default_rng(seed).normal(-0.8, 0.2, 199)
        groups = list(many_groups(seed, ndtr(np.append(0, gammas)), 100).groups.values())[1:]
        covered.append(
            np.mean([_covers(g["gamma"], truth) for g, truth in zip(groups, gammas, strict=True)])
        )
    error = 100 * np.std(covered) / len(covered) ** 0.5
    yield (
        "200 groups of 100",
        "coverage of gamma",
        f"{np.mean(covered):.1%} ({error:.1f})",
        len(covered),
    )

    ask = TWO_GROUPS | {"covariates": "x", "verified": "truth"}
    for named, count in (("score", 200), (None, 50)):
        results = [
            bl.audit(scenarios.scored_texts(seed), **ask, verified_by=named, seed=seed).groups["1"]
            for seed in SEEDS[:count]
        ]
        case = "400 of 3,000 verified by a score, " + ("named" if named else "not named")
        for name, truth in (("gamma", scenarios.GAMMA), ("true_rate", scenarios.TRUE_RATES[1])):
            yield case, f"coverage of `{name}`", *_share(_covers(g[name], truth) for g in results)
    tables = (scenarios.scored_texts(seed, verified=300, nearest=True) for seed in SEEDS[:100])
    withheld = (bool(bl.audit(table, **ask, seed=0).withheld) for table in tables)
    yield "The 300 nearest the threshold, not named", "withheld", *_share(withheld)


def _audit(table, ask, _):
    try:
        return bl.audit(table, **ask).converged
    except bl.InputError:
        return False


def awkward_tables():
    yield "rows", "labels", "tables", "converged", "median, s", "slowest, s", "slowest over median"
    for rows in (300, 3000):
        runs = {"as recorded": [], "a fifth verified": []}
        for seed in SEEDS[:50]:
            table, ask = scenarios.awkward(seed, rows)
            kind = "a fifth verified" if "verified" in ask else "as recorded"
            runs[kind].append(timed(partial(_audit, table, ask), warm_up=True))
        for kind, found in runs.items():
            seconds, converged = zip(*found, strict=True)
            middle, most = statistics.median(seconds), max(seconds)
            figures = figure(middle), figure(most), f"{most / middle:.1f}x"
            yield f"{rows:,}", kind, len(found), sum(converged), *figures
