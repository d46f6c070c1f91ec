"""Stored fits and studies that are no longer what was written."""

import gc
import json
import re
import shutil

import arviz
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from pyarrow import parquet

import biaslab as bl
from tests.conftest import STORED

pytestmark = pytest.mark.smoke

FIRST, SECOND = "00000-00000000-00000002.parquet", "00000-00000002-00000004.parquet"
OLD = "00000-00000000-00000004.parquet"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def flips(file, count, *words):
    """Flip a bit at a time: at `count` seeded places, and throughout each of the words."""
    whole = file.read_bytes()
    bits = np.random.default_rng(0).choice(8 * len(whole), count, replace=False).tolist()
    for word in words:
        start = whole.rindex(word)
        bits += range(8 * start, 8 * (start + len(word)))
    for bit in bits:
        changed = bytearray(whole)
        changed[bit // 8] ^= 1 << bit % 8
        file.write_bytes(changed)
        yield


def refused(file, cause=""):
    return pytest.raises(bl.InputError, match=f"{re.escape(str(file))}.*{cause}")


def assert_study_refused(folder, file, cause):
    """By loading and by resuming, which must leave the folder as it is."""

    def contents():
        return [f.read_bytes() for f in sorted(folder.rglob("[!.]*")) if f.is_file()]

    before = contents()
    with refused(file, cause):
        bl.load_study(folder)
    with refused(file, cause):
        bl.recover("linear", 50, replicates=6, seed=0, out=folder)
    assert contents() == before


def test_the_formats_with_checksums_still_open():
    fit = bl.load(STORED / "fit-3.nc")
    assert (fit.process, fit.n, fit.fixed) == ("noisy", 50, {"q1": 0.25})
    assert list(fit.summary().index) == ["mu_gap", "gamma", "q0"]
    for kind in ("recover", "sbc"):
        assert set(bl.load_study(STORED / f"{kind}-2").summary()["replicates"]) == {4}


def test_other_programs_open_sealed_files(stored):
    (fit := bl.load(stored / "fit-1.nc")).save(stored / "new.nc")
    for reader in (xarray.open_datatree, arviz.from_netcdf):
        posterior = reader(stored / "new.nc")["posterior"]
        np.testing.assert_array_equal(posterior["gamma"], fit.draws["gamma"])
    bl.sbc("linear", 50, replicates=6, out=stored / "sbc-1")
    assert set(pd.read_parquet(stored / "sbc-1/replicates")["replicate"]) == set(range(6))


def test_a_flipped_bit_in_a_fit_is_refused(stored):
    bl.load(stored / "fit-1.nc").save(file := stored / "new.nc")
    for _ in flips(file, 500, b"\x89HDF", b"biaslab_format", b"sha256:"):
        with refused(file, "damaged.*checksum"):
            bl.load(file)


@pytest.mark.parametrize("lost", [1, 64, 79, 80, 5000])
def test_a_truncated_fit_is_refused(stored, lost):
    (file := stored / "fit-3.nc").write_bytes(file.read_bytes()[:-lost])
    with refused(file, "damaged"):
        bl.load(file)


@pytest.mark.parametrize("name", ["fit-1.nc", "fit-2.nc"])
def test_an_old_fit_needs_every_key(stored, name):
    with h5py.File(file := stored / name) as opened:
        record = json.loads(opened.attrs["biaslab_fit"])

    def without(mapping, key):
        return {k: v for k, v in mapping.items() if k != key}

    cases = {key: without(record, key) for key in record}
    cases |= {key: record | {"sample": without(record["sample"], key)} for key in record["sample"]}
    for key, rest in cases.items():
        with h5py.File(file, "r+") as opened:
            opened.attrs["biaslab_fit"] = json.dumps(rest)
        with refused(file, f"lacks the key '{key}'"):
            bl.load(file)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_old_fit_with_a_damaged_header_gets_one_error(stored):
    whole = (file := stored / "fit-2.nc").read_bytes()
    file.write_bytes(whole.replace(b"biaslab_format", b"biaslab_formau"))
    with refused(file, "cannot be read as netCDF"):
        bl.load(file)
    gc.collect()


def test_an_old_fit_needs_every_array(stored):
    with h5py.File(file := stored / "fit-1.nc", "r+") as opened:
        del opened["posterior/gamma"]
    with refused(file, "lacks the posterior variable 'gamma'"):
        bl.load(file)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("manifest.json", [b'"checksum"', b'"format_version":']),
        (f"replicates/{FIRST}", [b"biaslab-sha256:", b"biaslab_study"]),
    ],
)
def test_a_flipped_bit_in_a_study_is_refused(stored, name, words):
    folder = stored / "recover-2"
    for _ in flips(folder / name, 500, *words):
        with refused(folder / name, "damaged"):
            bl.load_study(folder)


@pytest.mark.parametrize("version", [0, 1, 3])
def test_another_version_number_does_not_skip_the_checksum(stored, version):
    file = stored / "recover-2/manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": version}))
    assert_study_refused(file.parent, file, "does not match its checksum")


def test_a_manifest_may_be_laid_out_anew(stored):
    (file := stored / "sbc-2/manifest.json").write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert bl.load_study(file.parent).ranks.equals(bl.load_study(STORED / "sbc-2").ranks)


@pytest.mark.parametrize("kind", ["recover", "sbc"])
def test_an_old_manifest_needs_every_key(stored, kind):
    whole = (file := stored / f"{kind}-1/manifest.json").read_text()
    for key in [*json.loads(whole), *json.loads(whole)["settings"]]:
        file.write_text(whole.replace(f'"{key}":', '"other":'))
        assert_study_refused(file.parent, file, f"lacks the key '{key}'")


@pytest.mark.parametrize(
    ("study", "source", "name", "cause"),
    [
        ("recover-2", FIRST, SECOND, "rows are not the replicates"),
        ("recover-2", FIRST, "00000-00000000-00000003.parquet", "rows are not the replicates"),
        ("recover-2", FIRST, "00001-00000000-00000002.parquet", "outside the study"),
        ("recover-2", FIRST, "00000-00000004-00000006.parquet", "outside the study"),
        ("recover-2", FIRST, "0-0-2.parquet", "a batch's name"),
        ("recover-2", FIRST, f"copy of {FIRST}", "a batch's name"),
        ("recover-2", f"../../sbc-2/replicates/{FIRST}", FIRST, "another study"),
        ("recover-2", f"../../recover-1/replicates/{OLD}", OLD, "checksum is missing"),
        ("recover-1", OLD, FIRST, "rows are not the replicates"),
        ("recover-1", f"../../sbc-1/replicates/{OLD}", OLD, "lacks the column"),
    ],
)
def test_a_misplaced_batch_is_refused(stored, study, source, name, cause):
    parts = stored / study / "replicates"
    shutil.copy(parts / source, parts / name)
    assert_study_refused(parts.parent, parts / name, cause)


def test_a_batch_from_another_seed_is_refused(stored):
    bl.recover("linear", 50, replicates=2, seed=1, out=stored / "other")
    file = shutil.copy(stored / "other/replicates" / FIRST, stored / "recover-2/replicates")
    assert_study_refused(stored / "recover-2", file, "another study")


def test_overlapping_batches_are_refused(stored):
    bl.recover("linear", 50, replicates=4, seed=0, batch_size=4, out=stored / "new")
    shutil.copy(stored / "recover-2/replicates" / SECOND, stored / "new/replicates")
    old = stored / "recover-1/replicates"
    rows = parquet.read_table(old / OLD, filters=[("replicate", ">=", 2)])
    parquet.write_table(rows, old / SECOND)
    for folder in (stored / "new", old.parent):
        assert_study_refused(folder, folder / "replicates" / SECOND, f"overlaps {OLD}")


def test_extending_an_old_study_guards_its_old_batches(stored):
    folder = stored / "recover-1"
    for replicates in (6, 8):
        extended = bl.recover("linear", 50, replicates=replicates, out=folder)
        pd.testing.assert_frame_equal(bl.load_study(folder).replicates, extended.replicates)
    for _ in flips(file := folder / "replicates" / OLD, 50):
        with refused(file, "does not match its checksum"):
            bl.load_study(folder)
    file.unlink()
    remade = bl.recover("linear", 50, replicates=8, out=folder)
    fresh = bl.recover("linear", 50, replicates=8, seed=remade.seed)
    pd.testing.assert_frame_equal(bl.load_study(folder).replicates, fresh.replicates, rtol=1e-5)
