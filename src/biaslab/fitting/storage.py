"""Saved fits: netCDF, with a JSON record of all that is not an array."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from biaslab.estimands.summaries import plain
from biaslab.io import netcdf
from biaslab.io.files import PathLike

from .export import column_dimensions

if TYPE_CHECKING:
    from .result import Fit

ADDED_IN_FORMAT_2: dict[str, Any] = {"options": {}, "derived": [], "stats": []}


class Stored(NamedTuple):
    record: dict[str, Any]
    draws: dict[str, np.ndarray]
    data: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]


def write(fit: "Fit", path: PathLike) -> None:
    sample = fit.sample
    record = {
        **fit.record,
        "built_in": bool(fit.source and fit.source.built_in),
        "parameters": [name for name in fit.draws if name not in fit.derived],
        "derived": fit.derived,
        "columns": list(fit.data),
        "stats": list(sample.stats),
        "sample": {k: v for k, v in sample._asdict().items() if k not in ("draws", "stats")},
        "contraction": fit.contraction,
    }
    groups = {"posterior": fit.draws, "observed_data": fit.data, "sample_stats": sample.stats}
    netcdf.save(path, netcdf.data_tree(groups, column_dimensions(fit.data)), plain(record))


def read(path: PathLike) -> Stored:
    groups, record = netcdf.load(path)
    record = ADDED_IN_FORMAT_2 | record

    def arrays(group: str, names: Iterable[str]) -> dict[str, np.ndarray]:
        return {name: groups[group][netcdf.variable_name(name)] for name in names}

    return Stored(
        record,
        draws=arrays("posterior", [*record["parameters"], *record["derived"]]),
        data=arrays("observed_data", record["columns"]),
        stats=arrays("sample_stats", record["stats"]),
    )
