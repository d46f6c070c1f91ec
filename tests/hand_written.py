"""Processes as users write them: stock distributions, and no hints."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import ndtr
from numpyro import sample

import biaslab as bl


def noisy(n, enumerate_clean=False):
    mu_gap, gamma = sample("mu_gap", dist.HalfNormal(2)), sample("gamma", dist.Normal(0, 2))
    q0, q1 = sample("q0", dist.Uniform(0, 1)), sample("q1", dist.Uniform(0, 1))
    with numpyro.plate("rows", n):
        A = sample("A", dist.Bernoulli(0.5))
        X1 = sample("X1", dist.Normal(mu_gap * A, 1))
        clean, q = ndtr(X1 + gamma * A), jnp.where(A == 1, q1, q0)
        if enumerate_clean:
            clean = sample("Y_clean", dist.Bernoulli(clean), infer={"enumerate": "parallel"})
        sample("Y", dist.Bernoulli(q + (1 - 2 * q) * clean))


NOISY_DEFAULTS = {"mu_gap": 0.5, "gamma": 0.5, "q0": 0.1, "q1": 0.25}
NOISY = bl.Process("by_hand", noisy, NOISY_DEFAULTS, ["A", "X1", "Y"])
ENUMERATED = bl.Process(
    "enumerated", lambda n: noisy(n, True), NOISY_DEFAULTS, ["A", "X1", "Y"], hidden=["Y_clean"]
)


def mirrored(features):
    """Negating the coefficients, with each flip rate q turned into 1 - q, changes nothing."""

    def model(n):
        intercept, gamma = sample("intercept", dist.Normal()), sample("gamma", dist.Normal())
        beta = sample("beta", dist.Normal(0, 2).expand([features]).to_event(1))
        q = sample("q", dist.Uniform().expand([2]).to_event(1))
        with numpyro.plate("rows", n):
            A = sample("A", dist.Bernoulli(0.5))
            X = sample("X", dist.Normal().expand([features]).to_event(1))
            clean = ndtr(intercept + X @ beta + gamma * A)
            sample("Y", dist.Bernoulli(q[A] + (1 - 2 * q[A]) * clean))

    beta = np.resize([1.5, -1.0, 0.7], features)
    defaults = {"intercept": -0.3, "gamma": 0.5, "beta": beta, "q": np.array([0.1, 0.2])}
    return bl.Process("mirrored", model, defaults, ["A", "X", "Y"])


def switching(n):
    """Two regression lines, whose labels can be swapped."""
    weight = sample("weight", dist.Beta(2, 2))
    with numpyro.plate("lines", 2):
        level, slope = sample("level", dist.Normal(0, 3)), sample("slope", dist.Normal(0, 2))
    sd = sample("sd", dist.HalfNormal(1))
    with numpyro.plate("rows", n):
        X = sample("X", dist.Normal())
        line = sample("line", dist.Bernoulli(weight))
        sample("Y", dist.Normal(level[line] + slope[line] * X, sd))


SWITCHING = bl.Process(
    "switching",
    switching,
    {"weight": 0.3, "level": np.array([-1.0, 1.5]), "slope": np.array([1.0, -0.5]), "sd": 0.6},
    ["X", "Y"],
)


def hierarchy(n, groups=5):
    mu, tau = sample("mu", dist.Normal()), sample("tau", dist.HalfNormal())
    with numpyro.plate("groups", groups):
        theta = sample("theta", dist.Normal(mu, tau))
    with numpyro.plate("rows", n):
        site = sample("site", dist.Categorical(np.full(groups, 1 / groups)))
        sample("Y", dist.Normal(theta[site], 1))


HIERARCHY = bl.Process(
    "hierarchy", hierarchy, {"mu": 0.0, "tau": 1.0, "theta": np.zeros(5)}, ["site", "Y"]
)


def _three_groups(n):
    effect = sample("effect", dist.Normal(0, 1))
    with numpyro.plate("rows", n):
        region = sample("region", dist.Categorical(jnp.array([0.5, 0.3, 0.2])))
        X = sample("X", dist.Normal(0.4 * region, 1))
        sample("hired", dist.Bernoulli(ndtr(X + effect * region)))


THREE_GROUPS = bl.Process(
    "regions",
    _three_groups,
    {"effect": -0.3},
    ["region", "X", "hired"],
    group="region",
    outcome="hired",
)
