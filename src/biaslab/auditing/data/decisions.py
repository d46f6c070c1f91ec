"""The decision, by each grouping alone and by their intersections."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .groups import JOINER
from .missing import UNKNOWN_GROUP
from .subtable import Subtable, by_outcome
from .survey import SamplingFrame, Survey


class Attribute(NamedTuple):
    """`group` indexes `levels`, of which the unknown comes last."""

    name: str
    levels: list[str]
    group: np.ndarray


class Decisions(NamedTuple):
    """All who were decided on, of a known group or not, in rows that had one decision each."""

    attributes: list[Attribute]
    positive: np.ndarray
    survey: Survey


def decisions_of(
    parts: Mapping[str, pd.Categorical],
    membership: pd.Categorical,
    subtable: Subtable,
    frame: SamplingFrame,
    people: np.ndarray,
    positives: np.ndarray,
) -> Decisions:
    """`people` and `positives` are by row. Somebody of unknown race still counts by sex."""
    decided = people > 0
    rows, positive, counts = by_outcome(people[decided], positives[decided])
    survey = frame.survey(subtable.take(decided).columns, people[decided])
    attributes = []
    for name, groups in {**parts, JOINER.join(parts): membership}.items():
        levels = np.array([*groups.categories, UNKNOWN_GROUP], object)
        codes = groups.codes[decided][rows].astype(int)
        codes[codes < 0] = len(levels) - 1
        present = np.bincount(codes, minlength=len(levels)) > 0
        attributes.append(Attribute(name, levels[present].tolist(), (present.cumsum() - 1)[codes]))
    return Decisions(attributes, positive, survey.take(rows, counts))
