"""Results in the terminal. Each view takes the object that --json would print."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from biaslab._core.errors import printable
from biaslab.io.display import Tabulated, figure

Result = Mapping[str, Any]  # a JSON object


def say(text: str = "") -> None:
    click.echo(printable(text))


def warn(text: str, kind: str = "Warning") -> None:
    label = click.style(f"{kind}:", fg="red" if kind == "Error" else "yellow")
    click.echo(f"{label} {printable(text)}", err=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return figure(value, negligible=0)
    return "-" if value is None else printable(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        grid.add_column(Text(printable(name)), justify="right" if position else "left")
    for row in rows:
        grid.add_row(*(Text(_cell(value)) for value in row))
    # Never narrower than the table, which would cut digits off.
    Console(width=1000, highlight=False).print(grid)


def interval(estimate: Result | None) -> str:
    return "{mean:z.3f} ({lower:z.3f} to {upper:z.3f})".format(**estimate) if estimate else ""


def values(result: Result) -> None:
    table(["quantity", "value"], ((k, v if v is None else f"{v:z.6f}") for k, v in result.items()))


def written(result: Result) -> None:
    say(f"Wrote {result['n']:,} rows to {result['file']} (seed {result['seed']}).")


def fit(result: Result) -> None:
    options = "".join(f"{name} = {value}, " for name, value in result["options"].items())
    say("{process}: {n:,} rows, {0}{sampler} sampler, seed {seed}".format(options, **result))
    say()
    fields = ["mean", "sd", "lower", "upper", "ess", "r_hat", "contraction"]
    rows = (
        {**row, "ess": row["ess"] and round(row["ess"])} for row in result["parameters"].values()
    )
    table(
        ["parameter", *fields],
        ([k, *map(row.get, fields)] for k, row in zip(result["parameters"], rows, strict=True)),
    )
    if "population" in result:
        say()
        table(
            ["implied", "mean (interval)"],
            ((k, interval(v)) for k, v in result["population"].items()),
        )


def compact(result: Tabulated) -> Callable[[Result], None]:
    """The view that a result has of itself, as it does in Python."""

    def view(_: Result) -> None:
        cells = result.compact()
        table(list(cells), cells.to_numpy())
        for note in ["", *result.notes] if result.notes else ():
            say(note)

    return view
