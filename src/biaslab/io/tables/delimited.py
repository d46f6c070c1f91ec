"""Text files whose cells are parted by commas, semicolons, tabs, pipes or spaces."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from biaslab._core.errors import InputError, listing

from . import layout
from .layout import HEAD_ROWS, PADDING, Row
from .numbers import evident_mark
from .table import Loaded, Table

SEPARATORS = ",;\t|"
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
SAMPLE_BYTES = 2**20
LINE_END = re.compile(r"\r\n|\r|\n")


class Body(NamedTuple):
    """A file's bytes as UTF-8, down to its last row, and how to part them."""

    path: Path
    data: memoryview
    separator: str
    lines_above: int
    lines: int
    names: list[str]
    sample: Sequence[Row]


def delimited_table(path: Path, data: bytes, expected: Sequence[str]) -> Table:
    data = _as_utf8(path, data)
    lines = LINE_END.split(data[:SAMPLE_BYTES].decode(errors="ignore"), HEAD_ROWS)[:HEAD_ROWS]
    if not any(line.strip(PADDING + SEPARATORS) for line in lines):
        raise InputError(f"The table is empty: {path} holds nothing.")
    top, separator = _find_header(path, lines, expected)
    if separator == " " and b'\\"' in data:  # R escapes a quote, where others double it
        return delimited_table(path, data.replace(b'\\"', b'""'), expected)
    reader = csv.reader((f"{line}\n" for line in lines[top:]), delimiter=separator)
    header = [name.strip(PADDING) for name in next(reader)]
    lines_above, rows = top + reader.line_num, [row for row in reader if any(row)]
    line_count = (_count(data, "\n") or _count(data, "\r")) + (data[-1] not in b"\r\n")

    tail = data[-SAMPLE_BYTES:].splitlines(keepends=True)
    tail = tail[len(tail) - min(HEAD_ROWS, line_count - lines_above, len(tail)) :]
    notes = _footnotes(tail, separator, rows)
    rows = rows[: max(line_count - lines_above - len(notes), 0)]
    names = _as_wide_as(rows, header, like_r=separator in " \t" or lines[top].startswith('"'))
    kept_bytes = memoryview(data)[: len(data) - sum(map(len, notes))]
    body = Body(path, kept_bytes, separator, lines_above, line_count - len(notes), names, rows)
    # Where semicolons part the columns, the decimal mark is often a comma.
    mark = evident_mark(pa.array([cell.strip() for row in rows for cell in row], pa.string()))
    return Table(
        names,
        line_count,
        lambda positions: _load(body, positions),
        mark or ("" if separator == ";" else None),
        footnotes=[text for line in notes if (text := line.decode().strip(PADDING + separator))],
    )


def _count(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    pieces = np.array_split(np.frombuffer(data, np.uint8), len(data) // SAMPLE_BYTES + 1)
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _as_utf8(path: Path, data: bytes) -> bytes:
    found = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=max(len(data), 1))
    if found["encoding"] != "utf-8" and (found["encoding"] or 0 not in data):
        data = data.decode(found["encoding"] or "utf-8").encode()
    if (at := data.find(0)) >= 0:
        raise InputError(
            f"Cannot read {path}: it has a NUL byte in line {len(data[: at + 1].splitlines())}, so "
            "it is not text in UTF-8, marked UTF-16 or Windows-1252. Remove such bytes, or give a "
            "file of another kind its usual ending."
        )
    return data


def _find_header(path: Path, lines: list[str], expected: Sequence[str]) -> tuple[int, str]:
    """The header's line, and the separator."""
    rows = [re.split(f"[{SEPARATORS}]", line) for line in lines]
    ranks = [layout.header_rank(row, expected) for row in rows]
    top = next(at for at, (_, filled) in enumerate(ranks) if filled)
    # Spaces come last, or a title that mentions the columns would pass for their header.
    spaced = [next(csv.reader([line], delimiter=" ")) for line in lines[top : top + 2]]
    as_wide = len(spaced[-1]) - len(spaced[0]) in (0, 1)
    if as_wide and layout.header_rank(spaced[0], expected)[0] > max(ranks)[0]:
        return top, " "
    if max(ranks)[0]:
        top = ranks.index(max(ranks))
    else:
        layout.require_header(path, rows, expected)
    return top, _separator(lines[top:])


def _separator(lines: list[str]) -> str:
    offered = [separator for separator in SEPARATORS if separator in lines[0]]
    if len(offered) < 2:
        return offered[0] if offered else ","
    import clevercsv

    sample = "\n".join([line for line in lines if line.strip()][:30])
    dialect = clevercsv.Detector().detect(sample, delimiters=offered)
    if not (dialect and dialect.delimiter):
        raise InputError(f"Cannot tell which of {listing(offered)} separates the columns.")
    return dialect.delimiter


def _footnotes(tail: list[bytes], separator: str, head: Sequence[Row]) -> list[bytes]:
    rows = [next(csv.reader([line.decode(errors="ignore")], delimiter=separator)) for line in tail]
    notes = tail[len(tail) - layout.count_footnotes(head, rows) :]
    # An odd quote closes a cell that began above.
    ends = [at + 1 for at, line in enumerate(notes) if line.count(b'"') % 2]
    return notes[max(ends, default=0) :]


def _as_wide_as(rows: list[list[str]], header: list[str], like_r: bool) -> list[str]:
    """Allow for a separator that ends only the header or only the rows, and for R's row names."""
    width = len(rows[0]) if rows else len(header)
    if any(len(row) != width for row in rows[:-1]):
        return header
    if not any(header[width:] + [cell.strip() for row in rows for cell in row[len(header) :]]):
        return [*header, *[""] * width][:width]
    named_rows = width == len(header) + 1 and len({row[0] for row in rows}) == len(rows)
    return ["", *header] if like_r and named_rows else header


def _load(body: Body, positions: list[int]) -> Loaded:
    if body.lines <= body.lines_above:
        return Loaded.in_order([], 0)
    irregular: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        if not ragged and row.text.strip(f' \t"{body.separator}'):
            ragged.append(row)
        irregular.append(row.number)
        return "skip"

    columns = [str(position) for position in range(len(body.names))]
    batches = pyarrow.csv.open_csv(
        pa.BufferReader(body.data),
        pyarrow.csv.ReadOptions(
            use_threads=False,  # or irregular rows would come without their line numbers
            block_size=2**22,
            skip_rows=body.lines_above,
            column_names=columns,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=body.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()), check_utf8=False
        ),
    )
    parts, masks = [], [np.zeros(0, bool)]
    for batch in batches:
        masks.append(layout.data_rows(batch, body.names))
        wanted = batch.select(positions)
        parts.append(wanted if masks[-1].all() else wanted.filter(masks[-1]))
    kept = np.concatenate(masks)
    if body.lines_above + len(irregular) + len(kept) < body.lines:
        _require_no_swallowed_rows(body)
    if ragged:
        raise InputError(
            f"Line {ragged[0].number} of {body.path} has {ragged[0].actual_columns} cells, where "
            f"the header has {len(body.names)}: {ragged[0].text[:80]!r}."
            + " Remove the space before each opening quote."
            * (f'{body.separator} "' in ragged[0].text)
        )
    numbers = np.arange(len(kept) + len(irregular), dtype=np.int32) + body.lines_above + 1
    numbers = np.delete(numbers, np.array(irregular, int) - body.lines_above - 1)
    return Loaded(pa.Table.from_batches(parts).columns if parts else [], numbers[kept])


def _require_no_swallowed_rows(body: Body) -> None:
    """Some cell spans lines, as text may. But a stray quote makes one of the rows below it."""
    text = io.StringIO(str(body.data, "utf-8"), newline="")
    lines = list(itertools.islice(text, body.lines_above, None))
    whole_rows = [row for row in body.sample if not any("\n" in cell for cell in row)]
    likeness, width = layout.DataLikeness(whole_rows), len(body.names)

    def is_a_row(line: str) -> bool:
        cells = next(csv.reader([line.replace('"', "")], delimiter=body.separator))
        at_home = likeness.cells(cells)
        return len(cells) == width and (2 * sum(at_home) >= len(at_home) or not whole_rows)

    reader, done = csv.reader(lines, delimiter=body.separator, strict=True), 0
    while done < len(lines):
        try:
            next(reader)
            below = [line for line in lines[done + 1 : reader.line_num] if line.strip()]
            stray = 2 * sum(map(is_a_row, below)) > len(below)
        except csv.Error:
            stray = reader.line_num > done + 1
        if stray:
            raise InputError(
                f"Line {body.lines_above + done + 1} of {body.path} opens a quote that swallows "
                f"the rows down to line {body.lines_above + reader.line_num}. Remove it, or put "
                "that cell in quotes and double the one inside."
            )
        done = reader.line_num
