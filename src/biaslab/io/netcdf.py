"""Results as ArviZ takes them, and as netCDF files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from biaslab._core.errors import InputError

from .files import NETCDF, PathLike, replacing

FORMAT_VERSION = 2
Groups = Mapping[str, Mapping[str, np.ndarray]]
Labels = Mapping[str, Sequence[str]]


def variable_name(site: str) -> str:
    """A scope's slash would mean a subgroup."""
    return site.replace("/", ".")


def data_tree(groups: Groups, dims: Labels | None = None, coords: Labels | None = None) -> Any:
    from arviz_base import from_dict

    named = {
        group: {variable_name(site): array for site, array in arrays.items()}
        for group, arrays in groups.items()
        if arrays
    }
    dims = {variable_name(k): list(map(variable_name, axes)) for k, axes in (dims or {}).items()}
    return from_dict(named, dims=dims, coords=coords, sample_dims=["chain", "draw"])


def for_arviz(tree: Any) -> Any:
    """ArviZ 1 takes the tree itself; its predecessors take an InferenceData."""
    import arviz

    return arviz.InferenceData.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def save(path: PathLike, tree: Any, record: Mapping[str, Any]) -> None:
    # netCDF attributes cannot hold mappings, None or booleans, hence the JSON.
    tree.attrs = {"biaslab_format": FORMAT_VERSION, "biaslab_fit": json.dumps(record)}
    with replacing(path, NETCDF) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


def load(path: PathLike) -> tuple[Groups, dict[str, Any]]:
    import xarray

    if not Path(path).expanduser().is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with xarray.open_datatree(Path(path).expanduser(), engine="h5netcdf") as tree:
            version, record = tree.attrs["biaslab_format"], json.loads(tree.attrs["biaslab_fit"])
            groups = {
                name: {
                    str(variable): array.to_numpy() for variable, array in group.data_vars.items()
                }
                for name, group in tree.children.items()
            }
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {path}: it is not a fit that biaslab saved.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, which needs a newer biaslab.")
    return groups, record
