"""No write may cost a file that was there, and a full disk gets one message."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import h5py
import jax
import pytest

import biaslab as bl
from tests.conftest import COMMAND, STORED, invoke

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and /dev/full")
AUDIT = "audit t.csv --outcome Y --group A --report"
# The table does not exist and the studies are impossible, so only an early refusal names the file.
WRITERS = {
    "audit none.csv --outcome Y --group A --report": ".html",
    "fit linear none.csv -o": ".nc",
    "simulate linear -o": ".csv",
    "recover linear --replicates 0 --plot": ".png",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Under a limit on the size of files, Python 3.11 would keep truncated bytecode.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture(params=WRITERS)
def writer(request):
    return request.param


def assert_refused(command, name, cause):
    result = invoke(*command.split(), name)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"Error: Cannot write {name}: ")
    assert cause in result.stderr


@contextmanager
def redirected(descriptor, file):
    saved = os.dup(descriptor)
    try:
        with open(file, "a") as log:
            os.dup2(log.fileno(), descriptor)
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Or the compilation cache would be left with entries that are cut short.
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", 2**62)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", 0)
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("descriptor", "device"), [(1, "/dev/stdout"), (2, "/dev/stderr")])
def test_a_redirected_stream_is_not_replaced(writer, descriptor, device):
    (log := Path("log" + WRITERS[writer])).write_text("precious")
    (link := Path("link" + WRITERS[writer])).symlink_to(device)
    with redirected(descriptor, log):
        for name in (device, link, log):
            assert_refused(writer, name, "goes to that file")
    assert log.read_text() == "precious"


@linux
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
def test_no_other_open_stream_is_replaced(writer, folder):
    (log := Path("log" + WRITERS[writer])).write_text("precious")
    with log.open("a") as opened:
        (link := Path("link" + WRITERS[writer])).symlink_to(f"{folder}/{opened.fileno()}")
        for name in (link.readlink(), link):
            assert_refused(writer, name, "an open stream")
    assert log.read_text() == "precious"


@pytest.mark.parametrize("table", ["table.parquet", "table.xlsx", "table"])
def test_a_link_does_not_hide_a_table(writer, table):
    Path(table).write_text("precious")
    (link := Path("link" + WRITERS[writer])).symlink_to(table)
    assert_refused(writer, link, str(Path(table).resolve()))
    assert Path(table).read_text() == "precious"


def test_impossible_names_are_refused(writer):
    (loop := Path("loop" + WRITERS[writer])).symlink_to(loop)
    assert_refused(writer, loop, "symbolic links")
    assert_refused(writer, "x" * 300 + WRITERS[writer], "too long")


def test_a_link_to_the_same_kind_is_followed():
    Path("latest.csv").symlink_to("first.csv")
    bl.simulate_to_file("linear", "latest.csv", 5)
    assert Path("latest.csv").is_symlink()
    assert Path("first.csv").read_text().startswith("A,X1")


def test_a_file_without_an_ending_is_replaced_only_by_its_own_kind():
    table = bl.simulate("linear", 200, seed=0)
    table.to_csv("text")
    with h5py.File("hdf5", "w") as other:
        other["Y"] = table["Y"]
    writers = {
        "fit": bl.load(STORED / "fit-1.nc").save,
        "page": bl.audit(table, outcome="Y", group="A", seed=0).report,
    }
    for name, write in writers.items():
        Path(name).touch()
        write(name)
        write(name)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    for name, write in writers.items():
        for file in before.keys() - {Path(name)}:
            with pytest.raises(bl.InputError, match="another kind of file"):
                write(file)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def run_limited(size, command, **options):
    """A real process, because a library's noise or crash may come as late as its exit."""
    with files_limited_to(size):
        run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
    return run.communicate(timeout=120)[1], run.returncode


def test_a_full_disk_keeps_hdf5_quiet_to_the_end():
    Path("f.nc").write_text("precious")
    code = f"""
import sys, biaslab
try:
    biaslab.load({str(STORED / "fit-1.nc")!r}).save("f.nc")
except biaslab.InputError as error:
    sys.exit(str(error))
"""
    outcome = run_limited(5000, [sys.executable, "-c", code])
    assert outcome == ("Cannot write f.nc: File too large.\n", 1)
    assert [file.read_text() for file in Path().iterdir()] == ["precious"]


@pytest.mark.smoke
@pytest.mark.parametrize(
    "command",
    [
        "simulate linear -o old.csv",
        "simulate linear -o old.parquet",
        "fit linear t.csv --seed 0 -o old.nc",
        f"{AUDIT} old.html",
        *(
            f"recover linear --n 50 --replicates 2 --seed 0 --plot old.{ending}"
            for ending in ("png", "svg", "pdf")
        ),
    ],
)
def test_a_full_disk_leaves_the_old_file(command, capfd):
    bl.simulate_to_file("linear", "t.csv", 200, seed=0)
    (old := Path(command.split()[-1])).write_text("precious")
    with files_limited_to(2000):
        result = invoke(*command.split())
    assert result.exit_code == 2
    assert result.stderr == f"Error: Cannot write {old}: File too large.\n"
    assert capfd.readouterr().err == ""
    assert (old.read_text(), set(os.listdir())) == ("precious", {"t.csv", old.name})


@pytest.mark.parametrize(("size", "ending"), [(200, "manifest.json"), (2000, ".parquet")])
def test_a_study_outlives_a_full_disk(size, ending, capfd):
    words = ["recover", "linear", "--n", 50, "--seed", 0, "--out", "study", "--replicates"]
    invoke(*words, 2)
    before = bl.load_study("study").replicates
    with files_limited_to(size):
        result = invoke(*words, 4)
    assert (result.exit_code, capfd.readouterr().err) == (2, "")
    assert result.stderr.endswith(f"{ending}: File too large.\n")
    assert not list(Path().rglob("*.tmp"))
    assert bl.load_study("study").replicates.equals(before)
    assert invoke(*words, 4).exit_code == 0


@linux
@pytest.mark.parametrize(
    "command", ["--help", "truth linear", "truth linear --json", "simulate linear --seed 0"]
)
def test_a_full_standard_output_gets_one_message(command):
    with open("/dev/full", "w") as full:
        run = subprocess.run([*COMMAND, *command.split()], stdout=full, stderr=subprocess.PIPE)
    assert run.stderr == b"Error: Cannot write the output: No space left on device.\n"
    assert run.returncode == 2


def test_the_end_of_unbuffered_output_is_not_lost_in_silence():
    with open("out", "w") as out:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        outcome = run_limited(100, [*COMMAND, "--help"], stdout=out, env=environment)
    assert outcome == ("Error: Cannot write the output: File too large.\n", 2)
