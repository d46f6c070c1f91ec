"""A predictive check with a known false-alarm rate.

At one posterior draw, residuals are distributed as they are at the true parameters (Johnson,
2007): independent standard normals. Their projections on orthogonal directions are then
independent tests with exact p-values, which Sidak's formula combines.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc, ndtr, ndtri

from biaslab.inference.target import pointwise
from biaslab.models.process import Process

FALSE_ALARM_RATE = 0.01
MOST_ROWS = 100_000
MOST_PREDICTORS = 100
PREDICTORS_OF_A_FEATURE = 5  # the groups and the first few features


class Misfit(NamedTuple):
    """The check's p-value, and in words the test that came closest to failing."""

    p_value: float
    worst: str


def check(
    process: Process,
    theta: np.ndarray,
    columns: Mapping[str, np.ndarray],
    generator: np.random.Generator,
) -> Misfit:
    n = len(next(iter(columns.values())))
    if n > MOST_ROWS:
        chosen = np.sort(generator.choice(n, MOST_ROWS, replace=False))
        columns = {name: column[chosen] for name, column in columns.items()}
    tests = list(_tests(process, theta, columns, generator))
    if not tests:
        return Misfit(1.0, "")
    smallest, worst = min(tests)
    return Misfit(float(1 - (1 - smallest) ** len(tests)), worst)


def _tests(
    process: Process,
    theta: np.ndarray,
    columns: Mapping[str, np.ndarray],
    generator: np.random.Generator,
) -> Iterator[tuple[float, str]]:
    found = pointwise.over_rows(pointwise.expectations, process, theta[None], columns, generator)
    n = len(next(iter(columns.values())))
    group = columns["A"].astype(float) if "A" in columns else np.zeros(n)
    levels = {"its level in group 0 is off": 1 - group, "its level in group 1 is off": group}
    earlier: dict[str, np.ndarray] = {}
    for site in (site for site in process.sites if site in columns and site != "A"):
        values = columns[site].reshape(n, -1).astype(float)
        residuals = found[site][0].reshape(n, -1) if site in found else None
        if residuals is not None and process.sites[site].binary:
            uniform = generator.random(values.shape)
            level = np.where(values == 1, 1 - residuals * uniform, (1 - residuals) * uniform)
            residuals = ndtri(level.clip(1e-15, 1 - 1e-15))
        for index, name in enumerate(process.column_names(site, values.shape[1])):
            predictors = levels | {f"it depends on {k} differently": x for k, x in earlier.items()}
            if values.shape[1] > 1:
                predictors = dict(list(predictors.items())[:PREDICTORS_OF_A_FEATURE])
            elif earlier:
                first, x = next(iter(earlier.items()))
                predictors[f"its slope on {first} differs between the groups"] = x * group
                predictors[f"it is curved in {first}"] = x**2
            if residuals is not None:
                yield from _project(name, residuals[:, index], predictors)
            if len(earlier) < MOST_PREDICTORS:
                earlier[name] = values[:, index]


def _project(
    name: str, residuals: np.ndarray, predictors: dict[str, np.ndarray]
) -> Iterator[tuple[float, str]]:
    present = {fault: column for fault, column in predictors.items() if column.any()}
    directions, _ = np.linalg.qr(np.column_stack(list(present.values())))
    scores = directions.T @ residuals
    for fault, z in zip(present, scores, strict=False):
        yield 2 * ndtr(-abs(z)), f"for {name}, {fault}"
    if freedom := len(residuals) - len(scores):
        rest = max(residuals @ residuals - scores @ scores, 0)
        yield min(
            (2 * chdtr(freedom, rest), f"{name} varies too little"),
            (2 * chdtrc(freedom, rest), f"{name} varies too much"),
        )
