"""The people in an audit: who is analysed, in which group, with which labels, and who was lost."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError, listing
from biaslab.io.tables.cells import MISSING, Column, find_level
from biaslab.io.tables.table import Table, open_table

from .covariates import Covariates, Design
from .expressions import Expression, holds, require_backticks
from .request import Request

MOST_GROUPS = 200
MOST_LABEL_LEVELS = 20
MOST_PEOPLE = 10**11
JOINER = " & "
BAND = re.compile(r"[<>≤≥]=? ?[\d.]+|[\d.]+ ?(\+|- ?[\d.]+| or (more|less|fewer))")
UNKNOWN_GROUP = "(group missing)"


class Label(NamedTuple):
    """A column read as yes or no."""

    column: str
    positive: list[str]
    negative: list[str]
    values: np.ndarray

    def __str__(self) -> str:
        return f"{self.column} = {' or '.join(self.positive)}"


class Loss(NamedTuple):
    """People dropped for missing values. `by_token` counts cells, by column and token."""

    total: int
    by_group: dict[str, int]
    by_token: dict[str, dict[str, int]]


@dataclass(frozen=True)
class People:
    """The analysed rows. `group` indexes `levels`, whose first is the reference."""

    levels: list[str]
    group: np.ndarray
    weights: np.ndarray
    design: Design
    outcome: Label
    prediction: Label | None
    verified: Label | None
    checked: np.ndarray
    loss: Loss

    def count(self, among: Any = True) -> np.ndarray:
        """The number of people in each group, or of those among some rows."""
        return np.bincount(self.group, self.weights * among, len(self.levels))


def gather(source: Any, request: Request) -> People:
    named = [request.outcome, request.prediction, request.verified, request.counts]
    single = [name for name in named if name is not None]
    covariates = Covariates(request.covariates)
    where = Expression(request.where) if request.where else None
    hints = [*single, *map(str, _as_list(request.group)), *covariates.columns]
    table = open_table(source, hints, request.sheet)
    parts = _group_parts(request.group, table)
    conditions = [part.text for part in (*parts, where) if isinstance(part, Expression)]
    for text in (request.covariates or "", *conditions):
        require_backticks(text, table.has)
    grouping = [n for part in parts for n in ([part] if isinstance(part, str) else part.columns)]
    _require_distinct_roles(table, request, grouping, covariates.columns)

    needed = [
        *(name for name in single if name != request.verified),
        *grouping,
        *covariates.columns,
    ]
    missing = MISSING if request.missing is None else _as_list(request.missing, split=True)
    columns = table.read(
        [*needed, *single, *(where.columns if where else ())], list(map(str, missing))
    )
    weights = (
        _counts(columns[request.counts])
        if request.counts
        else np.ones(len(columns[request.outcome].cells))
    )
    wanted = (weights > 0) & (holds(where, columns) if where else True)
    rows = wanted & ~functools.reduce(np.logical_or, (columns[name].missing for name in needed))
    groups = _groups(parts, columns, wanted)
    loss = _loss(groups, weights, wanted & ~rows, {columns[n].name: columns[n] for n in needed})
    if not rows.any():
        cause = (
            f"have missing values, in {listing(loss.by_token)}"
            if wanted.any()
            else "are filtered out"
        )
        raise InputError(f"No rows are left to analyse: all {cause}.")

    levels, group = _against_reference(groups[rows], weights[rows], request.reference)
    outcome = _label(columns[request.outcome], request.positive, "positive", rows)
    if outcome.values.all() or not outcome.values.any():
        share = "Every" if outcome.values.any() else "No"
        raise InputError(f"{share} analysed row has {outcome}, so there is no gap to estimate.")
    prediction = verified = None
    checked = np.zeros(len(group), bool)
    if request.prediction:
        column = columns[request.prediction]
        prediction = _label(column, request.prediction_positive, "prediction_positive", rows)
    if request.verified:
        column = columns[request.verified]
        checked = ~column.missing[rows]
        if not checked.any():
            raise InputError(f"Column {column.name!r} is empty in every analysed row.")
        verified = _verified(column, request.verified_positive, outcome, rows)
    design = covariates.design(columns, rows, weights[rows])
    return People(
        levels, group, weights[rows], design, outcome, prediction, verified, checked, loss
    )


def _as_list(value: Any, split: bool = False) -> list[Any]:
    if isinstance(value, str):
        return value.split(",") if split else [value]
    return list(value) if np.iterable(value) else [value]


def _group_parts(given: str | Sequence[str], table: Table) -> list[str | Expression]:
    """Each part of the grouping is a column's name or a condition."""
    texts = list(map(str, _as_list(given)))
    if len(texts) == 1 and not table.has(texts[0]):
        # Split at the commas that lie outside brackets and quotes.
        texts = re.findall(r"""(?:\[[^]]*]|\([^)]*\)|`[^`]*`|'[^']*'|"[^"]*"|[^,])+""", texts[0])
    if not texts:
        raise InputError("Name the group's column, or give a condition such as 'age <= 25'.")
    return [
        Expression(text)
        if re.search(r"[<>=(]| in ", text) and not table.has(text.strip("` "))
        else text.strip("` ")
        for text in texts
    ]


def _require_distinct_roles(
    table: Table, request: Request, grouping: list[str], covariates: list[str]
) -> None:
    roles = {"the group": grouping, "a covariate": covariates}
    for role in ("counts", "verified", "outcome"):
        if (name := getattr(request, role)) is not None:
            for other, names in roles.items():
                if any(table.positions(name) == table.positions(own) for own in names):
                    raise InputError(f"Column {name!r} cannot be both the {role} and {other}.")
            roles[f"the {role}"] = [name]


def _counts(column: Column) -> np.ndarray:
    counts = np.where(column.missing, 1, column.numbers()).astype(float)
    column.require((counts >= 0) & (counts % 1 == 0), "counts must be whole numbers of people")
    if counts.sum() > MOST_PEOPLE:
        raise InputError(f"Column {column.name!r} adds up to more than {MOST_PEOPLE:,} people.")
    return counts


def _groups(
    parts: list[str | Expression], columns: Mapping[str, Column], wanted: np.ndarray
) -> pd.Categorical:
    """Each wanted row's group, missing where any part of it is."""
    codes, names = np.where(wanted, 0, -1), [""]
    for part in parts:
        if isinstance(part, str):
            own, levels = columns[part].levels.codes, columns[part].levels.categories
        else:
            unknown = np.any([columns[name].missing for name in part.columns], axis=0)
            own, levels = np.where(unknown, -1, holds(part, columns)), ["False", "True"]
        known = (codes >= 0) & (own >= 0)
        pairs, codes[known] = np.unique(
            codes[known] * len(levels) + own[known], return_inverse=True
        )
        codes[~known] = -1
        if len(pairs) > MOST_GROUPS:
            raise InputError(
                f"The grouping makes {len(pairs):,} groups; the limit is {MOST_GROUPS}. For a "
                "numeric column, give a condition such as 'age <= 25'."
            )
        names = [
            f"{names[a]}{JOINER}{levels[b]}"
            for a, b in zip(*np.divmod(pairs, max(len(levels), 1)), strict=True)
        ]
    if len(set(names)) < len(names):
        raise InputError(f"Levels that hold {JOINER!r} make two of these groups read alike.")
    return pd.Categorical.from_codes(codes, [name.removeprefix(JOINER) for name in names])


def _loss(
    groups: pd.Categorical, weights: np.ndarray, lost: np.ndarray, columns: Mapping[str, Column]
) -> Loss:
    if not lost.any():
        return Loss(0, {}, {})
    people = np.bincount(
        groups.codes[lost].astype(int) + 1, weights[lost], len(groups.categories) + 1
    )
    by_group = zip([UNKNOWN_GROUP, *groups.categories], people.astype(int).tolist(), strict=True)
    by_token = {name: column.tokens_in(lost) for name, column in columns.items()}
    return Loss(
        int(people.sum()),
        {level: count for level, count in by_group if count},
        {name: tokens for name, tokens in by_token.items() if tokens},
    )


def _against_reference(
    groups: pd.Categorical, weights: np.ndarray, reference: Any
) -> tuple[list[str], np.ndarray]:
    sizes = np.bincount(groups.codes, weights, len(groups.categories))
    names = groups.categories.tolist()
    present = [name for name, size in zip(names, sizes, strict=True) if size]
    if reference is None:
        first = names[sizes.argmax()]
    else:
        text = JOINER.join(map(str, _as_list(reference)))
        first = find_level(
            text if text in present else text.replace("&", JOINER), present, "the analysed groups"
        )
    if len(present) < 2:
        raise InputError(f"An audit compares groups, but every analysed row is in {first!r}.")
    levels = [first, *(name for name in present if name != first)]
    return levels, pd.Index(levels).get_indexer(names)[groups.codes]


def _label(column: Column, positive: Any, option: str, rows: np.ndarray) -> Label:
    levels = column.levels.categories.tolist()
    if len(levels) > MOST_LABEL_LEVELS:
        raise InputError(
            f"Column {column.name!r} has {len(levels):,} different values, too many for a "
            f"yes-or-no label; the limit is {MOST_LABEL_LEVELS}."
        )
    if column.is_numeric and column.has_words:
        column.require(
            ~column.words | column.among(filter(BAND.fullmatch, levels)),
            "it is not a number. If it stands for a missing value, list it with --missing",
        )
    if positive is not None:
        wanted = _as_list(positive, split=not column.spelled(str(positive)))
        chosen = list(dict.fromkeys(map(column.level, wanted)))
    elif _is_zero_one(column):
        chosen = column.spelled(1, True) or ["1"]
    else:
        raise InputError(
            f"Say which level of {column.name!r} counts as positive "
            f"(--{option.replace('_', '-')}). It has {listing(levels)}."
        )
    others = [level for level in levels if level not in chosen]
    return Label(column.name, chosen, others, column.among(chosen)[rows])


def _is_zero_one(column: Column) -> bool:
    return len(column.spelled(0, 1, False, True)) == len(column.levels.categories)


def _verified(column: Column, positive: Any, outcome: Label, rows: np.ndarray) -> Label:
    """True labels may be coded as the outcome is, or as 0/1 where that cannot be misread."""
    if positive is None:
        same, other = column.spelled(*outcome.positive), column.spelled(*outcome.negative)
        if len(same) + len(other) == len(column.levels.categories):
            return Label(column.name, same or outcome.positive, other, column.among(same)[rows])
        if {level.lower() for level in outcome.negative} & {"1", "true"}:
            raise InputError(
                f"Column {column.name!r} is coded unlike {outcome.column!r}, so say which of its "
                "levels counts as positive (--verified-positive)."
            )
    label = _label(column, positive, "verified_positive", rows)
    if len(label.negative) > 1 and set(label.negative) - set(column.spelled(*outcome.negative)):
        raise InputError(
            f"Column {column.name!r} has several levels besides the positive: "
            f"{listing(label.negative)}. List any that means unchecked with --missing, and merge "
            "the rest."
        )
    return label
