"""How a process declares that its posterior factors."""

from typing import NamedTuple


class Block(NamedTuple):
    """One or two scalar parameters whose posterior is independent of all the others.

    `sites` are the row sites whose densities depend on them (by default all), and `group` is the
    group whose rows alone inform them. `smooth_in` names the only continuous column, where the
    likelihood is smooth in it, so that a few weighted nodes can replace the rows, and `added` a
    parameter that is added to that column. `unimodal` promises that a lone parameter has one mode
    under its default prior, which shortens the search in a vetted process. Any other process's
    blocks are checked against each table's whole density, and ignored where they fail.
    """

    parameters: tuple[str, ...]
    sites: tuple[str, ...] = ()
    group: int | None = None
    smooth_in: str | None = None
    added: str | None = None
    unimodal: bool = False
