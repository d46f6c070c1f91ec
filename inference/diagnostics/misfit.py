"""A predictive check with a known false-alarm rate.

At one posterior draw, residuals are distributed as they are at the true parameters (Johnson,
2007): independent standard normals. Their projections on orthogonal directions are then
independent tests with exact p-values, which Sidak's formula combines. Most of the false-alarm
rate goes to a few tests aimed at one-sided label errors, which bias estimates while leaving
those residuals almost as they should be.
"""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc, ndtr, ndtri

from biaslab.inference.density import pointwise
from biaslab.models.process import Process
from biaslab.models.roles import response_of

from . import label_errors

FALSE_ALARM_RATE = 0.01
MOST_ROWS = 100_000
MOST_PREDICTORS = 100
MOST_GROUPS = 10
AIMED_SHARE = 0.8  # of the false alarms, for the tests of label errors
PREDICTORS_OF_A_FEATURE = 5  # the groups and the first few features


class Misfit(NamedTuple):
    """The check's p-value, and in words the test that came closest to failing."""

    p_value: float
    worst: str


def check(
    process: Process, thetas: np.ndarray, columns: Mapping[str, np.ndarray], seed: int
) -> Misfit:
    """`thetas` are posterior draws of all parameters."""
    # With one seed, a given draw stands at the same place in every table's posterior. An unlucky
    # place would raise an alarm on most tables, so the table has a say in which draw is used.
    heads = (column[:100].astype(np.float32).tobytes() for column in columns.values())
    generator = np.random.default_rng([seed, *map(zlib.crc32, heads)])
    thetas = np.roll(thetas, generator.integers(len(thetas)), axis=0)
    n = len(next(iter(columns.values())))
    if n > MOST_ROWS:
        chosen = np.sort(generator.choice(n, MOST_ROWS, replace=False))
        columns = {name: column[chosen] for name, column in columns.items()}
    expected = pointwise.over_rows(pointwise.expectations, process, thetas[-1:], columns, generator)
    families = {
        AIMED_SHARE: list(_aimed_tests(process, thetas, columns, generator)),
        1 - AIMED_SHARE: list(_general_tests(process, expected, columns, generator)),
    }
    total = sum(share for share, tests in families.items() if tests)
    results = [
        Misfit(float(1 - (1 - p_value) ** (len(tests) * total / share)), fault)
        for share, tests in families.items()
        for p_value, fault in sorted(tests)[:1]
    ]
    return min(results, default=Misfit(1.0, ""))


def _groups(process: Process, columns: Mapping[str, np.ndarray]) -> dict[int, np.ndarray]:
    """Each group's indicator. Without a few groups to tell apart, all rows are one, called -1."""
    site = process.roles.group
    if site and process.sites[site].discrete and columns[site].ndim == 1:
        levels = [0, 1] if process.sites[site].binary else np.unique(columns[site]).tolist()
        if len(levels) <= MOST_GROUPS:
            return {level: (columns[site] == level).astype(float) for level in levels}
    return {-1: np.ones(len(next(iter(columns.values()))))}


def _aimed_tests(
    process: Process,
    thetas: np.ndarray,
    columns: Mapping[str, np.ndarray],
    generator: np.random.Generator,
) -> Iterator[tuple[float, str]]:
    outcome, size = response_of(process), thetas.shape[1]
    if not (
        outcome
        and process.sites[outcome].binary
        and columns[outcome].ndim == 1
        and size <= MOST_PREDICTORS
    ):
        return
    # Small steps towards other draws stay inside every support, and span the free parameters.
    others = thetas[np.linspace(0, len(thetas) - 1, size + 2, endpoint=False).astype(int)]
    nearby = thetas[-1] + 1e-6 * (np.vstack([thetas[-1], others]) - thetas[-1])
    probabilities = pointwise.over_rows(
        pointwise.response_probability, process, nearby, columns, generator
    )
    chance, *moved = probabilities[outcome]
    groups = {
        f"for {outcome}, " + (f"group {level}'s" if level >= 0 else "the"): members
        for level, members in _groups(process, columns).items()
    }
    if np.isfinite(probabilities[outcome]).all():
        yield from label_errors.tests(columns[outcome], chance, np.array(moved) - chance, groups)


def _general_tests(
    process: Process,
    expected: Mapping[str, np.ndarray],
    columns: Mapping[str, np.ndarray],
    generator: np.random.Generator,
) -> Iterator[tuple[float, str]]:
    groups = _groups(process, columns)
    *_, last_group = groups.values()
    n = len(last_group)
    levels = {
        (f"its level in group {level} is off" if level >= 0 else "its level is off"): x
        for level, x in groups.items()
    }
    earlier: dict[str, np.ndarray] = {}
    for site in (site for site in process.sites if site in columns):
        if site == process.roles.group:
            continue
        values = columns[site].reshape(n, -1).astype(float)
        checked = site in expected and site not in process.attributes
        residuals = expected[site][0].reshape(n, -1) if checked else None
        if residuals is not None and process.sites[site].binary:
            uniform = generator.random(values.shape)
            level = np.where(values == 1, 1 - residuals * uniform, (1 - residuals) * uniform)
            residuals = ndtri(level.clip(1e-15, 1 - 1e-15))
        # A column that comes before the group may cause it, and so differ between its levels.
        after_group = process.roles.group in list(process.sites)[: list(process.sites).index(site)]
        for index, name in enumerate(process.column_names(site, values.shape[1])):
            predictors = dict(levels) if after_group else {"its level is off": np.ones(n)}
            predictors |= {f"it depends on {k} differently": x for k, x in earlier.items()}
            if values.shape[1] > 1:
                predictors = dict(list(predictors.items())[:PREDICTORS_OF_A_FEATURE])
            elif earlier:
                first, x = next(iter(earlier.items()))
                if after_group and len(groups) > 1:
                    predictors[f"its slope on {first} differs between the groups"] = x * last_group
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
    if dof := len(residuals) - len(scores):
        rest = max(residuals @ residuals - scores @ scores, 0)
        yield min(
            (2 * chdtr(dof, rest), f"{name} varies too little"),
            (2 * chdtrc(dof, rest), f"{name} varies too much"),
        )
