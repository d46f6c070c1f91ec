"""Keeping NumPy's linear algebra to one thread, while our own threads share the work out.

Its idle threads spin, so leaving both kinds on makes a large audit slower than either alone.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_lock, _limit, _callers = threading.Lock(), ExitStack(), set[object]()


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""
    with _lock:
        if not _callers:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _callers.add(caller := object())
    try:
        yield
    finally:
        with _lock:
            _callers.remove(caller)
            if not _callers:
                _limit.close()
