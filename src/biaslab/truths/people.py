"""Simulated people, as a classifier sees them and as it is judged on them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError, listing
from biaslab._core.resources import require_memory
from biaslab._core.types import Setting
from biaslab.models.process import Process
from biaslab.models.roles import required
from biaslab.simulation.stream import Extras, draw_rows
from biaslab.simulation.tables import frame_of

MOST_GROUPS = 100
PILOT_ROWS = 2**17
LATENT = Extras(latent=True)


class Grouping(NamedTuple):
    """The sites whose combinations are the groups, and each one's levels in rising order."""

    sites: tuple[str, ...]
    levels: tuple[tuple[int, ...], ...]

    @classmethod
    def of(
        cls, process: Process, setting: Setting, group: str | Sequence[str] | None
    ) -> "Grouping":
        sites = group_sites(process, group)
        levels = tuple(_levels(process, setting, site) for site in sites)
        if not 2 <= (count := math.prod(map(len, levels))) <= MOST_GROUPS:
            raise InputError(
                f"There must be 2 to {MOST_GROUPS} groups, but {listing(sites)} makes {count:,}."
            )
        return cls(sites, levels)

    @property
    def names(self) -> list[str]:
        """Such as "1" for one column, and "A1_B0" for two."""
        prefixes = self.sites if len(self.sites) > 1 else ("",)
        return [
            "_".join(f"{prefix}{level}" for prefix, level in zip(prefixes, levels, strict=True))
            for levels in itertools.product(*self.levels)
        ]

    @property
    def reference(self) -> dict[str, int]:
        return {site: levels[0] for site, levels in zip(self.sites, self.levels, strict=True)}

    def codes(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each row's place in `names`."""
        places = [
            _places(site, levels, columns[site])
            for site, levels in zip(self.sites, self.levels, strict=True)
        ]
        if len(places) == 1:
            return places[0]
        return np.ravel_multi_index(places, tuple(map(len, self.levels)))


def group_sites(process: Process, group: str | Sequence[str] | None) -> tuple[str, ...]:
    group = required(process, "group") if group is None else group
    sites = (group,) if isinstance(group, str) or not np.iterable(group) else tuple(group)
    require_known(sites, process.columns, "column for `group`:")
    for site in sites:
        if process.sites[site].shape or not process.sites[site].discrete:
            raise InputError(f"Groups need one column of whole numbers, which {site} is not.")
    return tuple(dict.fromkeys(sites))


def _levels(process: Process, setting: Setting, name: str) -> tuple[int, ...]:
    site = process.sites[name]
    if site.high - site.low < MOST_GROUPS:
        return tuple(range(int(site.low), int(site.high) + 1))
    # A computed column declares no range.
    return tuple(np.unique(draw_rows(process, setting, 0, 0, PILOT_ROWS)[name]).tolist())


def _places(site: str, levels: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    if levels == tuple(range(len(levels))) and 0 <= values.min() <= values.max() < len(levels):
        return values
    if not (known := np.isin(values, levels)).all():
        raise InputError(
            f"Level {values[~known][0]} of {site} is too rare to be a group. Merge rare levels "
            "in the model."
        )
    return np.searchsorted(levels, values)


class People(NamedTuple):
    """X, y and `sensitive_features` as `to_sklearn` gives them, and the rest as arrays.

    X is in double precision, since fairlearn's ThresholdOptimizer fails on single under pandas 3.
    """

    X: pd.DataFrame
    y: pd.Series
    sensitive_features: pd.Series | pd.DataFrame
    groups: np.ndarray
    clean: np.ndarray

    @classmethod
    def drawn(
        cls, process: Process, setting: Setting, grouping: Grouping, seed: int, rows: range
    ) -> "People":
        """Some rows of a seed's table. Without a clean label, the recorded one counts as clean."""
        width, outcome = process.width(setting), required(process, "outcome")
        size = 16 * len(rows) * sum(len(process.column_names(k, width)) for k in process.columns)
        require_memory(size, f"A table of {len(rows):,} rows", "Use fewer rows.")
        sites = draw_rows(process, setting, seed, rows.start, rows.stop, LATENT)
        clean, index = sites[clean_label(process)], pd.RangeIndex(rows.start, rows.stop)
        if not (is_label(sites[outcome]) and is_label(clean)):
            raise InputError(f"A classifier needs 0/1 labels, which {process.name} does not give.")

        def column(site: str) -> pd.Series:
            return pd.Series(sites[site], index, name=process.column_names(site)[0], copy=False)

        features = {
            site: sites[site].astype(float) if sites[site].dtype.kind == "f" else sites[site]
            for site in process.feature_sites
        }
        first, *others = map(column, grouping.sites)
        sensitive_features = pd.concat([first, *others], axis=1) if others else first
        X = frame_of(process, features, width, index)
        return cls(X, column(outcome), sensitive_features, grouping.codes(sites), clean)


def clean_label(process: Process) -> str:
    return process.roles.clean_outcome or required(process, "outcome")


def is_label(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def confusion(
    groups: np.ndarray, predicted: np.ndarray, label: np.ndarray, count: int
) -> np.ndarray:
    """Counts indexed [group, predicted, label], for `count` groups."""
    cells = 4 * groups + 2 * predicted + label.astype(np.int8)
    return np.bincount(cells, minlength=4 * count).reshape(count, 2, 2)
