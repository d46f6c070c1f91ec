import numpy as np
import pytest

import biaslab as bl
from biaslab.models import regression_process
from biaslab.studies import uniformity
from tests.conftest import PROCESSES, invoke, sized


def test_the_false_alarm_rate_is_as_stated():
    rng = np.random.default_rng(1)
    p = np.array(
        [
            uniformity.uniformity_p_value(rng.integers(uniformity.RANKS, size=300))
            for _ in range(1000)
        ]
    )
    assert abs((p < 0.05).mean() - 0.05) < 3 * (0.05 * 0.95 / 1000) ** 0.5


def test_a_short_run_with_a_prior_and_a_fixed_value():
    check = bl.sbc(
        "noisy", 100, replicates=200, priors={"q0": "Beta(1, 9)"}, fixed={"q1": 0.25}, seed=0
    )
    assert check.passed
    assert list(check.p_values) == ["mu_gap", "gamma", "q0", "log_likelihood"]
    assert abs(check.ranks.query("parameter == 'q0'").truth.mean() - 0.1) < 4 * 0.09 / 200**0.5
    assert {axis.get_title() for axis in check.plot().axes} >= set(check.p_values)


def test_a_wrong_likelihood_fails():
    result = invoke("sbc", "noisy", "--fit-as", "linear", "--replicates", 200, "--seed", 0)
    assert result.exit_code == 1
    assert "ranks of gamma" in result.stdout


def test_a_posterior_that_ignores_the_data_fails_on_the_log_likelihood_alone():
    def prior(table, seed):
        rng = np.random.default_rng(seed)
        return {"mu_gap": abs(rng.normal(0, 2, 99)), "gamma": rng.normal(0, 2, 99)}

    check = bl.sbc("linear", 100, replicates=300, posterior=prior, seed=0)
    assert not check.passed
    assert check.summary().passed.to_dict() == {
        "mu_gap": True,
        "gamma": True,
        "log_likelihood": False,
    }


def test_parameters_come_from_the_prior():
    with pytest.raises(bl.InputError, match="use `fixed`"):
        bl.sbc("linear", gamma=1)


@sized("replicates", 250, 1000)
@pytest.mark.parametrize("passes", [False, True])
def test_a_posterior_that_is_too_narrow_fails(passes, replicates):
    factor = 1 if passes else 1 - 0.2 * (1000 / replicates) ** 0.5

    def scaled(table, seed):
        draws = bl.fit("linear", table, draws=200, seed=seed).draws
        return {name: own.mean() + factor * (own - own.mean()) for name, own in draws.items()}

    assert bl.sbc("linear", replicates=replicates, posterior=scaled, seed=0).passed == passes


@sized("replicates", 400, 2000)
@pytest.mark.parametrize("name", PROCESSES)
def test_each_process_is_calibrated(name, replicates):
    check = bl.sbc(name, replicates=replicates, seed=0)
    print(check.p_values)
    assert check.passed
    assert not check.ranks.failed.any()


@sized("share", 0.2, 1)
@pytest.mark.parametrize(
    ("options", "replicates"), [({}, 500), ({"noise": "verified", "error_slopes": True}, 150)]
)
def test_the_regression_is_calibrated(options, replicates, share):
    check = bl.sbc(regression_process(**options), 250, replicates=share * replicates, seed=0)
    print(check)
    assert check.passed


def test_the_plotted_band_is_the_verdicts():
    rng, (lowest, highest), verdicts = np.random.default_rng(0), uniformity.band(200, 0.05), []
    for _ in range(100):
        ranks = (100 * rng.beta(1.15, 1, 200)).astype(int)
        counts = uniformity.cumulative(ranks)
        verdicts.append(uniformity.uniformity_p_value(ranks) >= 0.05)
        assert ((lowest <= counts) & (counts <= highest)).all() == verdicts[-1]
    assert 10 < sum(verdicts) < 90
