"""Label noise: the linear process, with each group's labels flipped at its own rate."""

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Uniform

from biaslab._core.types import Array
from biaslab.models.block import Block
from biaslab.models.distributions.label import Label, certain
from biaslab.models.population import Group
from biaslab.models.process import Process

from . import linear
from .catalogue import DEFAULTS
from .statements import Priors, parameters, rows

PRIORS = {**linear.PRIORS, "q0": Uniform(0.0, 1.0), "q1": Uniform(0.0, 1.0)}


def noisy_outcome(
    A: Array | None = None,
    X: Array | None = None,
    Y: Array | None = None,
    *,
    n: int = 1000,
    d: int = 5,
    share: float = 0.5,
    priors: Priors | None = None,
    latent: bool = False,
) -> None:
    """The linear label, flipped with probability q0 or q1.

    The clean label is summed out, unless `latent` makes it the site "Y_clean".
    """
    mu_gap, gamma, q0, q1 = parameters(PRIORS, priors)
    with rows(n, A, X, Y):
        A, X1 = linear.group_and_feature(mu_gap, A, X, d, share)
        score = X1 + gamma * A
        if latent:
            score = certain(numpyro.sample("Y_clean", Label(score)))
        q = jnp.where(A == 1, q1, q0)
        numpyro.sample("Y", Label(score, false_positive=q, false_negative=q), obs=Y)


def population(A: int, nodes: int, q0: np.ndarray, q1: np.ndarray, **clean: np.ndarray) -> Group:
    q = q1 if A else q0
    return linear.population(A, nodes, **clean).misrecorded(q, q)


PROCESS = Process(
    "noisy",
    noisy_outcome,
    parameters=DEFAULTS["noisy"],
    columns=("A", "X", "Y"),
    hidden=("Y_clean",),
    options=linear.PROCESS.options,
    differences=(("q1", "q0"),),
    first_feature_only=True,
    blocks=(
        linear.PROCESS.blocks[0],
        Block(("q0",), ("Y",), group=0, unimodal=True),
        Block(("gamma", "q1"), ("Y",), group=1, smooth_in="X", added="gamma"),
    ),
    population=population,
    vetted=True,
)
