"""Where JAX computes. `conftest.py` gives the CPU two devices, so that there is a choice."""

import itertools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend

import biaslab as bl
from biaslab._core.devices import chosen_device
from biaslab._core.runtime import compiled
from biaslab._core.threads import in_threads
from tests.conftest import invoke


@pytest.fixture
def second():
    return jax.devices("cpu")[1]


def without_a_choice(code):
    """Run a program in an environment that names no device."""
    choices = ("JAX_DEFAULT_DEVICE", "JAX_PLATFORMS")
    environment = {name: value for name, value in os.environ.items() if name not in choices}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def device_while_tracing():
    seen = []
    compiled(lambda: seen.append(chosen_device()))()
    return seen[0]


@pytest.mark.smoke
def test_work_goes_to_the_cpu_unless_a_device_is_chosen(second):
    with jax.default_device(None):
        assert device_while_tracing() == "cpu"
    with jax.default_device(second):
        assert device_while_tracing() == second


@pytest.mark.smoke
def test_a_list_of_platforms_without_the_cpu_is_a_choice(monkeypatch):
    jax.devices()  # once started, JAX does not read the list again
    for platforms, expected in (("cuda", None), ("cuda,cpu", "cpu")):
        monkeypatch.setattr(type(jax.config), "jax_platforms", platforms)
        with jax.default_device(None):
            assert device_while_tracing() == expected


@pytest.mark.smoke
def test_each_callers_choice_reaches_the_threads(second):
    for device in (second, None):
        with jax.default_device(device):
            assert set(in_threads(lambda _: chosen_device(), range(20))) == {device}


def test_a_study_runs_wholly_on_the_chosen_device(second):
    def study():
        return bl.recover("linear", 50, replicates=4, batch_size=1, seed=0).replicates["mean"]

    with jax.default_device("cpu"):
        expected = study()
    before = get_backend("cpu").live_executables()
    with jax.default_device(second):
        np.testing.assert_array_equal(study(), expected)
    new = [program for program in get_backend("cpu").live_executables() if program not in before]
    assert {device for program in new for device in program.local_devices()} == {second}


@pytest.mark.smoke
def test_products_keep_full_precision_whatever_the_caller_set():
    equations = []

    def product(matrix):
        equations.extend(jax.make_jaxpr(lambda: matrix @ matrix)().eqns)
        return matrix @ matrix

    matrix = np.random.default_rng(0).random((256, 256), np.float32)
    with jax.default_matmul_precision("bfloat16"):
        found = compiled(product, x64=False)(matrix)
    assert "Precision.HIGHEST" in str(equations)  # which the CPU gives in any case
    np.testing.assert_allclose(found, matrix.astype(float) @ matrix, rtol=3e-6)


def test_the_command_takes_a_device(monkeypatch, second):
    seen = []
    monkeypatch.setattr(bl, "solve", lambda **_: seen.append(chosen_device()) or 0.0)
    words = ["solve", "linear", "gamma", "--target", "gap=0.1"]
    with jax.default_device(second):
        assert invoke(*words).exit_code == invoke(*words, "--device", "cpu").exit_code == 0
    assert seen == [second, "cpu"]


@pytest.mark.smoke
def test_the_command_opens_no_gpu_unasked_and_says_when_there_is_none():
    code = (
        "import jax; from biaslab.cli import cli\n"
        "for more in ([], ['--device', 'gpu']):\n"
        "    status = cli(['truth', 'linear', '--q0', '0', *more], standalone_mode=False)\n"
        "    print(status, jax.config.jax_platforms)"
    )
    run = without_a_choice(code)
    assert run.stdout.splitlines() == ["2 cpu", "2 cpu"]
    assert "JAX finds no GPU here" in run.stderr.splitlines()[-1]


EVERY_KIND_OF_CALL = """
import jax
import biaslab as bl

def note(event, *_, **__):
    if event.endswith("backend_compile_duration"):
        print(jax.default_device.value)

jax.monitoring.register_event_duration_secs_listener(note)
table = bl.simulate("noisy", 500, seed=0)
fit = bl.fit("noisy", table, priors={"q0": "Beta(1, 9)"}, fixed={"q1": 0.25}, seed=0)
fit.to_dict(), fit.to_arviz(), bl.truth("noisy")
bl.audit(table, outcome="Y", group="A", covariates="X1", false_negative=0.1, seed=0).to_dict()
bl.recover("linear", 50, replicates=4, batch_size=1, seed=0).summary()
bl.evaluate("linear", 100, replicates=2, seed=0).summary()
print("done")
jax.jit(abs)(-1)  # the control, which is the user's own work
"""


@pytest.mark.slow
def test_no_step_is_left_to_jaxs_own_default_device():
    """A fresh process compiles whatever it runs, so each step shows where it was sent."""
    devices = without_a_choice(EVERY_KIND_OF_CALL).stdout.split()
    assert [device for device, _ in itertools.groupby(devices)] == ["cpu", "done", "None"]
