"""Three processes as a user would write them, each in NumPyro and again in PyMC.

No constant in the samplers is tuned to them. biaslab gets the whole process with no hints.
nutpie gets only the terms that a parameter enters, with constants dropped and covariates prepared.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import ndtr
from numpyro import sample

import biaslab as bl


class Case(NamedTuple):
    process: bl.Process
    statistics: Callable  # from a table to the arrays that `peer` takes
    peer: Callable  # (pymc, pytensor.tensor, arrays) -> the log likelihood


def selection(n):
    """Group 1's positive cases reach the table with probability `keep`."""
    slope, gamma = sample("slope", dist.LogNormal(0, 0.3)), sample("gamma", dist.Normal(0, 0.5))
    keep = sample("keep", dist.Beta(6, 4))
    with numpyro.plate("rows", n):
        A, X = sample("A", dist.Bernoulli(0.5)), sample("X", dist.Normal())
        p = ndtr(slope * X + gamma * A)
        kept = p * jnp.where(A == 1, keep, 1)
        sample("Y", dist.Bernoulli(kept / (kept + 1 - p)))


def _selection_peer(pm, pt, data):
    slope, gamma = pm.LogNormal("slope", 0, 0.3), pm.Normal("gamma", 0, 0.5)
    keep = pm.Beta("keep", 6, 4)
    unselected = pt.log(pt.erfc(-slope * data["signed_x0"])).sum()
    p = 0.5 * pt.erfc(-(slope * data["x1"] + gamma) / 2**0.5)
    return unselected + pt.log(pt.where(data["y1"], keep * p, 1 - p) / (1 - (1 - keep) * p)).sum()


def _selection_statistics(table):
    one, x, y = table["A"].to_numpy() == 1, table["X"].to_numpy(float), table["Y"].to_numpy(float)
    return {"signed_x0": ((2 * y - 1) * x)[~one] / 2**0.5, "x1": x[one], "y1": y[one]}


def stops(n):
    """Overdispersed counts of police stops, whose dispersion differs between the groups."""
    level, slope = sample("level", dist.Normal(0, 2)), sample("slope", dist.Normal())
    gap, log_ratio = sample("gap", dist.Normal()), sample("log_ratio", dist.Normal(0, 0.5))
    shape = sample("shape", dist.LogNormal(1, 1))
    with numpyro.plate("rows", n):
        A, X = sample("A", dist.Bernoulli(0.4)), sample("X", dist.Normal())
        mean = jnp.exp(level + slope * X + gap * A)
        sample("Y", dist.NegativeBinomial2(mean, shape * jnp.exp(log_ratio * A)))


def _stops_peer(pm, pt, data):
    level, slope = pm.Normal("level", 0, 2), pm.Normal("slope", 0, 1)
    gap, log_ratio = pm.Normal("gap", 0, 1), pm.Normal("log_ratio", 0, 0.5)
    shape, total = pm.LogNormal("shape", 1, 1), 0
    for A in (0, 1):
        size, x, y = shape * pt.exp(log_ratio * A), data[f"x{A}"], data[f"y{A}"]
        score = level + slope * x + gap * A
        total += (y * score - (y + size) * pt.log(size + pt.exp(score))).sum()
        total += (pt.gammaln(y + size) - pt.gammaln(size) + size * pt.log(size)).sum()
    return total


def _stops_statistics(table):
    return {
        f"{name.lower()}{A}": rows[name].to_numpy(float)
        for A, rows in table.groupby("A")
        for name in "XY"
    }


def waits(n):
    """Weibull waiting times, given four features, with a slope that differs in group 1."""
    level, gap = sample("level", dist.Normal(2, 2)), sample("gap", dist.Normal())
    beta = sample("beta", dist.Normal().expand([4]).to_event(1))
    tilt, shape = sample("tilt", dist.Normal()), sample("shape", dist.LogNormal(0, 0.5))
    with numpyro.plate("rows", n):
        A = sample("A", dist.Bernoulli(0.3))
        X = sample("X", dist.Normal(0.4 * A[:, None], 1).expand([n, 4]).to_event(1))
        sample("Y", dist.Weibull(jnp.exp(level + X @ beta + A * (gap + tilt * X[:, 0])), shape))


def _waits_peer(pm, pt, data):
    beta = pm.Normal("beta", np.array([2, 0, 0, 0, 0, 0, 0]), np.array([2, 1, 1, 1, 1, 1, 1]))
    shape = pm.LogNormal("shape", 0, 0.5)
    z = shape * (data["log_y"] - pt.dot(data["design"], beta))
    return (z - pt.exp(z)).sum() + z.shape[0] * pt.log(shape)


def _waits_statistics(table):
    A, X = table["A"].to_numpy(float), table.filter(like="X").to_numpy(float)
    design = np.column_stack([np.ones(len(A)), A, X, A * X[:, 0]])
    return {"design": design, "log_y": np.log(table["Y"].to_numpy(float))}


def _process(model, **defaults):
    return bl.Process(model.__name__, model, defaults, ["A", "X", "Y"])


SELECTION = _process(selection, slope=1.1, gamma=-0.2, keep=0.6)
STOPS = _process(stops, level=0.4, slope=0.3, gap=0.5, log_ratio=-0.3, shape=2.5)
WAITS = _process(waits, level=2.5, gap=0.3, beta=np.array([0.4, -0.2, 0.1, 0]), tilt=0.1, shape=1.4)
CASES = (
    Case(SELECTION, _selection_statistics, _selection_peer),
    Case(STOPS, _stops_statistics, _stops_peer),
    Case(WAITS, _waits_statistics, _waits_peer),
)


def nutpie_model(case, data):
    """The compiled model, and its parameters' names."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    with pm.Model() as model:
        shared = {name: pm.Data(name, values) for name, values in data.items()}
        pm.Potential("rows", case.peer(pm, pt, shared))
    return nutpie.compile_pymc_model(model), [variable.name for variable in model.free_RVs]
