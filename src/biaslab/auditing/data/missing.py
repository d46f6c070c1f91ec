"""The `missing` option, and who was left out for missing values."""

import itertools
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.io.tables.column import Column
from biaslab.io.tables.spelling import DECIMAL, MISSING, joined_list, split_list
from biaslab.io.tables.table import MissingTokens, Table

UNKNOWN_GROUP = "(group missing)"


class Loss(NamedTuple):
    """People dropped for missing values. `by_token` counts cells, by column and token.

    `undecided` of them are those for whom `where` is neither true nor false.
    """

    total: int
    by_group: dict[str, int]
    by_token: dict[str, dict[str, int]]
    undecided: int = 0


class Gap(NamedTuple):
    """Rows that cannot be analysed, and a column whose missing cells may be the cause."""

    column: Column
    rows: np.ndarray


def split_tokens(text: str) -> list[str]:
    tokens = split_list(text)
    for before, token in itertools.pairwise(tokens):
        name, _, code = before.partition("=")
        if name.isidentifier() and code and DECIMAL.fullmatch(token):
            raise InputError(
                f"In --missing {text}, {token} may be meant for {name} or for every column. Write "
                f"{name}={token}, or put {token} first."
            )
    return tokens


def _items(tokens: Iterable[str]) -> Iterator[str]:
    """The tokens, split at commas only where one plainly lists several codes."""
    for token in tokens:
        first, *rest = token.split(",")
        several = "=" in first and rest and all("=" in more or more.isdigit() for more in rest)
        yield from split_tokens(token) if several else [token]


def missing_tokens(given: Any, table: Table) -> MissingTokens:
    """A plain token replaces the usual ones, while `column=code` adds to them."""
    if given is None:
        return MissingTokens()
    if isinstance(given, Mapping):
        given = [f"{name}={code}" for name in given for code in np.atleast_1d(given[name])]
    tokens = split_tokens(given) if isinstance(given, str) else given
    everywhere, by_column = [], dict[int, list[str]]()
    for token in _items(map(str, tokens if np.iterable(tokens) else [tokens])):
        name, equals, code = token.partition("=")
        if equals and (table.has(name.strip("` ")) or name.strip().isidentifier()):
            by_column.setdefault(table.positions(name.strip("` "))[0], []).append(code)
        else:
            everywhere.append(token)
    return MissingTokens(everywhere or MISSING * bool(by_column), by_column)


def missing_option(column: Column, codes: Iterable[str]) -> str:
    """What to add to a command, as a shell would take it."""
    return "--missing " + shlex.quote(joined_list([f"{column.name}={code}" for code in codes]))


def count_loss(
    groups: pd.Categorical,
    counts: np.ndarray,
    lost: np.ndarray,
    undecided: np.ndarray,
    gaps: Iterable[Gap],
) -> Loss:
    if not lost.any():
        return Loss(0, {}, {})
    people = np.bincount(
        groups.codes[lost].astype(int) + 1, counts[lost], len(groups.categories) + 1
    )
    by_group = zip([UNKNOWN_GROUP, *groups.categories], people.astype(int).tolist(), strict=True)
    blamed: dict[str, Gap] = {}
    for gap in gaps:
        earlier = blamed.get(gap.column.name, gap)
        blamed[gap.column.name] = Gap(gap.column, gap.rows | earlier.rows)
    by_token = {name: gap.column.tokens_in(gap.rows) for name, gap in blamed.items()}
    return Loss(
        int(people.sum()),
        {level: count for level, count in by_group if count},
        {name: tokens for name, tokens in by_token.items() if tokens},
        int(counts[undecided].sum()),
    )
