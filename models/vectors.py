"""Several sites' values laid end to end in one vector."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from biaslab._core.types import Array


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}{list(index)}" if index else name for index in np.ndindex(shape)]


def split(vectors: Array, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """Cut vectors along their last axis into arrays of the given shapes."""
    values, start = {}, 0
    for name, shape in shapes.items():
        entries = vectors[..., start : (start := start + math.prod(shape))]
        values[name] = entries.reshape(vectors.shape[:-1] + shape)
    return values
