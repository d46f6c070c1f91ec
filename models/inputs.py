"""Models that cannot run without data, such as a regression that takes X as an argument."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
from jax.experimental import checkify
from numpyro import handlers

from biaslab._core.errors import InputError
from biaslab._core.runtime import compiled
from biaslab._core.types import Values

from .process import Process
from .sites import VALUED, Site
from .structure import site_terms

MOST_LEVELS = 100_000


def _can_be_traced(process: Process) -> bool:
    try:
        return bool(process.sites)
    except InputError:
        return False


def needs_data(process: Process) -> bool:
    return bool(process.data_arguments) and not _can_be_traced(process)


def with_inputs(process: Process, data: Mapping[str, np.ndarray]) -> Process:
    """The process for these columns. They are floats, unless the model must index with some."""

    def typed(indices: list[str]) -> Process:
        shapes = {name: data[name].shape[1:] for name in process.data_arguments}
        return process.taking(
            {k: Site("input", shape, 0, k in indices) for k, shape in shapes.items()}
        )

    codes = [
        name
        for name in process.data_arguments
        if (data[name] % 1 == 0).all() and abs(data[name]).max() < MOST_LEVELS
    ]
    if _can_be_traced(typed([])):
        return typed([])
    return typed(
        [name for name in codes if not _can_be_traced(typed([k for k in codes if k != name]))]
    )


@functools.lru_cache(maxsize=64)
def _index_check(process: Process) -> Callable[[Values], tuple[checkify.Error, Values]]:
    def run(ends: Values) -> Values:
        sites = process.sites
        values: Values = {
            name: site.placeholder(2) for name, site in sites.items() if site.kind in VALUED
        }
        values = {**values, **ends}
        return site_terms(process, handlers.condition(process.call, values), 2, values)

    return compiled(checkify.checkify(run, checkify.index_checks))


def require_valid_indices(process: Process, data: Mapping[str, np.ndarray]) -> None:
    """Refuse an index past the end of a vector, which JAX would silently take for the last."""
    if not process.inputs:
        return
    ends = {
        name: np.stack([data[name].min(0), data[name].max(0)]).astype(
            int if process.sites[name].discrete else float
        )
        for name in process.inputs
    }
    error, _ = _index_check(process)(ends)
    if error.get() or any(
        site.discrete and ends[k].min() < 0 for k, site in process.inputs.items()
    ):
        whole = {name: end for name, end in ends.items() if (end % 1 == 0).all()}
        ranges = ", ".join(f"{k} from {end.min():g} to {end.max():g}" for k, end in whole.items())
        raise InputError(
            f"The model indexes outside a vector: the table has {ranges}. Number the levels of "
            "the column that is the index from 0, and make the vector long enough."
        )
