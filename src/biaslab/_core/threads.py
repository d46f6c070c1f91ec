"""Sharing work among the cores."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

from .devices import chosen_device
from .forks import after_fork

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(CORES, 8)

_this_thread = threading.local()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "biaslab", lambda: setattr(_this_thread, "pooled", True))


after_fork(_pool.cache_clear)  # a child has none of its parent's threads


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` over all cores, in order, with only a few results waiting at a time."""
    work = list(items)
    if len(work) < 2 or getattr(_this_thread, "pooled", False):
        yield from map(function, work)
        return
    device = chosen_device()  # JAX keeps the choice for each thread

    def on_device(item: Item) -> Result:
        with jax.default_device(device):
            return function(item)

    ahead = [_pool().submit(on_device, item) for item in work[: 2 * THREADS]]
    try:
        for item in work[2 * THREADS :]:
            ahead.append(_pool().submit(on_device, item))
            yield ahead.pop(0).result()
        while ahead:
            yield ahead.pop(0).result()
    finally:
        for future in ahead:
            future.cancel()
