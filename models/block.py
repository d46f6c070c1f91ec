"""How a process declares that its posterior factors."""

from typing import NamedTuple


class Block(NamedTuple):
    """One or two scalar parameters whose posterior is independent of all the other parameters.

    If you declare blocks in a `Process`, each can be sampled alone on a grid, which is much faster.
    They are checked against the whole density of each table. If they do not hold, they are ignored
    and the fit warns you.

    Attributes:
        parameters: The names of the parameters in the block.
        sites: The row sites whose densities depend on those parameters; by default all.
        group: The group whose rows alone inform the parameters, if there is one.
        smooth_in: The only continuous column, if the likelihood is smooth in it. A few weighted
            nodes can then take the place of the rows.
        added: A parameter that enters the likelihood only by being added to the column `smooth_in`.
        unimodal: Whether a lone parameter has one mode under its default prior. It shortens the
            search in biaslab's own processes only.
    """

    parameters: tuple[str, ...]
    sites: tuple[str, ...] = ()
    group: int | None = None
    smooth_in: str | None = None
    added: str | None = None
    unimodal: bool = False
