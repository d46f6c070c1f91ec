"""Memory checks under Linux's control groups, whose files are made up here."""

import psutil
import pytest

import biaslab as bl
from biaslab._core import memory

MB = 10**6
V2 = "0::/pod/job\n"
V1 = "5:cpu,cpuacct:/elsewhere\n4:memory:/pod/job\n0::/\n"


def version_2(folder, limit):
    return {
        f"{folder}/memory.max": limit,
        f"{folder}/memory.current": 300 * MB,
        f"{folder}/memory.stat": f"anon {200 * MB}\nactive_file {30 * MB}\ninactive_file {70 * MB}",
    }


def version_1(folder, limit):
    return {
        f"memory/{folder}/memory.limit_in_bytes": limit,
        f"memory/{folder}/memory.usage_in_bytes": 300 * MB,
        f"memory/{folder}/memory.stat": f"inactive_file 1\ntotal_inactive_file {100 * MB}",
    }


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """Lays out a container on a machine with 64 GB free."""
    machine = psutil.virtual_memory()._replace(available=64_000 * MB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "MOUNT", tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}".strip() + "\n")

    return write


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"membership": V2} | version_2("pod/job", 500 * MB), 300),
        ({"membership": V2} | version_2("pod/job", "max") | version_2("pod", 400 * MB), 200),
        ({"membership": V2} | version_2("pod/job", "max"), 64_000),
        ({"membership": V2} | version_2("pod/job", 100 * MB), 0),
        ({"membership": V1} | version_1("pod/job", 500 * MB), 300),
        ({"membership": V1} | version_1(".", 500 * MB), 300),
        ({"membership": V1} | version_1("pod/job", 2**63 - 4096), 64_000),
        ({}, 64_000),
    ],
    ids=["v2", "v2 parent", "v2 free", "v2 full", "v1", "v1 as root", "v1 free", "not Linux"],
)
def test_the_tightest_limit_holds_and_the_file_cache_is_free(contain, files, expected):
    contain(files)
    assert memory.available_memory() == expected * MB


def test_a_table_that_fits_the_machine_but_not_the_container_is_refused(contain):
    contain({"membership": V2} | version_2("pod/job", 500 * MB))
    with pytest.raises(bl.InputError, match=r"0\.6 GB of memory, and 0\.3 GB are free"):
        bl.simulate("linear", 20_000_000)
