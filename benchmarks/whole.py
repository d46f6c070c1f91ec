"""Whole processes and their peak memory. Nothing heavy is imported, as children would count it."""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.real_tables import CASES, FOLDER

from .common import SEED, SETTINGS, figure, ratio

BIASLAB = shlex.quote(str(Path(sys.executable).with_name("biaslab")))
NOISY = f"noisy --seed {SEED}" + "".join(
    f" --{name.replace('_', '-')}={value}" for name, value in SETTINGS["noisy"].items()
)


def _run(command, folder, cache="off", status=0):
    """Seconds and peak megabytes."""
    start, environment = time.perf_counter(), os.environ | {"BIASLAB_CACHE": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(shlex.split(command), cwd=folder, env=environment, **quiet)
    _, code, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(code)
    if child.returncode != status:
        raise RuntimeError(f"{command} ended with status {child.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 976.5
    )


def start_up():
    yield "process", "seconds", "peak MB", "speed against the script"
    script = shlex.join(
        [sys.executable, str(Path(__file__).with_name("numpyro_script.py")), "t.csv"]
    )
    with tempfile.TemporaryDirectory() as folder:
        _run(f"{BIASLAB} simulate {NOISY} -o t.csv", folder)
        fit = f"{BIASLAB} fit noisy t.csv"
        rounds = [
            [
                _run(script, folder),
                _run(fit, folder, f"cache{count}"),
                _run(fit, folder, f"cache{count}"),
                _run(f"{BIASLAB} --help", folder),
                _run(f"{BIASLAB} fit bogus", folder, status=2),
            ]
            for count in range(5)
        ]
    medians = [
        list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)
    ]
    fits = [
        "a hand-written NumPyro script",
        "`biaslab fit`, nothing cached",
        "`biaslab fit`, second run",
    ]
    for label, (seconds, peak) in zip(
        [*fits, "`biaslab --help`", "a usage error"], medians, strict=True
    ):
        speed = ratio(medians[0][0] / seconds) if label in fits[1:] else ""
        yield label, figure(seconds), figure(peak), speed


def commands():
    yield "command", "cold, s", "cached, s", "peak MB"
    twenty = "+".join(f"X{index + 1}" for index in range(20))
    ask = f"--outcome Y --group A --covariates {twenty}"
    # label: (arguments, whether to run it again with the cache filled)
    runs = {
        "`demo`": ("demo", True),
        "`truth`": ("truth nonlinear --a-scale 0.6", True),
        "`solve`": ("solve noisy gamma --target gap=0.05", True),
        "`simulate`, 100 rows": (f"simulate {NOISY} --n 100 -o small.csv", True),
        "`simulate`, 1 million rows to CSV": (f"simulate {NOISY} --n 1e6 -o medium.csv", True),
        "`simulate`, 10 million to Parquet": (f"simulate {NOISY} --n 1e7 -o large.parquet", True),
        "`simulate`, 10 million nonlinear": (
            "simulate nonlinear --n 1e7 -o nonlinear.parquet",
            False,
        ),
        "`simulate`, 100 million to Parquet": (f"simulate {NOISY} --n 1e8 -o huge.parquet", False),
        "`simulate`, 200,000 with d = 500": (
            f"simulate {NOISY} --n 2e5 --d 500 -o wide.parquet",
            False,
        ),
        "`simulate`, 1 million with d = 20": (
            "simulate linear --n 1e6 --d 20 -o audit.parquet",
            False,
        ),
        "`fit`, 100 rows": ("fit noisy small.csv", True),
        "`fit`, 1 million rows of CSV": ("fit noisy medium.csv", True),
        "`fit`, 10 million of Parquet": ("fit noisy large.parquet", True),
        "`fit`, 10 million nonlinear": ("fit nonlinear nonlinear.parquet", False),
        "`fit`, 200,000 with d = 500": ("fit noisy wide.parquet", False),
        "`recover`, 1,000 replicates": (f"recover {NOISY} --replicates 1000", True),
        "`recover`, 50,000 with `--out`": (
            f"recover {NOISY} --replicates 50000 --out study",
            False,
        ),
        "`sbc`, 1,000 replicates": (f"sbc noisy --replicates 1000 --seed {SEED}", True),
        "`plan`": (f"plan linear --gamma 0.25 --seed {SEED}", False),
        "`evaluate`, 100 replicates": (f"evaluate {NOISY} --replicates 100", True),
        "`audit`, 1 million rows, 20 covariates": (f"audit audit.parquet {ask}", True),
        "`simulate`, 10 million with d = 20": (
            "simulate linear --n 1e7 --d 20 -o ten.parquet",
            False,
        ),
        "`audit`, 10 million rows, 20 covariates": (f"audit ten.parquet {ask}", False),
    }
    if FOLDER:
        file, arguments, *_ = CASES["hmda"]
        words = [str(FOLDER.resolve() / file), *(f"--{k}={v}" for k, v in arguments.items())]
        runs["`audit`, HMDA"] = (f"audit {shlex.join(words)}", True)
        runs["`audit`, HMDA with its report"] = (f"audit {shlex.join(words)} --report r.html", True)
    with tempfile.TemporaryDirectory() as folder:
        for count, (label, (arguments, again)) in enumerate(runs.items()):
            cold, peak = _run(f"{BIASLAB} {arguments}", folder, f"cache{count}")
            cached = (
                figure(_run(f"{BIASLAB} {arguments}", folder, f"cache{count}")[0]) if again else ""
            )
            yield label, figure(cold), cached, figure(peak)


def audit_commands():
    from .audit_tables import OPTIONS, with_every_kind_of_column  # memory is not measured here

    yield "option", "3,000 rows, cold, s", "3,000 rows, cached, s", "100,000 rows, cached, s"
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("small", 3000), ("large", 100_000)):
            table, question = with_every_kind_of_column(rows)
            table.to_csv(Path(folder) / f"{name}.csv", index=False)
        runs = {name: f"audit {_options(question | more)}" for name, more in OPTIONS.items()}
        runs["`--sensitivity --report`"] = f"{runs['none']} --sensitivity --report page.html"
        runs["`choose-rows`"] = f"choose-rows {_options(question)} --budget 400 -o rows.csv"
        for count, (label, arguments) in enumerate(runs.items()):
            commands = (f"{BIASLAB} {arguments} {name}.csv" for name in ("small", "small", "large"))
            yield label, *(figure(_run(line, folder, f"cache{count}")[0]) for line in commands)


def _options(keywords):
    words = [f"--seed={SEED}"]
    for name, value in keywords.items():
        option = "--" + name.replace("_", "-")
        if value is not None:
            text = ",".join(value) if isinstance(value, list) else value
            words.append(option if value is True else f"{option}={text}")
    return shlex.join(words)
