"""Where JAX computes. `conftest.py` gives the CPU two devices, so that there is a choice."""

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

pytestmark = pytest.mark.smoke


@pytest.fixture
def second():
    return jax.devices("cpu")[1]


def device_while_tracing():
    seen = []
    compiled(lambda: seen.append(chosen_device()))()
    return seen[0]


def test_work_goes_to_the_cpu_unless_a_device_is_chosen(second):
    with jax.default_device(None):
        assert device_while_tracing() == "cpu"
    with jax.default_device(second):
        assert device_while_tracing() == second


def test_a_list_of_platforms_without_the_cpu_is_a_choice(monkeypatch):
    jax.devices()  # once started, JAX does not read the list again
    for platforms, expected in (("cuda", None), ("cuda,cpu", "cpu")):
        monkeypatch.setattr(type(jax.config), "jax_platforms", platforms)
        with jax.default_device(None):
            assert device_while_tracing() == expected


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


def test_the_command_opens_no_gpu_unasked_and_says_when_there_is_none():
    code = (
        "import jax; from biaslab.cli import cli\n"
        "for more in ([], ['--device', 'gpu']):\n"
        "    status = cli(['truth', 'linear', '--q0', '0', *more], standalone_mode=False)\n"
        "    print(status, jax.config.jax_platforms)"
    )
    unchosen = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_DEF", "JAX_PLAT"))}
    run = subprocess.run([sys.executable, "-c", code], env=unchosen, capture_output=True, text=True)
    assert run.stdout.splitlines() == ["2 cpu", "2 cpu"]
    assert "JAX finds no GPU here" in run.stderr.splitlines()[-1]
