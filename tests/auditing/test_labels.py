"""Which rows count as yes, as no, and as missing."""

import numpy as np
import pandas as pd
import pytest

import biaslab as bl
from tests.auditing.tables import ASK, advised, applicants, assert_same_people, read, refusal
from tests.conftest import invoke, invoke_json

pytestmark = pytest.mark.smoke

TABLE = applicants()
TURN = TABLE.index % 3


def with_some(column, value, every=9):
    return TABLE.assign(
        **{column: TABLE[column].astype(object).mask(TABLE.index % every == 0, value)}
    )


@pytest.mark.parametrize("stray", ["Y", "yes.", ".", "None", "withdrawn", "7"])
@pytest.mark.parametrize("role", ["outcome", "prediction"])
def test_a_third_level_is_never_no_by_default(stray, role):
    table, prefix = (
        with_some("hired", stray).assign(y=TURN == 0),
        "prediction_" * (role != "outcome"),
    )
    ask = {"outcome": "y", "positive": None, role: "hired", f"{prefix}positive": "yes"}
    message = refusal(table, **ask)
    assert f"{stray!r} (10)" in message
    assert f"--{prefix.replace('_', '-')}negative" in message
    assert "neither" in refusal(table, **ask, **{f"{prefix}negative": "no"})
    label = getattr(read(table, **ask, **{f"{prefix}negative": ["no", stray]}), role)
    np.testing.assert_array_equal(label.values, table.hired == "yes")


def test_only_analysed_levels_count():
    table = TABLE.assign(action=np.array([1, 3, 4])[TURN])
    ask = {"outcome": "action", "positive": 3}
    assert read(table, **ask, where="action in [1, 3]").outcome.negative == ["1"]
    assert read(table.assign(sex=table.sex.mask(TURN == 2)), **ask).outcome.negative == ["1"]
    # A row that lacks only a covariate still counts in the rates.
    assert "'4' (30)" in refusal(
        table.assign(age=table.age.mask(TURN == 2)), **ask, covariates="age"
    )
    assert "both positive and negative" in refusal(table, **ask, negative="1,3,4")


@pytest.mark.parametrize("positive", ["2,0", "0,2", "2, 0", [2, 0]])
def test_a_list_of_levels_is_not_a_decimal(positive):
    people = read(TABLE.assign(rating=TURN), outcome="rating", positive=positive)
    np.testing.assert_array_equal(people.outcome.values, TURN != 1)


@pytest.mark.parametrize(
    "token", ["#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "Err:502", r"\N", "NULL", "<NA>"]
)
@pytest.mark.parametrize("column", ["hired", "sex", "age"])
def test_error_cells_and_null_tokens_are_missing(token, column):
    people = read(with_some(column, token), covariates="age")
    assert_same_people(people, read(TABLE[TABLE.index % 9 > 0], covariates="age"))
    assert people.loss.by_token == {column: {token: 10}}


@pytest.mark.parametrize("token", [".", "None"])
def test_a_token_that_may_be_an_answer_is_missing_only_among_measurements(token):
    assert read(with_some("age", token), covariates="age").loss.total == 10
    assert read(with_some("dept", token), covariates="dept").loss.total == 0
    children = TABLE.assign(kids=np.array([token, "1", "2"])[TURN])
    assert "C(kids)" in refusal(children, covariates="kids")


def test_a_hash_that_is_no_error_stays_a_level():
    assert "#1" in read(with_some("sex", "#1")).levels


@pytest.mark.parametrize("blank", [None, "", "NA"])
def test_blanks_mean_no_only_on_request(blank):
    ticked = TABLE.assign(hired=TABLE.hired.astype(object).mask(TABLE.hired == "no", blank))
    message = refusal(ticked)
    assert f"{(TABLE.hired == 'no').sum()} people" in message
    assert_same_people(read(ticked, negative=advised(message, "negative")), read(TABLE))
    flagged = TABLE.assign(flag=ticked.hired.sample(frac=1, random_state=0).to_numpy())
    assert "--prediction-negative" in refusal(flagged, prediction="flag", prediction_positive="yes")


def test_a_code_for_one_column_adds_to_the_usual_tokens():
    table = with_some("sex", "NA", 10).assign(
        q=np.array([1, 2, 9])[TURN], school=7 + TABLE.index % 5
    )
    expected = read(table[(table.q != 9) & (table.sex != "NA")], covariates="school + C(q)")
    for missing in ("q=9", "Q = 9.0", ["q=9"], {"q": 9}, "NA,q=9", "q=9,NA"):
        assert_same_people(read(table, covariates="school + C(q)", missing=missing), expected)
    assert "q=7" in refusal(table, missing="q=9,7")
    assert "no column 'r'" in refusal(table, missing="r=9")


@pytest.mark.parametrize("word", ["Exempt", "not sure, really", 'it\'s "odd"', "a=b"])
def test_the_advice_on_a_word_among_numbers_works(word, tmp_path):
    table = with_some("age", word).rename(columns={"age": "Age (years)"})
    table.assign(sex=table.sex.mask(table.index == 1, "-")).to_csv(tmp_path / "t.csv", index=False)
    words = ["audit", tmp_path / "t.csv", *(f"--{k}={v}" for k, v in ASK.items())]
    words += ["--covariates", "`Age (years)`", "--missing", "-"]
    message = invoke(*words).stderr
    assert "C(" not in message
    assert invoke_json(*words, "--missing", advised(message, "missing"))["n"] == 79


def test_outcomes_and_predictions_take_conditions():
    table = TABLE.assign(score=np.where(TURN == 0, np.nan, TABLE.index / 90))
    people = read(table, outcome="age >= 40", positive=None, prediction="score > 0.5")
    np.testing.assert_array_equal(people.outcome.values, table.age >= 40)
    np.testing.assert_array_equal(people.known.prediction, table.score.notna())
    np.testing.assert_array_equal(people.prediction.values, table.score > 0.5)
    assert (str(people.outcome), people.loss.total) == ("age >= 40", 0)
    assert "'score > 0.5' is missing for 30 of 90 people" in people.warnings[0]
    assert "needs no levels" in refusal(table, outcome="age >= 40")
    assert '"age > ' in refusal(table, outcome="age", positive=30)


def test_trials_are_the_people_that_they_count():
    counted = TABLE.assign(hired=TABLE.hired == "yes").groupby(["sex", "dept"]).hired
    table = counted.agg(hired="sum", applied="size").reset_index()
    ask = {"outcome": "hired", "group": "sex", "covariates": "dept", "seed": 0}
    found, expected = (
        bl.audit(table, **ask, trials="applied"),
        bl.audit(TABLE, **ask, positive="yes"),
    )
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), atol=1e-6)
    options = {"positive": None, "trials": "applied"}
    assert "row 1" in refusal(table.assign(applied=1, hired=2), **options)
    assert "leave out counts" in refusal(table, **options, counts="applied")


@pytest.mark.parametrize(
    "unknown", ["Not Available", "Unknown", "Prefer not to say", "Declined", "Don't know", "-"]
)
def test_a_non_answer_is_not_the_default_reference(unknown):
    table = with_some("sex", unknown, every=2)
    assert read(table).levels[0] == "M"
    assert not read(table, group=["sex", "age > 30"]).levels[0].startswith(unknown)
    assert read(table, reference=unknown).levels[0] == unknown


def test_a_group_without_positives_has_no_true_positive_rate():
    table = TABLE.assign(hired=TABLE.hired.mask(TABLE.sex == "F", "no"), flag=TURN == 0)
    women = bl.audit(table, **ASK, prediction="flag", seed=0).groups["F"]
    assert (women["tpr"], women["tpr_gap"]) == (None, None)
    assert women["fpr"]["lower"] < table.flag[table.sex == "F"].mean() < women["fpr"]["upper"]


def test_a_wholly_empty_column_is_named():
    message = refusal(with_some("age", None).assign(gender=np.nan), covariates="age + gender")
    assert message.endswith("column 'gender' is wholly empty.")
