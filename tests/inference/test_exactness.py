"""Fits against exact posteriors.

At an ESS of 2,000, a distribution function's Monte Carlo error is at most 0.011, so the limit of
0.06 is over five standard errors.
"""

import numpy as np
import pytest
from numpyro.distributions import Categorical, Laplace, MixtureSameFamily, Normal
from scipy import stats

import biaslab as bl
from biaslab.fitting.columns import informative_rows, observe
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import ONLY_TABLE, Posterior
from biaslab.inference.samplers.base import Effort
from biaslab.inference.samplers.hamiltonian.stock import NUTS
from biaslab.models.lookup import resolve
from tests import oracle
from tests.conftest import PROCESSES, sized

LIMIT = 0.06


def distance(name, table, fit_options=None, **quadrature):
    fit = bl.fit(name, table, seed=0, **fit_options or {})
    assert fit.sampler == "grid"
    assert fit.summary()["ess"].min() >= 2000
    return oracle.worst_distance(oracle.posterior(name, table, **quadrature), fit.draws)


@pytest.mark.parametrize("n", [1, 20, 100, 1000])
@pytest.mark.parametrize("name", PROCESSES)
def test_default_fits_are_exact(name, n):
    assert distance(name, oracle.TABLES[name](np.random.default_rng(n), n)) < LIMIT


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("linear", {"mu_gap": 8}),
        ("linear", {"gamma": -6}),
        ("linear", {"mu_gap": 0}),
        ("noisy", {"mu_gap": 8}),
        ("noisy", {"gamma": -6}),
        ("noisy", {"mu_gap": 8, "gamma": -6}),
        ("noisy", {"q0": 0, "q1": 1}),
        ("noisy", {"q0": 1, "q1": 0}),
        ("noisy", {"q1": 0.5}),
        ("nonlinear", {"a_scale": 0.001, "sigma_proxy": 0.001}),
        ("nonlinear", {"a_scale": 9, "sigma_proxy": 9}),
    ],
)
def test_extreme_parameters(name, setting):
    assert distance(name, oracle.TABLES[name](np.random.default_rng(1), 500, **setting)) < LIMIT


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("name", ["linear", "noisy"])
def test_one_wild_row(name, label):
    table = oracle.TABLES[name](np.random.default_rng(2), 500)
    table.loc[0, ["A", "X1", "Y"]] = 1, 50.0, label
    assert distance(name, table) < LIMIT


@pytest.mark.parametrize("order", ["X1", "Y"])
@pytest.mark.parametrize(("name", "n"), [("linear", 12_000), ("nonlinear", 600), ("noisy", 1200)])
def test_sorted_tables_whose_first_rows_mislead(name, n, order):
    table = oracle.TABLES[name](np.random.default_rng(8), n).sort_values([order, "X1"])
    assert distance(name, table) < LIMIT


@pytest.mark.parametrize("prior", [Normal(3.0, 0.05), Laplace(0.5, 0.02)])
def test_priors_in_conflict_or_with_a_kink(prior):
    table = oracle.linear(np.random.default_rng(3), 300)
    power = 2 if isinstance(prior, Normal) else 1

    def log_prior(gamma):
        return -(abs((gamma - prior.loc) / prior.scale) ** power) / power

    assert distance("linear", table, {"priors": {"gamma": prior}}, gamma_prior=log_prior) < LIMIT


def test_the_comparison_rejects_a_slightly_wrong_posterior():
    table = oracle.linear(np.random.default_rng(4), 500)
    exact, draws = (
        oracle.posterior("linear", table)["gamma"],
        bl.fit("linear", table, seed=0).draws["gamma"],
    )
    assert exact.distance(draws + 0.25 * draws.std()) > LIMIT
    assert exact.distance(draws.mean() + 0.7 * (draws - draws.mean())) > LIMIT


def test_stock_nuts_is_exact_where_there_is_one_mode():
    table = oracle.linear(np.random.default_rng(5), 300)
    fit = bl.fit("linear", table, sampler="nuts", seed=0)
    assert (fit.sampler, fit.warnings) == ("nuts", [])
    assert oracle.worst_distance(oracle.posterior("linear", table), fit.draws) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "window"),
    [
        ({"gamma": 3, "q1": 0.2}, {"gammas": (2, 4.5), "q1s": (0.18, 0.22)}),
        ({"q0": 0.001, "q1": 0.001}, {"gammas": (0.4, 0.6), "q1s": (0, 0.004)}),
    ],
)
def test_large_tables(setting, window):
    table = oracle.noisy(np.random.default_rng(6), 40_000, d=1, **setting)
    assert distance("noisy", table, **window) < LIMIT


@sized("tables", 25, 100)
def test_tables_from_the_prior(tables):
    distances = [
        oracle.worst_distance(exact, bl.fit("noisy", table, seed=seed).draws)
        for seed, (table, exact) in enumerate(oracle.prior_tables(tables))
    ]
    print(f"largest distance {max(distances):.3f}")
    assert max(distances) < LIMIT


@pytest.mark.long
def test_those_tables_are_hard_enough_for_stock_nuts_to_fail():
    misses = sum(
        oracle.worst_distance(exact, stock_nuts(table, seed)) > LIMIT
        for seed, (table, exact) in enumerate(oracle.prior_tables(100))
    )
    print(f"stock NUTS misses {misses}")
    assert misses >= 30


def stock_nuts(table, seed):
    """Four chains of 1,000, without the longer runs that `fit` would go on to."""
    process, data = observe(resolve("noisy"), table)
    model, fixed = checked_model(process, None, None)
    posterior = Posterior(model, fixed, informative_rows(process, data))
    (chains,) = NUTS.start(posterior, [np.random.default_rng(seed)], Effort())(ONLY_TABLE, 1)
    return model.split(chains.draws)


@pytest.mark.parametrize(("mu_gap", "gamma"), [(20, -20), (20, -18.5), (12, -12.7), (30, -29)])
def test_a_narrow_mode_far_out_on_a_flat_likelihood(mu_gap, gamma):
    table = oracle.noisy(np.random.default_rng(9), 3000, mu_gap=mu_gap, gamma=gamma, q1=0.1, d=1)
    window = {"gammas": (gamma - 2, gamma + 3), "q1s": (0, 0.3)}
    assert distance("noisy", table, **window) < LIMIT
    known = bl.fit("noisy", table, fixed={"q1": 0.1}, seed=0).draws["gamma"]
    assert abs(known.mean() - gamma) < 0.5


@pytest.mark.parametrize("name", ["linear", "noisy"])
@pytest.mark.parametrize("width", [0.01, 1e-5])
def test_a_spike_and_slab_prior_keeps_its_spike(name, width):
    table = oracle.TABLES[name](np.random.default_rng(10), 400, gamma=0.25)
    parts = Normal(np.full(2, 0.02), np.array([width, 2]))
    prior = MixtureSameFamily(Categorical(np.full(2, 0.5)), parts)
    fit = bl.fit(name, table, priors={"gamma": prior}, seed=0)
    # By Savage and Dickey, the odds of the spike are the slab's posterior over its prior there.
    slab = oracle.posterior(name, table, gamma_prior=lambda g: -((g - 0.02) ** 2) / 8)["gamma"]
    density = np.diff(np.interp([0, 0.04], slab.edges, slab.cdf))[0] / 0.04
    odds = density / stats.norm.pdf(0, scale=2)
    near = (odds + min(8 * width * density, 1)) / (1 + odds)
    assert fit.converged
    assert near > 0.2
    assert abs((abs(fit.draws["gamma"] - 0.02) < 4 * width).mean() - near) < LIMIT
