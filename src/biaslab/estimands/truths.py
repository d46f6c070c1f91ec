"""Population values of a process, and the parameter that gives a wanted one."""

from typing import Any

import numpy as np

from biaslab._core.checks import real_number, require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.population import FINE, population_values
from biaslab.models.process import LARGEST_VALUE, Process, resolve

REACHED = 1e-7  # how close to a target counts as on it


def values_at(process: Process, setting: Setting, nodes: int = FINE) -> dict[str, np.ndarray]:
    if process.population is None:
        raise InputError(f"The {process.name} process defines no population values.")
    parameters = {name: setting[name] for name in process.parameters}
    if unset := [name for name, value in parameters.items() if value is None]:
        raise InputError(f"Population values need a number for {unset[0]}, not None.")
    return population_values(process.population, parameters, process.group_share(setting), nodes)


def truth(process: str | Process, **setting: Any) -> dict[str, float]:
    """The population's rates, its gap and the gap's split, and the best classifier's measures.

    Gaps are group 1 minus group 0. The best classifier predicts the clean label from X and A;
    `tpr_clean_1` and `tpr_observed_1` score it in group 1 against each kind of label.
    """
    process = resolve(process)
    values = values_at(process, process.setting(setting))
    return {name: float(value[0]) for name, value in values.items()}


def solve(process: str | Process, parameter: str, **target_and_setting: Any) -> float:
    """The value of a parameter that gives a target, as in `solve("linear", "gamma", gap=0.1)`.

    The target is any one quantity of `truth`; other keywords set the other parameters. Of several
    solutions, the one nearest zero is returned. An error gives the range that can be reached.
    """
    from scipy.optimize import brentq, minimize_scalar

    process = resolve(process)
    require_known([parameter], process.parameters, f"parameter of the {process.name} process:")
    quantities, given = truth(process), dict(target_and_setting)
    targets = [name for name in given if name in quantities]
    require_known(given, [*process.setting({}), *quantities], "parameter or quantity")
    if len(targets) != 1 or parameter in given:
        raise InputError(f"Give one target, such as gap=0.1, and no value for {parameter}.")
    (quantity,) = targets
    wanted = real_number(quantity, given.pop(quantity), -np.inf, np.inf)
    setting = process.setting(given)

    def miss(value: Any) -> Any:
        return values_at(process, {**setting, parameter: value})[quantity] - wanted

    site = process.sites[parameter]
    low = 1e-9 if parameter in process.positive else max(site.low, -LARGEST_VALUE)
    high = min(site.high, LARGEST_VALUE)
    grid = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), 129)).clip(low, high)
    misses, turns = miss(grid), []
    for sign in (1, -1):  # a turning point between two nodes may be what reaches the target
        around = (np.argmin(sign * misses) + np.array([-1, 1])).clip(0, len(grid) - 1)
        turns.append(minimize_scalar(lambda x, s=sign: s * miss(x)[0], bounds=grid[around]).x)
    order = np.argsort(np.append(grid, turns))
    grid, misses = np.append(grid, turns)[order], np.append(misses, miss(turns))[order]

    if np.ptp(misses) < REACHED:
        raise InputError(
            f"{quantity} does not depend on {parameter} here: it is {misses[0] + wanted:.4g}."
        )
    # Far out on an endless range, a quantity lies within rounding of a limit that it never reaches.
    hits = abs(misses) < REACHED
    in_limit = np.minimum.accumulate(hits) & np.isinf(site.low)
    in_limit |= np.minimum.accumulate(hits[::-1])[::-1] & np.isinf(site.high)
    crossings = np.flatnonzero((misses[:-1] * misses[1:] < 0) & ~in_limit[:-1] & ~in_limit[1:])
    solutions = [brentq(lambda x: miss(x)[0], *grid[at : at + 2]) for at in crossings]
    solutions += grid[hits & ~in_limit].tolist()
    if not solutions:
        raise InputError(
            f"No {parameter} gives {quantity} = {wanted:g}. With the other parameters as they "
            f"are, {quantity} ranges from {misses.min() + wanted:.4f} to "
            f"{misses.max() + wanted:.4f}{', which it only approaches' * bool(in_limit.any())}."
        )
    return float(min(solutions, key=abs))
