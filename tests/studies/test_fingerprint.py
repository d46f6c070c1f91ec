"""A study's folder must tell users' estimators apart, and recognise them again."""

import collections
import functools
import pathlib
import threading

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import Normal
from sklearn.linear_model import LinearRegression

import biaslab as bl
from biaslab._core.fingerprint import fingerprint, in_use

pytestmark = pytest.mark.smoke


class Scaled:
    def __init__(self, by):
        self.by, self.calls = by, 0

    def __call__(self, table):
        self.calls += 1
        return self.by


def with_global(by):
    names = {"BY": by}
    exec("def helper(): return BY\ndef estimator(table): return [helper() for _ in 'x']", names)
    return names["estimator"]


def with_log(by):
    log, values = [], np.array([by])

    def estimator(table):
        log.append(table)
        return values

    return estimator


def with_state(by):
    state = {"by": by, "calls": 0}

    def estimator(table):
        state["calls"] += 1
        return {"gamma": state["by"]}

    return estimator


def holding(make):
    def estimator(by):
        value = make(by)
        return lambda table: value

    return estimator


def with_prior(by):
    names = {"PRIOR": Normal(0, by)}
    exec("def estimator(table): return PRIOR", names)
    return names["estimator"]


def with_class(by):
    class Settings:
        scale = by

    return lambda table: Settings.scale


class Slotted:
    __slots__ = ("_by", "lock")

    def __init__(self, by):
        self._by, self.lock = by, threading.Lock()


MAKERS = {
    "changed as it runs": with_state,
    "callable global": with_prior,
    "class attribute": with_class,
    "slots": holding(Slotted),
    "generator": holding(np.random.default_rng),
    "key": holding(jax.random.key),
    "deque": holding(lambda by: collections.deque([by])),
    "path": holding(lambda by: pathlib.Path(str(by))),
    "shape": holding(lambda by: np.zeros((by, 2 // by))),
    "column name": holding(lambda by: pd.DataFrame({by: [0]})),
    "trained": holding(lambda by: LinearRegression().fit([[0], [1]], [0, by])),
    "deep": holding(lambda by: functools.reduce(lambda inner, _: [inner], range(20), by)),
    "jitted": holding(lambda by: jax.jit(lambda x: by * x)),
    "default": lambda by: lambda table, by=by: by,
    "list": lambda by: (lambda values: lambda table: values)([by]),
    "object": Scaled,
    "method": lambda by: Scaled(by).__call__,
    "partial": lambda by: functools.partial(lambda table, other: other, other=Scaled(by)),
    "attribute": lambda by: eval(f"lambda table: table and table.X{by}"),
    "one line": lambda by: (lambda table: 1, lambda table: 2)[by - 1],
    "global": with_global,
    "log": with_log,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_settings_count_and_use_does_not(make):
    used = make(1)
    with in_use([used]):
        used(None)
    assert fingerprint(used) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_folder_resumes_with_a_used_estimator_and_refuses_a_changed_one(tmp_path):
    settings, used = {"n": 20, "seed": 0, "out": tmp_path}, with_state(1)
    for replicates, estimator in ((2, used), (3, used), (4, with_state(1))):
        study = bl.recover(
            "linear", **settings, replicates=replicates, estimators={"mine": estimator}
        )
    assert set(study.summary().replicates) == {4}
    used.__closure__[0].cell_contents["by"] = 2
    for other in (used, with_state(2)):
        with pytest.raises(bl.InputError, match="different study, with estimators"):
            bl.recover("linear", **settings, estimators={"mine": other})
