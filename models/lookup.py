"""The built-in processes by name, with or without label noise."""

import copyreg
import importlib
from typing import Any

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError

from .process import Process
from .processes.catalogue import DEFAULTS, NAMES, WITH_NOISE
from .processes.label_noise import misrecorded_process


def resolve(process: str | Process) -> Process:
    """The process that a name stands for. A name always gives the same object."""
    if isinstance(process, Process):
        return process
    if callable(process):
        raise InputError("Wrap a model in biaslab.Process, which names its parameters and columns.")
    if isinstance(process, str) and process.endswith(WITH_NOISE):
        return with_label_noise(process.removesuffix(WITH_NOISE))
    require_known([process], DEFAULTS, "process")
    return importlib.import_module(f"{__package__}.processes.{process}").PROCESS


def with_label_noise(process: str | Process) -> Process:
    """Make a version of a process in which some labels are recorded wrongly.

    Each group gets two new parameters. In group 0, `fp0` is the probability that a true 0 is
    recorded as 1, and `fn0` that a true 1 is recorded as 0. Group 1 has `fp1` and `fn1`, and so on.
    For a built-in process, a name such as "linear+noise" does the same.

    Args:
        process: The name of a built-in process, or a `Process` with a group and a 0/1 outcome.

    Returns:
        The new `Process`. The original label becomes its hidden column `Y_clean`. If the process
        already has a clean label, that stays as it is, and the original label becomes
        `Y_before_noise`.
    """
    return misrecorded_process(resolve(process))


def is_built_in(process: Process) -> bool:
    return process.name in NAMES and process is resolve(process.name)


def _reduce(process: Process) -> str | tuple[Any, ...]:
    """Pickle a built-in process as its name, so that a worker reuses the code compiled for it."""
    return (resolve, (process.name,)) if is_built_in(process) else process.__reduce_ex__(4)


copyreg.pickle(Process, _reduce)
