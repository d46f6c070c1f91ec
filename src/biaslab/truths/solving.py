"""Finding the value of a parameter at which a population quantity meets a target."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from biaslab._core.errors import InputError
from biaslab.estimands.population import values_at
from biaslab.models.process import LARGEST_VALUE

from .monte_carlo import Estimate, NoBestClassifier
from .request import TruthRequest

REACHED = 1e-7  # how close to a target counts as on it
SURVEY_ROWS = 2**14  # enough to see a curve's shape, since every point shares its noise
NEAR = 2  # Monte Carlo errors within which a simulated value may be on the target


class Solution(float):
    """A number with its Monte Carlo standard error, `mcse`."""

    mcse: float

    def __repr__(self) -> str:
        return f"{self:.4g} (Monte Carlo error {self.mcse:.2g})"

    def __str__(self) -> str:
        return str(float(self))


class Equation(NamedTuple):
    """quantity(parameter) = wanted"""

    request: TruthRequest
    parameter: str
    quantity: str
    wanted: float

    def grid(self, size: int) -> np.ndarray:
        """Points across the parameter's whole range, which lie densest near 0."""
        process = self.request.process
        site = process.sites[self.parameter]
        low, high = max(site.low, -LARGEST_VALUE), min(site.high, LARGEST_VALUE)
        if self.parameter in process.positive or site.lower_edge == "open":
            low += 1e-9
        return np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), size)).clip(low, high)

    def require_dependence(self, misses: np.ndarray, value: float) -> None:
        if np.ptp(misses) < REACHED:
            raise InputError(
                f"{self.quantity} does not depend on {self.parameter} here: it is {value:.4g}."
            )

    def out_of_reach(self, misses: np.ndarray, remark: str) -> InputError:
        return InputError(
            f"No {self.parameter} gives {self.quantity} = {self.wanted:g}. With the other "
            f"parameters as they are, {self.quantity} ranges from "
            f"{misses.min() + self.wanted:.4f} to {misses.max() + self.wanted:.4f}{remark}."
        )


def by_quadrature(equation: Equation) -> float:
    from scipy.optimize import brentq, minimize_scalar

    request, parameter, quantity, wanted = equation

    def miss(value: ArrayLike) -> np.ndarray:
        return values_at(request.process, {**request.setting, parameter: value})[quantity] - wanted

    grid, site = equation.grid(129), request.process.sites[parameter]
    misses, turns = miss(grid), []
    for sign in (1, -1):  # a turning point between two nodes may be what reaches the target
        around = (np.argmin(sign * misses) + np.array([-1, 1])).clip(0, len(grid) - 1)
        turns.append(minimize_scalar(lambda x, s=sign: s * miss(x)[0], bounds=grid[around]).x)
    order = np.argsort(np.append(grid, turns))
    grid, misses = np.append(grid, turns)[order], np.append(misses, miss(turns))[order]

    equation.require_dependence(misses, misses[0] + wanted)
    # Far out on an endless range, a quantity lies within rounding of a limit that it never reaches.
    hits = abs(misses) < REACHED
    in_limit = np.minimum.accumulate(hits) & np.isinf(site.low)
    in_limit |= np.minimum.accumulate(hits[::-1])[::-1] & np.isinf(site.high)
    crossings = np.flatnonzero((misses[:-1] * misses[1:] < 0) & ~in_limit[:-1] & ~in_limit[1:])
    solutions = [brentq(lambda x: miss(x)[0], *grid[left : left + 2]) for left in crossings]
    solutions += grid[hits & ~in_limit].tolist()
    if not solutions:
        raise equation.out_of_reach(misses, ", which it only approaches" if in_limit.any() else "")
    return float(min(solutions, key=abs))


def by_simulation(equation: Equation) -> Solution:
    """Find where solutions may lie with a short table, and then locate one with the long table."""
    from scipy.optimize import brentq

    request, parameter, quantity, wanted = equation

    @functools.cache
    def simulated(value: float, rows: int = request.rows) -> Estimate:
        moved = replace(request, setting={**request.setting, parameter: value}, rows=rows)
        return moved.values_with(quantity)[quantity]

    def surveyed(value: float) -> Estimate:
        try:
            return simulated(value, min(SURVEY_ROWS, request.rows))
        except InputError:  # far out, a model may give a distribution an impossible argument
            return Estimate(np.nan, np.nan)

    def miss(value: float) -> float:
        return simulated(value).value - wanted

    def solution(value: float, low: float, high: float) -> Solution:
        """With the quantity's error carried over by the slope from `low` to `high`."""
        slope = (miss(high) - miss(low)) / (high - low)
        result = Solution(value)
        result.mcse = float(simulated(value).mcse / abs(slope)) if slope else np.inf
        return result

    try:
        here = simulated(request.setting[parameter])
    except NoBestClassifier as reason:
        raise InputError(f"{quantity} cannot be found without a classifier. {reason}") from None
    grid = equation.grid(129)
    values, errors = np.transpose(list(map(surveyed, grid)))
    if not (usable := np.isfinite(values + errors)).any():
        raise InputError(f"{quantity} is undefined here, since too few people are counted in it.")
    grid, misses, errors = grid[usable], values[usable] - wanted, errors[usable]
    equation.require_dependence(misses, here.value)

    # The long table's curve lies within a few of the short one's errors.
    lowest, highest = misses - 2 * NEAR * errors, misses + 2 * NEAR * errors
    may_cross = np.minimum(lowest[:-1], lowest[1:]) <= 0
    may_cross &= np.maximum(highest[:-1], highest[1:]) >= 0
    may_cross &= misses[:-1] != misses[1:]  # a flat stretch is a limit, and no solution
    spans = sorted(np.column_stack([grid[:-1], grid[1:]])[may_cross], key=lambda x: abs(x).min())
    for low, high in spans:
        if miss(low) * miss(high) <= 0:
            return solution(brentq(miss, low, high, xtol=1e-4 * (high - low)), low, high)
    for low, high in spans:  # noise can keep a target at the range's end from being crossed
        for end in {low, high} & {grid[0], grid[-1]}:
            if abs(miss(end)) <= NEAR * simulated(end).mcse:
                return solution(end, low, high)
    extremes = grid[[misses.argmin(), misses.argmax()]]
    raise equation.out_of_reach(np.array(list(map(miss, extremes))), " in simulation")
