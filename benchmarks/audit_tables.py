"""Tables and questions that make an audit work hardest."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .common import SEED


def regression(n, covariates, groups=2, seed=SEED):
    """A table whose groups differ in their covariates, and the question to ask of it."""
    generator = np.random.default_rng(seed)
    group = generator.integers(groups, size=n)
    score = -0.4 + np.append(0, generator.normal(-0.3, 0.2, groups - 1))[group]
    table = {"group": group}
    for column in range(covariates):
        table[f"x{column}"] = generator.standard_normal(n) + (group % 2) * 0.7 / covariates**0.5
        score += generator.normal(0, covariates**-0.5) * table[f"x{column}"]
    formula = " + ".join(list(table)[1:])
    table["y"] = (generator.random(n) < ndtr(score)).astype(int)
    question = {"outcome": "y", "group": "group", "reference": 0, "covariates": formula}
    return pd.DataFrame(table, copy=False), question


def nhanes(folder, verified=0, seed=SEED):
    """Diagnosed diabetes in six groups, with the true label in some random rows."""
    table = pd.read_csv(folder / "nhanes_diabetes.csv")
    question = {"outcome": "diagnosed", "group": "race", "covariates": "age + bmi + sex"}
    if not verified:
        return table, question | {"noise": "separate"}
    checked = np.random.default_rng(seed).permutation(len(table)) < verified
    table["true"] = table["diabetes_total"].where(checked)
    return table, question | {"verified": "true"}


def with_every_kind_of_column(n, seed=SEED):
    """Four groups and eight covariates, with a column for each of an audit's options."""
    (table, question), generator = regression(n, 8, 4, seed), np.random.default_rng([seed, 1])
    score = table["x1"] + table["y"] + generator.standard_normal(n)
    true = table["y"].where(generator.random(n) > 0.1, 1 - table["y"])
    table = table.assign(
        weight=generator.lognormal(0, 0.5, n),
        cluster=generator.integers(300, size=n),
        site=generator.integers(5, size=n),
        pay=np.exp(0.3 * table["x0"] + 0.4 * generator.standard_normal(n)),
        score=score,
        flagged=(score > 0.5).astype(int),
        true=true.where(generator.permutation(n) < 600),
    )
    return table, question


OPTIONS = {
    "none": {},
    "weights and 300 clusters": {"weights": "weight", "clusters": "cluster"},
    "a numeric outcome": {"outcome": "pay", "family": "normal"},
    "a prediction and a score": {"prediction": "flagged", "score": "score"},
    "`by`, 5 levels": {"by": "site"},
    "`compare`, one more formula": {"compare": "x0 + x1"},
    "a known error rate": {"false_negative": 0.1},
    "600 verified labels": {"verified": "true"},
    "the same, with `verified_by`": {"verified": "true", "verified_by": "score"},
    "`pool`, 20 groups": {"group": ["group", "site"], "reference": None, "pool": True},
}
