"""Models that cannot run without data, such as a regression that takes X as an argument."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from numpyro import handlers

from biaslab._core.errors import InputError, listing
from biaslab._core.runtime import compiled
from biaslab._core.types import Values

from .process import Process
from .structure import VALUED, Site, site_terms

MOST_LEVELS = 100_000


def _traces(process: Process) -> bool:
    try:
        return bool(process.sites)
    except InputError:
        return False


def needs_data(process: Process) -> bool:
    return bool(process.data_arguments) and not _traces(process)


def with_inputs(process: Process, data: Mapping[str, np.ndarray]) -> Process:
    """The process for these columns. They are floats, unless the model must index with some."""

    def typed(indices: list[str]) -> Process:
        shapes = {name: data[name].shape[1:] for name in process.data_arguments}
        return process.given(
            {k: Site("input", shape, 0, k in indices) for k, shape in shapes.items()}
        )

    codes = [
        name
        for name in process.data_arguments
        if (data[name] % 1 == 0).all() and abs(data[name]).max() < MOST_LEVELS
    ]
    if _traces(typed([])):
        return typed([])
    return typed([name for name in codes if not _traces(typed([k for k in codes if k != name]))])


def require_valid_indices(process: Process, data: Mapping[str, np.ndarray]) -> None:
    """JAX takes an index past the end for the last one, without a word."""
    indices = [name for name, site in process.inputs.items() if site.discrete]
    if not indices:
        return

    def run(columns: Values) -> Values:
        n, sites = 2, process.sites
        values = {name: site.placeholder(n) for name, site in sites.items() if site.kind in VALUED}
        values |= {name: jnp.asarray(column) for name, column in columns.items()}
        return site_terms(process, handlers.condition(process.call, values), n, values)

    ends = {name: np.stack([data[name].min(0), data[name].max(0)]) for name in indices}
    error, _ = compiled(checkify.checkify(run, checkify.index_checks))(ends)
    if error.get() or any((low < 0).any() for low, _ in ends.values()):
        ranges = ", ".join(f"{name} from {end.min()} to {end.max()}" for name, end in ends.items())
        raise InputError(
            f"The model indexes outside a vector with {listing(indices)}: the table has {ranges}. "
            "Number the levels from 0."
        )
