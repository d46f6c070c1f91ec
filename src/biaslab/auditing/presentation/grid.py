"""A table of text."""

from collections.abc import Iterator
from typing import NamedTuple


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]

    def lines(self) -> Iterator[str]:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        for row in (self.header, ["-" * width for width in widths], *self.rows):
            first, *rest = row
            yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
