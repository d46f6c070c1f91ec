"""Totals, header rows and footnotes are never counted, and people always are."""

import numpy as np
import pandas as pd
import pytest

from tests.auditing.tables import advised, applicants, assert_same_people, read, refusal

pytestmark = pytest.mark.smoke

TABLE = applicants()
COUNTS = TABLE.value_counts(["dept", "sex", "hired"]).rename("n").sort_index().reset_index()


def with_margin(table, name, *columns):
    rest = [column for column in ("dept", "sex", "hired") if column not in columns]
    sums = (
        table.groupby(rest, as_index=False).n.sum()
        if rest
        else pd.DataFrame({"n": [table.n.sum()]})
    )
    return pd.concat([table, sums.assign(**dict.fromkeys(columns, name))], ignore_index=True)


@pytest.mark.parametrize(
    "table",
    [
        with_margin(COUNTS, "Total", "dept"),
        with_margin(COUNTS, "All departments", "dept"),
        with_margin(COUNTS, "All", "sex"),
        with_margin(COUNTS, None, "dept"),
        with_margin(COUNTS, "TOTAL:", "hired"),
        with_margin(COUNTS, "Grand Total", "dept", "sex", "hired"),
        with_margin(with_margin(COUNTS, "Subtotal", "sex"), "All", "dept"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"covariates": "dept"}, {"where": "dept != 'legal'"}])
def test_totals_among_counts(table, options):
    people = read(table, counts="n", **options)
    assert_same_people(people, read(COUNTS, counts="n", **options))
    assert "as totals" in people.warnings[0]
    assert people.loss.total == 0


def test_totals_alone_may_be_chosen():
    people = read(with_margin(COUNTS, "Total", "dept"), counts="n", where="dept == 'Total'")
    assert (people.counts.sum(), people.warnings) == (90, [])


@pytest.mark.parametrize(
    "table",
    [with_margin(COUNTS, "Acme Ltd", "dept"), with_margin(COUNTS, "Total", "dept").iloc[2:]],
)
def test_doubtful_totals_are_refused_with_a_remedy(table):
    where = advised(refusal(table, counts="n"), "where")
    real = table[table.dept.isin(TABLE.dept)]
    assert_same_people(read(table, counts="n", where=where), read(real, counts="n"))


def test_totals_among_trials():
    wide = COUNTS.pivot(index=["dept", "sex"], columns="hired", values="n").reset_index()
    wide = pd.concat(
        [wide, wide.groupby("sex", as_index=False)[["yes", "no"]].sum().assign(dept="Total")]
    )
    people = read(wide.assign(all=wide.yes + wide.no), outcome="yes", positive=None, trials="all")
    assert people.counts.sum() == 90


def test_levels_that_only_sound_like_totals_are_people():
    for name in ("Total Rewards", "All", "Overall"):
        people = read(COUNTS.replace("legal", name), counts="n", covariates="dept")
        assert (people.counts.sum(), people.warnings) == (90, [])
    people = read(TABLE.replace("legal", "Total"), covariates="dept")
    assert (people.counts.sum(), people.warnings) == (90, [])


def test_random_tables_lose_nobody():
    for seed in range(60):
        table = applicants(12 + seed, seed)
        counts = table.value_counts(["dept", "sex", "hired"]).reset_index()
        for people in (read(table.astype(str)), read(counts, counts="count")):
            assert (people.counts.sum(), people.warnings) == (len(table), [])


TEXT = TABLE.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        f'{HEADER}\nYour sex?,Your age?,Hired?,Where?\n"{{""Id"":1}}",Q2,Q3,Q4\n{BODY}',
        f"{HEADER}\n(M/F),years,(yes/no),\n{BODY}",
        f"{TEXT}\nSource: made up\n",
        f"{TEXT}Source: made up,,,\n,,,\n",
        f"{TEXT}\nNote: ages, where known, are exact, mostly\n* One applied twice\n",
        f"{TEXT}These figures were never checked\n",
        f"{TEXT}(90 rows)\n",
        f"{TEXT}Total,3800,1,\n",
        TEXT.replace("\n", "\nSubtotal,1900,22,\n", 2).replace("\nSubtotal,1900,22,", "", 1),
    ],
)
@pytest.mark.parametrize("options", [{}, {"outcome": "hired == 'yes'", "positive": None}])
def test_rows_that_are_not_people(text, options, tmp_path):
    (path := tmp_path / "t.csv").write_text(text)
    people = read(path, covariates="age", **options)
    assert_same_people(people, read(TABLE, covariates="age", **options))
    assert people.loss.total == 0
    assert "Left out" in people.warnings[0]


def test_a_last_row_with_only_its_first_cell_is_somebody(tmp_path):
    (path := tmp_path / "t.csv").write_text(f"{TEXT}\nF,,,\n")
    assert read(path).loss.by_group == {"F": 1}
    path.write_text(f"{TEXT}F,3")
    assert "Line 92" in refusal(path)


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    ("column", "first", "second"), [("dept", 5, 40), ("dept", 5, 6), ("sex", 0, 89)]
)
def test_rows_never_vanish_between_stray_quotes(separator, column, first, second, tmp_path):
    table = TABLE.assign(**{column: TABLE[column].mask(TABLE.index.isin([first, second]), "@")})
    (path := tmp_path / "t.txt").write_text(
        table.to_csv(index=False, sep=separator).replace("@", '"')
    )
    assert f"Line {first + 2} " in refusal(path)


def test_text_may_span_lines(tmp_path):
    notes = np.array(["ok", "Dear Sir,\nwell, no, not now, sorry\nyours", 'said "no"\nNote: twice'])
    TABLE.assign(dept=notes[TABLE.index % 3]).to_csv(tmp_path / "t.csv", index=False)
    assert_same_people(read(tmp_path / "t.csv"), read(TABLE))


@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "Sum of {}"])
@pytest.mark.parametrize("options", [{}, {"group": "dept"}])
def test_subtotals_marked_in_an_unused_column_reach_no_statistic(label, options):
    staff = TABLE.assign(name="person " + TABLE.index.astype(str)).sort_values("dept")
    blocks = [
        part
        for dept, block in staff.groupby("dept")
        for part in (
            block,
            pd.DataFrame({"name": [label.format(dept)], "dept": dept, "age": block.age.sum()}),
        )
    ]
    ask = {"outcome": "age > age.mean()", "positive": None, **options}
    people = read(pd.concat(blocks), **ask)
    assert_same_people(people, read(staff, **ask))
    assert people.loss.total == 0


def test_an_unusual_first_person_is_no_header():
    table = TABLE.astype(str)
    table.loc[0, ["sex", "hired"]] = "Non-binary", "withdrawn"
    assert read(table, outcome="hired == 'yes'", positive=None).counts.sum() == 90


def test_header_rows_do_not_spoil_a_date_filter():
    table = TABLE.assign(day=np.where(TABLE.index < 30, "2020-01-05", "2020-03-05")).astype(str)
    asked = pd.DataFrame(
        [["Sex?", "Age?", "Hired?", "Where?", "Start Date"]], columns=table.columns
    )
    assert read(pd.concat([asked, table]), where="day > '2020-02-01'").counts.sum() == 60


def census(seed=0):
    rng = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product([list("abcdef"), ["F", "M"]], names=["area", "sex"])
    table = cells.to_frame(index=False).assign(n=rng.integers(200, 900, 12))
    return table.assign(k=rng.binomial(table.n, rng.uniform(0.1, 0.5, 12)))


def margin(table, column, name):
    rest = [other for other in ("area", "sex") if other != column]
    return table.groupby(rest, as_index=False)[["k", "n"]].sum().assign(**{column: name})


CENSUS, TRIALS = census(), {"outcome": "k", "positive": None, "trials": "n"}
REGIONS = [margin(CENSUS[CENSUS.area.isin(list(some))], "area", some) for some in ("abc", "def")]


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ([CENSUS, margin(CENSUS, "sex", "T")], "T"),
        ([CENSUS, margin(CENSUS, "area", "US").eval("n = n + 1")], "US"),
        (
            [part.eval("k = (k + 2) // 5 * 5") for part in (CENSUS, margin(CENSUS, "area", "US"))],
            "US",
        ),
        ([CENSUS, *REGIONS, margin(CENSUS, "area", "US")], "US"),
    ],
)
def test_unnamed_margins_are_refused_though_rounded_or_nested(parts, named):
    table = pd.concat(parts)
    assert f"is {named!r} are the sum" in refusal(table, **TRIALS)


def test_blank_margins_of_a_cube_are_left_out():
    whole = pd.DataFrame({"k": [CENSUS.k.sum()], "n": CENSUS.n.sum()})
    cube = pd.concat([CENSUS, margin(CENSUS, "area", None), margin(CENSUS, "sex", None), whole])
    assert_same_people(read(cube, **TRIALS), read(CENSUS, **TRIALS))


def test_counts_of_different_people_are_never_taken_for_margins():
    for seed in range(100):
        table = census(seed).query("area < 'd'")
        table.loc[table.area == "a", ["k", "n"]] *= 2  # about half of everybody
        assert read(table, **TRIALS).counts.sum() == table.n.sum()


def test_totals_do_not_spoil_a_numeric_filter():
    table = pd.concat([CENSUS, margin(CENSUS, "area", "Total")]).replace(
        dict(zip("abcdef", "123456", strict=True))
    )
    assert read(table, **TRIALS, where="area > 3").counts.sum() == CENSUS.n[6:].sum()


def test_a_suppressed_count_is_not_called_one_person():
    people = read(
        COUNTS.assign(n=COUNTS.n.astype(str).mask(COUNTS.index == 2, "<5")),
        counts="n",
        missing="n=<5",
    )
    assert people.loss.total == 0
    assert "row 3, for want of a count" in people.warnings[0]
