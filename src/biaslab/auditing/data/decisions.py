"""The decision, tallied by each grouping alone and by their intersections."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .groups import JOINER
from .missing import UNKNOWN_GROUP


class Decisions(NamedTuple):
    """People and positive decisions at each level of an attribute, the unknown last."""

    attribute: str
    levels: list[str]
    people: np.ndarray
    positives: np.ndarray


def tally_decisions(
    parts: Mapping[str, pd.Categorical],
    membership: pd.Categorical,
    people: np.ndarray,
    positives: np.ndarray,
) -> list[Decisions]:
    """`people` and `positives` are by row. Somebody of unknown race still counts by sex."""
    tallies = []
    for attribute, groups in {**parts, JOINER.join(parts): membership}.items():
        levels = np.array([*groups.categories, UNKNOWN_GROUP], object)
        codes = groups.codes.astype(int) % len(levels)
        sizes, hits = (np.bincount(codes, weights, len(levels)) for weights in (people, positives))
        present = sizes > 0
        tallies.append(
            Decisions(attribute, levels[present].tolist(), sizes[present], hits[present])
        )
    return tallies
