"""How a model's joint density splits into a prior, a term for each row, and hidden variables."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing
from biaslab.models.process import Process
from biaslab.models.vectors import split

MOST_COMBINATIONS = 256


class Hidden(NamedTuple):
    """Variables that each row has, and the table lacks."""

    discrete: tuple[str, ...] = ()
    continuous: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.discrete + self.continuous


class Factors(NamedTuple):
    """`prior` are the sites that no row enters, and `observed` those that make the likelihood.

    With `independent_rows`, that is a sum of one term a row, once `hidden` is integrated out.
    """

    prior: tuple[str, ...]
    observed: tuple[str, ...]
    hidden: Hidden
    independent_rows: bool

    @property
    def separable(self) -> bool:
        """Whether the rows can be scored in any blocks, given the parameters alone."""
        return self.independent_rows and not self.hidden.continuous


def hidden_behind(process: Process, sites: Iterable[str], known: Collection[str]) -> Hidden:
    """The row variables that these sites depend on, other than through those that are known."""
    unknown = [
        name
        for name, site in process.sites.items()
        if site.kind == "sample" and site.per_row and name not in known
    ]
    upstream = process.graph.ancestors(sites, cut=known) if unknown else set()
    needed = [name for name in unknown if name in upstream]
    discrete = tuple(name for name in needed if process.sites[name].discrete)
    return Hidden(discrete, tuple(name for name in needed if name not in discrete))


def combinations(process: Process, discrete: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Every combination of one row's values of these sites, along the first axis."""
    sites = {name: process.sites[name] for name in discrete}
    ranges = [(site.low, site.high) for site in sites.values() for _ in np.ndindex(site.shape)]
    if math.prod(high - low + 1 for low, high in ranges) > MOST_COMBINATIONS:
        raise InputError(
            f"Cannot sum out {listing(discrete)}: a row's hidden discrete variables must have "
            f"fixed ranges and at most {MOST_COMBINATIONS} combinations. Sum them out yourself."
        )
    grid = itertools.product(*(range(int(low), int(high) + 1) for low, high in ranges))
    return split(np.array(list(grid)), {name: site.shape for name, site in sites.items()})


@functools.lru_cache(maxsize=128)
def factors_of(process: Process) -> Factors:
    """Raises an error for a model that can be simulated but has no likelihood to fit."""
    sites, prior, observed = process.sites, [], []
    for name, site in sites.items():
        if name in process.parameters or (site.kind == "observed" and _rowless(process, name)):
            prior.append(name)
        elif site.kind == "observed" or (name in process.columns and _informative(process, name)):
            observed.append(name)
    if not observed:
        raise InputError(f"No column of the {process.name} process has a distribution to fit.")

    hidden, coupled = hidden_behind(process, observed, process.columns), process.coupled_sites
    scored = (*observed, *hidden.names)
    coupled += tuple(name for name in scored if sites[name].term_axis is None)
    for name in process.parameters if not process.vetted else ():
        if name in coupled or not _rowless(process, name):
            raise InputError(f"The prior of {name} depends on n or on the rows, and must not.")
    if hidden.discrete:
        combinations(process, hidden.discrete)
        if coupled:
            raise InputError(
                f"Cannot sum out {listing(hidden.discrete)} row by row, because {coupled[0]!r} "
                "depends on n or on other rows."
            )
    # A factor that uses n belongs with the table, whose size it then sees.
    observed += [name for name in prior if name in coupled]
    prior = [name for name in prior if name not in coupled]
    return Factors(tuple(prior), tuple(observed), hidden, not coupled)


def _rowless(process: Process, name: str) -> bool:
    return not process.sites[name].per_row and process.graph.parents[name] <= {*process.parameters}


def _informative(process: Process, name: str) -> bool:
    """Whether a column has a likelihood. A computed one says which hidden values are possible."""
    site = process.sites[name]
    if site.kind != "deterministic":
        return site.kind == "sample"
    unknowns = sorted(process.graph.parents[name] - {*process.columns})
    noise = [k for k in unknowns if process.sites[k].per_row and not process.sites[k].discrete]
    if unknowns and (noise or not site.discrete):
        raise InputError(
            f"The column {name!r} is computed from {listing(noise or unknowns)}, which a table "
            "lacks, so it has no likelihood to fit. Draw it with numpyro.sample, as in "
            "Bernoulli(ndtr(score)) for score + noise > 0, or move it to `hidden`."
        )
    return bool(unknowns)
