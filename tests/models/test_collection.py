"""The processes beyond the first three, and label noise around any process."""

import pickle
from dataclasses import replace

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers
from numpyro.infer import Predictive, log_likelihood
from scipy import integrate, stats
from scipy.special import ndtr

import biaslab as bl
from biaslab.fitting.columns import observe
from biaslab.inference.density.factors import factors_of
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.rows import Rows
from biaslab.models import mismeasured_feature, selective_labels
from biaslab.models.distributions.gated import GatedLabel
from biaslab.models.lookup import resolve
from biaslab.models.processes.catalogue import DEFAULTS
from tests import oracle
from tests.conftest import STORED, invoke, invoke_json, said
from tests.hand_written import THREE_GROUPS

from .test_models import LIMIT, ROWS, disagreement

NEW = ("mismeasured", "selected", "intersectional", "linear+noise")


def against_numpy(name, ours, theirs):
    table = bl.simulate(name, ROWS, latent=True, seed=0, d=2, **ours)
    transcribed = oracle.LATENT_TABLES[name](np.random.default_rng(0), ROWS, d=2, **theirs)
    assert list(table) == list(transcribed)
    return disagreement(table, transcribed)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *((name, {}) for name in oracle.LATENT_TABLES),
        ("mismeasured", {"shift": 2, "error": 0}),
        ("selected", {"gate": 1, "rho": -1}),
        ("intersectional", {"gamma_ab": 2, "share_b": 0.1}),
        ("linear+noise", {"fp0": 1, "fn0": 0, "fp1": 0.4, "fn1": 0.05}),
    ],
)
def test_simulation_agrees_with_a_numpy_transcription(name, setting):
    assert against_numpy(name, setting, setting) < LIMIT


@pytest.mark.parametrize(
    ("name", "altered"),
    [
        ("mismeasured", {"shift": -0.45}),
        ("mismeasured", {"error": 0.55}),
        ("selected", {"gate": -0.45}),
        ("selected", {"rho": 0.4}),
        ("intersectional", {"gamma_ab": -0.55}),
        ("linear+noise", {"fp1": 0.06}),
        ("linear+noise", {"fn0": 0.12}),
    ],
)
def test_one_altered_coefficient_is_caught(name, altered):
    assert against_numpy(name, {}, altered) > LIMIT


@pytest.mark.parametrize(
    ("name", "model", "sites"),
    [("mismeasured", mismeasured_feature, "AXY"), ("selected", selective_labels, "AXDY")],
)
def test_the_form_that_fits_use_draws_the_same_tables(name, model, sites):
    fixed = handlers.condition(model, DEFAULTS[name])
    drawn = Predictive(fixed, num_samples=1)(jax.random.key(0), n=ROWS, d=1)
    theirs = oracle.LATENT_TABLES[name](np.random.default_rng(1), ROWS, d=1).iloc[:, :-1]
    ours = pd.DataFrame(np.column_stack([drawn[site][0] for site in sites]), columns=list(theirs))
    assert disagreement(ours.astype({"A": int}), theirs) < LIMIT


def test_the_released_tables_are_unchanged():
    """The file was written before these processes shared any code with newer ones."""
    for name, stored in pd.read_csv(STORED / "tables-1.csv").groupby("process"):
        table = bl.simulate(name, 1040, seed=7, latent=True, probability=True, twins=True).tail(24)
        np.testing.assert_allclose(table, stored[list(table)], atol=2e-5)


def test_the_mismeasured_density_integrates_the_true_feature_out():
    table = oracle.mismeasured(np.random.default_rng(0), 30, d=1)
    A, X1, Y = (table[name].to_numpy() for name in ("A", "X1", "Y"))
    mu_gap, gamma, shift, error = values = (0.8, -0.3, 0.6, 1.4)
    true = np.linspace(-9, 9, 2001)[:, None]
    joint = stats.norm.pdf(true, mu_gap * A) * stats.norm.pdf(X1, true + shift * A, error)
    exact = np.trapezoid(joint * ndtr((2 * Y - 1) * (true + gamma * A)), true, axis=0)
    with jax.enable_x64(True):
        draws = {k: np.array([v]) for k, v in zip(DEFAULTS["mismeasured"], values, strict=True)}
        terms = log_likelihood(mismeasured_feature, draws, A=A, X=X1[:, None], Y=Y, d=1)
        np.testing.assert_allclose(terms["X"][0] + terms["Y"][0], np.log(exact), atol=1e-9)


@given(st.floats(-4, 4), st.floats(-6, 4), st.floats(-0.995, 0.995), st.sampled_from([0, 1]))
def test_a_gated_label_has_the_bivariate_normals_probabilities(score, gate, rho, passed):
    def density(v):
        return stats.norm.pdf(v) * ndtr((score + rho * v) / np.sqrt(1 - rho**2))

    ends = (-gate, 12) if passed else (-12, -gate)
    exact = integrate.quad(density, *ends, epsabs=0, limit=200)[0] / ndtr((2 * passed - 1) * gate)
    with jax.enable_x64(True):
        found = np.exp(GatedLabel(score, gate, rho, passed, 1).log_prob(np.arange(2)))
        unseen = np.exp(GatedLabel(score, gate, rho, passed, 0).log_prob(np.arange(2)))
    np.testing.assert_allclose(found, [1 - exact, exact], atol=1e-4)
    assert unseen.tolist() == [1, 0]


@pytest.mark.parametrize("latent", [False, True])
def test_opening_the_gate_shows_everyones_label(latent):
    n = 200_000
    model = handlers.condition(selective_labels, DEFAULTS["selected"] | {"A": np.zeros(n, int)})
    opened = handlers.do(model, {"D": np.ones(n, int)})
    Y = Predictive(opened, num_samples=1)(jax.random.key(0), n=n, d=1, latent=latent)["Y"]
    assert abs(Y.mean() - 0.5) < 4 * 0.5 / n**0.5


def test_twins_keep_their_noise():
    table = bl.simulate("selected", 5000, latent=True, twins=True, mu_gap=0, d=1, seed=0)
    to_1 = table[table.A == 0]
    assert (to_1.Y_clean_twin >= to_1.Y_clean).all()
    assert (to_1.D_twin <= to_1.D).all()
    assert (to_1.D_twin < to_1.D).any()


@pytest.mark.parametrize("name", ["selected", "intersectional", "selected+noise"])
def test_classifiers_see_neither_the_gate_nor_the_second_attribute(name):
    X, _, _ = bl.to_sklearn(name, bl.simulate(name, 5, latent=True, d=2, seed=0))
    assert list(X) == ["X1", "X2"]


@pytest.mark.parametrize("name", NEW)
def test_what_a_vetted_process_declares_is_true(name):
    process = replace(resolve(name), vetted=False)
    assert process.coupled_sites == process.revealed.coupled_sites == process.children == ()
    assert (process.blocks, process.start) == ((), None)
    assert pickle.loads(pickle.dumps(resolve(name))) is resolve(name)


def test_label_noise_leaves_the_rest_of_any_table_as_it_was():
    noisy = bl.simulate(bl.with_label_noise(THREE_GROUPS), 60_000, fn2=0.6, latent=True, seed=3)
    clean = bl.simulate(THREE_GROUPS, 60_000, seed=3)
    assert noisy.assign(hired=noisy.Y_clean)[list(clean)].equals(clean)
    cells = (noisy.hired != noisy.Y_clean).groupby([noisy.region, noisy.Y_clean])
    rates = np.array([0.02, 0.1, 0.02, 0.3, 0.02, 0.6])
    assert (abs(cells.mean() - rates) < 4 * np.sqrt(rates * (1 - rates) / cells.size())).all()
    assert bl.with_label_noise("linear") is resolve("linear+noise")


@pytest.mark.parametrize("name", ["noisy", "nonlinear"])
def test_label_noise_has_one_likelihood_whether_merged_or_summed_out(name):
    merged, summed = (
        bl.with_label_noise(replace(resolve(name), vetted=vetted)) for vetted in (True, False)
    )
    assert (len(factors_of(merged).hidden.names), len(factors_of(summed).hidden.names)) == (0, 1)
    rows = Rows.of(observe(merged, bl.simulate(merged, 200, seed=0)).data)
    points = np.random.default_rng(0).uniform(size=(1, 20, len(merged.parameters)))
    first, second = (
        Posterior(*checked_model(process, None, None), rows).log_likelihood(points)
        for process in (merged, summed)
    )
    np.testing.assert_allclose(first, second, rtol=1e-10)


def _wages(n):
    gap = numpyro.sample("gap", dist.Normal())
    with numpyro.plate("rows", n):
        numpyro.sample("Y", dist.Normal(gap * numpyro.sample("A", dist.Bernoulli(0.5))))


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("linear+noise", "needs the names.*'fp0'"),
        (bl.Process("wages", _wages, {"gap": 1}, ["A", "Y"]), "0/1 outcome"),
        (bl.Process("wages", _wages, {"gap": 1}, ["A", "Y"], group="Y", outcome="A"), "levels"),
        (replace(THREE_GROUPS, group=None), "`group=`"),
    ],
)
def test_what_label_noise_cannot_wrap(process, message):
    with pytest.raises(bl.InputError, match=message):
        bl.with_label_noise(process)


def test_a_fit_says_what_the_mismeasured_table_cannot_identify():
    ridge = "mu_gap, gamma and shift are not identified together"
    for n, seed in [(30, 0), (300, 1), (20_000, 2)]:
        table = bl.simulate("mismeasured", n, seed=seed)
        assert said(bl.fit("mismeasured", table, draws=200, seed=0), ridge)
    assert said(bl.recover("mismeasured", 200, replicates=2, seed=0), ridge)
    assert said(bl.plan("mismeasured", replicates=20, max_n=25, seed=0), ridge)
    known = bl.fit("mismeasured", table, fixed={"shift": -0.5}, seed=0)
    assert not said(known, "not identified")
    assert (abs(known.summary()["mean"] - 0.5) < 4 * known.summary()["sd"]).all()


@pytest.mark.slow
def test_correlated_but_identified_parameters_are_on_no_ridge():
    for seed in range(10):
        table = bl.simulate("intersectional", 400, share_b=0.9, seed=seed).sort_values(["A", "B"])
        fit = bl.fit("intersectional", table, draws=200, seed=0)
        assert np.corrcoef(fit.draws["gamma"].ravel(), fit.draws["gamma_ab"].ravel())[0, 1] < -0.8
        assert not said(fit, "together") + said(fit, "for B,")


@pytest.mark.slow
def test_a_positive_label_behind_a_closed_gate_is_refused():
    table = bl.simulate("selected", 50, seed=0)
    table.loc[table.D.argmin(), "Y"] = 1
    with pytest.raises(bl.InputError, match="probability 0"):
        bl.fit("selected", table, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEW)
def test_every_command_takes_the_process(name, tmp_path):
    table, saved = tmp_path / "table.csv", tmp_path / "fit.nc"
    seeded = ["--seed", 0]
    extras = ["--latent", "--probability", "--twins"]
    assert invoke("simulate", name, "--n", 3000, *extras, *seeded, "-o", table).exit_code == 0
    rows = pd.read_csv(table)
    for label in {"Y", "Y_clean"} & {*rows}:
        errors = rows[label] - rows[f"p_{label}"]
        assert abs(errors.mean()) < 4 * errors.sem()
    fit = invoke_json("fit", name, table, *seeded, "-o", saved)
    for parameter, value in resolve(name).parameters.items():
        estimate = fit["parameters"][parameter]
        assert abs(estimate["mean"] - value) < 4 * estimate["sd"]
    assert not any("does not look like" in warning for warning in fit["warnings"])
    assert bl.load(saved).to_dict()["parameters"] == fit["parameters"]
    assert "Y" in bl.load(saved).to_arviz(log_likelihood=True).log_likelihood

    gap = invoke_json("truth", name, "--gamma", 0.2)["gap"]
    solved = invoke_json("solve", name, "gamma", "--target", f"gap={gap}")
    assert solved["gamma"] == pytest.approx(0.2, abs=1e-3)
    few = ["--n", 200, "--replicates", 2, *seeded]
    assert len(invoke_json("evaluate", name, *few)["rows"]) == 4
    assert invoke_json("recover", name, *few)["rows"][0]["failed"] == 0
    known = ["--fixed", "shift=-0.5"] * (name == "mismeasured")
    plan = ["plan", name, "--gamma", 1.5, "--replicates", 20, "--max-n", 25, *known, *seeded]
    assert invoke_json(*plan)["curve"][-1]["n"] <= 25
    # `python -m benchmarks calibration` runs this at 1,000 replicates.
    assert invoke_json("sbc", name, "--n", 100, "--replicates", 60, *seeded)["passed"]
