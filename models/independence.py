"""Whether a model's rows are independent draws from one distribution.

Rows are drawn and scored in blocks, which is right only if a row's density uses neither n, nor
its position, nor the other rows. So some rows are scored in two tables, and must score the same.
"""

import functools

import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to

from biaslab._core.runtime import compiled
from biaslab._core.types import Array, Message, Values

from .declaration import Declaration
from .sites import VALUED, Site
from .structure import PROBE_ROWS, site_terms, sites_of

SECOND_TABLE = np.arange(80, 19, -1)  # fewer of the rows, in another order


def _arbitrary(site: Site, generator: np.random.Generator, unconstrained: bool) -> np.ndarray:
    if site.discrete:
        steps = generator.integers(2, size=site.shape_with(PROBE_ROWS))
        return np.minimum(site.typical + steps, site.high).astype(int)
    shape = site._replace(shape=site.unconstrained_shape) if unconstrained else site
    return generator.uniform(0.1, 0.9, shape.shape_with(PROBE_ROWS))


@functools.lru_cache(maxsize=128)
def coupled_sites(process: Declaration) -> tuple[str, ...]:
    """The sites that score differently in the two tables."""
    if process.vetted:
        return ()
    sites, generator = sites_of(process), np.random.default_rng(0)
    free = {
        name: _arbitrary(site, generator, name not in process.columns)
        for name, site in sites.items()
        if site.kind in VALUED
    }

    def both_tables(free: Values) -> tuple[Values, Values]:
        values = {name: free[name] for name in process.inputs if name in free}

        def inside_support(message: Message) -> Array | None:
            name = message["name"]
            if name in free and name not in values:
                support = message["fn"].support
                plain = support.is_discrete or (name in process.columns and sites[name].joint)
                values[name] = free[name] if plain else biject_to(support)(free[name])
            return values.get(name)

        model = handlers.condition(process.call, condition_fn=inside_support)
        first = site_terms(process, model, PROBE_ROWS, dict(values))
        fewer = {name: _second(value, sites[name].row_axis) for name, value in values.items()}
        model = handlers.condition(process.call, fewer)
        return first, site_terms(process, model, len(SECOND_TABLE), fewer)

    first, second = compiled(both_tables)(free)

    def differs(name: str) -> bool:
        site = sites[name]
        if site.kind == "deterministic" and name not in (*process.columns, *process.hidden):
            return False  # it matters only through the sites that use it
        expected = _second(first[name], site.term_axis)
        return expected.shape != second[name].shape or not np.allclose(
            expected, second[name], rtol=1e-9, atol=1e-9, equal_nan=True
        )

    return tuple(name for name in sites if name in first and differs(name))


def _second(values: Array, row_axis: int | None) -> Array:
    return values if row_axis is None else values.take(SECOND_TABLE, row_axis)
