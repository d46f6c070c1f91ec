"""Forward draws through `Predictive`, on a random stream that stored studies can rely on.

Rows come in blocks of 1,024. A block's key is the seed folded with the block's number, and each
row site's key is that folded with the site's position in the model. So the noise depends on
neither n, the batch size, the parameter values nor which sites are fixed.
"""

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from biaslab._core.keys import key_words, philox_key, predict
from biaslab._core.runtime import compiled, stack_first
from biaslab._core.threads import THREADS, in_threads
from biaslab._core.types import Array, Setting, Values
from biaslab.inference.density import conditional
from biaslab.models.process import Process
from biaslab.models.roles import predictors_of

from .validity import FLAGS, flagged_sites, flagging, require_valid_arguments

STREAM_VERSION = 1
TWIN = "_twin"
BLOCK_ROWS = 1024
MOST_ROWS = 10**12  # block numbers must fit in 31 bits
VALUES_PER_CALL = 2**19
FEW_BLOCKS = 8  # fewer are not worth a call of their own


class Extras(NamedTuple):
    """The optional columns of a simulated table."""

    latent: bool = False
    probability: bool = False
    twins: bool = False


# From values to hold, by site, to all row sites of the same people: their noise stays as it is.
Redraw = Callable[[Values], Values]
# From the parameters, the row sites and a `Redraw`, to more columns. Equal ones share their code.
Question = Callable[[Values, Values, Redraw], Values]


def _draw_block(
    process: Process,
    extras: Extras,
    question: Question | None,
    key: jax.Array,
    values: Values,
    options: Setting,
) -> dict[str, Array]:
    # The hidden variables are drawn whether shown or not, so that showing them changes no row.
    every, flags = [*process.columns, *process.hidden], list[Array]()
    wanted = [*every, *flagged_sites(process), FLAGS]

    def redraw(held: Values) -> Values:
        model = handlers.substitute(handlers.condition(flagging(process), values), held)
        sites = predict(model, key, wanted, values, n=BLOCK_ROWS, **options)
        flags.extend([sites[FLAGS]] if FLAGS in sites else [])
        return {name: x.astype(int) if x.dtype == bool else x for name, x in sites.items()}

    def columns(sites: Values) -> dict[str, Array]:
        shown = {name: sites[name] for name in (every if extras.latent else process.columns)}
        return shown | (_probabilities(process, values, sites) if extras.probability else {})

    block = columns(sites := redraw({}))
    if extras.twins:
        group = str(process.roles.group)
        twins = columns(redraw({group: 1 - block[group]}))
        block |= {name + TWIN: twin for name, twin in twins.items()}
    if question:
        block |= question(values, sites, redraw)
    return block | ({FLAGS: jnp.array(flags).any(0)} if flags else {})


def _probabilities(process: Process, values: Values, sites: Values) -> dict[str, Array]:
    """Of the outcome and of each hidden label, given what is known before the outcome."""
    outcome, revealed = str(process.roles.outcome), process.revealed
    known = {name: sites[name] for name in predictors_of(process, outcome)}
    labels = [
        name
        for name in process.hidden
        if revealed.sites[name].binary and not revealed.sites[name].shape
    ]
    # A model's own way to integrate its hidden variables out is the more exact.
    models = {outcome: process, **dict.fromkeys(labels, revealed)}
    return {
        f"p_{name}": conditional.probability(
            model, values, {**known, name: sites[name]}, name, fine=True
        )
        for name, model in models.items()
    }


class _Kernel(NamedTuple):
    """Compiled code that draws up to `capacity` blocks. Tracing it fills in the model's `sites`."""

    draw: Callable[[np.ndarray, np.ndarray, Mapping[str, np.float32]], dict[str, np.ndarray]]
    capacity: int
    sites: list[str]


@functools.lru_cache(maxsize=64)
def _kernel(
    process: Process,
    extras: Extras,
    question: Question | None,
    static: tuple[tuple[str, Hashable], ...],
) -> _Kernel:
    width = sum(
        len(process.column_names(site, process.width(dict(static)))) for site in process.columns
    )
    capacity = 2 ** max(0, round(math.log2(VALUES_PER_CALL / BLOCK_ROWS / width)))
    order: list[str] = []  # JAX sorts a dictionary's keys, so note the model's order when tracing

    def draw_blocks(counters: Array, vector: Array, options: Values) -> Values:
        key, first, count = philox_key(counters[:2]), counters[2], counters[3]

        def step(index: Array) -> Values:
            block_key = jax.random.fold_in(key, first + index.astype(jnp.uint32))
            values, every_option = process.unpack(vector), {**options, **dict(static)}
            block = _draw_block(process, extras, question, block_key, values, every_option)
            order[:] = [name for name in block if name != FLAGS]
            return {name: jnp.moveaxis(column, 0, -1) for name, column in block.items()}

        return stack_first(count, capacity, step)

    return _Kernel(compiled(draw_blocks, x64=False), capacity, order)


def draw_rows(
    process: Process,
    setting: Setting,
    seed: int,
    start: int,
    stop: int,
    extras: Extras = Extras(),  # noqa: B008 (immutable)
    question: Question | None = None,
) -> dict[str, np.ndarray]:
    """Rows start..stop of the table for a seed, by site, with rows along the last axis."""
    # Any other process is configured with its options, since they may change its sites.
    options = {name: setting[name] for name in process.options if process.vetted}
    traced = {name: np.float32(value) for name, value in options.items() if type(value) is float}
    static = tuple((name, value) for name, value in options.items() if name not in traced)
    kernel = _kernel(process, extras, question, static)
    vector = process.pack(setting).astype(np.float32)
    first, last = start // BLOCK_ROWS, -(-stop // BLOCK_ROWS)
    table: dict[str, np.ndarray] = {}

    def fill(block: int, most: int) -> None:
        count = min(most, last - block)
        drawn = kernel.draw(np.array([*key_words(seed), block, count], np.uint32), vector, traced)
        if FLAGS in drawn:
            require_valid_arguments(process, drawn[FLAGS][:count])
        for name in kernel.sites:
            blocks = np.moveaxis(drawn[name][:count], 0, -2)
            if name not in table:
                shape = (*blocks.shape[:-2], last - first, BLOCK_ROWS)
                table[name] = np.empty(shape, blocks.dtype)
            table[name][..., block - first : block - first + count, :] = blocks

    few = min(FEW_BLOCKS, kernel.capacity)
    fill(first, few)  # alone, as it allocates the table
    step = min(max(-(-(last - first - few) // THREADS), few), kernel.capacity)
    for _ in in_threads(functools.partial(fill, most=step), range(first + few, last, step)):
        pass
    wanted = slice(start - first * BLOCK_ROWS, stop - first * BLOCK_ROWS)
    return {name: rows.reshape(*rows.shape[:-2], -1)[..., wanted] for name, rows in table.items()}
