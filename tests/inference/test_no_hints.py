"""The default samplers on processes that give no hints.

At an ESS of 2,000 a probability's Monte Carlo error is at most 0.011, so the limits of 0.06 on a
distance and 0.08 on a mode's weight are over five standard errors.
"""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample
from scipy import stats

import biaslab as bl
from biaslab.inference.samplers.tempered import annealing
from biaslab.inference.samplers.tempered import sampler as tempered
from tests import oracle
from tests.conftest import compilations, said, sized
from tests.hand_written import ENUMERATED, HIERARCHY, NOISY, SWITCHING, mirrored

pytestmark = pytest.mark.slow  # each new model compiles for seconds
LIMIT = 0.06
UNSURE = "cannot be sure of the posterior's modes"


@pytest.mark.parametrize("process", [NOISY, ENUMERATED], ids=lambda process: process.name)
def test_a_posterior_with_two_modes_is_exact(process):
    table = oracle.noisy(np.random.default_rng(1), 500, mu_gap=0, gamma=5)
    fit, exact = bl.fit(process, table, seed=0), oracle.posterior("noisy", table)
    assert 0.1 < np.interp(0.5, exact["q1"].edges, exact["q1"].cdf) < 0.9
    assert (fit.sampler, fit.converged) == ("tempered", True)
    assert oracle.worst_distance(exact, fit.draws) < LIMIT
    assert said(fit, "two modes")
    assert not said(fit, UNSURE)


@sized("tables", 25, 100)
def test_tables_from_the_prior(tables):
    fits = [
        (bl.fit(NOISY, table, seed=seed), exact)
        for seed, (table, exact) in enumerate(oracle.prior_tables(tables))
    ]
    distances = [oracle.worst_distance(exact, fit.draws) for fit, exact in fits]
    print(f"largest distance {max(distances):.3f}")
    assert max(distances) < LIMIT
    assert sum(bool(fit.sample.doubt) for fit, _ in fits) <= 1


@pytest.mark.parametrize(
    ("process", "positive", "tables"),
    [
        (mirrored(1), lambda draws: draws["beta"][..., 0] > 0, 20),
        (mirrored(3), lambda draws: draws["beta"][..., 0] > 0, 20),
        (SWITCHING, lambda draws: draws["weight"] > 0.5, 5),
        (mirrored(7), lambda draws: draws["beta"][..., 0] > 0, 1),
    ],
    ids=["5", "7", "label switching", "11"],
)
@sized("share", 0.2, 1)
def test_mirror_images_get_half_each(process, positive, tables, share):
    seeds = range(math.ceil(share * tables))
    fits = [bl.fit(process, bl.simulate(process, 2000, seed=seed), seed=seed) for seed in seeds]
    misses = [abs(positive(fit.draws).mean() - 0.5) for fit in fits]
    print(f"largest miss {max(misses):.3f}")
    assert max(misses) < 0.08
    assert all(fit.converged for fit in fits)


def test_samplers_that_cannot_weigh_modes_say_so():
    process = mirrored(1)
    table = bl.simulate(process, 2000, seed=0)
    assert said(bl.fit(process, table, sampler="laplace", seed=0), UNSURE)
    fit = bl.fit(process, table, sampler="hmc", draws=100, seed=0)
    assert said(fit, UNSURE)
    assert not fit.converged


def test_a_search_too_small_for_its_modes_says_so(monkeypatch):
    def signs(n):
        roots = sample("roots", dist.Normal(0, 2).expand([4]).to_event(1))
        with numpyro.plate("rows", n):
            sample("X", dist.Normal(roots**2, 0.5).to_event(1))

    process = bl.Process("signs", signs, {"roots": np.full(4, 1.5)}, ["X"])
    table = bl.simulate(process, 200, seed=0)
    fit = bl.fit(process, table, seed=0)
    shares = (
        np.bincount((fit.draws["roots"].reshape(-1, 4) > 0) @ [1, 2, 4, 8], minlength=16) / 4000
    )
    assert abs(shares - 1 / 16).max() < 5 * (1 / 16 / 2000) ** 0.5
    monkeypatch.setattr(tempered, "SEARCHES", (annealing.Search(2, 256, 3),))
    assert said(bl.fit(process, table, seed=0), UNSURE)


def wave(n):
    frequency = sample("frequency", dist.Uniform(0, 10))
    with numpyro.plate("rows", n):
        X = sample("X", dist.Normal(0, 3))
        sample("Y", dist.Normal(jnp.sin(frequency * X), 0.5))


@pytest.mark.parametrize("blocks", [(), [bl.Block(("frequency",), unimodal=True)]])
def test_one_narrow_mode_among_many(blocks):
    process = bl.Process("wave", wave, {"frequency": 6.3}, ["X", "Y"], blocks=blocks)
    table = bl.simulate(process, 300, seed=0).astype(float)
    exact = oracle.line(lambda f: -2 * ((table.Y - np.sin(f * table.X)) ** 2).sum(), 0, 10)
    assert exact.distance(bl.fit(process, table, seed=0).draws["frequency"]) < LIMIT


def regression(n, features=1):
    level, gap = sample("level", dist.Normal(0, 1e6)), sample("gap", dist.Normal(0, 1e6))
    slopes = sample("slopes", dist.Normal(0, 1e6).expand([features]).to_event(1))
    sd = sample("sd", dist.LogUniform(1, 1e6))
    with numpyro.plate("rows", n):
        A = sample("A", dist.Bernoulli(0.1))
        X = sample("X", dist.Normal(40, 10).expand([features]).to_event(1))
        sample("Y", dist.Normal(level + X @ slopes + gap * A, sd))


@pytest.mark.parametrize(
    ("features", "n", "sampler"),
    [(1, 12, "auto"), (1, 60_000, "auto"), (1, 60_000, "tempered"), (9, 20_000, "auto")],
)
def test_pay_in_dollars_under_vague_priors_on_sorted_rows(features, n, sampler):
    defaults = {"level": 30_000, "gap": -3000, "slopes": None, "sd": 8000}
    process = bl.Process("pay", regression, defaults, ["A", "X", "Y"], options={"features": 1})
    table = bl.simulate(process, n, features=features, slopes=np.full(features, 500), seed=3)
    table.loc[:2, "A"] = 1
    fit = bl.fit(process, table.sort_values(["A", "Y"]), sampler=sampler, seed=0)
    design = np.column_stack([table.drop(columns="Y"), np.ones(n)]).astype(float)
    (gap, *_), (squares,), *_ = np.linalg.lstsq(design, table.Y.astype(float))
    freedom = n - design.shape[1]
    exact = stats.t(
        freedom, gap, np.sqrt(squares / freedom * np.linalg.inv(design.T @ design)[0, 0])
    )
    assert (fit.converged, fit.sample.doubt) == (True, "")
    assert stats.kstest(fit.draws["gap"].ravel(), exact.cdf).statistic < LIMIT


def test_many_rows_with_a_skewed_posterior():
    table = oracle.noisy(np.random.default_rng(6), 40_000, d=1, q0=0.001, q1=0.001)
    exact = oracle.posterior("noisy", table, gammas=(0.4, 0.6), q1s=(0, 0.004))
    assert oracle.worst_distance(exact, bl.fit(NOISY, table, seed=0).draws) < LIMIT


def test_a_spike_in_a_prior_is_kept():
    table = oracle.noisy(np.random.default_rng(10), 400, gamma=0.25)
    parts = dist.Normal(np.full(2, 0.02), np.array([1e-4, 2]))
    priors = {"gamma": dist.MixtureSameFamily(dist.Categorical(np.full(2, 0.5)), parts)}
    ours, grid = (
        (abs(bl.fit(process, table, priors=priors, seed=0).draws["gamma"] - 0.02) < 4e-4).mean()
        for process in (NOISY, "noisy")
    )
    assert grid > 0.2
    assert abs(ours - grid) < 5 * (2 * 0.25 / 2000) ** 0.5


def test_batches_and_new_tables_change_nothing_and_compile_nothing():
    study = bl.recover(NOISY, 300, replicates=9, seed=0)
    with compilations() as seen:
        alone = bl.recover(NOISY, 300, replicates=9, batch_size=1, seed=0)
        bl.recover(NOISY, 5000, gamma=-1, replicates=1, seed=0)
    assert not seen
    pd.testing.assert_frame_equal(study.replicates, alone.replicates)
    stored = study.replicates.query("replicate == 4")["mean"]
    np.testing.assert_allclose(study.fit(0, 4).summary()["mean"], stored)


RIGHT = [
    bl.Block(("mu_gap",), ("X1",), 1),
    bl.Block(("q0",), group=0),
    bl.Block(("gamma", "q1"), ("Y",), 1),
]


@pytest.mark.parametrize(
    ("blocks", "hold"),
    [
        (RIGHT, True),
        ([*RIGHT[:2], bl.Block(("gamma",)), bl.Block(("q1",))], False),
        ([*RIGHT[:2], bl.Block(("gamma", "q1"), ("X1",))], False),
        ([RIGHT[0], bl.Block(("q0",), group=1), RIGHT[2]], False),
    ],
    ids=["right", "dependent", "wrong site", "wrong group"],
)
def test_declared_blocks_are_checked(blocks, hold):
    table = oracle.noisy(np.random.default_rng(2), 300)
    fit = bl.fit(process := replace(NOISY, blocks=blocks), table, seed=0)
    assert (fit.sampler == "grid") == hold != bool(said(fit, "declared blocks"))
    assert oracle.worst_distance(oracle.posterior("noisy", table), fit.draws) < LIMIT
    if not hold:
        with pytest.raises(bl.InputError, match="blocks do not factor"):
            bl.fit(process, table, sampler="grid")


def exact_tau(table):
    """With mu and each theta integrated out, the groups' means are jointly normal."""
    groups = table.groupby("site").Y

    def log_density(tau):
        covariance = 1 + np.diag(tau**2 + 1 / groups.size())
        return stats.multivariate_normal(cov=covariance).logpdf(groups.mean()) - tau**2 / 2

    return oracle.line(log_density, 0, 6)


@pytest.mark.parametrize(("n", "tau"), [(15, 1), (500, 0.02), (500, 2), (20_000, 0.3)])
def test_a_centred_hierarchy_is_exact_with_weak_data_and_strong(n, tau):
    table = bl.simulate(HIERARCHY, n, tau=tau, seed=0)
    fit = bl.fit(HIERARCHY, table, seed=0)
    assert (fit.sampler, fit.converged, fit.sample.doubt) == ("hmc", True, "")
    assert exact_tau(table).distance(fit.draws["tau"]) < LIMIT


def test_stock_nuts_diverges_in_that_funnel_and_less_with_smaller_steps():
    table = bl.simulate(HIERARCHY, 100, tau=0.02, seed=0)
    hasty, careful = (
        bl.fit(HIERARCHY, table, sampler="nuts", target_accept=rate, draws=300, seed=0)
        for rate in (0.6, 0.99)
    )
    assert not hasty.converged
    assert said(hasty, f"{hasty.divergences} divergent draws")
    assert hasty.divergences > careful.divergences
    steps = [fit.to_arviz().sample_stats["step_size"].mean() for fit in (hasty, careful)]
    assert steps[0] > steps[1]


@sized("replicates", 60, 300)
def test_a_centred_hierarchy_is_calibrated(replicates):
    check = bl.sbc(HIERARCHY, 100, replicates=replicates, seed=0)
    print(check)
    assert check.passed
    assert check.ranks.failed.mean() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "grid"}, "at most two scalar"),
        ({"sampler": "tempered", "target_accept": 0.9}, "does not apply"),
        ({"target_accept": 1}, "strictly between"),
    ],
)
def test_a_sampler_that_cannot_be_used_says_why(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit(NOISY, bl.simulate(NOISY, 20, seed=0), **options)
