"""A small made-up table, and the people that an audit reads from one, without any sampling."""

import inspect
import re
import shlex

import numpy as np
import pandas as pd

import biaslab as bl
from biaslab.auditing.data.gathering import gather
from biaslab.auditing.request import Request

ASK = {"outcome": "hired", "positive": "yes", "group": "sex"}


def applicants(n=90, seed=0):
    rng = np.random.default_rng(seed)
    age, female = rng.integers(20, 66, n), rng.random(n) < 0.4
    hired = (age - 42) / 25 - 0.6 * female + rng.normal(size=n) > 0
    return pd.DataFrame(
        {
            "sex": np.where(female, "F", "M"),
            "age": age,
            "hired": np.where(hired, "yes", "no"),
            "dept": rng.choice(["sales", "works", "legal"], n),
        }
    )


def request(**options):
    defaults = {name: p.default for name, p in inspect.signature(bl.audit).parameters.items()}
    return Request.among(defaults | ASK | options)


def read(table, **options):
    return gather(table, request(**options))


def refusal(table, **options):
    try:
        read(table, **options)
    except bl.InputError as error:
        return str(error)
    raise AssertionError("The table was not refused.")


def advised(message, option):
    """The value that a message tells the user to add, as a shell would pass it on."""
    return shlex.split(re.search(rf"[Aa]dd --{option} (.*?) (to|instead)", message)[1])[0]


def assert_same_people(found, expected):
    """Those in the regression."""
    ours, theirs = found.known.complete, expected.known.complete
    assert found.levels == expected.levels
    np.testing.assert_array_equal(found.group[ours], expected.group[theirs])
    np.testing.assert_array_equal(found.counts[ours], expected.counts[theirs])
    np.testing.assert_array_equal(found.outcome.values[ours], expected.outcome.values[theirs])
    np.testing.assert_allclose(found.design.X[ours], expected.design.X[theirs], atol=1e-9)
