"""Forward draws through `Predictive`, on a random stream that stored studies can rely on.

Rows come in blocks of 1,024. A block's key is the seed folded with the block's number, and each
row site's key is that folded with the site's position in the model. So the noise depends on
neither n, the batch size, the parameter values nor which sites are fixed.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from biaslab._core.keys import key_words, philox_key, predict
from biaslab._core.runtime import compiled, stack_first
from biaslab._core.threads import THREADS, in_threads
from biaslab.models.process import Process

STREAM_VERSION = 1
BLOCK_ROWS = 1024
MOST_ROWS = 10**12  # block numbers must fit in 31 bits
VALUES_PER_CALL = 2**19
FEW_BLOCKS = 8  # fewer are not worth a call of their own


class Extras(NamedTuple):
    """The optional columns of a simulated table."""

    latent: bool = False
    probability: bool = False
    twins: bool = False


def _draw_block(
    process: Process, extras: Extras, key: Any, values: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    arguments = {"n": BLOCK_ROWS, **options}
    # The hidden variables are drawn whether shown or not, so that showing them changes no row.
    reveal = {"latent": True} if process.takes_latent else {}
    shown = [*process.columns, *(process.hidden if extras.latent else ())]

    def draw(**given: Any) -> dict[str, Any]:
        model = handlers.condition(process.model, values | given)
        sites = predict(
            model, key, [*process.columns, *process.hidden], values, **arguments, **reveal
        )
        block = {name: sites[name] for name in shown}
        if extras.probability:
            traced = handlers.trace(handlers.condition(model, sites))
            block["p_Y"] = traced.get_trace(**arguments)["Y"]["fn"].mean
            for name, site in traced.get_trace(**arguments, **reveal).items():
                if name in process.hidden and site["fn"].support.is_discrete:
                    block[f"p_{name}"] = site["fn"].mean
        return block

    block = draw()
    if extras.twins:
        block |= {f"{name}_twin": twin for name, twin in draw(A=1 - block["A"]).items()}
    return block


@functools.lru_cache(maxsize=64)
def _kernel(
    process: Process, extras: Extras, static: tuple[tuple[str, Any], ...]
) -> tuple[Callable[..., Any], int, list[str]]:
    width = dict(static).get("d", 4) + 2
    capacity = 2 ** max(0, round(math.log2(VALUES_PER_CALL / BLOCK_ROWS / width)))
    order: list[str] = []  # JAX sorts a dictionary's keys, so note the model's order when tracing

    def draw_blocks(counters: Any, vector: Any, options: dict[str, Any]) -> dict[str, Any]:
        key, first, count = philox_key(counters[:2]), counters[2], counters[3]

        def step(index: Any) -> dict[str, Any]:
            block_key = jax.random.fold_in(key, first + index.astype(jnp.uint32))
            values = process.unpack(vector)
            block = _draw_block(process, extras, block_key, values, options | dict(static))
            order[:] = block
            return {name: jnp.moveaxis(column, 0, -1) for name, column in block.items()}

        return stack_first(count, capacity, step)

    return compiled(draw_blocks, x64=False), capacity, order


def draw_rows(
    process: Process,
    setting: Mapping[str, Any],
    seed: int,
    start: int,
    stop: int,
    extras: Extras = Extras(),  # noqa: B008 (immutable)
) -> dict[str, np.ndarray]:
    """Rows start..stop of the table for a seed, by site, with rows along the last axis."""
    options = {name: setting[name] for name in process.options}
    traced = {name: np.float32(value) for name, value in options.items() if type(value) is float}
    static = tuple((name, value) for name, value in options.items() if name not in traced)
    kernel, capacity, order = _kernel(process, extras, static)
    vector = process.pack(setting).astype(np.float32)
    first, last = start // BLOCK_ROWS, -(-stop // BLOCK_ROWS)
    table: dict[str, np.ndarray] = {}

    def fill(block: int, most: int) -> None:
        count = min(most, last - block)
        drawn = kernel(np.array([*key_words(seed), block, count], np.uint32), vector, traced)
        for name in order:
            blocks = np.moveaxis(drawn[name][:count], 0, -2)
            if name not in table:
                shape = (*blocks.shape[:-2], last - first, BLOCK_ROWS)
                table[name] = np.empty(shape, blocks.dtype)
            table[name][..., block - first : block - first + count, :] = blocks

    few = min(FEW_BLOCKS, capacity)
    fill(first, few)  # alone, as it allocates the table
    step = min(max(-(-(last - first - few) // THREADS), few), capacity)
    for _ in in_threads(functools.partial(fill, most=step), range(first + few, last, step)):
        pass
    wanted = slice(start - first * BLOCK_ROWS, stop - first * BLOCK_ROWS)
    return {name: rows.reshape(*rows.shape[:-2], -1)[..., wanted] for name, rows in table.items()}
