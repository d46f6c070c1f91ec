"""Conditions compare values, and keep the rows that Polars keeps."""

import datetime as dt
import operator

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biaslab import InputError
from biaslab.auditing.data.evaluation import Evaluator
from biaslab.auditing.data.expressions import Expression
from biaslab.io.tables.sources import open_table
from tests.auditing.tables import applicants, read, refusal
from tests.conftest import invoke_json

pytestmark = pytest.mark.smoke

TESTS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
RANKS = ["low", "mid", "high"]
VALUES = {
    "x": [-2.5, 0.0, 0.1, 3.0, 10.0],
    "count": [0, 1, 2, 10],
    "big": [2**53, 2**53 + 1, 2**53 + 2, 2**62 + 1],
    "code": ["007", "07", "7", "010"],
    "town": ["Bern", "Zürich", "St. Gallen"],
    "flag": [True, False],
    "day": [dt.date(2019, 12, 31), dt.date(2020, 2, 9), dt.date(2020, 10, 25)],
    "moment": [
        dt.datetime(2020, 1, 1, 9, 30),
        dt.datetime(2020, 1, 1, 10),
        dt.datetime(2021, 3, 4),
    ],
    "clock": [dt.time(9, 5), dt.time(10), dt.time(23, 59, 30)],
}
UNORDERED = ("code", "town", "flag")
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        name: [[*pool, None][at] for at in RNG.integers(len(pool) + 1, size=60)]
        for name, pool in VALUES.items()
    }
)


def answers(source, text):
    table = open_table(source, [*VALUES, "a"])
    condition = Expression(text, table)
    found = Evaluator(condition, table.read(condition.columns), None).as_condition()
    return found.to_numpy(object, na_value=None).tolist()


def literal(value):
    return repr(str(value) if isinstance(value, dt.date | dt.time) else value)


@st.composite
def comparisons(draw):
    name = draw(st.sampled_from(list(VALUES)))
    value, other = (draw(st.sampled_from(VALUES[name])) for _ in range(2))
    column, test = pl.col(name), draw(st.sampled_from(list(TESTS)[4 * (name in UNORDERED) :]))
    compare = getattr(operator, TESTS[test])
    forms = [
        (f"{name} {test} {literal(value)}", compare(column, value)),
        (f"{literal(value)} {test} {name}", compare(pl.lit(value), column)),
        (f"{name} in [{literal(value)}, {literal(other)}]", column.is_in([value, other])),
        (f"{name} not in [{literal(value)}]", ~column.is_in([value])),
        (f"{name}.isna()", column.is_null()),
        (f"x * 2 - count {test} 1", compare(pl.col("x") * 2 - pl.col("count"), 1)),
        (f"x {test} count", compare(pl.col("x"), pl.col("count"))),
        (f"day {test} moment", compare(pl.col("day"), pl.col("moment"))),
        (f"x {test} x.median()", compare(pl.col("x"), pl.col("x").median())),
        ("big % 2 == 1", pl.col("big") % 2 == 1),
        ("code.str.startswith('0')", pl.col("code").str.starts_with("0")),
        ("day.dt.month == 2", pl.col("day").dt.month() == 2),
        ("0 < x <= 3", pl.col("x").is_between(0, 3, "right")),
        ("count.between(1, 2)", pl.col("count").is_between(1, 2)),
        ("flag", pl.col("flag")),
    ]
    return draw(st.sampled_from(forms[:5]) | st.sampled_from(forms))


def joined(parts):
    def both(word, join):
        return st.tuples(parts, parts).map(
            lambda p: (f"({p[0][0]}) {word} ({p[1][0]})", join(p[0][1], p[1][1]))
        )

    negated = parts.map(lambda part: (f"not ({part[0]})", ~part[1]))
    return negated | both("and", operator.and_) | both("|", operator.or_)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    FRAME.write_csv(folder / "t.csv")
    FRAME.write_parquet(folder / "t.parquet")
    return [FRAME, FRAME.to_pandas(use_pyarrow_extension_array=True), *folder.iterdir()]


@settings(max_examples=150)
@given(st.recursive(comparisons(), joined, max_leaves=4))
def test_conditions_decide_as_polars_does(sources, condition):
    text, expected = condition
    for source in sources:
        assert answers(source, text) == FRAME.select(expected).to_series().to_list()


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-01-25", "2020-02-09", "2020-10-01"],
        ["2020/1/25", "2020/2/9", "2020/10/1"],
        ["25/01/2020", "09/02/2020", "01/10/2020"],
        ["1/25/2020 9:30 PM", "2/9/2020 11:59 PM", "10/1/2020 12:00 AM"],
        ["25.01.2020", "9.2.2020", "1.10.2020"],
        ["25 Jan 2020", "February 9, 2020", "01OCT2020"],
        ["2020-01-25T10:00:00+01:00", "2020-02-09T23:30:00-08:00", "2020-10-01T00:00:00Z"],
        [20200125, 20200209, 20201001],
        pd.to_datetime(
            ["2020-01-25", "2020-02-09 23:30", "2020-10-01"], format="ISO8601"
        ).tz_localize("Asia/Tokyo"),
    ],
)
def test_dates_from_any_source_and_a_day_is_the_whole_day(cells):
    table = pd.DataFrame({"a": cells})
    assert answers(table, "a <= '2020-2-9'") == [True, True, False]
    assert answers(table, "a > '9 Feb 2020'") == [False, False, True]
    assert (
        answers(table, "a == '2020-02-09'")
        == answers(table, "a == '2020-02'")
        == [False, True, False]
    )


def test_zones_and_times_of_day():
    table = pd.DataFrame({"a": ["2020-01-01 09:30+02:00", "2020-01-01 09:30-02:00"]})
    assert answers(table, "a < '2020-01-01 09:00Z'") == [True, False]
    assert answers(table, "a.dt.time < '10:00'") == [True, True]
    assert answers(pd.DataFrame({"a": ["9:05", "10:00", "1:00 PM"]}), "a < '10:00'") == [
        True,
        False,
        False,
    ]


def test_declared_ranks_order_levels_even_where_one_is_absent():
    table = pd.DataFrame({"a": pd.Categorical(["high", "low", None], RANKS, ordered=True)})
    assert answers(table, "a >= 'mid'") == [True, False, None]


@pytest.mark.parametrize(
    ("cells", "text", "message"),
    [
        (["<25", "25-34", "65-74"], "a >= '65'", "no order.*'25-34', '65-74', '<25'"),
        (["<25", "25-34", "65-74"], "a >= 65", "no order"),
        (["low", "mid", "high"], "a > 'low'", "no order"),
        (["low", "mid", "high"], "a.str.upper() > 'LOW'", "no order"),
        (["low", "mid", "high"], "a.between('a', 'm')", "no order"),
        (["1", "2", "3", "5+"], "a > '2'", "no order"),
        (["1", "2", "3", "5+"], "a > 2", "row 4, holds '5\\+'"),
        (["01/02/2020", "03/04/2020"], "a > '2020-02-15'", "row 1.*reads one way"),
        (["25/02/20", "03/04/20"], "a > '2020-02-15'", "row 1.*reads one way"),
        (["2020-01-01", "2020-01-02", "soon"], "a > '2020-01-01'", "row 3, holds 'soon'"),
        (["2020-01-01", "2020-01-02"], "a > '03/04/2020'", "reads one way"),
        (["2020-01-01", "2020-01-02"], "a > 2020", "in quotes"),
        (["2020-01-01 10:00"], "a > '2020-01-01 09:00Z'", "no time zone"),
        (["2020-01-01 10:00"], "a > '09:00'", "a.dt.time"),
        (["007", "010"], "a == '7'", "'7' does not occur"),
        (["007", "010"], "a == 007", "in quotes"),
        (["M", "F"], "a == M", "A level goes in quotes"),
        (["M", "F"], "'M' in a", "str.contains"),
        ([1, 2], "nonsense(a) > 1", "no function 'nonsense'"),
        ([1, 2], "a.__class__", "Cannot compute"),
    ],
)
def test_what_cannot_be_compared_is_refused(cells, text, message):
    with pytest.raises(InputError, match=message):
        answers(pd.DataFrame({"a": cells}), text)


def test_a_word_among_numbers_matters_only_where_it_decides():
    table = pd.DataFrame({"a": ["70", "90", "95", "Exempt"]})
    assert answers(table, "a != 'Exempt' and a > 80") == [False, True, True, False]


@pytest.mark.parametrize(
    "where", ["tenure != 0", "tenure > 0", "not tenure == 0", "tenure not in [0]"]
)
def test_undecided_rows_are_left_out_and_reported(where):
    table = applicants().assign(tenure=np.tile([np.nan, 0, 5], 30))
    people = read(table, where=where)
    assert (people.counts.sum(), people.loss.total, people.loss.undecided) == (30, 30, 30)
    assert people.loss.by_group == table.sex[table.tenure.isna()].value_counts().to_dict()
    assert people.loss.by_token == {"tenure": {"(empty)": 30}}
    assert read(table, where=f"{where} or age > 0").loss.total == 0
    assert "filtered out" in refusal(table, where=f"({where}) and age < 0")


def test_durations_and_conversions_respect_zones():
    table = pd.DataFrame({"a": ["2021-06-01T08:00:00-04:00"], "b": "2021-06-01T14:00:00Z"})
    for text in (
        "b - a == pd.Timedelta('2h')",
        "b < a + pd.Timedelta('3h')",
        "a.dt.hour == 8",
        "a.dt.tz_convert('Europe/Berlin').dt.hour == 14",
    ):
        assert answers(table, text) == [True]


def test_statistics_within_groups_and_lenient_numbers():
    table = pd.DataFrame({"a": [1, 2, 10, 20], "town": list("xxyy"), "code": ["1", "5", "9", "no"]})
    assert answers(table, "a > a.groupby(town).transform('mean')") == [False, True, False, True]
    assert answers(table, "pd.to_numeric(code, errors='coerce') > 2") == [False, True, True, None]


def test_repeated_conditions_all_hold(tmp_path):
    (table := applicants()).to_csv(tmp_path / "t.csv", index=False)
    words = ["audit", tmp_path / "t.csv", "--outcome=hired", "--positive=yes", "--group=sex"]
    found = invoke_json(*words, "--where=age < 30 or age > 50", "--where=dept != 'legal'")
    assert found["n"] == len(table.query("(age < 30 or age > 50) and dept != 'legal'"))
