"""A study's scenarios: those that are listed, crossed with every combination of the rest."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.summaries import plain
from biaslab.models.process import Process

from .replicates import Scenario, checked_size

MOST_SCENARIOS = 10_000
DEFAULT_N = 1000

Listed: TypeAlias = Sequence[Setting] | pd.DataFrame | None


class Design(NamedTuple):
    """A study's scenarios, and the names that the user has `given` a value in any of them."""

    scenarios: list[Scenario]
    given: set[str]

    @classmethod
    def of(cls, source: Process, n: object, listed: Listed, grid: Setting) -> "Design":
        grid = dict(grid) if n is None else {"n": n, **grid}
        entries = _entries(listed)
        named = {name for entry in entries for name in entry}
        if both := sorted(named & grid.keys()):
            raise InputError(f"{both[0]} is given both in `scenarios` and by itself; keep one.")
        axes = [_axis(source, name, values) for name, values in grid.items()]
        count = len(entries) * math.prod(map(len, axes))
        whole_number("The number of scenarios", count, 1, MOST_SCENARIOS)
        scenarios: dict[str, Scenario] = {}
        for entry, values in itertools.product(entries, itertools.product(*axes)):
            given = {**entry, **dict(zip(grid, values, strict=True))}
            scenario = {
                "n": checked_size(given.pop("n", DEFAULT_N)),
                **source.setting(given, drawn=source.children),
            }
            scenarios[repr(plain(scenario))] = scenario  # a value listed twice is one scenario
        return cls(list(scenarios.values()), named | grid.keys())


def _entries(listed: Listed) -> list[Setting]:
    if listed is None:
        return [{}]
    if isinstance(listed, pd.DataFrame):  # where an empty cell leaves the default
        rows = listed.to_dict("records")
        return [{name: x for name, x in row.items() if pd.isna(x) is not True} for row in rows]
    entries = list(listed) if np.iterable(listed) else [listed]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError(
            "scenarios must be a list of dictionaries, such as [{'gamma': 0}, {'n': 500}], "
            f"but is {listed!r:.200}."
        )
    return entries


def _axis(source: Process, name: str, given: object) -> list[object]:
    """The values to try for one setting. A list is one value if the setting is a vector."""
    is_parameter = name in source.parameters
    rank = len(source.sites[name].shape) if is_parameter else _rank(source.options.get(name))
    return list(given) if np.iterable(given) and _rank(given) > rank else [given]


def _rank(value: object) -> int:
    """How deeply lists are nested. Unlike `np.ndim`, it lets their lengths differ."""
    if isinstance(value, list | tuple):
        return 1 + max(map(_rank, value), default=0)
    return np.asarray(value).ndim
