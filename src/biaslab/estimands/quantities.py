"""The quantities that a recovery study can score: their true values and their draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from biaslab.estimands.population import COARSE, GAPS
from biaslab.inference.target.density import Model
from biaslab.models.process import Process

from .truths import values_at


def differences(process: Process) -> dict[str, tuple[str, str]]:
    return {f"{first}-{second}": (first, second) for first, second in process.differences}


def truths(process: Process, scenario: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each quantity's true value, whether its sign is open, and whether it is on a boundary."""
    sites = [process.sites[name] for name in process.parameters for _ in np.ravel(scenario[name])]
    ranges = {
        name: (value, site.low, site.high)
        for name, value, site in zip(
            process.scalar_names, process.pack(scenario), sites, strict=True
        )
    }
    for name, (first, second) in differences(process).items():
        (a, a_low, a_high), (b, b_low, b_high) = ranges[first], ranges[second]
        ranges[name] = (a - b, a_low - b_high, a_high - b_low)
    found = {
        name: {
            "truth": float(value),
            "signed": low < 0 < high,
            "boundary": bool(value in (low, high)),
        }
        for name, (value, low, high) in ranges.items()
    }
    if not process.population:
        return found

    # A gap that is zero only because a parameter sits on its boundary is on a boundary too.
    nudged = dict(scenario)
    for name in process.parameters:
        if found[name]["boundary"]:
            nudged[name] += 1e-3 if scenario[name] == process.sites[name].low else -1e-3
    values, nearby = values_at(process, dict(scenario)), values_at(process, nudged)
    for name, (value,) in values.items():
        boundary = bool(abs(value) < 1e-9 < abs(nearby[name][0]))
        signed = name in (*GAPS, "gap_clean")
        found[name] = {"truth": float(value), "signed": signed, "boundary": boundary}
    return found


def reported(model: Model, population: Sequence[str]) -> list[str]:
    free = [name for name, pair in differences(model.process).items() if set(pair) & {*model.free}]
    return [*model.free_names, *free, *population]


def draws_of(
    names: Sequence[str], model: Model, fixed: np.ndarray, draws: np.ndarray, share: float
) -> np.ndarray:
    """From draws (tables, draws, free parameters) to (tables, quantities, draws)."""
    process, shape = model.process, draws.shape[:2]
    values = dict(zip(process.scalar_names, fixed, strict=True))
    values |= zip(model.free_names, np.moveaxis(draws, -1, 0), strict=True)
    values = {name: np.broadcast_to(value, shape) for name, value in values.items()}
    values |= {name: values[a] - values[b] for name, (a, b) in differences(process).items()}
    if extra := set(names) - set(values):
        tables = [
            values_at(process, {"share": share, **{k: v[at] for k, v in values.items()}}, COARSE)
            for at in range(len(draws))
        ]
        values |= {name: np.array([table[name] for table in tables]) for name in extra}
    return np.stack([values[name] for name in names], axis=1)
