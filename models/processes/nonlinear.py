"""Nonlinear bias: the group bends three features and their proxy, and U confounds them."""

from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, HalfNormal, Normal

from biaslab._core.types import Array
from biaslab.models.block import Block
from biaslab.models.distributions.features import Belief, ConfoundedNormal, Equation
from biaslab.models.distributions.label import Label, Link
from biaslab.models.population import Group, legendre
from biaslab.models.process import Process

from .catalogue import DEFAULTS
from .statements import Priors, parameters, rows, sample_and_natural

PRIORS = {"a_scale": HalfNormal(2.0), "sigma_proxy": HalfNormal(2.0)}
U_IN_SCORE = 0.5


def nonlinear_bias(
    A: Array | None = None,
    X: Array | None = None,
    Y: Array | None = None,
    *,
    n: int = 1000,
    share: float = 0.5,
    priors: Priors | None = None,
    latent: bool = False,
) -> None:
    """X = (X1, X2, X3, proxy) by `equations`, and P(Y = 1) = sigmoid(score + 0.5 U).

    U is integrated out, unless `latent` makes it the site "U".
    """
    a_scale, sigma_proxy = parameters(PRIORS, priors)
    with rows(n, A, X, Y):
        A = numpyro.sample("A", Bernoulli(share), obs=A)
        U = Belief(numpyro.sample("U", Normal()), 0.0) if latent else Belief(0.0, 1.0)
        features = ConfoundedNormal(equations, (A, a_scale, sigma_proxy), U)
        X, natural_X = sample_and_natural("X", features, X)
        U = features.confounder(natural_X)
        Z = feature_score(*jnp.moveaxis(X, -1, 0)) + direct_score(A, a_scale)
        link = Link("logit", spread=U_IN_SCORE * U.variance**0.5)
        numpyro.sample("Y", Label(Z + U_IN_SCORE * U.mean, link=link), obs=Y)


def equations(
    A: Array | int, a_scale: Array, sigma_proxy: Array, xp: ModuleType = jnp
) -> list[Equation]:
    def sin(x: Array) -> Array:
        return x * xp.sinc(x / np.pi)  # XLA would redo a plain sine for every parameter value

    return [
        Equation(lambda: 1.5 * a_scale * A, loading=0.5),
        Equation(lambda X1: sin(X1) + 0.3 * a_scale * A),
        Equation(lambda X1, X2: xp.log1p(xp.abs(X1)) * (2 * A - 1) * a_scale, loading=0.2),
        Equation(lambda X1, X2, X3: 0.4 * X1 - 0.2 * X2 + 0.6 * X3, sd=sigma_proxy),
    ]


def feature_score(X1: Array, X2: Array, X3: Array, proxy: Array) -> Array:
    return 1.2 * X1 - X2 + 0.8 * X3 + 0.7 * proxy


def direct_score(A: Any, a_scale: Any) -> Any:
    return 0.9 * a_scale * A


def population(A: int, nodes: int, a_scale: np.ndarray, sigma_proxy: np.ndarray) -> Group:
    """Given X1 the score is linear in U and the remaining noise, so normal. Integrate over X1."""
    first, *rest = equations(A, a_scale, sigma_proxy, np)
    centre, variance = first.mean(), 1 + first.loading**2
    low, high = centre - 7.5, centre + 7.5
    kink = np.where(low < 0, 0.0, centre)  # |X1| bends at 0
    # There the score turns within about 1 / a_scale, so a sinh crowds the nodes in.
    k = 0.01 + np.where(low < 0, a_scale / 10, 0.0)
    halves = (legendre(0.0, np.arcsinh(k * (end - kink)), nodes) for end in (low, high))
    t, weight = np.concatenate(list(halves), axis=-1)
    X1 = kink + np.sinh(t) / k
    weight = abs(weight) * np.cosh(t) * np.exp(-0.5 * (X1 - centre) ** 2 / variance)

    def score(X1: Any, U: Any, *noise: float) -> Any:
        X = [X1]
        for (mean, loading, sd), error in zip(rest, noise, strict=True):
            X.append(mean(*X) + loading * U + sd * error)
        return feature_score(*X) + direct_score(A, a_scale) + U_IN_SCORE * U

    # One standard deviation of each source in turn: U given X1, then each equation's noise.
    steps = np.diag([variance**-0.5, 1, 1, 1])
    total = sum((score(0.0, *step) - score(0.0, 0, 0, 0, 0)) ** 2 for step in steps)
    unknowable = U_IN_SCORE**2 / (variance + sum(equation.loading**2 for equation in rest))
    return Group(
        weight=weight / weight.sum(-1, keepdims=True),
        mean=score(X1, first.loading * (X1 - centre) / variance, 0, 0, 0),
        sd=np.sqrt(total - unknowable),
        direct=direct_score(A, a_scale),
        link=Link("logit", spread=unknowable**0.5),
    )


PROCESS = Process(
    "nonlinear",
    nonlinear_bias,
    parameters=DEFAULTS["nonlinear"],
    columns=("A", "X", "Y"),
    hidden=("U",),
    labels={"X": ("X1", "X2", "X3", "proxy")},
    options={"share": 0.5},
    positive=("a_scale", "sigma_proxy"),
    blocks=(Block(("a_scale",), unimodal=True), Block(("sigma_proxy",), ("X",), unimodal=True)),
    population=population,
    vetted=True,
)
