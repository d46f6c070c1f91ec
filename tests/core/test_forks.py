"""Forked workers. Each test runs a program of its own, since JAX has long started in this one."""

import subprocess
import sys

import pytest

pytestmark = [pytest.mark.smoke, pytest.mark.skipif(sys.platform != "linux", reason="needs fork")]

PROGRAM = """
import multiprocessing
import biaslab as bl

def rows():
    return len(bl.simulate("linear", 20_000, seed=0))  # enough to use the threads

def in_a_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(rows).get(timeout=120))
        except bl.InputError as error:
            print(error)
"""
REFUSAL = "This process was forked after JAX had started"


def printed(steps):
    run = subprocess.run([sys.executable, "-c", PROGRAM + steps], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


def test_a_fork_works_before_jax_starts_and_is_refused_after():
    early, late, parent = printed(
        "[getattr(bl, name) for name in bl.__all__]\n"
        "from biaslab._core.threads import in_threads\n"
        "list(in_threads(abs, range(100)))\n"
        "in_a_fork(); rows(); in_a_fork(); print(rows())"
    )
    assert early == parent == "20000"
    assert late.startswith(REFUSAL)
    assert 'get_context("spawn")' in late


def test_the_users_own_use_of_jax_counts_too():
    (line,) = printed("import jax; jax.devices(); in_a_fork()")
    assert line.startswith(REFUSAL)
