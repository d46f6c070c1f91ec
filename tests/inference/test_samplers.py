"""The engine's parts."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.special import log_ndtr

import biaslab as bl
from biaslab.inference import engine
from biaslab.inference.density.posterior import ONLY_TABLE
from biaslab.inference.density.rows import Rows
from biaslab.inference.diagnostics.convergence import ess_and_r_hat
from biaslab.inference.diagnostics.shape import two_modes
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.grid import blockwise, mesh
from biaslab.inference.samplers.grid.compression import compress
from biaslab.inference.samplers.metropolis import accepted_states
from tests import oracle

seeds = st.integers(0, 2**32)


@given(seeds, st.floats(0.01, 5))
def test_acceptance_equals_the_textbook_loop(seed, spread):
    rng = np.random.default_rng(seed)
    weights, uniforms = spread * rng.normal(size=(3, 80)), rng.random((3, 80))
    weights[rng.random((3, 80)) < 0.05] = -np.inf
    for chain, states in enumerate(accepted_states(weights, uniforms)):
        state = 0
        for step in range(1, 80):
            if np.log1p(-uniforms[chain, step]) + weights[chain, state] <= weights[chain, step]:
                state = step
            assert states[step] == state


@given(seeds, st.lists(st.integers(0, 20_000), min_size=1, max_size=4), st.sampled_from([1, 8]))
def test_nodes_stand_in_for_each_tables_rows(seed, sizes, panels):
    rng = np.random.default_rng(seed)
    rows = Rows.join(
        [Rows.of({"X": rng.normal(size=(n, 1)), "Y": rng.integers(2, size=n)}) for n in sizes]
    )

    def total(table):
        return table.weights @ log_ndtr(
            (2 * table.columns["Y"] - 1) * (table.columns["X"][:, 0] + 0.7)
        )

    nodes = compress(rows, "X", panels)
    for index in range(len(sizes)):
        assert total(nodes.table(index)) == pytest.approx(total(rows.table(index)), abs=1e-3)


def test_sloping_cells_report_the_density_that_they_draw_from():
    def density(_, points):
        return points @ [3.0, -2.0]

    coarse = mesh.evaluate(density, ONLY_TABLE, np.tile([0, 0.3, 1], (1, 2, 1)))
    points, log_proposal = mesh.propose(coarse, [np.random.default_rng(0)], 40_000)
    weights = np.exp(density(None, points) - log_proposal)
    integral = np.expm1(3) / 3 * np.expm1(-2) / -2
    assert abs(weights.mean() - integral) < 4 * weights.std() / 200 < 0.01 * integral


def test_the_grid_keeps_a_sharp_mode_beside_a_broad_one():
    def density(_, points):
        sharp = -(((points - [1.13, 0.41]) / 0.003) ** 2).sum(-1) / 2 - 2 * np.log(0.003)
        return np.logaddexp(sharp, -(((points + 2) / 0.02) ** 2).sum(-1) / 2 - 2 * np.log(0.02))

    points, log_proposal = mesh.propose(
        mesh.zoom(
            density, ONLY_TABLE, np.tile(np.linspace(-5, 5, 33), (1, 2, 1)), np.empty((2, 0))
        ),
        [np.random.default_rng(0)],
        40_000,
    )
    weights = np.exp(density(None, points) - log_proposal)[0]
    effective = weights.sum() ** 2 / (weights**2).sum()
    assert effective > 4000
    assert abs(np.average(points[0, :, 0] > 0, weights=weights) - 0.5) < 4 * 0.5 / effective**0.5


# The pooling sampler takes only pooled regressions, and meets its own quadrature with the audits.
@pytest.mark.smoke
@pytest.mark.parametrize("sampler", [name for name in engine.SAMPLERS if name != "pooling"])
def test_every_sampler_can_be_named_and_is_exact_on_a_skewed_posterior(sampler):
    table = oracle.linear(np.random.default_rng(0), 60, mu_gap=1.5, gamma=3)
    fit = bl.fit("linear", table, sampler=sampler, seed=0)
    assert (fit.sampler, fit.converged) == (sampler, True)
    assert oracle.worst_distance(oracle.posterior("linear", table), fit.draws) < 0.06
    assert fit.to_arviz().sample_stats["diverging"].sum() == fit.divergences


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_diagnostics_agree_with_arviz(correlation):
    noise = np.random.default_rng(0).standard_t(3, size=(4, 1000))
    draws = signal.lfilter([1], [1, -correlation], noise) * [[1], [1], [1], [1.5]]
    ess, r_hat = ess_and_r_hat(draws[..., None])
    assert ess[0] == pytest.approx(array_stats.ess(draws, method="bulk"), rel=0.03)
    assert r_hat[0] == pytest.approx(array_stats.rhat(draws), abs=0.001)


def test_stuck_or_broken_chains_do_not_pass():
    good = np.random.default_rng(0).normal(size=(4, 1000, 1))
    apart, broken = good + np.arange(4)[:, None, None], np.where(good > 3, np.nan, good)
    verdicts = [Sample(d, *ess_and_r_hat(d), "").converged for d in (good, apart, 0 * good, broken)]
    assert verdicts == [True, False, False, False]


def test_a_poor_run_is_lengthened_and_a_hopeless_one_reported(monkeypatch):
    table, sample = bl.simulate("linear", seed=0), blockwise.sample

    def sticky(until):
        def run(posterior, generators, draws, thin=1):
            found = sample(posterior, generators, draws, thin)
            return found if thin >= until else found[:, :, ::50].repeat(50, axis=2)

        return run

    monkeypatch.setattr(blockwise, "sample", sticky(until=3))
    assert bl.fit("linear", table, seed=0).summary()["ess"].min() >= 2000
    monkeypatch.setattr(blockwise, "sample", sticky(until=np.inf))
    rescued = bl.fit("linear", table, seed=0)
    assert rescued.converged
    assert "so another one was used" in rescued.warnings[0]
    fit = bl.fit("linear", table, sampler="grid", seed=0)
    assert not fit.converged
    assert "did not converge" in fit.warnings[0]


@given(seeds)
def test_modes_are_found_only_where_there_are_two(seed):
    rng = np.random.default_rng(seed)
    for draws in (
        rng.normal(size=4000),
        rng.random(4000),
        rng.standard_cauchy(4000),
        rng.exponential(size=4000),
    ):
        assert two_modes(draws) is None
    for share in (0.04, 0.5):
        low, high, mass = two_modes(rng.normal(size=4000) + 8 * (rng.random(4000) > share))
        assert (low, high) == pytest.approx((0, 8), abs=0.5)
        assert abs(mass - share) < 4 * (share * (1 - share) / 4000) ** 0.5
