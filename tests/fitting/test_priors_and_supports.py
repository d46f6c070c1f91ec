"""Posteriors in which a support, a fixed value or a replaced prior matters."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample
from numpyro.distributions.transforms import AffineTransform, ExpTransform, SoftplusTransform
from scipy import stats

import biaslab as bl
from biaslab.models.priors import describe
from tests import oracle

LIMIT = 0.06  # over five Monte Carlo errors of a distribution function, at an ESS of 2,000


@pytest.mark.parametrize("sampler", ["auto", "grid"])
@pytest.mark.parametrize(
    "law",
    [
        lambda theta: dist.Uniform(0, theta),
        lambda theta: dist.TransformedDistribution(dist.Uniform(), AffineTransform(0, theta)),
    ],
    ids=["plain", "transformed"],
)
def test_a_support_that_depends_on_a_parameter(law, sampler):
    def model(n):
        theta = sample("theta", dist.HalfNormal(5))
        with numpyro.plate("rows", n):
            sample("Y", law(theta))

    process = bl.Process("uniform", model, {"theta": 2}, ["Y"])
    table = bl.simulate(process, 100, seed=0)
    with numpyro.validation_enabled(False):
        fit = bl.fit(process, table, sampler=sampler, seed=0)
    exact = oracle.line(lambda theta: -100 * np.log(theta) - theta**2 / 50, float(table.Y.max()), 5)
    assert fit.converged
    assert exact.distance(fit.draws["theta"]) < LIMIT


def test_a_table_that_no_parameter_allows_is_refused():
    def model(n):
        theta = sample("theta", dist.Uniform())
        with numpyro.plate("rows", n):
            sample("Y", dist.Uniform(0, theta))

    with pytest.raises(bl.InputError, match="probability 0"):
        bl.fit(bl.Process("uniform", model, {"theta": 1}, ["Y"]), pd.DataFrame({"Y": [0.5, 2.0]}))


def parent_and_child(n):
    theta = sample("theta", dist.Normal(0, sample("tau", dist.HalfNormal(1))))
    keep = sample("keep", dist.Beta(6, 4))
    with numpyro.plate("rows", n):
        sample("Y", dist.Normal(keep * theta, 1))


@pytest.mark.parametrize("sampler", ["auto", "grid", "nuts"])
def test_a_fixed_child_informs_its_parent(sampler):
    process = bl.Process("mine", parent_and_child, {"tau": 1, "theta": 3, "keep": 1}, ["Y"])
    # keep = 1 has prior density 0, which is a constant and so does no harm.
    fit = bl.fit(
        process,
        bl.simulate(process, 20, seed=0),
        fixed={"theta": 3, "keep": 1},
        sampler=sampler,
        seed=0,
    )
    tau = fit.summary().loc["tau"]
    assert abs(tau["mean"] - 1.796) < 4 * tau.sd / tau.ess**0.5
    with pytest.raises(bl.InputError, match="theta is evidence about 'tau'"):
        bl.sbc(process, fixed={"theta": 3})


def scaled(base, scale=0.05):
    return dist.TransformedDistribution(base, AffineTransform(0.0, scale))


def test_transformed_priors_do_not_share_compiled_code():
    table = oracle.linear(np.random.default_rng(0), 300, gamma=1)
    for base, law in ((dist.Normal(), stats.norm), (dist.Cauchy(), stats.cauchy)):
        exact = oracle.posterior("linear", table, gamma_prior=law(0, 0.05).logpdf)
        assert (
            oracle.worst_distance(
                exact, bl.fit("linear", table, priors={"gamma": scaled(base)}, seed=0).draws
            )
            < LIMIT
        )


def test_priors_that_differ_anywhere_are_described_differently():
    def tilted(by):
        class Normal(dist.Normal):
            def log_prob(self, value):
                return super().log_prob(value) + by * value

        return Normal()

    def priors():
        yield from (
            dist.Normal(),
            tilted(1),
            tilted(2),
            scaled(dist.Normal()),
            scaled(dist.Normal(), 2.0),
            scaled(dist.Cauchy()),
        )
        for transform in (ExpTransform(), SoftplusTransform()):
            yield dist.TransformedDistribution(dist.Normal(), transform)
        for base in (dist.Normal(), dist.Laplace()):
            yield from (dist.FoldedDistribution(base), dist.TruncatedDistribution(base, low=0.0))
            yield dist.MixtureGeneral(dist.Categorical(np.full(2, 0.5)), [dist.Cauchy(), base])

    texts = list(map(describe, priors()))
    assert len(set(texts)) == len(texts)
    assert texts == list(map(describe, priors()))
    assert texts[3].startswith(
        "TransformedDistribution(Normal(0.0, 1.0), [AffineTransform(0.0, 0.05)])"
    )
