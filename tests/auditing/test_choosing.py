"""Choosing the rows to verify."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import biaslab as bl
from biaslab.auditing.chances.allocation import _adding_up, systematic_sample
from tests.conftest import invoke, invoke_json

BLACK = "Non-Hispanic Black"
ASK = {"outcome": "diagnosed", "group": "race", "covariates": "age + bmi + sex"}
GOLD = 0.217


@pytest.fixture(scope="module")
def people():
    return bl.diabetes().query("race in [@BLACK, 'Non-Hispanic White']")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 30))
def test_exactly_the_budget_is_chosen(seed, budget):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.lognormal(0, 2, 30), [0, 0])
    chances = _adding_up(sizes, budget)
    assert (chances.sum(), chances.max() <= 1) == (pytest.approx(budget), True)
    chosen = systematic_sample(chances, rng.permutation(32), budget, rng)
    assert len(set(chosen)) == budget
    assert chosen.max() < 30


def test_rows_are_chosen_at_their_chances_whatever_their_order():
    rng = np.random.default_rng(0)
    chances = _adding_up(rng.lognormal(size=20), 6)
    picks = [systematic_sample(chances, np.arange(20), 6, rng) for _ in range(4000)]
    errors = np.sqrt(chances * (1 - chances) / 4000)
    assert (abs(np.bincount(np.concatenate(picks)) / 4000 - chances) <= 4 * errors + 1e-9).all()


def test_the_index_names_new_and_complete_rows(people, capsys):
    table = people.assign(test=people.diabetes_total.sample(100, random_state=0))
    table.index = table.index.map("p{}".format)
    rows = bl.choose_rows(table, **ASK, verified="test", budget=300, seed=0)
    assert isinstance(rows, pd.Index)
    assert rows.nunique() == 300
    assert table.loc[rows].test.isna().all()
    assert table.loc[rows].bmi.notna().all()
    assert "width of about" in capsys.readouterr().err
    assert rows.equals(bl.choose_rows(table, **ASK, verified="test", budget=300, seed=0))


def test_a_score_spreads_the_rows_and_changes_no_chance(people):
    table = people.assign(test=np.nan)  # as a column is before any label is entered
    ask = ASK | {"covariates": None, "verified": "test", "budget": 200}

    def plans(score):
        return [bl.plan_verification(table, **ask, score=score, seed=seed) for seed in range(12)]

    spread, plain = plans("waist_cm"), plans(None)
    assert set(spread[0].chances.round(9)) == set(plain[0].chances.round(9))
    means = [np.std([table.waist_cm[plan.index].mean() for plan in own]) for own in (spread, plain)]
    assert means[0] < means[1] / 2


def test_the_command_numbers_rows_as_the_file_does(people, tmp_path):
    (tmp_path / "t.csv").write_text("A title\n\n" + people.to_csv(index=False))
    words = ["choose-rows", tmp_path / "t.csv", "--outcome", "diagnosed", "--group", "race"]
    words += ["--covariates", ASK["covariates"], "--budget", 50, "--seed", 0]
    found = invoke_json(*words, "-o", tmp_path / "rows.csv")
    listed = pd.read_csv(tmp_path / "rows.csv")
    assert people.index[found["rows"]].equals(bl.choose_rows(people, **ASK, budget=50, seed=0))
    assert listed["index"].tolist() == found["rows"] == (listed.row_number - 4).tolist()
    assert invoke(*words).stdout == (tmp_path / "rows.csv").read_text()


def test_impossible_choices_are_refused(people):
    with pytest.raises(bl.InputError, match="only 2,853 rows are left"):
        bl.choose_rows(people, **ASK, budget=3000)
    with pytest.raises(bl.InputError, match="index has repeats"):
        bl.choose_rows(pd.concat([people, people]), **ASK, budget=10)


@pytest.mark.slow
def test_chosen_rows_narrow_the_interval_as_foretold(people):
    def audited(rows, seed):
        table = people.assign(test=people.diabetes_total.loc[rows])
        result = bl.audit(table, **ASK, verified="test", draws=250, seed=seed)
        assert len(result.warnings) == 1  # of the rows without a BMI
        return result.groups[BLACK]["gamma"]

    plans = [bl.plan_verification(people, **ASK, budget=400, seed=seed) for seed in range(8)]
    chosen = pd.DataFrame(audited(plan.index, seed) for seed, plan in enumerate(plans))
    complete = people.dropna(subset="bmi")
    random = pd.DataFrame(audited(complete.sample(400, random_state=s).index, s) for s in range(8))
    widths = [(found.upper - found.lower).mean() for found in (chosen, random)]
    assert widths[0] < 0.95 * widths[1]
    assert widths[0] == pytest.approx(plans[0].expected_width[BLACK], rel=0.15)
    assert ((chosen.lower < GOLD) & (chosen.upper > GOLD)).sum() >= 7
