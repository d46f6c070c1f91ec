"""A key of `truths` that matches no estimate is never ignored in silence."""

import pytest

import biaslab as bl


def recover(estimator, truths, n=50):
    estimators = {"mine": estimator}
    return bl.recover(
        "linear", n, estimators=estimators, truths=truths, fit=False, replicates=3, seed=0
    )


@pytest.mark.parametrize(
    ("key", "name"), [("hlaf", "half"), ("mised", "missed"), ("gama", "gamma")]
)
def test_a_misspelt_key_stops_the_study_at_its_first_table(key, name):
    tables = []
    with pytest.raises(bl.InputError, match=f"`truths` has '{key}'.* is called '{name}'"):
        recover(lambda table: tables.append(table) or {name: 0.5}, {key: 0.5})
    assert len(tables) == 1


def test_a_key_that_nothing_ever_estimates_gets_a_warning():
    study = recover(lambda table: {"gap": 0.1}, {"recall": 0.5})
    assert study.warnings == ["`truths` has 'recall', which nothing estimated. Check the spelling."]


def test_a_key_may_be_estimated_in_some_scenarios_only():
    def estimator(table):
        return {"gap": 0.1, "top_1": 1.0} | ({"top_2": 2.0} if len(table) > 50 else {})

    study = recover(estimator, {"top_1": 1, "top_2": 2}, n=[50, 60])
    assert not study.warnings
    assert study.summary().query("parameter == 'top_2'").bias.tolist() == [0]
