"""Results in the terminal. Each view takes the object that --json would print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from biaslab._core.errors import printable

Result = Mapping[str, Any]


def say(text: str = "") -> None:
    click.echo(printable(text))


def warn(text: str, kind: str = "Warning") -> None:
    label = click.style(f"{kind}:", fg="red" if kind == "Error" else "yellow")
    click.echo(f"{label} {printable(text)}", err=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z.3f}" if not 0 < abs(value) < 5e-4 else f"{value:.1e}"
    return "-" if value is None else printable(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        grid.add_column(Text(printable(name)), justify="right" if position else "left")
    for row in rows:
        grid.add_row(*(Text(_cell(value)) for value in row))
    # Never narrower than the table, which would cut digits off.
    Console(width=1000, highlight=False).print(grid)


def interval(estimate: Result | None) -> str:
    return "{mean:z.3f} ({lower:z.3f} to {upper:z.3f})".format(**estimate) if estimate else ""


def _with_error(row: Result, name: str) -> str:
    value, error = row[name], row[f"{name}_mcse"]
    return (
        "-" if value is None else f"{value:z.3f}" + (f" ({error:.3f})" if error is not None else "")
    )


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


def study(result: Result) -> None:
    rows, first = result["rows"], result["rows"][0]
    settings = list(first)[1 : list(first).index("estimator")]
    varying = [k for k in settings if k == "n" or any(row[k] != first[k] for row in rows)]
    measures = ["bias", "rmse", "coverage", "excludes_zero"]

    def cells(row: Result) -> list[Any]:
        shown = {name: _with_error(row, name) for name in measures}
        if row["boundary"] and row["upper_limit"] is not None:
            at_top = row["truth"] > row["upper_limit"]
            limit = "> {lower_limit:.3f}" if at_top else "< {upper_limit:.3f}"
            shown["coverage"] = f"n/a; {limit.format(**row)}"
        return [
            *(f"{row[k]:g}" if isinstance(row[k], float) else str(row[k]) for k in varying),
            row["parameter"],
            "drawn" if row["drawn"] else row["truth"],
            *shown.values(),
            row["failed"],
        ]

    table([*varying, "parameter", "truth", *measures, "failed"], map(cells, rows))
    say()
    say(f"{first['replicates']:,} replicates, seed {result['seed']}.")
    say("Monte Carlo errors are in brackets.")
    if any(row["boundary"] for row in rows):
        say("No interval covers a truth on a boundary, so the mean limit is shown instead.")


def calibration(result: Result) -> None:
    fields = ["parameter", "p_value", "p_adjusted", "mean_rank", "extreme", "failed"]
    table(fields, ([row[name] for name in fields] for row in result["rows"]))
    say()
    say(f"{result['verdict']} Seed {result['seed']}.")


def plan(result: Result) -> None:
    rows = ((row["n"], _with_error(row, "power"), row["replicates"]) for row in result["curve"])
    table(["n", "power (Monte Carlo error)", "replicates"], rows)
    say()
    say(f"{result['message']} Seed {result['seed']}.")
