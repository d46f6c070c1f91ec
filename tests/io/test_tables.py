"""Files as people save them read as the clean table does."""

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

import biaslab as bl
from biaslab.io.tables.sources import open_table
from biaslab.io.tables.table import MissingTokens

pytestmark = pytest.mark.smoke

CLEAN = pd.DataFrame(
    {
        "town": ["Zürich", "Besançon", "Zürich", "Zürich", "Besançon", "Zürich"],
        "pay, gross": [1234.5, -0.25, 7.0, 1e6, np.nan, 3.125],
        "hired": [1, 0, 0, 1, 1, 0],
    }
)
TEXT, NAMES = CLEAN.to_csv(index=False), list(CLEAN)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
SAVED = {
    "clean": TEXT.encode(),
    "tabs": CLEAN.to_csv(index=False, sep="\t").encode(),
    "pipes": CLEAN.to_csv(index=False, sep="|").encode(),
    "german": GERMAN.encode("cp1252"),
    "german thousands": GERMAN.replace("1234,5", "1.234,5").encode(),
    "thousands": TEXT.replace("1234.5", '"1,234.5"').encode(),
    "marked": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "old mac": TEXT.replace("\n", "\r").encode(),
    "title": ("Who was hired, by town\nexported today,,\n\n" + TEXT).encode(),
    "empty rows": (TEXT.replace("0\n", "0\n\n,,\n  \n") + "\n\n").encode(),
    "header again": (TEXT.replace("0\n", "0\n" + TEXT.partition("\n")[0] + "\n", 1)).encode(),
    "padded": GERMAN.replace("town", " TOWN ").replace(";", " ; ").encode(),
    "rows end in a comma": TEXT.replace("0\n", "0,\n").replace("1\n", "1,\n").encode(),
    "header ends in a comma": TEXT.replace("\n", ",\n", 1).encode(),
    "decomposed accent": TEXT.replace("Zürich", "Zu\u0308rich", 1).encode(),
    "cased": TEXT.replace("Zürich", " ZÜRICH", 1).replace(",,", ",n/a,").encode(),
}


def assert_reads_clean(source, **options):
    town, pay, hired = open_table(source, NAMES, **options).read(NAMES).values()
    assert list(town.levels) == list(CLEAN.town)
    np.testing.assert_array_equal(pay.numbers(), CLEAN["pay, gross"])
    assert list(hired.levels) == list("100110")


@pytest.mark.parametrize("name", SAVED)
def test_text_files(name, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(SAVED[name])
    assert_reads_clean(path)


def test_frames_parquet_and_workbooks(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    frames = [
        CLEAN,
        CLEAN.astype(object),
        CLEAN.assign(town=CLEAN.town.str.encode("utf-8")),
        CLEAN.convert_dtypes(),
        CLEAN.astype("category"),
        polars.from_pandas(CLEAN),
        polars.from_pandas(CLEAN).cast({"town": polars.Categorical}),
        polars.from_pandas(CLEAN).cast({"town": polars.Enum(["Zürich", "Bern", "Besançon"])}),
        CLEAN.iloc[:, [0, 1, 1, 2]],
    ]
    for source in (
        tmp_path / "t.parquet",
        tmp_path / "t.xlsx",
        CLEAN.astype({"hired": float}),
        *frames,
    ):
        assert_reads_clean(source)


def test_two_likely_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN.head(2).to_excel(book, sheet_name="2025")
        CLEAN.to_excel(book, sheet_name="2026")
    with pytest.raises(bl.InputError, match="'2025', '2026'"):
        open_table(tmp_path / "t.xlsx", NAMES)
    assert_reads_clean(tmp_path / "t.xlsx", sheet="2026")


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=20),
    st.sampled_from([",.", ";,", "\t,", ";."]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, values, dialect):
    path, frame = (
        tmp_path_factory.mktemp("dialect") / "t.csv",
        pd.DataFrame({"x": [0.5, *values], "y": 1}),
    )
    frame.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    np.testing.assert_array_equal(open_table(path, ["x"]).read(["x"])["x"].numbers(), frame.x)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"x,y\n", "empty"),
        (b"x,y\n,\n", "empty"),
        (b"\x00\x01\x02\x81\xff" * 50, "not text"),
        (b"a,y\n1,2\n", "no column 'x'; it has 'a', 'y'"),
        (b"x,y\n1,2\n3,4,5\n", "Line 3.* 3 cells"),
        (b"title\nx,y\n1,1\n\n2,1\nten,1\n", "'x', row 6, holds 'ten'"),
        (b'x,y\n"1,234",1\n"5,678",1\n', "'1,234'.*decimals or thousands"),
        (b"x;y\n1.234;1\n5.678;1\n", "'1.234'.*decimals or thousands"),
        (b"x;y\n1,5;1\n2,5;1\n3.5;1\n", "'3.5'"),
        (b'x,y\n1,a\n2,"b\n3,c\n4,d\n', "Line 3 .* opens a quote"),
        (b'x,y\n1,"a\n2,b\n3,"c\n4,d', "Line 2 .* opens a quote"),
        (b'x,y\n1,a\n2, "b, c"\n', "Line 3.*Remove the space"),
        (b"x,y\n1,2,3\n4,5,6\n", "Line 2.* 3 cells"),
        (b"x,x\n1,2\n", "Several different columns"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(bl.InputError, match=message):
        open_table(path, ["x", "y"]).read(["x"])["x"].numbers()


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_damaged_files(suffix, tmp_path):
    (path := tmp_path / f"t.{suffix}").write_text("A,X1,Y\n")
    with pytest.raises(bl.InputError, match="Cannot read"):
        bl.fit("linear", path)


def read(tmp_path, text, name, **options):
    (path := tmp_path / "t.csv").write_text(text)
    return open_table(path, [name]).read([name], **options)[name]


def test_a_row_that_shares_some_cells_with_the_header_is_kept(tmp_path):
    column = read(tmp_path, "id,female\n1,female\n2,male\nid,female\n3,female\n", "female")
    assert list(column.levels) == ["female", "male", "female"]


def test_a_closed_quote_may_span_lines(tmp_path):
    column = read(tmp_path, 'x,note\n1,"one\nor, two"\n3,5\'10"\n4,"a" \n', "x")
    assert column.numbers().tolist() == [1, 3, 4]


@pytest.mark.parametrize("text", ["x;y\n-99,0;1\n1,5;1\n-99;1\n", "x\n-99.000\n1.5\n-99.0\n"])
def test_a_missing_value_code_matches_by_value(text, tmp_path):
    assert read(tmp_path, text, "x", missing=MissingTokens(["-99"])).missing.tolist() == [
        True,
        False,
        True,
    ]


def test_codes_that_look_like_equal_numbers_stay_apart(tmp_path):
    column = read(tmp_path, 'x\n1\n1.0\n01\n"1,000"\n1.1\n1.10\n2.500\n10\n', "x")
    assert list(column.levels.categories) == ["01", "1.0", "1,000", "1.1", "1.10", "2.500", "10"]
    assert column.spelled(1, 2.5, 7) == ["1.0", "2.500"]
