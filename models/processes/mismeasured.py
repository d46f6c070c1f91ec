"""Measurement bias: the table's X1 is a shifted, noisy reading of the one that decides Y."""

import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, HalfNormal, Normal

from biaslab._core.types import Array
from biaslab.models.distributions.features import ShiftedNormal
from biaslab.models.distributions.label import PROBIT, Label
from biaslab.models.population import Group
from biaslab.models.process import Process

from . import linear
from .catalogue import DEFAULTS
from .statements import Priors, parameters, rows, sample_and_natural

PRIORS = {**linear.PRIORS, "shift": Normal(0.0, 2.0), "error": HalfNormal(2.0)}


def mismeasured_feature(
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
    """X1 = X1_true + shift A + error e, and P(Y = 1) = Phi(X1_true + gamma A).

    X1_true ~ N(mu_gap A, 1) is integrated out, unless `latent` makes it a site.
    """
    mu_gap, gamma, shift, error = parameters(PRIORS, priors)
    with rows(n, A, X, Y):
        A = numpyro.sample("A", Bernoulli(share), obs=A)
        if latent:
            X1_true = numpyro.sample("X1_true", Normal(mu_gap * A))
            numpyro.sample("X", ShiftedNormal(X1_true + shift * A, d, error), obs=X)
            score = X1_true + gamma * A
        else:
            reading = ShiftedNormal((mu_gap + shift) * A, d, (1 + error**2) ** 0.5)
            _, X = sample_and_natural("X", reading, X)
            reliability, spread = attenuation(error)
            expected_X1_true = mu_gap * A + reliability * (X[..., 0] - reading.shift)
            score = (expected_X1_true + gamma * A) / spread
        numpyro.sample("Y", Label(score), obs=Y)


def attenuation(error: Array) -> tuple[Array, Array]:
    """The slope of X1_true on X1, and the sd of what X1 leaves unknown of the outcome's score."""
    reliability = 1 / (1 + error**2)
    return reliability, (2 - reliability) ** 0.5


def population(
    A: int, nodes: int, mu_gap: np.ndarray, gamma: np.ndarray, shift: np.ndarray, error: np.ndarray
) -> Group:
    """Whoever knows A can undo the shift, so it changes no rate and no best classifier."""
    reliability, spread = attenuation(error)
    mean, sd = (mu_gap + gamma) * A / spread, reliability**0.5 / spread
    return Group(weight=1.0, mean=mean, sd=sd, direct=gamma * A / spread, link=PROBIT)


PROCESS = Process(
    "mismeasured",
    mismeasured_feature,
    parameters=DEFAULTS["mismeasured"],
    columns=("A", "X", "Y"),
    hidden=("X1_true",),
    options=linear.PROCESS.options,
    differences=(("gamma", "shift"),),
    first_feature_only=True,
    population=population,
    vetted=True,
)
