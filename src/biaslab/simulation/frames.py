"""A DataFrame made of drawn arrays, without a copy."""

import numpy as np
import pandas as pd

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # before pandas 3; this takes 0.1 ms, a quarter of a small table's time

    def create_dataframe_from_blocks(
        blocks: list[tuple[np.ndarray, np.ndarray]], index: pd.Index, columns: pd.Index
    ) -> pd.DataFrame:
        parts = [pd.DataFrame(block.T, index, copy=False) for block, _ in blocks]
        return pd.concat(parts, axis=1, copy=False).set_axis(columns, axis=1, copy=False)


__all__ = ["create_dataframe_from_blocks"]
