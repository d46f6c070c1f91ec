"""The quantities that fits report and studies score: their true values and their draws."""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from biaslab._core.types import Setting
from biaslab.inference.target.model import Model
from biaslab.inference.target.prior import DRAWS_PER_CALL, derive, draw_parameters
from biaslab.models.process import Process

from .fairness import SIGNED
from .population import COARSE, values_at


class Truth(NamedTuple):
    """A quantity's true value, whether its sign is open, and whether it is on a boundary."""

    truth: float = np.nan
    signed: bool = False
    boundary: bool = False
    truth_mcse: float = 0.0

    @classmethod
    def within(cls, value: float, low: float, high: float) -> "Truth":
        return cls(float(value), low < 0 < high, bool(value in (low, high)))


def differences(process: Process) -> dict[str, tuple[str, str]]:
    return {f"{first}-{second}": (first, second) for first, second in process.differences}


def truths(process: Process, setting: Setting, idle: Collection[str] = ()) -> dict[str, Truth]:
    """Parameters that are `idle` had no part in the data, so nothing that uses them has a truth."""
    vector = process.pack(setting)
    ranges = {
        entry: (
            np.nan if name in idle else value,
            process.sites[name].low,
            process.sites[name].high,
        )
        for name, place in process.slices.items()
        for entry, value in zip(process.scalar_names[place], vector[place], strict=True)
    }
    for name, (first, second) in differences(process).items():
        (a, a_low, a_high), (b, b_low, b_high) = ranges[first], ranges[second]
        ranges[name] = (a - b, a_low - b_high, a_high - b_low)
    found = {name: Truth.within(*limits) for name, limits in ranges.items()}

    unknown = [name for name in process.derived if process.graph.parents[name] & {*idle}]
    (derived,) = derive(process, process.derived, vector[None])
    for entry, value, signed in zip(
        process.entry_names(process.derived), derived, _take_either_sign(process), strict=True
    ):
        found[entry] = Truth(
            np.nan if entry in process.entry_names(unknown) else float(value), signed
        )
    return found | (_population_truths(process, setting, found) if process.population else {})


@functools.lru_cache(maxsize=64)
def _take_either_sign(process: Process) -> list[bool]:
    """For each derived quantity, judging by the prior."""
    if not process.derived:
        return []
    prior = derive(
        process, process.derived, draw_parameters(process, (), {}, np.arange(DRAWS_PER_CALL))
    )
    return [bool(draws.min() < 0 < draws.max()) for draws in prior.T]


def _population_truths(
    process: Process, setting: Setting, parameters: dict[str, Truth]
) -> dict[str, Truth]:
    # A gap that is zero only because a parameter sits on its boundary is on a boundary too.
    nudged = dict(setting)
    for name in process.parameters:
        if parameters[name].boundary:
            nudged[name] += 1e-3 if setting[name] == process.sites[name].low else -1e-3
    values, nearby = values_at(process, setting), values_at(process, nudged)
    return {
        name: Truth(
            float(value),
            name in SIGNED,
            bool(abs(value) < 1e-9 < abs(nearby[name][0])),
        )
        for name, (value,) in values.items()
    }


def reported(model: Model, population: Sequence[str]) -> list[str]:
    free = [name for name, pair in differences(model.process).items() if set(pair) & {*model.free}]
    return [*model.free_names, *model.process.entry_names(model.derived), *free, *population]


def derived_draws(model: Model, fixed: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """From draws (..., free parameters) to (..., entries of the deterministic sites)."""
    if not model.derived:
        return draws[..., :0]
    return derive(model.process, model.derived, model.with_fixed(draws, fixed)).reshape(
        *draws.shape[:-1], -1
    )


def draws_of(
    names: Sequence[str], model: Model, fixed: np.ndarray, draws: np.ndarray, options: Setting
) -> np.ndarray:
    """From draws (tables, draws, free parameters) to (tables, quantities, draws)."""
    process, shape = model.process, draws.shape[:2]
    values = dict(zip(process.scalar_names, fixed, strict=True))
    values |= zip(model.free_names, np.moveaxis(draws, -1, 0), strict=True)
    derived = np.moveaxis(derived_draws(model, fixed, draws), -1, 0)
    values |= zip(process.entry_names(model.derived), derived, strict=True)
    values = {name: np.broadcast_to(value, shape) for name, value in values.items()}
    values |= {name: values[a] - values[b] for name, (a, b) in differences(process).items()}
    if extra := set(names) - set(values):
        tables = [
            values_at(process, {**options, **{k: v[at] for k, v in values.items()}}, COARSE)
            for at in range(len(draws))
        ]
        values |= {name: np.array([table[name] for table in tables]) for name in extra}
    return np.stack([values[name] for name in names], axis=1)
