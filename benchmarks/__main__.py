"""Run every section, each in a process of its own, and write the tables into the docs.

`python -m benchmarks SECTION` prints one section and writes nothing.
"""

import importlib
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SECTIONS = {
    **dict.fromkeys(
        ["fit", "own_processes", "simulate", "studies", "audit", "scaling", "other_calls"], "warm"
    ),
    **dict.fromkeys(["findings", "awkward_tables"], "reliability"),
    **dict.fromkeys(["audit_options", "design_coverage", "verifying"], "designs"),
    **dict.fromkeys(["pooling", "pooling_speed"], "designs"),
    "evaluate": "classifiers",
    **dict.fromkeys(["calibration", "coverage"], "collection"),
    **dict.fromkeys(["start_up", "commands"], "whole"),
}
LIBRARIES = "biaslab jax numpyro numpy pandas nutpie pymc bambi simuk scikit-learn fairlearn"
LIBRARIES += " ppi-python"


def print_section(name):
    rows = getattr(importlib.import_module(f"benchmarks.{SECTIONS[name]}"), name)()
    for count, row in enumerate(rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        if not count:
            print("|---" * len(row) + "|")


def machine():
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.*)", details)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES.split())
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, CPU only.\nPython {platform.python_version()}, {versions}."
    )


def write_page():
    tables = {"machine": machine()}
    for name in SECTIONS:
        command = [sys.executable, "-m", "benchmarks", name]
        output = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout
        tables[name] = "\n".join(line for line in output.splitlines() if line.startswith("|"))
        print(tables[name], end="\n\n", flush=True)
    between_markers = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    page = re.sub(
        between_markers, lambda m: f"{m[1]}{tables[m[2]]}\n{m[3]}", PAGE.read_text(), flags=re.S
    )
    PAGE.write_text(page)


if __name__ == "__main__":
    print_section(sys.argv[1]) if sys.argv[1:] else write_page()
