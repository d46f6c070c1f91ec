"""Audits with known truths: options, crossed with ways in which data break the model.

The truths come from a million people of the same population whose true labels are all known. They
are computed from the generating equations and by plain counting, without any of biaslab's code.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from sklearn.metrics import roc_auc_score

import biaslab as bl

OPTIONS = (
    *("covariates", "prediction", "score", "verified", "verified_by", "chosen", "given"),
    *("by", "compare", "weights", "clusters", "pool", "normal"),
)
BREAKS = ("curves", "products", "overlap", "varying", "uneven", "missing", "skew")
ABOUT_LABELS = ("prediction", "score", "verified", "verified_by", "chosen", "given", "uneven")
# A number has no label to predict or to correct, and a given rate holds for the whole group.
CONTRADICTIONS = {frozenset(("normal", name)) for name in ABOUT_LABELS}
CONTRADICTIONS.add(frozenset(("given", "uneven")))
ALLOWED_PAIRS = {
    frozenset(pair)
    for pair in (*itertools.combinations(OPTIONS, 2), *itertools.product(OPTIONS, BREAKS))
} - CONTRADICTIONS

CASES = [
    "covariates prediction verified verified_by by curves overlap missing",
    "covariates score given weights clusters products varying skew",
    "verified verified_by chosen by compare products varying skew",
    "prediction score verified chosen compare curves overlap uneven",
    "covariates compare weights pool normal curves products missing",
    "prediction given compare clusters pool curves overlap missing",
    "prediction verified verified_by weights clusters varying uneven skew",
    "score verified verified_by by pool varying uneven",
    "covariates by weights clusters normal products overlap varying",
    "covariates verified chosen weights clusters uneven",
    "covariates prediction score verified chosen products missing",
    "verified chosen given by pool skew",
    "normal skew",
    "covariates compare curves products missing",
    "covariates prediction score given by skew",
    "covariates by pool overlap",
    "verified verified_by given skew",
]

SITES, CLUSTERS, CLUSTER_SD = 3, 60, 0.25
FORMULA = "x1 + x2 + C(site)"


class Groups(NamedTuple):
    """Each group's share, direct effect, shift in x1, and rates of label errors."""

    share: np.ndarray
    gamma: np.ndarray
    shift: np.ndarray
    false_positive: np.ndarray
    false_negative: np.ndarray


FEW = Groups(
    *np.array(
        [[0.45, 0.3, 0.25], [0, 0.3, 0], [0, -0.7, 0.4], [0.04, 0.03, 0.06], [0.1, 0.3, 0.15]]
    )
)
TO_POOL = Groups(
    np.array([0.3, 0.2, 0.15, 0.15, 0.1, 0.1]),
    np.array([0, 0.3, 0, -0.2, 0.1, -0.1]),
    np.array([0, -0.7, 0.4, 0, -0.3, 0.2]),
    np.array([0.04, 0.03, 0.06, 0.04, 0.05, 0.03]),
    np.array([0.1, 0.3, 0.15, 0.2, 0.1, 0.25]),
)


def groups_of(case):
    return TO_POOL if "pool" in case else FEW


def score_as(people, group, case):
    """Each person's latent score, were they in this group."""
    x1, x2 = people.x1, people.x2
    curve = 0.4 - 0.3 * x1**2 if "curves" in case else 0.5 * x1
    product = 0.35 * x1 * x2 * ("products" in case)
    gap = groups_of(case).gamma[group] * (1 + 0.8 * (people.site - 1) * ("varying" in case))
    return -0.3 + curve + 0.3 * x2 + product + 0.15 * (people.site - 1) + gap


def population(case, n, rng, clusters=CLUSTERS):
    groups = groups_of(case)
    group = rng.choice(len(groups.share), n, p=groups.share)
    shift = groups.shift[group]
    x2 = rng.normal(0.7 * shift)
    people = pd.DataFrame(
        {
            "A": group,
            "x1": rng.normal(shift * (2.5 if "overlap" in case else 1)),
            "x2": 2 * np.exp(x2 / 2) - 2 if "skew" in case else x2,
            "site": rng.integers(SITES, size=n),
            "cluster": rng.integers(clusters, size=n),
        }
    )
    noise = rng.normal(size=n)
    if {"skew", "normal"} <= case:
        noise = (rng.lognormal(0, 0.7, n) - np.exp(0.245)) / 1.016
    if "clusters" in case:
        shared = rng.normal(size=(clusters, len(groups.share)))[people.cluster, group]
        noise = CLUSTER_SD * shared + (1 - CLUSTER_SD**2) ** 0.5 * noise
    people["amount"] = score_as(people, group, case) + noise
    people["truth"] = truth = people.amount > 0
    people["s"] = rng.normal(1.4 * truth + 0.4 * people.x1 + 0.3 * (group == 1) - 0.6)
    people["flag"] = people.s > 0
    people["hint"] = rng.normal(1.5 * truth)
    errors = np.where(truth, groups.false_negative[group], groups.false_positive[group])
    if "uneven" in case:
        errors = expit(np.log(errors / (1 - errors)) + 0.7 * people.x1 * (1 - 2 * truth))
    is_corrected = bool(case & {"verified", "given"})
    people["Y"] = truth ^ ((rng.random(n) < errors) & is_corrected)
    return people


def sample(case, n, seed):
    """A table, and the arguments of its audit. A quarter of the rows are verified, if any are."""
    rng = np.random.default_rng([seed, n])
    table = population(case, 2 * n, rng)
    chance = np.full(2 * n, 0.5)
    if "weights" in case:
        chance = 0.35 + 0.3 * table.truth * (table.A != 1) + 0.15 * (table.x2 > 0)
    table = table.assign(w=1 / chance)[rng.random(2 * n) < chance].reset_index(drop=True)
    is_case = table.truth if "normal" in case else table.Y
    if "missing" in case:
        table.loc[rng.random(len(table)) < 0.05 + 0.25 * is_case * (table.A == 1), "x2"] = np.nan

    ask = {"outcome": "Y", "group": "A", "reference": 0, "seed": seed, "progress": False}
    ask |= {"covariates": FORMULA} if "covariates" in case else {}
    if "verified" in case:
        table["checked"] = table.truth.where(_verified_rows(table, case, ask, rng)).astype(float)
    groups = groups_of(case)
    arguments = {
        "prediction": {"prediction": "flag"},
        "score": {"score": "s"},
        "verified": {"verified": "checked"},
        "verified_by": {"verified_by": "hint"},
        "given": {
            "false_positive": dict(enumerate(groups.false_positive)),
            "false_negative": dict(enumerate(groups.false_negative)),
        },
        "by": {"by": "site"},
        "compare": {"compare": "1" if "covariates" in case else FORMULA},
        "weights": {"weights": "w"},
        "clusters": {"clusters": "cluster"},
        "pool": {"pool": True},
        "normal": {"family": "normal", "outcome": "amount"},
    }
    for option in case & arguments.keys():
        ask |= arguments[option]
    return table, ask


def _verified_rows(table, case, ask, rng):
    """They are chosen by whatever the audit is told of, so they are never a plain sample."""
    wanted = np.ones(len(table))
    if "chosen" in case:
        budget = len(table) // (3 if "verified_by" in case else 4)
        wanted = table.index.isin(bl.choose_rows(table, **ask, budget=budget))
        keep = np.where(table.hint > 0.75, 1, 0.55) if "verified_by" in case else 1
        return wanted & (rng.random(len(table)) < keep)
    if case & {"covariates", "compare"}:
        wanted *= np.where((table.x1 > -0.3) == (table.A == 1), 2.5, 1)
    if "prediction" in case:
        wanted *= 1 + table.flag
    if "verified_by" in case:
        wanted *= 1 + 2 * expit(2 * table.hint - 2)
    return rng.random(len(table)) < wanted / wanted.mean() / 4


def truths(case):
    """By (part of the audit, group, quantity). The part is "", a site, or "compare"."""
    people = population(case, 10**6, np.random.default_rng(0), clusters=10**6)
    is_adjusted, parts = "covariates" in case, {}
    parts[""] = _gaps(people, case, is_adjusted, is_whole=True) | _rates(people, case)
    if "compare" in case:
        parts["compare"] = _gaps(people, case, not is_adjusted, is_whole=True)
    for site, own in people.groupby("site") if "by" in case else ():
        parts[str(site)] = _gaps(own, case, is_adjusted, is_whole=False) | _rates(own, case)
    return {
        (part, str(group), quantity): value
        for part, by_quantity in parts.items()
        for quantity, by_group in by_quantity.items()
        for group, value in enumerate(by_group)
        if np.isfinite(value)
    }


def _against_reference(values):
    return np.asarray(values) - np.asarray(values)[0]


def _gaps(people, case, is_adjusted, is_whole):
    is_numeric, gamma = "normal" in case, groups_of(case).gamma
    means = people.groupby("A")["amount" if is_numeric else "truth"].mean().to_numpy()
    if not is_adjusted:
        scores = means if is_numeric else ndtri(means)
        return {"effect": _against_reference(means), "gamma": _against_reference(scores)}
    scores = [score_as(people, group, case) for group in range(len(gamma))]
    expected = pd.DataFrame(np.transpose(scores if is_numeric else ndtr(scores)))
    effect = _against_reference(expected.mean())
    by_group = expected.groupby(people.A.to_numpy()).mean().to_numpy()
    if is_numeric:
        gamma = effect
    elif case & {"curves", "products"} or ("varying" in case and is_whole):
        gamma = np.where(gamma == 0, 0, np.nan)  # no one probit coefficient describes the gap
    else:
        gamma = _against_reference(np.mean(scores, axis=1))
    return {
        "effect": effect,
        "gamma": gamma,
        "gap_direct": by_group.diagonal() - by_group[:, 0],
        "gap_features": _against_reference(by_group[:, 0]),
    }


def _rates(people, case):
    def share(hits, among=None):
        among = people.A >= 0 if among is None else among
        return hits[among].groupby(people.A).mean().to_numpy()

    if "normal" in case:
        return {"average": share(people.amount), "gap": _against_reference(share(people.amount))}
    rate, true_rate = share(people.Y), share(people.truth)
    found = {"rate": rate, "gap": _against_reference(rate), "ratio": rate / rate[0]}
    if case & {"verified", "given"}:
        found |= {"true_rate": true_rate, "gap_noise": _against_reference(rate - true_rate)}
    if "verified" in case and "given" not in case:
        found["false_positive"] = share(people.Y, ~people.truth)
        found["false_negative"] = share(~people.Y, people.truth)
    for suffix, label in (("", people.truth), ("_naive", people.Y)):
        measures = {
            "selection_rate": share(people.flag),
            "tpr": share(people.flag, label),
            "fpr": share(people.flag, ~label),
            "precision": share(label, people.flag),
        }
        if "score" in case:
            by_group = people.groupby("A").s
            measures["auc"] = [roc_auc_score(label[s.index], s) for _, s in by_group]
        for name, values in measures.items():
            found |= {name + suffix: values, f"{name}_gap{suffix}": _against_reference(values)}
    return found


def compared(audit, expected):
    """A row for each estimate that has a truth, with its error in sds and whether it is covered."""
    result = audit.to_dict()
    parts = {"": result["groups"], **result["by"]}
    if result["covariate_sets"]:
        parts["compare"] = result["covariate_sets"][0]["groups"]
    rows = [
        (*key, (found["mean"] - truth) / found["sd"], found["lower"] <= truth <= found["upper"])
        for key, truth in expected.items()
        if isinstance(found := parts[key[0]][key[1]].get(key[2]), dict)
    ]
    return pd.DataFrame(rows, columns=["part", "group", "quantity", "z", "covered"])


def replicated(text, n, seeds):
    case = frozenset(text.split())
    expected, tables = truths(case), []
    for seed in seeds:
        table, ask = sample(case, n, seed)
        audit = bl.audit(table, **ask, draws=500)
        assert not audit.withheld
        tables.append(compared(audit, expected).assign(seed=seed))
    return pd.concat(tables)
