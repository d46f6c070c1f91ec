"""A table audits the same in every format and dialect."""

import csv
import decimal
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import biaslab as bl
from biaslab.io.tables.sources import open_table
from tests.auditing.tables import ASK, advised, applicants, assert_same_people, read, refusal

pytestmark = pytest.mark.smoke

TABLE = applicants()


def text(**options):
    return lambda table, path: table.to_csv(path, index=False, **options)


def like_r(separator):
    def write(table, path):
        options = {"sep": separator, "quoting": csv.QUOTE_NONNUMERIC, "index_label": False}
        written = table.set_axis((table.index + 1).astype(str)).to_csv(**options)
        path.write_text(written.replace('""', "NA"), encoding="utf-8")

    return write


def labelled(write):
    def with_labels(table, path):
        coded, labels = table.copy(), {}
        for name in ("sex", "hired", "dept"):
            codes, levels = pd.factorize(table[name])
            coded[name], labels[name] = codes + 1, dict(enumerate(levels, 1))
        write(coded, path, variable_value_labels=labels)

    return with_labels


def zstd(table, path):
    with pa.output_stream(path, compression="zstd") as stream:
        stream.write(table.to_csv(index=False).encode())


def stata_in_a_zip(table, path):
    table.to_stata(path, write_index=False, version=118)


def merged(table, path):
    table.to_excel(path, index=False, startrow=1)
    book = openpyxl.load_workbook(path)
    book.active["A1"] = "Who was hired"
    book.active.merge_cells("A1:C1")
    for _, run in table.groupby((table.sex != table.sex.shift()).cumsum()):
        book.active.merge_cells(f"A{run.index[0] + 3}:A{run.index[-1] + 3}")
    book.save(path)


WRITERS = {
    "plain.csv": text(),
    "german.csv": text(sep=";", decimal=",", encoding="cp1252"),
    "excel.txt": text(sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "quoted.csv": text(quoting=csv.QUOTE_ALL, encoding="utf-8-sig"),
    "postgres.psv": text(sep="|", na_rep=r"\N"),
    **{f"t.csv.{ending}": text() for ending in ("gz", "bz2", "xz", "zip")},
    "t.csv.zst": zstd,
    "r.txt": like_r(" "),
    "r.tsv": like_r("\t"),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "merged.xlsx": merged,
    "t.parquet": pd.DataFrame.to_parquet,
    "partitioned": lambda table, path: table.to_parquet(path, partition_cols=["county"]),
    "t.feather": pd.DataFrame.to_feather,
    "polars.arrow": lambda table, path: polars.from_pandas(table).write_ipc(path),
    "t.dta": labelled(pyreadstat.write_dta),
    "t.dta.zip": stata_in_a_zip,
    "t.sav": labelled(pyreadstat.write_sav),
    "T.XPT": pyreadstat.write_xport,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), n=st.integers(60, 260))
def test_every_format_audits_as_the_frame_does(name, tmp_path_factory, seed, n):
    rng = np.random.default_rng(seed)
    table = applicants(n, seed).replace({"legal": "Zürich, North", "works": "the works"})
    table["pay"] = np.where(rng.random(n) < 0.1, np.nan, rng.normal(0, 2000, n).round(2))
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=n), "D")
    table["county"] = np.sort(rng.choice(["06001", "06013", "36061"], n))
    path = tmp_path_factory.mktemp("formats") / name
    WRITERS[name](table, path)
    ask = {"covariates": "age + pay + dept", "where": "day > '2020-2-1' and county != '06013'"}
    found, expected = read(path, **ask), read(table, **ask)
    assert_same_people(found, expected)
    assert (found.loss.by_group, found.warnings) == (expected.loss.by_group, [])


def test_the_same_people_give_the_same_result(tmp_path):
    WRITERS["t.sav"](TABLE, tmp_path / "t.sav")
    results = [bl.audit(t, **ASK, covariates="age", seed=0) for t in (TABLE, tmp_path / "t.sav")]
    assert results[0].to_dict() == results[1].to_dict()


def test_labelled_values_go_by_their_codes_too(tmp_path):
    labels = {"sex": {1: "M", 2: "F"}, "hired": {1: "no", 2: "yes"}, "age": {99: "Refused"}}
    coded = TABLE.assign(sex=1 + (TABLE.sex == "F"), hired=1 + (TABLE.hired == "yes"))
    coded.loc[:4, "age"] = 99
    pyreadstat.write_sav(coded, path := tmp_path / "t.sav", variable_value_labels=labels)
    assert_same_people(read(path, positive=2, reference=2), read(TABLE, reference="F"))
    message = refusal(path, group="age >= 60")
    assert "labelled 'Refused'" in message
    assert read(path, group="age >= 60", missing=advised(message, "missing")).loss.total == 5
    assert "which level" in refusal(path, positive=None)
    for missing in (advised(refusal(path, covariates="age"), "missing"), "Refused"):
        people = read(path, covariates="age", missing=missing)
        assert_same_people(people, read(TABLE[5:], covariates="age"))


@pytest.mark.parametrize(
    "cells",
    [
        ["$1,200.00", "-$5.50", "$900"],
        ["$1,200", "($5.50)", "900"],
        ["1.200,00 €", "-5,50 €", "900,00\u00a0€"],
        ["£ 1200", "£-5.5", "£900.00"],
    ],
)
def test_amounts_with_one_currency_sign(cells):
    assert open_table({"x": cells}, []).read(["x"])["x"].numbers().tolist() == [1200, -5.5, 900]


def test_an_accountants_dash_is_zero():
    assert open_table({"x": ["$ 5", " $ -   "]}, []).read(["x"])["x"].numbers().tolist() == [5, 0]


def test_amounts_in_two_currencies_are_refused():
    with pytest.raises(bl.InputError, match="row 3, holds '€7'"):
        open_table({"x": ["$5", "$6", "€7"]}, []).read(["x"])["x"].numbers()


def test_unused_columns_of_odd_types_are_no_obstacle(tmp_path):
    counted = TABLE.assign(
        n=1, checked=TABLE.hired[:40], lists=[[1]] * 90, raw=b"\xff", span=pd.Timedelta(1)
    )
    counted["month"] = pd.period_range("2020-01", periods=90, freq="M")
    counted.to_parquet(tmp_path / "t.parquet")
    frame = polars.from_pandas(counted.drop(columns="month")).with_columns(
        polars.Series("thing", [object()] * 90, polars.Object),
        polars.lit(2**100, polars.Int128).alias("huge"),
        polars.lit(None).alias("nothing"),
    )
    odder = counted.assign(z=1j, thing=object(), sparse=pd.arrays.SparseArray([0] * 90))
    odder["half"], odder["exact"] = np.float16(0.5), decimal.Decimal("1.5")
    odder["mixed"], odder["bands"] = [b"\xff", 1] * 45, pd.interval_range(0, 90)
    counted.assign(pay="1,234").to_csv(tmp_path / "t.csv")
    arrow = pa.table(counted.drop(columns="month")).append_column("half", pa.array(odder["half"]))
    arrow = arrow.append_column("gap", pa.array([pa.MonthDayNano([1, 2, 3])] * 90))
    for source in (frame, odder, arrow, tmp_path / "t.parquet", tmp_path / "t.csv"):
        for options in ({}, {"counts": "n"}, {"verified": "checked"}):
            assert_same_people(read(source, **options), read(TABLE))


@given(
    st.text(st.characters(categories=["L", "S", "N", "M"]), min_size=1, max_size=4),
    st.integers(0, 3),
)
@settings(max_examples=200)
def test_valid_utf8_is_never_misread(tmp_path_factory, word, zeros):
    path = tmp_path_factory.mktemp("utf8") / "t.csv"
    path.write_text("x,y\n" + "plain,1\n" * 10**zeros + f"a{word},2\n", encoding="utf-8")
    assert open_table(path, ["x"]).read(["x"])["x"].cells[-1].as_py() == f"a{word}"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", TABLE.to_csv(index=False, header=False).encode(), "seems to have no header"),
        ("t.test", b"|junk\n" + TABLE.to_csv(index=False, header=False).encode(), "no header"),
        ("t.csv", TABLE.add_suffix("_1").to_csv(index=False).encode(), "no column 'hired'"),
        ("t.csv", TABLE.to_csv().replace("\n3,", "\n3\0,").encode(), "NUL byte in line 5"),
        ("t.csv", gzip.compress(TABLE.to_csv().encode()), "usual ending"),
        ("t.csv.gz", gzip.compress(TABLE.to_csv().encode())[:-20], "Cannot read"),
        *(
            (f"t.{end}", b"sex,hired\n" * 99, "Cannot read")
            for end in ("gz", "xz", "zip", "zst", "dta", "sav", "xpt", "feather")
        ),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_unreadable_files_are_named_for_what_they_are(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert message in refusal(tmp_path / name)


def test_archives_and_folders_that_hold_no_one_table(tmp_path):
    assert "without Parquet files" in refusal(tmp_path)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, TABLE.to_csv())
    assert "holds 'a.csv', 'b.csv'. Unpack it" in refusal(tmp_path / "t.zip")
