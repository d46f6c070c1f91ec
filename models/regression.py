"""The model behind `audit`: the linear process with free coefficients and one-sided label noise."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, Categorical, Normal, Uniform

from .distributions.label import Label, Link, certain
from .process import Process

ERRORS = ("false_positive", "false_negative")
LINK_SCALE = {"probit": 1.0, "logit": 1.7}  # a logit coefficient is about 1.7 probit ones
ERROR_SLOPE_SD = 0.5


def regression(
    *, n: int, groups: int, covariates: int, link: str, noise: str, error_slopes: bool
) -> None:
    """P(true label = 1) = F(intercept + gamma[group] + X beta), recorded with errors.

    Group 0 is the reference, and X is standardised. `noise` is "none", "symmetric" (one rate a
    group), "separate" (two) or "verified" (two, with the true label known in `checked` rows).
    """
    scale = LINK_SCALE[link]
    theta = {
        "intercept": numpyro.sample("intercept", Normal(0.0, 3 * scale)),
        "gamma": _normal_vector("gamma", 2 * scale, groups - 1),
        "beta": _normal_vector("beta", 2 * scale, covariates),
    }
    for name in rate_names(noise, groups):
        theta[name] = numpyro.sample(name, Uniform(0.0, 1.0))
    for error in ERRORS if error_slopes else ():
        sd = ERROR_SLOPE_SD / covariates**0.5
        theta[f"{error}_slope"] = _normal_vector(f"{error}_slope", sd, covariates)

    with numpyro.plate("rows", n):
        # The audit conditions on these. They have distributions so that calibration can draw them.
        group = numpyro.sample("group", Categorical(np.full(groups, 1 / groups)).mask(False))
        X = numpyro.sample("X", Normal().expand([covariates]).to_event(1).mask(False))
        score = true_score(theta, group, X)
        rates = error_rates(theta, group, X, noise)
        if noise == "verified":
            checked = numpyro.sample("checked", Bernoulli(0.25).mask(False)) == 1
            truth = numpyro.sample("verified", Label(score, link=Link(link)).mask(checked))
            score = jnp.where(checked, certain(truth), score)
        elif noise != "none":
            # Without true labels, swapping 0 and 1 throughout would fit equally well.
            numpyro.factor("better_than_chance", jnp.where(sum(rates) < 1, 0.0, -jnp.inf))
        numpyro.sample("Y", Label(score, *rates, link=Link(link)))


def _normal_vector(name: str, sd: float, length: int) -> Any:
    return numpyro.sample(name, Normal(0.0, sd).expand([length]).to_event(1))


def rate_names(noise: str, groups: int) -> list[str]:
    """Each rate is a site of its own, so that it can be fixed or given its own prior."""
    kinds = {"none": (), "symmetric": ("flip",)}.get(noise, ERRORS)
    return [f"{kind}_{group}" for kind in kinds for group in range(groups)]


def true_score(theta: dict[str, Any], group: Any, X: Any) -> Any:
    members = group[:, None] == jnp.arange(1, len(theta["gamma"]) + 1)
    design = jnp.concatenate([jnp.ones((len(X), 1), X.dtype), members, X], axis=1)
    return design @ jnp.concatenate([theta["intercept"][None], theta["gamma"], theta["beta"]])


def error_rates(theta: dict[str, Any], group: Any, X: Any, noise: str) -> tuple[Any, Any]:
    """Each row's false-positive and false-negative rate."""
    if noise == "none":
        return 0.0, 0.0
    groups = len(theta["gamma"]) + 1
    members = (group[:, None] == jnp.arange(groups)).astype(X.dtype)

    def rate(error: str) -> Any:
        kind = "flip" if noise == "symmetric" else error
        base = members @ jnp.stack([theta[f"{kind}_{index}"] for index in range(groups)])
        if f"{error}_slope" not in theta:
            return base
        # A shift in log odds, in a form that leaves a rate fixed at 0 well defined.
        odds = base * jnp.exp(jnp.clip(X.clip(-4, 4) @ theta[f"{error}_slope"], -30, 30))
        return odds / (1 - base + odds)

    return rate("false_positive"), rate("false_negative")


@functools.lru_cache(maxsize=64)
def regression_process(
    groups: int = 2,
    covariates: int = 2,
    link: str = "probit",
    noise: str = "none",
    error_slopes: bool = False,
) -> Process:
    """The regression as a `Process`, for an audit of this shape or for `sbc`."""
    rates = rate_names(noise, groups)
    model = functools.partial(
        regression,
        groups=groups,
        covariates=covariates,
        link=link,
        noise=noise,
        error_slopes=error_slopes,
    )
    defaults = {
        "intercept": 0.0,
        "gamma": np.full(groups - 1, 0.5),
        "beta": np.ones(covariates),
        **dict.fromkeys(rates, 0.1),
        **{f"{error}_slope": np.zeros(covariates) for error in ERRORS if error_slopes},
    }
    columns = ("group", "X", *(("checked", "verified") if noise == "verified" else ()), "Y")
    start = dict.fromkeys(rates, -2.0)
    return Process("regression", model, defaults, columns, start=start, vetted=True)
