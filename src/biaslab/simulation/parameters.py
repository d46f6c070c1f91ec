"""Parameters that a setting leaves to be drawn, given the others."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.inference.density.prior import draw_parameters
from biaslab.models.process import Process

OTHER_STREAM = 0x5DEECE66D << 24  # so that parameters and rows share no key


def children_of(process: Process, names: Collection[str]) -> list[str]:
    """The parameters through which these ones act, if they are hyperparameters."""
    return [name for name in process.children if process.graph.ancestors([name]) & {*names}]


def completed(process: Process, setting: Setting, seeds: Sequence[int]) -> list[dict[str, Any]]:
    """The setting for each seed, with every None drawn from its prior."""
    held = {name: setting[name] for name in process.parameters if setting[name] is not None}
    if len(held) == len(process.parameters):
        return [dict(setting)] * len(seeds)
    vectors = draw_parameters(process, (), held, np.array(seeds) ^ OTHER_STREAM)
    if not np.isfinite(vectors).all():
        raise InputError(f"The priors of the {process.name} process give no finite values here.")
    return [
        {
            **setting,
            **{
                name: value[()]
                for name, value in process.unpack(vector).items()
                if name not in held
            },
        }
        for vector in vectors
    ]


def require_independent_rows(process: Process) -> None:
    sites = process.revealed.sites  # a factor changes no draw
    if coupled := [k for k in process.revealed.coupled_sites if sites[k].kind != "observed"]:
        raise InputError(
            f"Cannot simulate the {process.name} process, whose rows are drawn in blocks: "
            f"{coupled[0]!r} depends on n, on a row's position, on other rows, or on noise that is "
            "not drawn with numpyro.sample."
        )
