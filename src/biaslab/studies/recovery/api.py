"""The `recover` function."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from biaslab._core.checks import by_name, open_probability, require_known, whole_number
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.population import RATES_AND_GAPS
from biaslab.estimands.summaries import PROB, plain
from biaslab.estimands.truths import truth
from biaslab.inference.engine import checked_effort
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.process import Process, resolve
from biaslab.studies.replicates import DRAWS, Fitter, Scenario, checked_size
from biaslab.studies.running import Execution, run

from .estimators import Estimator
from .job import OURS, Recovery
from .result import Study

MOST_SCENARIOS = 10_000


@unambiguous
def recover(
    process: str | Process,
    n: int | Sequence[int] = 1000,
    *,
    replicates: int = 200,
    seed: int | None = None,
    fit_as: str | Process | None = None,
    priors: Setting | None = None,
    fixed: Setting | None = None,
    estimators: Mapping[str, Estimator] | None = None,
    quantities: Sequence[str] | None = None,
    prob: float = PROB,
    sampler: str = "auto",
    draws: int = DRAWS,
    target_accept: float | None = None,
    out: PathLike | None = None,
    client: Any = None,
    batch_size: int | None = None,
    progress: bool = True,
    **grid: Any,
) -> "Study":
    """Simulate and fit `replicates` tables for every combination of `n` and the parameters.

    Args:
        process: The process that makes the tables.
        n: A number of rows, or a list of them.
        replicates: Tables for each scenario.
        seed: Drawn if not given, or taken from the study being resumed.
        fit_as: Another process to fit, to study a wrong model.
        priors, fixed, sampler, draws, target_accept: As in `fit`.
        estimators: Your functions by name, from a table to {quantity: (estimate, lower, upper)}.
        quantities: Those of `truth` to score as well. With estimators, the rates and gaps.
        prob: The probability that our intervals hold.
        out: A folder that keeps each batch, so that the same call resumes or extends the study.
        client: A Dask client, or a scheduler's address.
        batch_size: Replicates fitted together. It changes no result.
        progress: Whether to show a bar in a terminal.
        **grid: A value or a list of values for any parameter or option. A parameter whose prior
            depends on others is drawn afresh for each table unless it is given, and so is one
            that is None. Options reach the fits too.
    """
    source, how = resolve(process), Execution(out, client, batch_size, progress)
    fitter = Fitter.of(
        source, fit_as, priors, fixed, checked_effort(draws, sampler, target_accept), grid
    )
    estimators = by_name("estimators", estimators)
    for name, estimator in estimators.items():
        if name == OURS or not callable(estimator):
            raise InputError(f"The estimator {name!r} must be a function, and not called {OURS}.")
    if quantities is None:
        both = source.population and fitter.fitted.population
        quantities = RATES_AND_GAPS if estimators and both else ()
    quantities = list(dict.fromkeys([quantities] if isinstance(quantities, str) else quantities))
    for either in (source, fitter.fitted) if quantities else ():
        require_known(quantities, truth(either), "quantity")
    scenarios = _scenarios(source, {"n": n, **grid})
    prob = open_probability("prob", prob)
    job = Recovery(fitter, scenarios, how.seed(seed), prob, quantities, estimators)
    return Study(*run(job, replicates, how), job)


def _scenarios(source: Process, grid: Setting) -> list[Scenario]:
    axes = []
    for name, given in grid.items():
        rank = (
            len(source.sites[name].shape)
            if name in source.parameters
            else _rank(source.options.get(name))
        )
        axes.append(list(given) if _rank(given) > rank else [given])
    whole_number("The number of scenarios", math.prod(map(len, axes)), 1, MOST_SCENARIOS)
    scenarios: dict[str, Scenario] = {}
    for values in itertools.product(*axes):
        given = dict(zip(grid, values, strict=True))
        scenario = {
            "n": checked_size(given.pop("n")),
            **source.setting(given, drawn=source.children),
        }
        scenarios[repr(plain(scenario))] = scenario  # a value listed twice is one scenario
    return list(scenarios.values())


def _rank(value: Any) -> int:
    """How deeply lists are nested. Unlike `np.ndim`, it lets their lengths differ."""
    if isinstance(value, list | tuple):
        return 1 + max(map(_rank, value), default=0)
    return np.ndim(value)
