"""Results as ArviZ takes them, and as netCDF files."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from biaslab._core.errors import InputError, fault

from . import integrity
from .files import NETCDF, PathLike, replacing

if TYPE_CHECKING:
    from xarray import DataTree

VERSION = "biaslab_format"
Groups = Mapping[str, Mapping[str, np.ndarray]]
Labels = Mapping[str, Sequence[str]]


class Format(NamedTuple):
    """A kind of result, the version that is written, and the first that had a checksum."""

    kind: str
    version: int
    sealed_since: int

    @property
    def attribute(self) -> str:
        return f"biaslab_{self.kind}"


class Contents(NamedTuple):
    form: Format
    version: int
    groups: Groups
    record: dict[str, Any]


def variable_name(site: str) -> str:
    """A scope's slash would mean a subgroup."""
    return site.replace("/", ".")


def data_tree(
    groups: Groups, dims: Labels | None = None, coords: Labels | None = None
) -> "DataTree":
    from arviz_base import from_dict

    named = {
        group: {variable_name(site): array for site, array in arrays.items()}
        for group, arrays in groups.items()
        if arrays
    }
    dims = {variable_name(k): list(map(variable_name, axes)) for k, axes in (dims or {}).items()}
    return from_dict(named, dims=dims, coords=coords, sample_dims=["chain", "draw"])


def for_arviz(tree: "DataTree") -> Any:
    """ArviZ 1 takes the tree itself; its predecessors take an InferenceData."""
    import arviz

    return arviz.InferenceData.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def save(path: PathLike, form: Format, tree: "DataTree", record: Mapping[str, object]) -> None:
    # netCDF attributes cannot hold mappings, None or booleans, hence the JSON.
    tree.attrs = {VERSION: form.version, form.attribute: json.dumps(record)}
    with replacing(path, NETCDF) as temporary:
        image = io.BytesIO()  # HDF5 cannot close a file on a full disk, and crashes at exit
        tree.to_netcdf(image, engine="h5netcdf")
        image.seek(0, io.SEEK_END)
        image.write(integrity.BLANK_SEAL)  # readers ignore what follows the HDF5 data
        temporary.write_bytes(integrity.sealed(image.getvalue()))


def load(path: PathLike, forms: Sequence[Format]) -> Contents | None:
    """The contents of a file in any of these formats, or None if it is in none of them."""
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            raise InputError(f"Cannot read {path}: there is no such file.")
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        has_seal = integrity.check_seal(content)
        attributes, groups = _parsed(content) if content.startswith(b"\x89HDF") else ({}, {})
        form = next((form for form in forms if form.attribute in attributes), None)
        if form is None:
            return None
        integrity.require_keys(attributes, {VERSION: np.integer, form.attribute: str})
        version = int(attributes[VERSION])
        integrity.require_known_format(path, version, form.version)
        if version >= form.sealed_since and not has_seal:
            raise integrity.Damage(f"{integrity.UNSEALED}, as after another program rewrites it")
        record = integrity.json_object(attributes[form.attribute])
    except integrity.Damage as cause:
        raise integrity.damaged(path, cause) from cause
    return Contents(form, version, groups, record)


def _parsed(content: bytes) -> tuple[dict[Any, Any], Groups]:
    import h5py
    import xarray

    try:
        with h5py.File(io.BytesIO(content)) as file:
            dict(file.attrs)  # h5netcdf prints a traceback of its own if it cannot read these
        with xarray.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
            return tree.attrs, {
                name: {
                    str(variable): array.to_numpy() for variable, array in group.data_vars.items()
                }
                for name, group in tree.children.items()
            }
    except Exception as error:  # HDF5 reports damage as almost any type
        raise integrity.Damage(f"it cannot be read as netCDF ({fault(error)})") from error
