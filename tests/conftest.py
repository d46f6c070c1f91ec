import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import arviz  # noqa: F401  0.23 writes a daily stamp on import, which workers would race to do
import hypothesis
import jax
import matplotlib
import pytest
from click.testing import CliRunner

from biaslab.cli import cli

from .real_tables import FOLDER

matplotlib.use("agg")
os.environ["BIASLAB_CACHE"] = "off"
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")

STORED = Path(__file__).with_name("stored")
PROCESSES = ("linear", "nonlinear", "noisy")
COMMAND = [sys.executable, "-m", "biaslab"]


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


def said(result, words):
    return [warning for warning in result.warnings if words in warning]
