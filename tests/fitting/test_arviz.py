"""What ArviZ is given, and what it makes of that with no further arguments."""

import subprocess
import sys

import arviz as az
import arviz_stats
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import log_ndtr, ndtr

import biaslab as bl
from tests.hand_written import ENUMERATED, SWITCHING

EVERYTHING = dict.fromkeys(["log_likelihood", "log_prior", "posterior_predictive", "prior"], True)
OLD_ARVIZ = az.__version__.startswith("0.")


@pytest.fixture(scope="module")
def table():
    return bl.simulate("noisy", 600, seed=0)


@pytest.fixture(scope="module")
def fit(table):
    return bl.fit("noisy", table, seed=0)


@pytest.mark.smoke
def test_the_groups_and_the_plots(fit, table):
    data = fit.to_arviz(**EVERYTHING)
    assert (list(data.observed_data), sorted(data.constant_data)) == (["Y"], ["A", "X"])
    assert az.summary(data).loc["gamma", "ess_bulk"] == pytest.approx(
        fit.summary().ess["gamma"], rel=0.03
    )
    assert stats.kstest(data.prior["gamma"].to_numpy().ravel(), stats.norm(0, 2).cdf).pvalue > 0.001
    replicas, from_prior = (
        group["Y"].to_numpy().mean(-1)
        for group in (data.posterior_predictive, data.prior_predictive)
    )
    assert abs(replicas.mean() - table.Y.mean()) < 2 * replicas.std() < from_prior.std()
    assert 0.5 < data.sample_stats["accepted"].mean() < 1
    assert az.plot_trace(fit.to_arviz()) is not None
    for plot in ("plot_ppc", "plot_bpv") if OLD_ARVIZ else ("plot_ppc_pava", "plot_loo_pit"):
        assert (
            getattr(az, plot)(bl.fit("noisy", table, draws=100, seed=0).to_arviz(**EVERYTHING))
            is not None
        )
    assert stats.kstest(arviz_stats.loo_pit(data)["Y"], "uniform").pvalue > 0.001


def test_the_log_likelihood_is_the_outcomes_given_the_predictors(table):
    fit = bl.fit("linear", table, seed=0)
    mu_gap, gamma = (fit.draws[name][2, 5] for name in ("mu_gap", "gamma"))
    outcome = log_ndtr((2 * table.Y - 1) * (table.X1 + gamma * table.A))
    np.testing.assert_allclose(
        fit.to_arviz(log_likelihood=True).log_likelihood["Y"][2, 5], outcome, atol=1e-5
    )
    data = fit.to_arviz(log_likelihood="all", log_prior=True)
    rest = -((table.X1 - mu_gap * table.A) ** 2) / 2 - np.log(8 * np.pi) / 2
    np.testing.assert_allclose(data.log_likelihood["other_columns"][2, 5], rest, atol=1e-5)
    sensitivity = arviz_stats.psense_summary(data)
    assert (sensitivity["prior"] < 0.05).all()
    assert (sensitivity["likelihood"] > 0.05).all()


@pytest.mark.parametrize("source", ["nonlinear", "noisy"])
def test_compare_prefers_the_process_that_made_the_table(source):
    table = bl.simulate(source, 600, seed=0)
    fits = {
        name: bl.fit(name, table, seed=0).to_arviz(log_likelihood=True)
        for name in ("linear", source)
    }
    assert az.compare(fits).index[0] == source


def test_hidden_labels_are_summed_out_of_likelihoods_and_replicas(table):
    fit = bl.fit(ENUMERATED, table, draws=250, seed=0)
    data = fit.to_arviz(**EVERYTHING)
    gamma, q0, q1 = (fit.draws[name][..., None] for name in ("gamma", "q0", "q1"))
    A, X1, Y = (table[name].to_numpy() for name in ("A", "X1", "Y"))
    q = np.where(A, q1, q0)
    chance = q + (1 - 2 * q) * ndtr(X1 + gamma * A)
    np.testing.assert_allclose(
        data.log_likelihood["Y"], np.log(np.where(Y, chance, 1 - chance)), atol=1e-5
    )
    errors = (data.posterior_predictive["Y"].to_numpy() - chance).mean((0, 1))
    assert abs(errors).max() < 4.5 * 0.5 / 1000**0.5


def test_a_numeric_outcome_is_drawn_from_its_whole_mixture():
    table = bl.simulate(SWITCHING, 400, seed=0)
    data = bl.fit(SWITCHING, table, draws=250, seed=0).to_arviz(**EVERYTHING)
    assert stats.kstest(arviz_stats.loo_pit(data)["Y"], "uniform").pvalue > 0.001


def test_a_continuous_hidden_variable_is_integrated_out():
    def model(n):
        level = numpyro.sample("level", dist.Normal())
        with numpyro.plate("rows", n):
            U = numpyro.sample("U", dist.Normal(level, 1))
            numpyro.sample("X", dist.Normal(U, 1))
            numpyro.sample("Y", dist.Normal(U, 0.5))

    process = bl.Process("mine", model, {"level": 1}, ["X", "Y"])
    table = bl.simulate(process, 30, seed=0)
    fit = bl.fit(process, table, draws=100, seed=0)
    data = fit.to_arviz(log_likelihood=True, posterior_predictive=True)
    law = stats.norm((fit.draws["level"][..., None] + table.X.to_numpy()) / 2, 0.75**0.5)
    np.testing.assert_allclose(data.log_likelihood["Y"], law.logpdf(table.Y), atol=1e-4)
    assert stats.kstest(law.cdf(data.posterior_predictive["Y"]).ravel(), "uniform").pvalue > 0.001
    assert {"energy", "diverging", "lp"} <= set(data.sample_stats)


def test_a_factor_for_each_row_is_part_of_the_outcomes_likelihood():
    def tobit(censored, Y=None):
        law = dist.Normal(numpyro.sample("level", dist.Normal()), 1)
        numpyro.sample("Y", law.mask(censored == 0), obs=Y)
        numpyro.factor("below", censored * law.log_cdf(0.0))

    Y = np.random.default_rng(0).normal(size=40).clip(0)
    process = bl.Process("tobit", tobit, {"level": 0}, ["censored", "Y"])
    fit = bl.fit(process, {"censored": Y == 0, "Y": Y}, draws=100, seed=0)
    law = stats.norm(fit.draws["level"][..., None])
    expected = np.where(Y == 0, law.logcdf(0), law.logpdf(Y))
    np.testing.assert_allclose(
        fit.to_arviz(log_likelihood=True).log_likelihood["Y"], expected, atol=1e-6
    )


@pytest.mark.smoke
def test_factors_work_when_arviz_is_imported_before_numpyro():
    program = (
        "import arviz, numpyro.distributions, biaslab.models as models, biaslab;"
        "biaslab.simulate(models.regression_process(noise='separate'))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
