"""The quantities that fits report and studies score: their true values and their draws."""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from biaslab._core.types import Setting
from biaslab.inference.density.model import Model
from biaslab.inference.density.prior import DRAWS_PER_CALL, derive, draw_parameters
from biaslab.models.process import Process

from .fairness import SIGNED
from .population import COARSE, values_at


class Truth(NamedTuple):
    """A quantity's true value, under the names that a study's rows have.

    A `signed` quantity could be positive or negative. A `boundary` is an end of its range.
    """

    truth: float = np.nan
    signed: bool = False
    boundary: bool = False
    truth_mcse: float = 0.0


class _Bounded(NamedTuple):
    """A value, and the range in which it could have been."""

    value: float
    low: float
    high: float

    def minus(self, other: "_Bounded") -> "_Bounded":
        return _Bounded(self.value - other.value, self.low - other.high, self.high - other.low)

    def as_truth(self) -> Truth:
        on_boundary = bool(self.value in (self.low, self.high))
        return Truth(float(self.value), signed=self.low < 0 < self.high, boundary=on_boundary)


def differences(process: Process) -> dict[str, tuple[str, str]]:
    return {f"{first}-{second}": (first, second) for first, second in process.differences}


def truths(process: Process, setting: Setting, idle: Collection[str] = ()) -> dict[str, Truth]:
    """The true parameters, their differences, the derived quantities and the population's values.

    `idle` parameters had no effect on the data, so whatever depends on them has no truth.
    """
    vector = process.pack(setting)
    known = _parameter_truths(process, vector, idle) | _derived_truths(process, vector, idle)
    return known | (_population_truths(process, setting, known) if process.population else {})


def _parameter_truths(
    process: Process, vector: np.ndarray, idle: Collection[str]
) -> dict[str, Truth]:
    values = {
        entry: _Bounded(
            np.nan if name in idle else value, process.sites[name].low, process.sites[name].high
        )
        for name, place in process.slices.items()
        for entry, value in zip(process.scalar_names[place], vector[place], strict=True)
    }
    for name, (first, second) in differences(process).items():
        values[name] = values[first].minus(values[second])
    return {name: value.as_truth() for name, value in values.items()}


def _derived_truths(
    process: Process, vector: np.ndarray, idle: Collection[str]
) -> dict[str, Truth]:
    unknown = process.entry_names(
        [name for name in process.derived if process.graph.parents[name] & {*idle}]
    )
    (values,) = derive(process, process.derived, vector[None])
    entries = process.entry_names(process.derived)
    return {
        entry: Truth(np.nan if entry in unknown else float(value), signed)
        for entry, value, signed in zip(entries, values, _take_either_sign(process), strict=True)
    }


@functools.lru_cache(maxsize=64)
def _take_either_sign(process: Process) -> list[bool]:
    """For each derived quantity, whether its prior draws have both signs."""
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
            signed=name in SIGNED,
            boundary=bool(abs(value) < 1e-9 < abs(nearby[name][0])),
        )
        for name, (value,) in values.items()
    }


def reported(model: Model, population: Sequence[str]) -> list[str]:
    """The names of the quantities that a study's fits estimate."""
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
            values_at(
                process, {**options, **{k: v[table_index] for k, v in values.items()}}, COARSE
            )
            for table_index in range(len(draws))
        ]
        values |= {name: np.array([table[name] for table in tables]) for name in extra}
    return np.stack([values[name] for name in names], axis=1)
