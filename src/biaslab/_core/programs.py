"""Compiling with XLA's options, and keeping only the programs that were used last."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax

Result = TypeVar("Result")

COMPILER_OPTIONS: dict[str, int | str] = {
    "xla_cpu_prefer_vector_width": 512,  # where the processor has them
    # `in_threads` shares out whole calls, so splitting each step as well only costs time.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
# Each holds about 3 MB and 50 memory maps, and Linux allows a process 65,530 maps by default.
MOST_PROGRAMS = 128

_lock = threading.Lock()
# How many programs each function holds, from the least recently used function to the most
_programs: OrderedDict["Jitted[Any]", int] = OrderedDict()


@functools.cache
def _is_accepted(option: str, value: int | str) -> bool:
    """The options only gain speed, but XLA refuses to compile with one that it has dropped."""
    try:
        jax.jit(lambda: None, compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


class Jitted(Generic[Result]):
    """`jax.jit` of a function. It has a program for each shape, which is remade if dropped."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._jitted: jax.stages.Wrapped | None = None

    def __call__(self, *arguments: object) -> Result:
        with _lock:
            # Made on first use, since asking XLA about its options starts JAX's threads.
            jitted = self._jitted = self._jitted or self._jit()
            _programs[self] = _programs.pop(self, 0)
        return jitted(*arguments)

    def _jit(self) -> jax.stages.Wrapped:
        @functools.wraps(self._function)
        def traced(*arguments: object) -> Result:
            with _lock:
                _programs[self] = _programs.pop(self, 0) + 1
                _drop_oldest()
            return self._function(*arguments)

        options = {k: value for k, value in COMPILER_OPTIONS.items() if _is_accepted(k, value)}
        return jax.jit(traced, compiler_options=options)


def _drop_oldest() -> None:
    """JAX frees a function's programs with the function, once no running call needs them."""
    while sum(_programs.values()) > MOST_PROGRAMS:
        oldest, _ = _programs.popitem(last=False)
        oldest._jitted = None
