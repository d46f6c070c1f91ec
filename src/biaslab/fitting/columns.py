"""A user's table as the arrays that a process's model observes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.summaries import plain
from biaslab.inference.target.rows import Rows
from biaslab.io.tables.column import Column
from biaslab.io.tables.sources import open_table
from biaslab.io.tables.table import Table
from biaslab.models.inputs import needs_data, require_valid_indices, with_inputs
from biaslab.models.process import Process
from biaslab.models.structure import Site
from biaslab.simulation.tables import feature_count, numbered_columns

LARGEST_CELL = 1e6  # squares of larger values would swamp the log likelihood's precision
MOST_SPARE_CELLS = 5_000_000
ANY_NUMBER = Site("input", (), 0, discrete=False)


class Observed(NamedTuple):
    """A table's columns by site, and the process as it is configured for them."""

    process: Process
    data: dict[str, np.ndarray]


def observe(
    process: Process, source: Any, sheet: str | None = None, options: Setting | None = None
) -> Observed:
    """Only the process's own columns are read, so a hidden one cannot reach a fit."""
    require_known(options or {}, process.options, f"option of the {process.name} process:")
    table = open_table(source, _expected(process.configured(options or {})), sheet)
    same_process = table.setting.get("process") == process.name and not process.vetted
    recorded = {
        name: value
        for name, value in table.setting.items()
        if same_process and name not in (options or {})
    }
    process = process.configured({**restored(process, recorded), **(options or {})})
    if needs_data(process):
        arguments = {site: _names_in(table, process, site) for site in process.data_arguments}
        process = with_inputs(
            process, _read(table, arguments, dict.fromkeys(arguments, ANY_NUMBER), np.inf)
        )

    width = feature_count(process, table.has)
    if width and process.ignores_later_features and table.size * width > MOST_SPARE_CELLS:
        width = 1  # the others serve the predictive check alone, and are not worth their memory
    if width:
        process = process.configured({str(process.option_roles.width): width})
    names = {site: process.column_names(site, width) for site in process.columns}
    data = _read(table, names, process.sites, LARGEST_CELL if process.built_in else np.inf)
    require_valid_indices(process, data)
    return Observed(process, data)


def restored(process: Process, stored: Setting) -> dict[str, Any]:
    """The options that were stored as JSON, where they differ from the process's own."""
    changed = {}
    for name, default in process.options.items():
        if (value := stored.get(name, plain(default))) != plain(default):
            if callable(default):
                raise InputError(f"Give the option {name} again: a function cannot be stored.")
            as_array = isinstance(value, list) and not isinstance(default, list | tuple)
            changed[name] = np.array(value) if as_array else value
    return changed


def informative_rows(process: Process, data: Mapping[str, np.ndarray]) -> Rows:
    features = process.roles.leading_features
    if features and process.ignores_later_features:
        return Rows.of({**data, features: data[features][:, :1]})
    return Rows.of(data)


def _expected(process: Process) -> list[str]:
    if needs_data(process):
        return [name for site in process.columns for name in process.labels.get(site, [site])]
    return [name for site in process.columns for name in process.column_names(site, 1)]


def _names_in(table: Table, process: Process, site: str) -> list[str]:
    if site in process.labels or table.has(site) or not table.has(f"{site}1"):
        return list(process.labels.get(site, [site]))
    return [f"{site}{index + 1}" for index in range(numbered_columns(site, table.has))]


def _read(
    table: Table, names: Mapping[str, list[str]], sites: Mapping[str, Site], largest: float
) -> dict[str, np.ndarray]:
    columns = table.read(name for of_site in names.values() for name in of_site)
    data = {}
    for site, of_site in names.items():
        arrays = [_checked(columns.pop(name), sites[site], largest) for name in of_site]
        copies = np.stack(arrays)  # so that later edits to the user's table cannot reach the fit
        data[site] = copies.T if sites[site].shape or len(arrays) > 1 else copies[0]
    return data


def _checked(column: Column, site: Site, largest: float) -> np.ndarray:
    column.require(~column.missing, "a fit needs complete rows, so drop or fill those that are not")
    values = column.numbers()
    if site.binary:
        column.require((values == 0) | (values == 1), "it must be 0 or 1")
        return values.astype(np.int8)
    low, high = max(site.low, -largest), min(site.high, largest)
    if values.min() < low or values.max() > high:
        column.require((low <= values) & (values <= high), f"it must lie from {low:g} to {high:g}")
    if site.lower_edge == "open":
        column.require(values > low, f"it must be above {low:g}")
    if site.lower_edge == "limit":
        return np.maximum(values, low + 1e-30)
    if site.discrete:
        column.require(values % 1 == 0, "it must be a whole number")
        return values.astype(int)
    return values
