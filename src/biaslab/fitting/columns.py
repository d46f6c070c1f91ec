"""A user's table as the arrays that a process's model observes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.summaries import plain
from biaslab.inference.density.rows import Rows
from biaslab.io.tables.column import Column
from biaslab.io.tables.sources import open_table
from biaslab.io.tables.table import Table
from biaslab.models.inputs import needs_data, require_valid_indices, with_inputs
from biaslab.models.lookup import is_built_in
from biaslab.models.process import Process
from biaslab.models.sites import Site
from biaslab.simulation.tables import feature_count, numbered_columns

LARGEST_CELL = 1e6  # squares of larger values would swamp the log likelihood's precision
MOST_SPARE_CELLS = 5_000_000
ANY_NUMBER = Site("input", (), 0, discrete=False)


class Observed(NamedTuple):
    """A table's columns by site, and the process as it is configured for them."""

    process: Process
    data: dict[str, np.ndarray]


def observe(
    process: Process, source: object, sheet: str | None = None, options: Setting | None = None
) -> Observed:
    """Read the columns that the process observes. A hidden column can never reach a fit."""
    options = options or {}
    require_known(options, process.options, f"option of the {process.name} process:")
    table = open_table(source, _expected(process.configured(options)), sheet)
    process = process.configured({**_recorded_options(table, process, options), **options})
    if needs_data(process):
        arguments = {site: _names_in(table, process, site) for site in process.data_arguments}
        process = with_inputs(
            process, _read(table, arguments, dict.fromkeys(arguments, ANY_NUMBER), np.inf)
        )
    if width := _features_to_read(table, process):
        process = process.configured({str(process.option_roles.width): width})
    names = {site: process.column_names(site, width) for site in process.columns}
    data = _read(table, names, process.sites, LARGEST_CELL if is_built_in(process) else np.inf)
    require_valid_indices(process, data)
    return Observed(process, data)


def _recorded_options(table: Table, process: Process, given: Setting) -> Setting:
    """The options with which `simulate` made the table, if it was from this process."""
    if process.vetted or table.setting.get("process") != process.name:
        return {}
    return restored(process, {k: value for k, value in table.setting.items() if k not in given})


def _features_to_read(table: Table, process: Process) -> int | None:
    width = feature_count(process, table.has)
    if width and process.ignores_later_features and table.size * width > MOST_SPARE_CELLS:
        return 1  # the others serve only the predictive check, and are not worth their memory
    return width


def restored(process: Process, stored: Setting) -> Setting:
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
    """The data without the features that are pure noise, which tell a fit nothing."""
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
