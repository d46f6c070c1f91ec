"""A study's folder must tell users' estimators apart, and recognise them again."""

import functools

import numpy as np
import pytest

from biaslab._core.fingerprint import fingerprint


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


MAKERS = {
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
    used(None)
    assert fingerprint(used) == fingerprint(make(1)) != fingerprint(make(2))
