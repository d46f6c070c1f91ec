"""Saved fits: netCDF, with a JSON record of all that is not an array."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from biaslab.estimands.summaries import Record, plain
from biaslab.io import netcdf
from biaslab.io.files import PathLike
from biaslab.io.integrity import Damage, damaged, require_keys, require_names
from biaslab.models.lookup import is_built_in
from biaslab.models.processes.catalogue import NAMES

from .export import column_dimensions
from .fitted import FittedModel

FORMAT = netcdf.Format("fit", version=3, sealed_since=3)
ADDED_IN_FORMAT_2: Record = {"options": {}, "derived": [], "stats": []}
KEYS = {
    "process": str,
    "seed": int,
    "built_in": bool,
    **dict.fromkeys(("priors", "fixed", "options", "versions", "sample"), dict),
    **dict.fromkeys(("parameters", "derived", "columns", "stats", "warnings", "contraction"), list),
}
SAMPLE_KEYS = {
    "ess": list,
    "r_hat": list,
    "sampler": str,
    "thin": int,
    "divergences": int,
    "doubt": str,
}


class Stored(NamedTuple):
    record: Record
    draws: dict[str, np.ndarray]
    data: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]


def write(fit: FittedModel, warnings: list[str], path: PathLike) -> None:
    sample = fit.sample
    record = {
        **fit.settings,
        "warnings": warnings,
        "built_in": bool(fit.source and is_built_in(fit.source)),
        "parameters": [name for name in fit.draws if name not in fit.derived],
        "derived": fit.derived,
        "columns": list(fit.data),
        "stats": list(sample.stats),
        "sample": {k: v for k, v in sample._asdict().items() if k not in ("draws", "stats")},
        "contraction": fit.contraction,
    }
    groups = {"posterior": fit.draws, "observed_data": fit.data, "sample_stats": sample.stats}
    netcdf.save(path, FORMAT, netcdf.data_tree(groups, column_dimensions(fit.data)), plain(record))


def read(path: PathLike, contents: netcdf.Contents) -> Stored:
    try:
        return _complete(contents.version, contents.groups, contents.record)
    except Damage as cause:
        raise damaged(path, cause) from cause


def _complete(version: int, groups: netcdf.Groups, record: Record) -> Stored:
    """Check that every part is there, since formats 1 and 2 have no checksum to vouch for it."""
    if version == 1:
        record = ADDED_IN_FORMAT_2 | record
    require_keys(record, KEYS)
    if version == 1:
        record["sample"].setdefault("doubt", "")
    require_keys(record["sample"], SAMPLE_KEYS)
    if record["built_in"] and record["process"] not in NAMES:
        raise Damage(f"there is no built-in process {record['process']!r}")

    def arrays(group: str, names: Iterable[str]) -> dict[str, np.ndarray]:
        present, variables = groups.get(group, {}), {k: netcdf.variable_name(k) for k in names}
        require_names(present, variables.values(), f"{group} variable")
        return {name: present[variable] for name, variable in variables.items()}

    return Stored(
        record,
        draws=arrays("posterior", [*record["parameters"], *record["derived"]]),
        data=arrays("observed_data", record["columns"]),
        stats=arrays("sample_stats", record["stats"]),
    )
