"""Models that would give a wrong answer in silence, if nothing noticed."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample

import biaslab as bl
from tests import oracle
from tests.conftest import said
from tests.oracle import assert_exact, slope_posterior

LIMIT = 0.06  # over five Monte Carlo errors of a distribution function, at an ESS of 2,000


def row_model(mean):
    def model(n):
        level = sample("level", dist.Normal())
        with numpyro.plate("rows", n):
            X = sample("X", dist.Normal())
            sample("Y", dist.Normal(level * mean(n, X), 1))

    return bl.Process("mine", model, {"level": 0.0}, ["X", "Y"])


@pytest.mark.parametrize(
    "mean",
    [lambda n, X: X * n / 500, lambda n, X: np.arange(n) / 300, lambda n, X: X - X.mean()],
    ids=["n", "position", "other rows"],
)
def test_rows_that_are_not_independent_are_fitted_whole_and_not_simulated(mean):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"X": rng.normal(2, 1, 700), "Y": rng.normal(1, 1, 700)})
    fit = bl.fit(row_model(mean), table, seed=0)
    assert_exact(fit.draws["level"], slope_posterior(mean(700, table.X), table.Y))
    assert said(fit, "cannot be sure")
    with pytest.raises(bl.InputError, match="'Y' depends on n"):
        bl.simulate(row_model(mean))


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        (lambda n, X: jax.random.normal(numpyro.prng_key(), (n,)), "prng_key"),
        (lambda n, X: jax.random.normal(jax.random.key(0), (n,)), "not drawn with numpyro.sample"),
        (lambda n, X: np.random.default_rng().normal(size=n), "not drawn with numpyro.sample"),
    ],
)
def test_noise_from_elsewhere_is_refused(mean, message):
    with pytest.raises(bl.InputError, match=message):
        bl.simulate(row_model(mean))


def test_hidden_counts_without_a_limit_are_refused():
    process = row_model(lambda n, X: sample("visits", dist.Poisson(2.0)))
    with pytest.raises(bl.InputError, match="Cannot sum out 'visits'"):
        bl.fit(process, bl.simulate(process, seed=0))


def test_names_that_are_also_our_arguments_are_refused():
    def model(n):
        prob = sample("prob", dist.Uniform())
        with numpyro.plate("rows", n):
            sample("Y", dist.Bernoulli(prob))

    for name in ("probability", "latent", "seed"):
        with pytest.raises(bl.InputError, match=f"Rename '{name}'"):
            bl.Process("mine", model, {name: 0.5}, ["Y"])
    process = bl.Process("mine", model, {"prob": 0.5}, ["Y"])
    assert bl.simulate(process, prob=1).Y.all()
    with pytest.raises(bl.InputError, match="'prob' is both an argument of recover"):
        bl.recover(process, prob=0.3)


def counts(law):
    def model(n):
        slope = sample("slope", dist.Normal())
        with numpyro.plate("rows", n):
            sample("Y", law(slope * sample("X", dist.Normal())))

    return bl.Process("mine", model, {"slope": 0.5}, ["X", "Y"])


@pytest.mark.parametrize("law", [dist.Bernoulli, lambda score: dist.Poisson(1 + score)])
def test_impossible_arguments_stop_a_simulation(law):
    process = counts(law)
    assert bl.simulate(process, slope=0).Y.min() == 0
    with pytest.raises(bl.InputError, match=r"distribution of 'Y'.*outside its range"):
        bl.simulate(process)


def test_overdispersed_counts_are_noticed():
    poisson = counts(lambda score: dist.Poisson(jnp.exp(score)))
    spread = counts(lambda score: dist.NegativeBinomial2(jnp.exp(score), 1.0))
    assert said(bl.fit(poisson, bl.simulate(spread, seed=0), seed=0), "Y varies too much")
    fits = (
        bl.fit(poisson, bl.simulate(poisson, 100, seed=k), draws=100, seed=0) for k in range(100)
    )
    assert sum(bool(fit.warnings) for fit in fits) <= 4  # three standard errors above 1


def test_a_zero_is_taken_where_its_density_is_finite_and_otherwise_named():
    table = pd.DataFrame({"X": [1.0, 1.0], "Y": [2.0, 0.0]})
    exact = oracle.line(lambda slope: 2 * slope - 2 * np.exp(slope) - slope**2 / 2, -6, 6)
    fit = bl.fit(counts(lambda score: dist.Exponential(jnp.exp(score))), table, seed=0)
    assert exact.distance(fit.draws["slope"]) < LIMIT
    with pytest.raises(bl.InputError, match=r"'Y', row 2.*above 0"):
        bl.fit(counts(dist.LogNormal), table)
