import gc
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# Set before JAX is imported, and in the environment, so that commands, notebooks and Dask's
# workers have them too.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.update(
    BIASLAB_CACHE="off",
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    JAX_NUM_CPU_DEVICES="2",
    OMP_NUM_THREADS="1",  # the test processes share the cores,
    XLA_PYTHON_CLIENT_PREALLOCATE="false",  # and the GPU if one is chosen
)

import arviz  # noqa: F401  0.23 writes a daily stamp on import, which workers would race to do
import hypothesis
import jax
import matplotlib
import pytest
from click.testing import CliRunner

from biaslab._core.devices import working_device
from biaslab.cli import cli

from .real_tables import FOLDER

gc.set_threshold(20_000)  # tracing makes so many objects that the default costs a tenth of the time
matplotlib.use("agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")

STORED = Path(__file__).with_name("stored")
PROCESSES = ("linear", "nonlinear", "noisy")
COMMAND = [sys.executable, "-m", "biaslab"]


def pytest_report_header():
    return f"biaslab computes on: {working_device()}"


@pytest.fixture
def real():
    if FOLDER is None:
        pytest.skip("BIASLAB_DATA does not name the folder of real tables")
    return FOLDER


@contextmanager
def compilations():
    """Yield a list that gains an entry whenever XLA compiles."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def invoke(*words):
    """Run a command in this process, which reuses compiled code."""
    return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


def invoke_json(*words):
    result = invoke(*words, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def spawn(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes, **options)


def sized(name, in_ci, in_full):
    """Run a test at a size for CI, and at its full size under `make test-long`."""
    full = pytest.param(in_full, marks=pytest.mark.long)
    return pytest.mark.parametrize(name, [pytest.param(in_ci, marks=pytest.mark.slow), full])


def said(result, words):
    return [warning for warning in result.warnings if words in warning]
