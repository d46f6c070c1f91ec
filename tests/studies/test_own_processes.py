"""Studies of processes with options, and with hierarchies."""

import json
from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats

import biaslab as bl
from tests.conftest import invoke, said
from tests.hand_written import HIERARCHY

pytestmark = pytest.mark.slow  # each new model compiles for seconds


def sloped(n, slope):
    gamma = sample("gamma", dist.Normal(0, 2))
    with numpyro.plate("rows", n):
        A = sample("A", dist.Bernoulli(0.5))
        sample("Y", dist.Normal(slope * gamma * A, 1))


SLOPED = bl.Process("sloped", sloped, {"gamma": 1.0}, ["A", "Y"], options={"slope": 1.0})


def covers_at_its_rate(summary):
    return (abs(summary.coverage - 0.95) < 3.5 * np.sqrt(0.95 * 0.05 / summary.replicates)).all()


def test_options_reach_the_fits_of_every_study():
    study = bl.recover(SLOPED, 200, slope=[0.5, 2], replicates=100, seed=0)
    assert covers_at_its_rate(study.summary())
    assert study.fit(0, 3).summary()["mean"]["gamma"] == study.replicates["mean"][3]
    assert bl.sbc(SLOPED, 50, slope=0.5, replicates=100, seed=0).passed
    plan = bl.plan(SLOPED, slope=0.5, replicates=60, seed=0)
    assert abs(plan.n - 2 * 2.8016**2 / 0.5**2) < 3 * plan.n_mcse


def test_another_process_keeps_its_own_default_unless_the_option_is_given():
    wrong, settings = (
        replace(SLOPED, name="wrong", options={"slope": 2.0}),
        {"replicates": 10, "seed": 0},
    )
    biased, right = (
        bl.recover(SLOPED, fit_as=wrong, **settings, **given).summary()
        for given in ({}, {"slope": 1.0})
    )
    assert abs(biased.bias[0] + 0.5) < 4 * biased.bias_mcse[0]
    assert abs(right.bias[0]) < 4 * right.bias_mcse[0]


def test_a_fit_takes_options_as_given_or_as_the_table_records_them(tmp_path):
    table = bl.simulate(SLOPED, 200, slope=0.5, seed=0)
    x = 0.5 * table.A
    exact = stats.norm(x @ table.Y / (0.25 + x @ x), (0.25 + x @ x) ** -0.5)
    bl.simulate_to_file(SLOPED, tmp_path / "t.parquet", 200, slope=0.5, seed=0)
    for source, given in (
        (table, {}),
        (tmp_path / "t.parquet", {}),
        (table.to_dict("list"), {"slope": 0.5}),
    ):
        fit = bl.fit(SLOPED, source, seed=0, **given)
        assert fit.options == {"slope": 0.5}
        assert stats.kstest(fit.draws["gamma"].ravel(), exact.cdf).statistic < 0.06
    assert bl.fit(SLOPED, table, slope=1.0).options == {"slope": 1.0}
    fit.save(tmp_path / "fit.nc")
    again, first = (
        own.to_arviz(log_likelihood=True).log_likelihood["Y"]
        for own in (bl.load(tmp_path / "fit.nc", SLOPED), fit)
    )
    np.testing.assert_array_equal(again, first)

    table.to_csv(tmp_path / "t.csv", index=False)
    result = invoke("fit", f"{__file__}:SLOPED", tmp_path / "t.csv", "--set", "slope=0.5", "--json")
    assert json.loads(result.stdout)["options"] == {"slope": 0.5}
    with pytest.raises(bl.InputError, match="give it in `fixed`"):
        bl.fit(SLOPED, table, gamma=1)


def test_an_option_may_change_a_parameters_length():
    process = replace(HIERARCHY, options={"groups": 5})
    summary = bl.recover(process, 50, groups=3, replicates=2, seed=0).summary()
    assert list(summary.parameter) == ["mu", "tau", "theta[0]", "theta[1]", "theta[2]"]


def test_children_are_drawn_unless_given():
    study = bl.recover(HIERARCHY, 100, tau=0.7, replicates=40, seed=0)
    summary, rows = study.summary(), study.replicates
    assert list(summary.drawn) == [False] * 2 + [True] * 5
    assert (summary.coverage > 0.95 - 3.5 * (0.95 * 0.05 / 40) ** 0.5).all()
    thetas = rows[rows.parameter.str.startswith("theta")]
    assert stats.kstest(thetas.truth, stats.norm(0, 0.7).cdf).pvalue > 0.001
    table = study.table(0, 5)
    np.testing.assert_allclose(
        table.attrs["biaslab"]["theta"], thetas.query("replicate == 5").truth
    )
    assert table.equals(bl.simulate(HIERARCHY, 100, tau=0.7, seed=table.attrs["biaslab"]["seed"]))
    assert study.warnings == []
    assert len(study.plot_estimates(["theta[0]"]).axes[0].get_xticks()) < 12
    assert study.plot_zip("theta[0]").axes[0].get_xlabel() == "theta[0] minus its truth"


def test_a_hyperparameter_whose_children_are_given_is_not_scored():
    study = bl.recover(HIERARCHY, 100, theta=np.arange(5.0), replicates=2, seed=0)
    summary = study.summary()
    assert list(summary.parameter[summary.truth.isna() & summary.coverage.isna()]) == ["mu", "tau"]
    assert said(study, "'mu', 'tau' had no part in the data")
    with pytest.raises(bl.InputError, match="no one true value"):
        bl.plan(HIERARCHY, detect="theta[0]")


def test_nor_is_a_scale_that_multiplies_zeros():
    def non_centred(n):
        tau, z = (
            sample("tau", dist.HalfNormal()),
            sample("z", dist.Normal().expand([2]).to_event(1)),
        )
        with numpyro.plate("rows", n):
            sample("Y", dist.Normal(tau * z[sample("A", dist.Bernoulli(0.5))], 1))

    process = bl.Process("mine", non_centred, {"tau": 1, "z": np.zeros(2)}, ["A", "Y"])
    held, drawn = (
        bl.recover(process, 20, replicates=2, seed=0, **given) for given in ({}, {"z": None})
    )
    assert said(held, "'tau' had no part")
    assert (drawn.summary().truth[0], drawn.warnings) == (1, [])


def test_the_command_takes_vectors(tmp_path):
    (tmp_path / "mine.py").write_text("from tests.hand_written import HIERARCHY")
    words = ["simulate", f"{tmp_path}/mine.py:HIERARCHY", "--set", "theta=[0,1,2,3,4]", "--json"]
    assert json.loads(invoke(*words, "-o", tmp_path / "t.csv").stdout)["theta"] == [0, 1, 2, 3, 4]
