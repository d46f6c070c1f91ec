import io
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import click
import pandas as pd
import pytest

import biaslab as bl
from biaslab import cli as command
from biaslab.cli.cache import private_folder
from tests.conftest import invoke, invoke_json, spawn


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bl.simulate_to_file("noisy", "t.csv", seed=0)
    return tmp_path


@pytest.mark.smoke
def test_simulate_prints_csv():
    expected = bl.simulate("noisy", 20, mu_gap=1, gamma=-1, seed=3)
    printed = invoke(
        "simulate", "noisy", "--n", 20, "--mu-gap", 1, "--gamma", -1, "--seed", 3
    ).stdout
    assert pd.read_csv(io.StringIO(printed)).astype(expected.dtypes).equals(expected)


def test_fit_matches_python_and_saves(here):
    words = ["fit", "noisy", "t.csv", "--prior", "q0=Beta(1, 9)", "--fixed", "q1=0.25", "--seed", 1]
    expected = bl.fit("noisy", "t.csv", priors={"q0": "Beta(1, 9)"}, fixed={"q1": 0.25}, seed=1)
    assert invoke_json(*words, "-o", "fit.nc") == expected.to_dict() == bl.load("fit.nc").to_dict()
    assert f"{expected.draws['gamma'].mean():.3f}" in invoke(*words).stdout


def test_warnings_go_to_stderr_with_status_0(here):
    result = invoke("fit", "linear", "t.csv", "--seed", 0)
    assert result.exit_code == 0
    assert "does not look like" in result.stderr
    assert "does not look like" not in result.stdout


def test_truth_solve_recover_and_plan(here):
    assert invoke_json("truth", "noisy", "--gamma", 0.8) == bl.truth("noisy", gamma=0.8)
    assert invoke_json("solve", "linear", "gamma", "--target", "gap=0.1") == {
        "gamma": bl.solve("linear", "gamma", gap=0.1)
    }
    words = [
        "recover",
        "linear",
        "--n",
        "30,60",
        "--gamma",
        "-1,0",
        "--mu-gap",
        0,
        "--replicates",
        4,
        "--seed",
        0,
    ]
    expected = bl.recover("linear", [30, 60], gamma=[-1, 0], mu_gap=0, replicates=4, seed=0)
    assert invoke_json(*words) == expected.to_dict()
    assert "n/a; <" in invoke(*words, "--plot", "p.png").stdout
    assert (here / "p.png").read_bytes().startswith(b"\x89PNG")
    words = ["plan", "linear", "--gamma", 1, "--replicates", 50, "--seed", 0]
    assert f"n = {invoke_json(*words)['n']} " in invoke(*words).stdout


def test_expressions_may_start_with_a_dash(here):
    words = [
        "--outcome",
        "Y",
        "--group",
        "A",
        "--where",
        "-1 <= X2 <= 1",
        "--covariates",
        "-1 + X1",
    ]
    result = invoke_json("audit", "t.csv", *words)
    assert result["n"] == pd.read_csv("t.csv").X2.between(-1, 1).sum()
    assert set(result["groups"]) == {"0", "1"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate linaer", "linaer"),
        ("simulate noisy --q0 2 -o t.csv", "q0"),
        ("simulate linear --q0 0.1", "q0"),
        ("simulate linear --n many", "many"),
        ("simulate linear -o t.txt", ".txt"),
        ("simulate linear -o nowhere/t.csv", "does not exist"),
        ("simulate linear --n 1e12 -o t.csv", "GB"),
        ("fit noisy missing.csv", "no such file"),
        ("fit nonlinear t.csv", "proxy"),
        ("fit noisy t.csv --prior q0", "NAME=VALUE"),
        ("fit noisy t.csv --fixed q0=low", "low"),
        ("fit noisy t.csv -o t.csv", "overwrite"),
        ("fit noisy t.csv -o .", "folder"),
        ("fit mine.py:process t.csv", "no such file"),
        ("audit t.csv --outcome Y --group A --report t.csv", "overwrite"),
        ("recover linear --out .", "not a study"),
        ("recover linear --plot p.doc", ".doc"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(here, command, message):
    before, result = (here / "t.csv").read_bytes(), invoke(*command.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.count("Error") == 1
    assert message in result.stderr
    assert [file.read_bytes() for file in here.iterdir()] == [before]


@pytest.mark.smoke
def test_help_imports_nothing_heavy():
    code = "import sys, biaslab.cli; print([*{'jax', 'numpy', 'rich'} & set(sys.modules)])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.smoke
def test_arguments_are_not_expanded_on_windows(here, monkeypatch, capsys):
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["biaslab", "fit", "noisy", "t.c?v", "--seed", "0"])
    assert command._run() == 2
    assert "Cannot read t.c?v" in capsys.readouterr().err
    command.cli(standalone_mode=False)  # the control: left to itself, Click finds t.csv
    assert "noisy: 1,000 rows" in capsys.readouterr().out


def test_a_closed_pipe_ends_quietly():
    with spawn("simulate", "linear", "--n", "1e9", "--seed", 0) as run:
        assert run.stdout.readline().startswith("A,X1")
        run.stdout.readline()
        run.stdout.close()
        assert (run.wait(60), run.stderr.read()) == (0, "")


def test_ctrl_c_leaves_the_old_file_and_no_litter(here):
    before = (here / "t.csv").read_bytes()
    with spawn("simulate", "linear", "--n", "2e7", "-o", "t.csv") as run:
        while run.poll() is None and not any(file.stat().st_size for file in here.glob(".*tmp")):
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
        assert (run.wait(20), run.stderr.read()) == (130, "Interrupted.\n")
    assert [file.read_bytes() for file in here.iterdir()] == [before]


def test_the_cache_must_be_private_and_writable(tmp_path, monkeypatch):
    monkeypatch.setenv("BIASLAB_CACHE", str(tmp_path / "cache"))
    folder = private_folder()
    assert folder.stat().st_mode & 0o777 == 0o700
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda *_: False)  # permission bits do not bind root
        assert private_folder() is None
    folder.chmod(0o777)
    assert private_folder() is None
    (tmp_path / "file").touch()
    monkeypatch.setenv("BIASLAB_CACHE", str(tmp_path / "file/cache"))
    assert private_folder() is None


@pytest.mark.slow
def test_the_cache_is_reused_and_survives_corruption(here):
    def fit():
        with spawn(
            "fit", "noisy", "t.csv", "--seed", 0, env=os.environ | {"BIASLAB_CACHE": "cache"}
        ) as run:
            return *run.communicate(), run.returncode

    first, entries = fit(), set(here.glob("cache/*/*-cache"))
    assert first[1:] == ("", 0)
    assert fit() == first
    assert set(here.glob("cache/*/*-cache")) == entries != set()
    for entry in entries:
        entry.write_bytes(b"corrupt")
    assert fit() == first
    assert not any(entry.exists() for entry in entries)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simulate linear --set n=5", "Unknown parameter"),
        ("simulate linear --gamma 1 --set gamma=2", "given both"),
        ("simulate broken.py:P", "Cannot run broken.py. ModuleNotFoundError"),
        ("solve linear gamma --target parameter=1", "Unknown target"),
        ("solve linear gamma --target gap=0.5", "only approaches"),
        ("fit noisy t.csv -o broken.py", "must end in .nc"),
        ("fit noisy t.csv --prior q0=TruncatedNormal(50,0.1,low=0,high=1)", "no mass"),
        ("audit t.csv --outcome Y --group A --report broken.py", "must end in .html"),
        ("recover linear --out=", "folder is empty"),
        ("recover linear --batch-size 0", "batch_size must lie"),
    ],
)
def test_slips_are_named_and_cost_no_file(here, words, message):
    (file := here / "broken.py").write_text("import nowhere")
    result = invoke(*words.split())
    assert (result.exit_code, file.read_text()) == (2, "import nowhere")
    assert message in result.stderr


def test_a_plot_that_fails_does_not_cost_the_results(here):
    words = "recover nonlinear --fit-as linear --replicates 2 --seed 0 --plot p.png"
    result = invoke(*words.split())
    assert ("gamma" in result.stdout, "nothing to plot" in result.stderr) == (True, True)
