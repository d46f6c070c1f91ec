"""Run every section, each in a process of its own, and write the tables into the docs.

`python -m benchmarks SECTION` prints one section and writes nothing, and
`python -m benchmarks --write SECTION...` rewrites only those tables.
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
        ["fit", "own_processes", "simulate", "studies", "scaling", "other_calls"], "warm"
    ),
    **dict.fromkeys(["audit", "large_audits", "hard_audits", "audit_options"], "audits"),
    **dict.fromkeys(["findings", "awkward_tables"], "reliability"),
    **dict.fromkeys(["false_findings", "widths", "pairs"], "real_data"),
    **dict.fromkeys(["design_coverage", "verifying"], "designs"),
    **dict.fromkeys(["pooling", "pooling_speed"], "designs"),
    "evaluate": "classifiers",
    **dict.fromkeys(["calibration", "coverage"], "collection"),
    **dict.fromkeys(["start_up", "commands", "audit_commands"], "whole"),
}
ON_REQUEST = {"devices": "devices"}  # it needs a GPU
LIBRARIES = "biaslab jax numpyro numpy pandas nutpie pymc bambi simuk scikit-learn fairlearn"
LIBRARIES += " ppi-python statsmodels"


def print_section(name):
    module = importlib.import_module(f"benchmarks.{(SECTIONS | ON_REQUEST)[name]}")
    rows = getattr(module, name)()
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


def write_table(name, table):
    between_markers = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    PAGE.write_text(
        re.sub(between_markers, lambda m: f"{m[1]}{table}\n{m[2]}", PAGE.read_text(), flags=re.S)
    )


def write_page(names):
    write_table("machine", machine())
    for name in names:
        command = [sys.executable, "-m", "benchmarks", name]
        output = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout
        table = "\n".join(line for line in output.splitlines() if line.startswith("|"))
        print(table, end="\n\n", flush=True)
        write_table(name, table)


if __name__ == "__main__":
    first, *others = sys.argv[1:] or ["--write"]
    write_page(others or SECTIONS) if first == "--write" else print_section(first)
