"""Linear bias: the group shifts the first feature, and acts on the outcome directly."""

import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, HalfNormal, Normal

from biaslab._core.types import Array
from biaslab.models.block import Block
from biaslab.models.distributions.features import ShiftedNormal
from biaslab.models.distributions.label import PROBIT, Label
from biaslab.models.population import Group
from biaslab.models.process import Process

from .catalogue import DEFAULTS
from .statements import Priors, parameters, rows

PRIORS = {"mu_gap": HalfNormal(2.0), "gamma": Normal(0.0, 2.0)}


def linear_bias(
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
    """X1 ~ N(mu_gap A, 1) and P(Y = 1) = Phi(X1 + gamma A). Nothing is hidden."""
    mu_gap, gamma = parameters(PRIORS, priors)
    with rows(n, A, X, Y):
        A, X1 = group_and_feature(mu_gap, A, X, d, share)
        numpyro.sample("Y", Label(X1 + gamma * A), obs=Y)


def group_and_feature(
    mu_gap: Array, A: Array | None, X: Array | None, d: int, share: float
) -> tuple[Array, Array]:
    """Sample what precedes the outcome, and return A and X1. Other processes share it."""
    group = numpyro.sample("A", Bernoulli(share), obs=A)
    features = numpyro.sample("X", ShiftedNormal(mu_gap * group, d), obs=X)
    return group, features[..., 0]


def population(A: int, nodes: int, mu_gap: np.ndarray, gamma: np.ndarray) -> Group:
    return Group(weight=1.0, mean=(mu_gap + gamma) * A, sd=1.0, direct=gamma * A, link=PROBIT)


PROCESS = Process(
    "linear",
    linear_bias,
    parameters=DEFAULTS["linear"],
    columns=("A", "X", "Y"),
    options={"d": 5, "share": 0.5},
    first_feature_only=True,
    blocks=(
        Block(("mu_gap",), ("X",), group=1, unimodal=True),
        Block(("gamma",), ("Y",), group=1, unimodal=True),
    ),
    population=population,
    vetted=True,
)
