"""Sharing work among the cores."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(CORES, 8)

_this_thread = threading.local()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "biaslab", lambda: setattr(_this_thread, "pooled", True))


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` over all cores, in order, with only a few results waiting at a time."""
    work = list(items)
    if len(work) < 2 or getattr(_this_thread, "pooled", False):
        yield from map(function, work)
        return
    ahead = [_pool().submit(function, item) for item in work[: 2 * THREADS]]
    try:
        for item in work[2 * THREADS :]:
            ahead.append(_pool().submit(function, item))
            yield ahead.pop(0).result()
        while ahead:
            yield ahead.pop(0).result()
    finally:
        for future in ahead:
            future.cancel()
