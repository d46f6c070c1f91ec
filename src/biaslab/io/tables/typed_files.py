"""Files that store their columns' types: Parquet, Feather, Stata, SPSS and SAS."""

import functools
import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from biaslab._core.errors import InputError

from .frames import as_arrow
from .spelling import key
from .table import Loaded, Table

Content = Path | io.BytesIO


def _arrow_table(schema: pa.Schema, size: int, select: Callable[[list[str]], pa.Table]) -> Table:
    def load(positions: list[int]) -> Loaded:
        names = [schema.names[at] for at in positions]
        return Loaded.in_order(select(names).select(names).columns, size)

    if repeated := [name for name in schema.names if schema.get_field_index(name) < 0]:
        raise InputError(f"Several columns are called {repeated[0]!r}; rename one.")
    setting = json.loads((schema.metadata or {}).get(b"biaslab", "{}"))
    return Table(schema.names, size, load, setting=setting)


def _parquet(content: Content) -> Table:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(content)
    return _arrow_table(file.schema_arrow, file.metadata.num_rows, file.read)


def parquet_folder(path: Path) -> Table:
    from pyarrow import dataset

    if (path / "_delta_log").exists():
        raise InputError(f"{path} is a Delta table, whose files hold deleted rows too. Export it.")
    files = dataset.dataset(path, format="parquet", partitioning="hive")
    if not files.files:
        raise InputError(f"Cannot read {path}: it is a folder without Parquet files.")
    stored = pa.unify_schemas(
        [file.physical_schema for file in files.get_fragments()], promote_options="permissive"
    )
    # Keys in folders' names are read as text, or county=06095 would lose its zero.
    keys = [(name, pa.string()) for name in files.schema.names if name not in stored.names]
    whole = dataset.dataset(
        path,
        pa.schema([*stored, *keys], stored.metadata),
        format="parquet",
        partitioning=dataset.partitioning(pa.schema(keys), flavor="hive"),
    )
    return _arrow_table(whole.schema, whole.count_rows(), whole.to_table)


def _feather(content: Content) -> Table:
    from pyarrow import dataset

    source = str(content) if isinstance(content, Path) else pa.py_buffer(content.getbuffer())
    file = dataset.IpcFileFormat().make_fragment(source, pa.fs.LocalFileSystem())
    schema = file.physical_schema
    return _arrow_table(schema, file.count_rows(), lambda names: file.to_table(columns=names))


def _statistical(reader: str, content: Content) -> Table:
    import pyreadstat

    def read(**options: object) -> tuple[pd.DataFrame, pyreadstat.metadata_container]:
        if isinstance(content, io.BytesIO):
            content.seek(0)
        try:
            return getattr(pyreadstat, reader)(content, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise OSError(error) from error

    _, about = read(metadataonly=True)

    def load(positions: list[int]) -> Loaded:
        names = [about.column_names[at] for at in positions]
        frame, _ = read(usecols=names)
        for name in names:
            # Widened, a stored 0.1 would be more than the 0.1 of a condition.
            if about.readstat_variable_types[name] == "float" and frame[name].dtype == float:
                frame[name] = frame[name].astype(np.float32)
        return Loaded.in_order([as_arrow(frame[name]) for name in names], len(frame))

    labels = {
        name: {key(code): label for code, label in of_column.items() if label.strip()}
        for name, of_column in about.variable_value_labels.items()
    }
    size = content.stat().st_size if isinstance(content, Path) else content.getbuffer().nbytes
    rows = about.number_rows or size // (8 * len(about.column_names))  # SAS transport does not say
    return Table(about.column_names, rows, load, labels=labels)


READERS: dict[str, Callable[[Content], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), _feather),
    **dict.fromkeys((".sav", ".zsav"), functools.partial(_statistical, "read_sav")),
    ".dta": functools.partial(_statistical, "read_dta"),
    ".xpt": functools.partial(_statistical, "read_xport"),
    ".sas7bdat": functools.partial(_statistical, "read_sas7bdat"),
}
