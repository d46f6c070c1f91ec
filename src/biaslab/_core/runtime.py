"""Running JAX without depending on, or changing, the caller's settings."""

import importlib
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro

from .devices import working_device
from .forks import require_jax_threads
from .programs import Jitted
from .types import Array

Tree = TypeVar("Tree")  # arrays in any containers that JAX can flatten

# ArviZ 1.x loads NumPyro lazily. If a submodule is then imported first, it is run twice, and loses
# this attribute, which `numpyro.factor` needs.
numpyro.distributions.distribution = importlib.import_module("numpyro.distributions.distribution")

_tracing = threading.RLock()


@contextmanager
def settings(x64: bool) -> Iterator[None]:
    """Pin, for this thread only, the device and the JAX settings that could change a result."""
    require_jax_threads()
    with (
        jax.default_device(working_device()),
        jax.default_matmul_precision("highest"),  # a GPU would keep three digits of a float32
        jax.enable_x64(x64),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


@contextmanager
def tracing() -> Iterator[None]:
    """Have NumPyro to this thread alone, since its handlers and its validation switch are global.

    Validation starts off, as its checks of constant arguments compile many tiny programs.
    """
    with _tracing, numpyro.validation_enabled(False), warnings.catch_warnings():
        # Single precision is meant, even where a user's model holds arrays in double.
        warnings.filterwarnings("ignore", "Explicitly requested dtype")
        yield


def compiled(function: Callable[..., object], x64: bool = True) -> Callable[..., Any]:
    """`jax.jit` under pinned settings, returning NumPy arrays."""
    jitted = Jitted(tracing()(function))

    def call(*arguments: object) -> object:
        with settings(x64):
            return jax.tree.map(np.asarray, jitted(*arguments))

    return call


def stack_first(count: Array | int, capacity: int, step: Callable[[jax.Array], Tree]) -> Tree:
    """Stack step(0) .. step(count - 1) in arrays of `capacity` slots, inside compiled code.

    Shapes are fixed and the count is not, so one compilation serves every size of job, and
    unused slots cost nothing.
    """
    traced = jax.jit(step)  # shares one trace between the shape query and the loop
    slots = jax.tree.map(
        lambda leaf: jnp.empty((capacity, *leaf.shape), leaf.dtype),
        jax.eval_shape(traced, np.int32(0)),
    )

    def store(index: jax.Array, stacks: Tree) -> Tree:
        return jax.tree.map(
            lambda stack, leaf: jax.lax.dynamic_update_index_in_dim(stack, leaf, index, 0),
            stacks,
            traced(index),
        )

    return jax.lax.fori_loop(np.int32(0), jnp.asarray(count, jnp.int32), store, slots)


def stored(compute: Callable[[jax.Array], Tree], argument: Array) -> Tree:
    """compute(argument) for a key or an integer, written to memory before it is used.

    XLA would rather inline the work into every use of the result, which repeats it and stops
    vectorisation, at up to ten times the cost. It cannot inline across a branch, even one that
    is always taken.
    """
    compute = jax.jit(compute)
    is_key = jnp.issubdtype(argument.dtype, jax.dtypes.prng_key)
    always = (jax.random.key_data(argument) if is_key else argument).ravel()[0] | 1 != 0

    def nothing(argument: jax.Array) -> Tree:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(compute, argument))

    return jax.lax.cond(always, compute, nothing, argument)


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """Repeat the last row up to `length`, so that padding is valid input too."""
    if len(array) == length:
        return array
    result = np.empty((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    result[len(array) :] = array[-1]
    return result


def in_chunks(
    kernel: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int
) -> np.ndarray:
    """Apply a kernel that is compiled for `size` rows to any number of them."""
    chunks = (padded(rows[start : start + size], size) for start in range(0, len(rows), size))
    return np.concatenate([kernel(chunk) for chunk in chunks])[: len(rows)]
