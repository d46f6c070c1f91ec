"""Models in the forms that NumPyro's users write."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, handlers, sample
from scipy import stats
from scipy.special import expit, ndtr

import biaslab as bl
from tests import oracle
from tests.conftest import said
from tests.hand_written import ENUMERATED, NOISY, NOISY_DEFAULTS, noisy
from tests.oracle import assert_exact, slope_posterior

LIMIT = 0.06  # over five Monte Carlo errors of a distribution function, at an ESS of 2,000


def optional_arguments(X=None, Y=None, n=None):
    slope = sample("slope", dist.Normal())
    with numpyro.plate("rows", n if X is None else len(X)):
        X = sample("X", dist.Normal(), obs=X)
        sample("Y", dist.Normal(slope * X, 1), obs=Y)


def required_arguments(n, x, y):
    optional_arguments(x, y, n)


def no_model_for_x(X, Y=None):
    slope = sample("slope", dist.Normal())
    with numpyro.plate("rows", len(X)):
        sample("Y", dist.Normal(slope * X, 1), obs=Y)


def no_plate(X, Y):
    sample("obs", dist.Normal(sample("slope", dist.Normal()) * X, 1), obs=Y)


@pytest.mark.parametrize(
    "model", [optional_arguments, required_arguments, no_model_for_x, no_plate]
)
def test_data_as_arguments(model, tmp_path):
    table = bl.simulate(
        bl.Process("line", optional_arguments, {"slope": 1}, ["X", "Y"]), 30, seed=0
    )
    process = bl.Process("line", model, {"slope": 1}, ["X", "Y"])
    fit = bl.fit(process, table, seed=0)
    assert_exact(fit.draws["slope"], slope_posterior(table.X, table.Y))
    assert fit.warnings == []
    fit.save(tmp_path / "fit.nc")
    (found,) = (
        bl.load(tmp_path / "fit.nc", process).to_arviz(log_likelihood=True).log_likelihood.values()
    )
    np.testing.assert_allclose(
        found[1, 2], stats.norm.logpdf(table.Y, fit.draws["slope"][1, 2] * table.X), atol=1e-5
    )
    if model in (no_model_for_x, no_plate):
        with pytest.raises(bl.InputError, match="To simulate"):
            bl.simulate(process)
    else:
        assert bl.simulate(process, 30, seed=0).equals(table)


@pytest.mark.parametrize("cast", [False, True])
def test_arguments_may_be_matrices_and_indices(cast):
    def model(X, site, Y=None):
        effect = sample("effect", dist.Normal().expand([3]).to_event(1))
        sample("Y", dist.Normal(effect[site.astype(int) if cast else site] + X.sum(1), 1), obs=Y)

    rng, process = (
        np.random.default_rng(0),
        bl.Process("sites", model, {"effect": None}, ["X", "site", "Y"]),
    )
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["X1", "X2", "Y"]).assign(
        site=np.arange(60) % 3
    )
    last = table.query("site == 2").eval("Y - X1 - X2")
    assert_exact(
        bl.fit(process, table, seed=0).draws["effect"][..., 2], slope_posterior(np.ones(20), last)
    )
    with pytest.raises(bl.InputError, match="site from 1 to 3"):
        bl.fit(process, table.assign(site=table.site + 1))


def test_a_model_without_a_simulator_can_be_fitted_to_anothers_tables():
    def probit(A, X1, Y=None):
        sample(
            "Y",
            dist.Bernoulli(jax.scipy.special.ndtr(X1 + sample("gamma", dist.Normal(0, 2)) * A)),
            obs=Y,
        )

    mine = bl.Process("probit", probit, {"gamma": 0}, ["A", "X1", "Y"])
    ours, theirs = (
        bl.recover("noisy", 300, fit_as=fitted, replicates=4, seed=0).replicates.query(
            "parameter == 'gamma'"
        )
        for fitted in ("linear", mine)
    )
    assert (
        abs(ours["mean"].to_numpy() - theirs["mean"].to_numpy()).max()
        < 5 * ours.sd.max() * (2 / 400) ** 0.5
    )


def with_deterministics(n):
    base, lift = sample("base", dist.Normal()), sample("lift", dist.Normal())
    deterministic("levels", jnp.stack([base, base + lift]))
    deterministic("helps", lift > 0)
    with numpyro.plate("rows", n):
        A, X = sample("A", dist.Bernoulli(0.5)), sample("X", dist.Normal())
        square = deterministic("square", X**2)
        deterministic("high", X > 1)
        sample("Y", dist.Normal(deterministic("mean", base + lift * A + square), 1))


DERIVED = bl.Process(
    "derived",
    with_deterministics,
    {"base": 1, "lift": -0.5},
    ["A", "X", "square", "high", "Y"],
    hidden=["mean"],
)


def test_deterministic_sites_as_columns_hidden_columns_and_quantities(tmp_path):
    table = bl.simulate(DERIVED, 200, latent=True, twins=True, seed=0)
    np.testing.assert_allclose(table["mean"], 1 - 0.5 * table.A + table.X**2, atol=1e-5)
    np.testing.assert_allclose(table.mean_twin - table["mean"], table.A - 0.5, atol=1e-5)
    assert table.high.equals((table.X > 1).astype("int32"))
    assert list(bl.to_sklearn(DERIVED, table)[0]) == ["X", "square", "high"]

    fit = bl.fit(DERIVED, table, seed=0)
    design = np.column_stack([np.ones(200), table.A])
    covariance = np.linalg.inv(np.eye(2) + design.T @ design)
    exact = stats.norm(
        (covariance @ design.T @ (table.Y - table.square)).sum(), covariance.sum() ** 0.5
    )
    assert_exact(fit.draws["levels"][..., 1], exact)
    summary = fit.summary()
    assert list(summary.index) == ["base", "lift", "levels[0]", "levels[1]", "helps"]
    assert summary.contraction["levels[1]"] == pytest.approx(1 - exact.var() / 2, abs=0.002)
    assert summary["mean"]["helps"] == (fit.draws["lift"] > 0).mean()
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").to_dict() == fit.to_dict()

    study = bl.recover(DERIVED, 200, replicates=40, seed=0).summary().set_index("parameter")
    assert study.truth["levels[1]"] == 0.5
    assert abs(study.bias["levels[1]"]) < 4 * study.bias_mcse["levels[1]"] + 0.005
    assert study.excludes_zero["levels[1]"] > 0.9


def test_an_outcome_computed_from_hidden_labels():
    def flipping(n):
        mu_gap, gamma = sample("mu_gap", dist.HalfNormal(2)), sample("gamma", dist.Normal(0, 2))
        q = jnp.stack([sample("q0", dist.Uniform()), sample("q1", dist.Uniform())])
        with numpyro.plate("rows", n):
            A = sample("A", dist.Bernoulli(0.5))
            X1 = sample("X1", dist.Normal(mu_gap * A, 1))
            clean = sample("clean", dist.Bernoulli(jax.scipy.special.ndtr(X1 + gamma * A)))
            deterministic("Y", clean ^ sample("flip", dist.Bernoulli(q[A])))

    process = replace(NOISY, model=flipping)
    table = bl.simulate(process, 300, probability=True, seed=0)
    q = np.where(table.A, 0.25, 0.1)
    np.testing.assert_allclose(
        table.p_Y, q + (1 - 2 * q) * ndtr(table.X1 + 0.5 * table.A), atol=1e-5
    )
    assert (
        oracle.worst_distance(
            oracle.posterior("noisy", table), bl.fit(process, table, seed=0).draws
        )
        < LIMIT
    )


def test_an_outcome_computed_from_hidden_noise_can_be_simulated_but_not_fitted():
    def threshold(n):
        gamma = sample("gamma", dist.Normal())
        with numpyro.plate("rows", n):
            X = sample("X", dist.Normal())
            deterministic("Y", X + gamma + sample("noise", dist.Normal()) > 0)

    process = bl.Process("threshold", threshold, {"gamma": 0.5}, ["X", "Y"])
    table = bl.simulate(process, probability=True, seed=0)
    np.testing.assert_allclose(table.p_Y, ndtr(table.X + 0.5), atol=0.003)
    with pytest.raises(bl.InputError, match=r"'Y' is computed from 'noise'.*Bernoulli"):
        bl.fit(process, table)


def test_scoped_names_work_everywhere(tmp_path):
    defaults = {f"loan/{name}": value for name, value in NOISY_DEFAULTS.items()}
    process = bl.Process(
        "scoped", handlers.scope(noisy, "loan"), defaults, ["loan/A", "loan/X1", "loan/Y"]
    )
    table = bl.simulate(process, 200, probability=True, seed=0, **{"loan/gamma": 1})
    plain = bl.simulate(NOISY, 200, probability=True, gamma=1, seed=0)
    np.testing.assert_array_equal(table, plain)
    assert bl.to_sklearn(process, table)[1].name == "loan/Y"
    fit = bl.fit(process, table, priors={"loan/q0": "Beta(1, 9)"}, seed=0)
    expected = bl.fit(NOISY, plain, priors={"q0": "Beta(1, 9)"}, seed=0)
    np.testing.assert_allclose(fit.draws["loan/q1"], expected.draws["q1"])
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc", process)
    assert loaded.to_dict() == fit.to_dict()
    assert list(loaded.to_arviz(log_likelihood=True, log_prior=True).log_likelihood) == ["loan.Y"]


def test_probabilities_sum_hidden_labels_out():
    table = bl.simulate(ENUMERATED, probability=True, latent=True, seed=0)
    clean, q = ndtr(table.X1 + 0.5 * table.A), np.where(table.A, 0.25, 0.1)
    np.testing.assert_allclose(table.p_Y_clean, clean, atol=1e-5)
    np.testing.assert_allclose(table.p_Y, q + (1 - 2 * q) * clean, atol=1e-5)


@pytest.mark.parametrize(("causes", "centre", "error"), [(1, 0, 1), (1, 500, 0.02), (2, 0, 0.3)])
def test_probabilities_integrate_over_what_the_features_say_of_hidden_causes(causes, centre, error):
    def confounded(n):
        gamma = sample("gamma", dist.Normal())
        with numpyro.plate("rows", n):
            U = (
                sample("U", dist.Normal(centre, causes**-0.5).expand([causes]).to_event(1)).sum(-1)
                - centre
            )
            sample("X", dist.Normal(U, error))
            sample("Y", dist.Bernoulli(jax.scipy.special.ndtr(gamma + U)))

    table = bl.simulate(
        bl.Process("mine", confounded, {"gamma": 0.5}, ["X", "Y"]), probability=True, seed=0
    )
    known = 1 / (1 + error**2)
    np.testing.assert_allclose(
        table.p_Y, ndtr((0.5 + known * table.X) / np.sqrt(2 - known)), atol=2e-3
    )


def lending(n):
    gamma = sample("gamma", dist.Normal())
    with numpyro.plate("rows", n):
        sex, income = sample("sex", dist.Bernoulli(0.5)), sample("income", dist.Normal())
        approved = sample("approved", dist.Bernoulli(logits=income + gamma * sex))
        sample("amount", dist.Normal(5 * approved, 0.1))


def test_roles_are_declared_and_not_guessed():
    unnamed = bl.Process("lending", lending, {"gamma": 1}, ["amount", "approved", "income", "sex"])
    process = replace(unnamed, group="sex", outcome="approved")
    table = bl.simulate(process, 300, probability=True, twins=True, seed=0)
    np.testing.assert_allclose(table.p_approved, expit(table.income + table.sex), atol=1e-6)
    assert (table.sex_twin == 1 - table.sex).all()
    X, y, sensitive = bl.to_sklearn(process, table)
    assert (list(X), y.name, sensitive.name) == (
        ["income"],
        "approved",
        "sex",
    )  # amount would leak y
    data = bl.fit(process, table, seed=0).to_arviz(posterior_predictive=True)
    assert list(data.posterior_predictive) == list(data.observed_data) == ["approved"]
    with pytest.raises(bl.InputError, match="`group=`"):
        bl.to_sklearn(unnamed, table)
    with pytest.raises(bl.InputError, match="'gender'"):
        bl.simulate(replace(unnamed, group="gender"))


def test_options_called_d_and_share_may_mean_anything():
    def model(n, d, share):
        level = sample("level", dist.Normal())
        with numpyro.plate("rows", n):
            sample("X", dist.Normal(level + d, share))

    process = bl.Process("mine", model, {"level": 0}, ["X"], options={"d": 0.5, "share": 2.0})
    table = bl.simulate(process, 50, d=-3.5, seed=0)
    assert_exact(
        bl.fit(process, table, seed=0).draws["level"],
        slope_posterior(np.full(50, 0.5), (table.X + 3.5) / 2),
    )


def test_parameters_whose_entries_constrain_each_other():
    def model(n):
        shares, factor = (
            sample("shares", dist.Dirichlet(np.ones(3))),
            sample("factor", dist.LKJCholesky(2)),
        )
        with numpyro.plate("rows", n):
            sample("kind", dist.Categorical(shares))
            sample("X", dist.MultivariateNormal(np.zeros(2), scale_tril=factor))

    process = bl.Process("mine", model, {"shares": [0.2, 0.3, 0.5], "factor": None}, ["kind", "X"])
    table = bl.simulate(process, 100, seed=0)
    fit, count = bl.fit(process, table, seed=0), (table.kind == 2).sum()
    assert fit.warnings == []
    assert_exact(fit.draws["shares"][..., 2], stats.beta(1 + count, 102 - count))


def test_raters_of_a_hidden_label_with_no_predictor():
    def raters(n):
        prevalence, accuracy = (
            sample("prevalence", dist.Uniform()),
            sample("accuracy", dist.Uniform()),
        )
        with numpyro.plate("rows", n):
            true = sample("true", dist.Bernoulli(prevalence))
            for rater in "abc":
                sample(rater, dist.Bernoulli(jnp.where(true, accuracy, 1 - accuracy)))

    process = bl.Process("raters", raters, {"prevalence": 0.2, "accuracy": 0.9}, ["a", "b", "c"])
    (warning,) = bl.fit(process, bl.simulate(process, seed=0), seed=0).warnings
    assert "two modes" in warning
    assert said(bl.recover(process, replicates=8, seed=0), "8 of 8 posteriors have two modes")
