"""Noticing a distribution that is given an impossible argument, such as a probability of 1.3.

NumPyro cannot check that in compiled code, and would clip the value or draw nonsense.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger

from biaslab._core.errors import InputError
from biaslab._core.types import Array, Message, ModelFunction
from biaslab.models.process import Process
from biaslab.models.structure import elementary

ROUNDING = 1e-5
FLAGS = "invalid arguments"


def flagged_sites(process: Process) -> list[str]:
    sites = process.revealed.sites
    return [name for name, site in sites.items() if site.kind == "sample" and site.per_row]


def _invalid(law: Distribution) -> Array:
    found = jnp.array(False)
    for name, constraint in law.arg_constraints.items():
        if (value := vars(law).get(name)) is not None:
            limits = getattr(constraint, "base_constraint", constraint)
            low = getattr(limits, "lower_bound", -jnp.inf) - ROUNDING
            high = getattr(limits, "upper_bound", jnp.inf) + ROUNDING
            found |= ~jnp.all((low <= value) & (value <= high))
    return found


class _note_invalid(Messenger):
    def __init__(self, flags: dict[str, Array]) -> None:
        self.flags = flags
        super().__init__()

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample":
            self.flags[msg["name"]] = _invalid(elementary(msg["fn"]))


def flagging(process: Process) -> ModelFunction:
    """The revealed model, with one more site: whether each of `flagged_sites` was invalid."""

    def model(*arguments: Any, **options: Any) -> None:
        flags: dict[str, Array] = {}
        with _note_invalid(flags):
            process.revealed.call(*arguments, **options)
        numpyro.deterministic(FLAGS, jnp.array([flags[name] for name in flagged_sites(process)]))

    return process.revealed.call if process.vetted else model


def require_valid_arguments(process: Process, flags: np.ndarray) -> None:
    """`flags` has a row for each block that was drawn."""
    for site, invalid in zip(flagged_sites(process), flags.T, strict=True):
        if invalid.any():
            raise InputError(
                f"At this setting, the distribution of {site!r} in the {process.name} process gets "
                "an argument outside its range, such as a probability above 1 or a negative rate. "
                "Did you mean `logits=`? If it should be clipped, clip it in the model."
            )
