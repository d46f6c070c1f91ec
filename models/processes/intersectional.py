"""Intersectional bias: two attributes act on the outcome, and together do more than their sum."""

import numpyro
from numpyro.distributions import Bernoulli, Normal

from biaslab._core.types import Array
from biaslab.models.distributions.label import Label
from biaslab.models.process import Process

from . import linear
from .catalogue import DEFAULTS
from .statements import Priors, parameters, rows

PRIORS = {**linear.PRIORS, "gamma_b": Normal(0.0, 2.0), "gamma_ab": Normal(0.0, 2.0)}


def intersectional_bias(
    A: Array | None = None,
    X: Array | None = None,
    Y: Array | None = None,
    B: Array | None = None,
    *,
    n: int = 1000,
    d: int = 5,
    share: float = 0.5,
    share_b: float = 0.5,
    priors: Priors | None = None,
    latent: bool = False,
) -> None:
    """P(Y = 1) = Phi(X1 + gamma A + gamma_b B + gamma_ab A B). Nothing is hidden."""
    mu_gap, gamma, gamma_b, gamma_ab = parameters(PRIORS, priors)
    with rows(n, A, X, Y, B=B):
        A, X1 = linear.group_and_feature(mu_gap, A, X, d, share)
        B = numpyro.sample("B", Bernoulli(share_b), obs=B)
        numpyro.sample("Y", Label(X1 + gamma * A + gamma_b * B + gamma_ab * A * B), obs=Y)


PROCESS = Process(
    "intersectional",
    intersectional_bias,
    parameters=DEFAULTS["intersectional"],
    columns=("A", "B", "X", "Y"),
    attributes=("B",),
    options={**linear.PROCESS.options, "share_b": 0.5},
    first_feature_only=True,
    vetted=True,
)
