"""Processes that users write."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import biaslab as bl
from tests.oracle import assert_exact


def visits(n):
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
    with numpyro.plate("rows", n):
        numpyro.sample("count", dist.Poisson(rate))


def blurred(n):
    level = numpyro.sample("level", dist.Normal(0.0, 1.0))
    with numpyro.plate("rows", n):
        hidden = numpyro.sample("hidden", dist.Normal(level, 1.0))
        numpyro.sample("seen", dist.Normal(hidden, 1.0))


def means(n):
    mean = numpyro.sample("mean", dist.Normal(0.0, 1.0).expand([3]).to_event(1))
    with numpyro.plate("rows", n):
        numpyro.sample("X", dist.Normal(mean, 1.0).to_event(1))


VISITS = bl.Process("visits", visits, {"rate": 3.0}, ["count"])


def test_a_model_of_counts(tmp_path):
    table = bl.simulate(VISITS, 40, seed=0)
    fit = bl.fit(VISITS, table, seed=0)
    assert fit.warnings == []
    assert_exact(fit.draws["rate"], stats.gamma(2 + table["count"].sum(), scale=1 / 41))
    assert bl.sbc(VISITS, 20, replicates=200, seed=0).passed

    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").summary().equals(fit.summary())
    with pytest.raises(bl.InputError, match="pass the visits process"):
        bl.load(tmp_path / "fit.nc").to_arviz(log_likelihood=True)
    assert (
        "count" in bl.load(tmp_path / "fit.nc", VISITS).to_arviz(log_likelihood=True).log_likelihood
    )


def test_a_hidden_variable_for_each_row_is_sampled():
    process = bl.Process("blurred", blurred, {"level": 1.0}, ["seen"], hidden=["hidden"])
    table = bl.simulate(process, 20, latent=True, seed=0)
    fit = bl.fit(process, table, seed=0)
    assert (list(table), fit.sampler) == (["seen", "hidden"], "hmc")
    assert_exact(fit.draws["level"], stats.norm(table.seen.sum() / 22, 11**-0.5))


@pytest.mark.smoke
def test_a_vector_parameter():
    process = bl.Process("means", means, {"mean": np.arange(3.0)}, ["X"])
    study = bl.recover(process, 35, replicates=2, seed=0)
    assert study.summary()[["parameter", "truth"]].to_numpy().tolist() == [
        [f"mean[{i}]", i] for i in range(3)
    ]
    fit = bl.fit(process, table := study.table(0, 0), seed=0)
    assert_exact(fit.draws["mean"][..., 2], stats.norm(table.X3.sum() / 36, 1 / 6))


@pytest.mark.parametrize(
    ("parameters", "columns", "message"),
    [
        ({"rte": 1}, ["count"], "'rte' is no sample site"),
        ({}, ["count"], "list it in `parameters`"),
        ({"rate": 1}, ["rate"], "must have shape"),
        ({"rate": -1}, ["count"], "rate must lie"),
    ],
)
def test_mistakes_in_the_record_are_named(parameters, columns, message):
    with pytest.raises(bl.InputError, match=message):
        bl.simulate(bl.Process("mine", visits, parameters, columns))


def shares(n):
    share = numpyro.sample("p", dist.Dirichlet(np.ones(3)))
    with numpyro.plate("rows", n):
        numpyro.sample("count", dist.Categorical(share))


@pytest.mark.parametrize(
    ("process", "message"),
    [
        (bl.Process("mine", shares, {"p": [0.5, 0.5, 0.5]}, ["count"]), "outside its support"),
        (bl.Process("mine", lambda: visits(5), {"rate": 1}, ["count"]), "as `n`.*TypeError"),
        (bl.Process("mine", visits, {"rate": 1}, ["count"], hidden=["U"]), "'U' is no sample"),
    ],
)
def test_mistakes_in_the_model_are_named(process, message):
    with pytest.raises(bl.InputError, match=message):
        bl.simulate(process)
