"""Selective labels: a positive outcome is recorded only for the people whom a gate lets through."""

import numpyro
from numpyro.distributions import Normal, Uniform

from biaslab._core.types import Array
from biaslab.models.distributions.gated import GatedLabel, unexplained_sd
from biaslab.models.distributions.label import Label, certain
from biaslab.models.process import Process

from . import linear
from .catalogue import DEFAULTS
from .statements import Priors, parameters, rows, sample_and_natural

PRIORS = {**linear.PRIORS, "gate": Normal(0.0, 2.0), "rho": Uniform(-1.0, 1.0)}


def selective_labels(
    A: Array | None = None,
    X: Array | None = None,
    Y: Array | None = None,
    D: Array | None = None,
    *,
    n: int = 1000,
    d: int = 5,
    share: float = 0.5,
    priors: Priors | None = None,
    latent: bool = False,
) -> None:
    """D = 1{X1 + gate A + v > 0} and Y = D Y_clean, where Y_clean is the linear label.

    v has correlation rho with that label's noise. Both it and "Y_clean" are integrated out, unless
    `latent` makes them sites.
    """
    mu_gap, gamma, gate, rho = parameters(PRIORS, priors)
    with rows(n, A, X, Y, D=D):
        A, X1 = linear.group_and_feature(mu_gap, A, X, d, share)
        score, gate_score = X1 + gamma * A, X1 + gate * A
        if latent:
            v = numpyro.sample("v", Normal())
            Y_clean = numpyro.sample("Y_clean", Label((score + rho * v) / unexplained_sd(rho)))
            D = numpyro.sample("D", Label(certain(gate_score + v > 0)), obs=D)
            numpyro.sample("Y", Label(certain(D * Y_clean)), obs=Y)
        else:
            D, natural_D = sample_and_natural("D", Label(gate_score), D)
            numpyro.sample("Y", GatedLabel(score, gate_score, rho, natural_D, seen=D), obs=Y)


PROCESS = Process(
    "selected",
    selective_labels,
    parameters=DEFAULTS["selected"],
    columns=("A", "X", "D", "Y"),
    hidden=("Y_clean",),
    features=("X",),
    options=linear.PROCESS.options,
    first_feature_only=True,
    vetted=True,
)
