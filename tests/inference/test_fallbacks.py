"""What happens when a sampler diverges or does not converge."""

import numpy as np
import pytest

import biaslab as bl
from biaslab.fitting.columns import observe
from biaslab.inference import engine
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.rows import Rows
from biaslab.inference.samplers.base import CHAINS, Chains, Effort, Sampler
from biaslab.inference.samplers.hamiltonian import preconditioned
from biaslab.models.lookup import resolve
from tests import oracle
from tests.conftest import invoke, said

DRAWS = Effort().draws
SKEWED = oracle.linear(np.random.default_rng(0), 60, mu_gap=1.5, gamma=3)
RECKLESS = 0.02  # an acceptance rate whose steps are far too long


def mixing(rng, repeats=1, divergences=0):
    draws = rng.normal(size=(CHAINS, DRAWS // repeats, 2)).repeat(repeats, axis=1)
    diverging = np.arange(CHAINS * DRAWS).reshape(CHAINS, DRAWS) < divergences
    return Chains(draws, stats={"diverging": diverging})


def slow(rng):
    """Converged, at half the effective sample that is aimed at."""
    return mixing(rng, repeats=4)


def stuck(rng):
    return Chains(mixing(rng).draws + np.arange(CHAINS)[:, None, None])


@pytest.fixture
def sampled(monkeypatch):
    """Runs the engine on scripted samplers, each of which has a way to behave for each table."""

    def sample(*scripts, weighs_modes=False):
        process, calls = resolve("linear"), []
        tables = range(len(scripts[0]))
        generators = list(map(np.random.default_rng, tables))

        def stage(name, script):
            def start(posterior, theirs, effort):
                def run(places, thin):
                    chosen = [generators.index(theirs[place]) for place in places]
                    calls.extend((name, table, thin) for table in chosen)
                    return [script[at](generators[at])._replace(thin=thin) for at in chosen]

                return run

            sampler = Sampler(name, lambda _: "", start, least_thin=1, most_thin=3)
            return engine.Stage(sampler, lambda _: True, weighs_modes=weighs_modes)

        monkeypatch.setattr(engine, "ORDER", list(map(stage, "abc", scripts)))
        rows = Rows.join([Rows.of(observe(process, SKEWED).data) for _ in tables])
        posterior = Posterior(*checked_model(process, None, None), rows)
        return engine.sample(posterior, generators, Effort()), calls

    return sample


def test_each_table_goes_down_the_order_until_a_sampler_suits_it(sampled):
    found, calls = sampled([mixing, stuck, stuck], [None, mixing, stuck], [None, None, mixing])
    assert [(sample.sampler, sample.converged) for sample in found] == [(k, True) for k in "abc"]
    assert [call[:2] for call in calls] == [
        ("a", 0),
        ("a", 1),
        ("a", 2),
        ("b", 1),
        ("b", 2),
        ("c", 2),
    ]


def test_the_best_run_is_kept_when_none_meets_the_aim(sampled):
    (kept, failed), _ = sampled([stuck, stuck], [slow, stuck], [stuck, stuck])
    assert (kept.sampler, kept.converged, kept.meets_aim) == ("b", True, False)
    assert not failed.converged


@pytest.mark.parametrize(("weighs_modes", "chosen"), [(True, "a"), (False, "b")])
def test_a_slow_sampler_is_kept_only_if_it_weighs_the_modes(sampled, weighs_modes, chosen):
    (found,), _ = sampled([slow], [mixing], weighs_modes=weighs_modes)
    assert found.sampler == chosen


@pytest.mark.parametrize(("divergences", "samplers"), [(40, "a"), (41, "ab")])
def test_a_run_in_which_over_one_percent_diverge_is_replaced(sampled, divergences, samplers):
    scripts = [lambda rng: mixing(rng, divergences=divergences)], [mixing]
    (found,), calls = sampled(*scripts, weighs_modes=True)
    assert (found.sampler, found.converged) == (samplers[-1], True)
    assert calls == [(name, 0, 1) for name in samplers]  # and never lengthened


def test_hmc_takes_smaller_steps_until_it_stops_diverging(monkeypatch):
    monkeypatch.setattr(preconditioned, "TARGET_ACCEPTS", (RECKLESS, 0.9))
    fit = bl.fit("linear", SKEWED, sampler="hmc", seed=0)
    assert (fit.converged, fit.divergences) == (True, 0)
    assert fit.sample.stats["acceptance_rate"].mean() > 0.8
    assert oracle.worst_distance(oracle.posterior("linear", SKEWED), fit.draws) < 0.06


def test_divergences_at_a_given_step_fail_the_fit_and_cost_no_earlier_file(tmp_path):
    fit = bl.fit("linear", SKEWED, sampler="hmc", target_accept=RECKLESS, seed=0)
    assert not fit.converged
    assert said(fit, f"with {fit.divergences} divergent draws of 4000")
    assert fit.to_arviz().sample_stats["diverging"].sum() == fit.divergences > 40
    fit.save(saved := tmp_path / "fit.nc")
    assert (bl.load(saved).divergences, bl.load(saved).converged) == (fit.divergences, False)

    SKEWED.to_csv(tmp_path / "t.csv", index=False)
    before, words = saved.read_bytes(), ["--sampler", "hmc", "--target-accept", RECKLESS]
    result = invoke("fit", "linear", tmp_path / "t.csv", *words, "--seed", 1, "-o", saved)
    assert (result.exit_code, saved.read_bytes()) == (1, before)
    assert "divergent draws" in result.stderr
    assert "was left as it was" in result.stderr
