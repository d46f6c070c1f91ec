"""A user's table as the arrays that a process's model observes."""

from typing import Any

import numpy as np

from biaslab.io.tables.cells import Column
from biaslab.io.tables.table import open_table
from biaslab.models.process import Process, Site
from biaslab.simulation.tables import feature_count

LARGEST_CELL = 1e6  # squares of larger values would swamp the log likelihood's precision
MOST_SPARE_CELLS = 5_000_000


def read_sites(process: Process, source: Any, sheet: str | None = None) -> dict[str, np.ndarray]:
    """Only the process's own columns are read, so a hidden one cannot reach a fit."""
    expected = [name for site in process.columns for name in process.column_names(site, 1)]
    table = open_table(source, expected, sheet)
    d = feature_count(process, table.has)
    if d and process.first_feature_only and table.size * d > MOST_SPARE_CELLS:
        d = 1  # the others serve the predictive check alone, and are not worth their memory
    names = {site: process.column_names(site, d) for site in process.columns}
    columns = table.read(name for own in names.values() for name in own)
    largest = LARGEST_CELL if process.blocks else np.inf
    sites = {}
    for site, own in names.items():
        arrays = [_checked(columns.pop(name), process.sites[site], largest) for name in own]
        copies = np.stack(arrays)  # so that later edits to the user's table cannot reach the fit
        sites[site] = copies.T if process.sites[site].shape[1:] else copies[0]
    return sites


def _checked(column: Column, site: Site, largest: float) -> np.ndarray:
    column.require(~column.missing, "a fit needs complete rows, so drop or fill those that are not")
    values = column.numbers()
    if site.binary:
        column.require((values == 0) | (values == 1), "it must be 0 or 1")
        return values.astype(np.int8)
    low, high = max(site.low, -largest), min(site.high, largest)
    if values.min() < low or values.max() > high:
        column.require((low <= values) & (values <= high), f"it must lie from {low:g} to {high:g}")
    if site.discrete:
        column.require(values % 1 == 0, "it must be a whole number")
        return values.astype(int)
    return values
