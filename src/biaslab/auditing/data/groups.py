"""Who is in which group, and which group the others are compared with."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.auditing.request import Levels
from biaslab.io.tables.spelling import NON_ANSWER, find_level

from .evaluation import Evaluator
from .expressions import Expression
from .subtable import Subtable

MOST_GROUPS, MOST_POOLED_GROUPS, MOST_POOLED_LEVELS = 200, 1000, 300
JOINER = " & "


def is_non_answer(level: str) -> bool:
    """Whether a group's name, or a part of it, says that the group is not known."""
    return any(map(NON_ANSWER.search, level.split(JOINER)))


def part_levels(part: Expression, subtable: Subtable) -> pd.Categorical:
    if part.bare:
        return subtable.columns[part.bare].levels
    answers = Evaluator(part, subtable.columns, subtable.frequencies).as_condition()
    return pd.Categorical.from_codes(answers.to_numpy(int, na_value=-1), ["False", "True"])


def intersected(parts: Sequence[pd.Categorical], pooled: bool = False) -> pd.Categorical:
    """Each row's group, missing where any part of it is."""
    codes, names = np.zeros(len(parts[0]), int), [""]
    for part in parts:
        known, levels = (codes >= 0) & (part.codes >= 0), part.categories
        codes[known], pairs = pd.factorize(
            codes[known] * len(levels) + part.codes[known], sort=True
        )
        codes[~known] = -1
        if len(pairs) > (MOST_POOLED_GROUPS if pooled else MOST_GROUPS):
            raise InputError(
                f"The grouping makes {len(pairs):,} groups; the limit is {MOST_GROUPS}, or "
                f"{MOST_POOLED_GROUPS:,} with --pool. For a numeric column, give a condition "
                "such as 'age <= 25'."
            )
        names = [
            f"{names[a]}{JOINER}{levels[b]}"
            for a, b in zip(*np.divmod(pairs, max(len(levels), 1)), strict=True)
        ]
    if len(set(names)) < len(names):
        raise InputError(f"Levels that hold {JOINER!r} make two of these groups read alike.")
    return pd.Categorical.from_codes(codes, [name.removeprefix(JOINER) for name in names])


def levels_by_group(
    parts: Sequence[pd.Categorical], group: np.ndarray
) -> tuple[tuple[int, ...], ...]:
    """Each group's level in each part, for pooling. A part with one level tells nothing apart."""
    _, first = np.unique(group, return_index=True)
    if len(first) < 3:
        raise InputError("pool needs three groups or more, to learn how much groups differ.")
    varying = [codes for part in parts if np.ptp(codes := part.codes[first])]
    if len(varying) > 1 and (count := sum(len(set(c)) for c in varying)) > MOST_POOLED_LEVELS:
        raise InputError(
            f"The grouping's columns have {count} levels in all; the limit for pool is "
            f"{MOST_POOLED_LEVELS}. Merge rare levels, or use one column."
        )
    return tuple(zip(*(codes.tolist() for codes in varying), strict=True))


def by_its_label(
    reference: Levels | None, parts: Sequence[Expression], subtable: Subtable
) -> Levels | None:
    """The reference's name, where the user gave the code of a labelled value."""
    name = parts[0].bare
    if reference is None or len(parts) > 1 or not name or not subtable.columns[name].labels:
        return reference
    return subtable.columns[name].level(reference)


def against_reference(
    groups: pd.Categorical, counts: np.ndarray, reference: Levels | None
) -> tuple[list[str], np.ndarray]:
    """The groups that have people, with the reference first, and each row's place among them."""
    names = groups.categories.tolist()
    sizes = dict(zip(names, np.bincount(groups.codes, counts, len(names)), strict=True))
    present = [name for name in names if sizes[name]]
    if reference is None:
        first = max(present, key=lambda name: (not is_non_answer(name), sizes[name]))
    else:
        text = str(reference)
        if np.iterable(reference) and not isinstance(reference, str):
            text = JOINER.join(map(str, reference))
        first = find_level(
            text if text in present else text.replace("&", JOINER),
            present,
            "the analysed table",
        )
    if len(present) < 2:
        others = " The others' rows all have missing values." if len(names) > 1 else ""
        raise InputError(
            f"An audit compares groups, but every analysed row is in {first!r}.{others}"
        )
    levels = [first, *(name for name in present if name != first)]
    return levels, pd.Index(levels).get_indexer(names)[groups.codes]


def indicators(group: np.ndarray, levels: Sequence[str]) -> np.ndarray:
    """A column for each group but the reference, true in its members' rows."""
    return group[:, None] == np.arange(1, len(levels))
