"""Tables that are already in memory: pandas, Polars and Arrow."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from biaslab._core.errors import InputError

from .column import Cells
from .table import Loaded, Table


def frame_table(source: Any) -> Table:
    if isinstance(source, dict):
        try:
            source = pd.DataFrame(source)
        except ValueError as error:
            raise InputError(f"Cannot make a table of these columns: {error}.") from None
    if isinstance(source, pd.DataFrame):
        frame, labels = pd.DataFrame(source), source.columns.tolist()  # without attrs to copy

        def column(at: int) -> Cells:
            # Looking a column up by its label is several times as fast, where that is unique.
            return as_arrow(frame[labels[at]] if frame.columns.is_unique else frame.iloc[:, at])

        table = _by_column(list(map(str, labels)), len(frame), column)
        table.setting = source.attrs.get("biaslab", {})
        return table
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "to_series"):
        return _by_column(source.columns, len(source), lambda at: _of_polars(source.to_series(at)))
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        arrow = pa.table(source)
        return _by_column(arrow.column_names, len(arrow), arrow.column)
    raise InputError(f"Expected a DataFrame or a file's path, but got a {type(source).__name__}.")


def _by_column(names: list[str], size: int, column: Callable[[int], Cells]) -> Table:
    """Columns are converted one by one, so that an odd type matters only if it is used."""
    return Table(names, size, lambda wanted: Loaded.in_order(list(map(column, wanted)), size))


def _of_polars(column: Any) -> Cells:
    if str(column.dtype) in ("Object", "Int128", "UInt128"):  # which Arrow lacks
        return as_arrow(pd.Series(column.to_list(), dtype=object))
    return pa.chunked_array(column)


def as_arrow(column: pd.Series) -> Cells:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories.astype("str").tolist()
        return pa.DictionaryArray.from_arrays(
            codes, pa.array(levels, pa.string()), codes < 0, column.cat.ordered
        )
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(_as_text, na_action="ignore")
    if column.dtype.kind in "Ocm" and not isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype("string")  # objects may mix numbers and words
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pa.array(column)
    return pa.array(column.array if hasattr(column.array, "__arrow_array__") else column.to_numpy())


def _as_text(cell: object) -> str:
    """Bytes are usually text, as `pandas.read_sas` gives it. Others must not stop the reading."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
