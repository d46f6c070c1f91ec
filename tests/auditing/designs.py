"""Made-up surveys, clusters and small groups, whose answers are known in closed form."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

import biaslab as bl

GAMMA, SLOPE, LEVEL, SHIFT, CLUSTER_SD = 0.3, 0.5, -0.7, 0.4, 0.4
MISSED = np.array([0.1, 0.3])
ASK = {"outcome": "Y", "group": "A", "reference": 0, "covariates": "x", "draws": 250}
DESIGN = {"weights": "weight", "strata": "stratum", "clusters": "cluster"}


def truths(gamma=GAMMA):
    """Of the population, in which the clusters' effects are part of the unit noise."""
    rate = ndtr((LEVEL + np.array([0, gamma + SLOPE * SHIFT])) / np.hypot(1, SLOPE))
    as_member = ndtr((LEVEL + np.add.outer([0, gamma], [0, SLOPE * SHIFT])) / np.hypot(1, SLOPE))
    return {
        "gamma": gamma,
        "effect": np.diff(as_member.mean(1))[0],
        "gap_features": np.diff(as_member[0])[0],
        "gap": rate[1] - rate[0],
        "rate": rate[1],
    }


def _people(rng, cluster, group, effects, gamma):
    x = rng.normal(SHIFT * group + 0.5 * rng.normal(size=len(effects))[cluster], 0.75**0.5)
    noise = effects[cluster, group] + (1 - CLUSTER_SD**2) ** 0.5 * rng.normal(size=len(x))
    latent = LEVEL + gamma * group + SLOPE * x + noise
    return pd.DataFrame({"cluster": cluster, "A": group, "x": x, "latent": latent, "Y": latent > 0})


def clustered(seed, clusters, gamma=GAMMA, n=2400, whole_clusters=True):
    """Clusters of unequal size. Each is of one group, or else treats the two in its own way."""
    rng = np.random.default_rng([seed, clusters])
    cluster = rng.choice(clusters, n, p=rng.dirichlet(np.full(clusters, 3)))
    group = cluster % 2 if whole_clusters else rng.integers(2, size=n)
    effects = (
        CLUSTER_SD * (rng.normal(size=(clusters, 1)) + rng.normal(size=(clusters, 2))) / 2**0.5
    )
    return _people(rng, cluster, group, effects, gamma)


def two_stage(seed, verified=0.0):
    """20 strata of two clusters. Clusters and people with more risk are sampled more often."""
    rng = np.random.default_rng([seed, 1])
    effects = CLUSTER_SD * rng.normal(size=(2000, 1)).repeat(2, 1)
    size = np.exp(0.8 * effects[:, 0]).reshape(20, 100)
    chances = size / size.sum(1, keepdims=True)
    chosen = np.concatenate([100 * h + rng.choice(100, 2, p=p) for h, p in enumerate(chances)])
    cluster = np.arange(40).repeat(200)
    table = _people(rng, cluster, rng.integers(2, size=len(cluster)), effects[chosen], GAMMA)
    chance = 0.15 * (1 + table.A + 2 * table.Y * (1 - table.A) + table.Y * table.A * 0.3)
    table["weight"] = 1 / (chances.ravel()[chosen][cluster] * chance)
    table = table.assign(stratum=cluster // 2, cluster=cluster % 2)[rng.random(len(table)) < chance]
    return with_missed_cases(table, rng, verified) if verified else table


def with_missed_cases(table, rng, verified):
    recorded = table.Y & (rng.random(len(table)) > MISSED[table.A])
    return table.assign(Y=recorded, truth=(table.Y * 1.0).where(rng.random(len(table)) < verified))


def covers(result, expected):
    """For each quantity, whether group 1's interval holds its true value."""
    group = result.groups["1"]
    if "true_rate" in group:
        expected = {"true_rate": expected["rate"], **{k: expected[k] for k in ("gamma", "effect")}}
    return {
        name: group[name]["lower"] < value < group[name]["upper"]
        for name, value in expected.items()
    }


def adult_bands(folder):
    table = pd.read_csv(folder / "adult.csv", skipinitialspace=True)
    band = pd.cut(table.age, [0, 29, 39, 49, 200], labels=["to 29", "30s", "40s", "50 up"])
    return table.assign(band=band.astype(str), rich=table.income == ">50K")


def pooled_sample(adult, seed):
    """Of a sample's groups: the mean errors of pooled and raw rates, and the share covered."""
    columns = ["race", "sex", "band"]
    whole = adult.groupby(columns).rich.mean()
    found = bl.audit(
        adult.sample(1000, random_state=seed), outcome="rich", group=columns, pool=True, seed=seed
    )
    rows = [
        (
            abs(g["rate"]["mean"] - true),
            abs(g["observed"]["rate"] - true),
            g["rate"]["lower"] <= true <= g["rate"]["upper"],
        )
        for name, g in found.groups.items()
        for true in [whole[tuple(name.split(" & "))]]
    ]
    return np.mean(rows, axis=0)


def planted(seed, gamma, crossed=True):
    """24 groups of 60 beside a reference of 600, all at 30% but for the last."""
    table = pd.DataFrame(list(np.ndindex(5, 5)), columns=["a", "b"]).assign(n=[600] + [60] * 24)
    rates = ndtr(-0.5244 + gamma * (np.arange(25) == 24))
    table["k"] = np.random.default_rng(seed).binomial(table.n, rates)
    table["ab"] = table.a.astype(str) + " & " + table.b.astype(str)
    group = ["a", "b"] if crossed else "ab"
    return bl.audit(table, outcome="k", trials="n", group=group, pool=True, seed=seed)
