"""Refusing to use JAX in a process that was forked after JAX had started, where it would hang.

This imports nothing heavy, so that `import biaslab` can begin to watch for forks.
"""

import os
import sys
from collections.abc import Callable

from .errors import InputError

_lost_jax_threads = False


def after_fork(callback: Callable[[], None]) -> None:
    """Have every forked child call this. Windows cannot fork."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=callback)


def _note_lost_threads() -> None:
    global _lost_jax_threads
    bridge = sys.modules.get("jax._src.xla_bridge")  # JAX has no public way to ask
    _lost_jax_threads = bridge is not None and bridge.backends_are_initialized()


after_fork(_note_lost_threads)


def require_jax_threads() -> None:
    if _lost_jax_threads:
        raise InputError(
            "This process was forked after JAX had started, and JAX would hang without its "
            'threads. Start workers with multiprocessing.get_context("spawn"), or fork them '
            "before the first use of biaslab or JAX."
        )
