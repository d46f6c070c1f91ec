"""The models, as plain NumPyro functions."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers
from numpyro.contrib.funsor import plate_to_enum_plate
from numpyro.distributions import Beta
from numpyro.infer import MCMC, NUTS, Predictive, log_likelihood
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, log_expit, log_ndtr

import biaslab as bl
from biaslab.fitting.columns import observe
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.rows import Rows
from biaslab.inference.samplers.grid.blocks import blocks_fail, free_blocks
from biaslab.models import linear_bias, noisy_outcome, nonlinear_bias
from biaslab.models.distributions.label import Label, Link
from biaslab.models.lookup import resolve
from biaslab.models.processes.catalogue import DEFAULTS
from tests import oracle

MODELS = {"linear": linear_bias, "nonlinear": nonlinear_bias, "noisy": noisy_outcome}


def predictive(name, n, **options):
    fixed = handlers.condition(MODELS[name], DEFAULTS[name])
    return {
        k: v[0]
        for k, v in Predictive(fixed, num_samples=1)(jax.random.key(0), n=n, **options).items()
    }


def arrays(table):
    return {"A": table.A.to_numpy(), "X": table.iloc[:, 1:-1].to_numpy(), "Y": table.Y.to_numpy()}


@pytest.mark.parametrize(("name", "hidden"), [("nonlinear", "U"), ("noisy", "Y_clean")])
def test_hidden_variables_appear_only_on_request(name, hidden):
    assert hidden not in predictive(name, 7)
    assert predictive(name, 7, latent=True)[hidden].shape == (7,)


@pytest.mark.parametrize("name", MODELS)
def test_arguments_and_conditioning_score_alike(name):
    data = {site: predictive(name, 50)[site] for site in "AXY"}
    as_arguments, _ = log_density(MODELS[name], (), data, DEFAULTS[name])
    conditioned, _ = log_density(
        handlers.condition(MODELS[name], data), (), {"n": 50}, DEFAULTS[name]
    )
    assert np.isfinite(as_arguments)
    assert as_arguments == conditioned


def test_nonlinear_density_matches_brute_force_over_U():
    table = oracle.nonlinear(np.random.default_rng(0), 200, 2.0, 0.3)
    with jax.enable_x64(True):
        draws = {"a_scale": np.array([1.7]), "sigma_proxy": np.array([0.4])}
        terms = jax.device_get(log_likelihood(nonlinear_bias, draws, **arrays(table)))
    np.testing.assert_allclose(
        terms["X"][0] + terms["Y"][0], oracle.nonlinear_rows(table, 1.7, 0.4), atol=1e-6
    )


def test_stock_nuts_takes_the_model_and_a_prior():
    table = oracle.noisy(np.random.default_rng(1), 300)
    mcmc = MCMC(NUTS(noisy_outcome), num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), **arrays(table), priors={"q0": Beta(800, 200), "q1": Beta(2, 8)})
    draws = mcmc.get_samples()
    assert draws["q0"].mean() > 0.6
    assert oracle.posterior("linear", table)["mu_gap"].distance(draws["mu_gap"]) < 0.12


def test_silent_numpyro_mistakes_are_errors():
    data = arrays(oracle.linear(np.random.default_rng(0), 10))
    model = handlers.seed(linear_bias, 0)
    with pytest.raises(bl.InputError, match=r"\(10, 1\)"):
        model(**data | {"Y": data["Y"][:, None]})
    with pytest.raises(bl.InputError, match="gama"):
        model(**data, priors={"gama": Beta(1, 1)})


@given(st.floats(-300, 300), st.sampled_from([0, 1e-9, 0.2, 0.5, 1]), st.sampled_from([0, 0.3, 1]))
def test_label_is_exact_in_the_tails(score, false_positive, false_negative):
    for link, log_cdf in (("probit", log_ndtr), ("logit", log_expit)):
        with np.errstate(divide="ignore"):
            chances = np.log(
                [[1 - false_positive, false_positive], [false_negative, 1 - false_negative]]
            )
        expected = np.logaddexp(chances[0] + log_cdf(-score), chances[1] + log_cdf(score))
        with jax.enable_x64(True):
            found = np.asarray(
                Label(score, false_positive, false_negative, Link(link)).log_prob(np.arange(2))
            )
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("score", [0.0, -3.0, -60.0, 60.0])
def test_label_gradient(score):
    with jax.enable_x64(True):
        found = float(jax.grad(lambda z: Label(z).log_prob(1))(score))
    assert found == pytest.approx(
        np.exp(stats.norm.logpdf(score) - log_ndtr(score)), rel=1e-6, abs=1e-12
    )


def disagreement(ours, theirs):
    """The largest z-score among all first and second moments of the columns, by group."""
    worst = 0
    for group in (0, 1):
        moments = []
        for table in (ours, theirs):
            own = table[group == table.A].to_numpy(float)
            own[:, 0] = 1
            products = [own[:, i] * own[:, j] for j in range(1, own.shape[1]) for i in range(j + 1)]
            moments.append(np.array([(p.mean(), p.var() / len(p)) for p in products]).T)
        (a, a_var), (b, b_var) = moments
        worst = max(worst, abs((a - b) / np.sqrt(a_var + b_var + 1e-30)).max())
    return worst


# 4.2 standard errors over about 50 moments: a false alarm in 1 run of 700.
LIMIT, ROWS = 4.2, 800_000


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *((name, {}) for name in MODELS),
        ("linear", {"mu_gap": 0, "gamma": -2, "d": 1}),
        ("nonlinear", {"a_scale": 2.5, "sigma_proxy": 2}),
        ("noisy", {"q0": 1, "q1": 0}),
    ],
)
def test_simulation_agrees_with_a_numpy_transcription(name, setting):
    ours = bl.simulate(name, ROWS, seed=0, **setting)
    theirs = oracle.TABLES[name](np.random.default_rng(0), ROWS, **setting)
    assert list(ours) == list(theirs)
    assert disagreement(ours, theirs) < LIMIT
    assert abs(ours.A.mean() - 0.5) < LIMIT * 0.5 / ROWS**0.5
    assert min(stats.ks_2samp(ours[column], theirs[column]).pvalue for column in ours) > 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_stock_predictive_agrees_too(name):
    theirs, drawn = oracle.TABLES[name](np.random.default_rng(1), ROWS), predictive(name, ROWS)
    ours = theirs.astype(float)
    ours[:] = np.column_stack([drawn[site] for site in "AXY"])
    assert disagreement(ours, theirs) < LIMIT


@pytest.mark.parametrize(
    ("name", "altered"),
    [
        ("linear", {"slope": 1.1}),
        ("noisy", {"q0": 0.12}),
        ("nonlinear", {"U_in_X3": 0.3}),
        ("nonlinear", {"X3_in_Z": 0.9}),
    ],
)
def test_one_altered_coefficient_is_caught(name, altered):
    theirs = oracle.TABLES[name](np.random.default_rng(0), ROWS, **altered)
    assert disagreement(bl.simulate(name, ROWS, seed=0), theirs) > LIMIT


@pytest.mark.parametrize("site", ["A", "Y"])
def test_a_conditioned_column_vector_is_not_broadcast(site):
    model = handlers.condition(linear_bias, {site: np.ones((20, 1), int)})
    with pytest.raises(bl.InputError, match=rf"{site} has shape \(20, 1\)"):
        handlers.seed(model, 0)(n=20)


@pytest.mark.parametrize("latent", [False, True])
def test_setting_the_features_by_intervention_says_nothing_of_the_confounder(latent):
    n, U = 100_000, stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    model = handlers.condition(nonlinear_bias, DEFAULTS["nonlinear"] | {"A": np.ones(n, int)})
    X = np.tile([-1.0, 0, 0, 0], (n, 1))
    exact = expit(-1.2 + 0.9 + 0.5 * U).mean()
    assert exact == pytest.approx(0.430, abs=5e-4)
    Y = Predictive(handlers.do(model, {"X": X}), num_samples=1)(
        jax.random.key(0), n=n, latent=latent
    )["Y"]
    assert abs(Y.mean() - exact) < 4 * 0.5 / n**0.5
    if not latent:  # whereas seeing those features does
        Y = Predictive(model, num_samples=1)(jax.random.key(0), X=X)["Y"]
        assert abs(Y.mean() - 0.309) < 4 * 0.5 / n**0.5 + 5e-4


@pytest.mark.parametrize("name", MODELS)
def test_the_models_still_run_after_numpyro_has_enumerated_another(name):
    before = predictive(name, 20)
    with plate_to_enum_plate():
        pass
    np.testing.assert_array_equal(predictive(name, 20)["Y"], before["Y"])


@pytest.mark.parametrize("name", MODELS)
def test_what_a_vetted_process_declares_is_true(name):
    vetted = resolve(name)
    process = replace(vetted, vetted=False)
    assert process.coupled_sites == process.revealed.coupled_sites == process.children == ()
    model, fixed = checked_model(process, None, None)
    rows = Rows.of(observe(process, bl.simulate(name, 200, seed=0)).data)
    assert free_blocks(model)
    assert not blocks_fail(Posterior(model, fixed, rows))
