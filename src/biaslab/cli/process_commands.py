"""Commands about a process. Each passes its options to the function of the same name."""

import sys
from typing import Any

import click

import biaslab
from biaslab._core.errors import InputError
from biaslab.io.files import NETCDF

from . import options
from .base import PICTURES, check_output, cli, exit_unless, save, save_plot, show
from .options import given, number


@cli.command()
@options.process
@click.option("--n", type=number, default=1000, show_default=True, help="Number of rows.")
@options.setting(number)
@click.option("--latent", is_flag=True, help="Add the hidden columns.")
@click.option("--probability", is_flag=True, help="Add the true outcome probability.")
@click.option("--twins", is_flag=True, help="Add each row's twin, with A flipped.")
@click.option("-o", "--output", metavar="FILE", help=".csv or .parquet; else CSV on stdout.")
@options.seed
@click.option("--json", "as_json", is_flag=True, help="With -o, print the settings as JSON.")
def simulate(output: str | None, as_json: bool, **arguments: Any) -> None:
    """Draw a table of any size."""
    if as_json and output is None:
        raise InputError("--json prints the settings, so give -o for the table itself.")
    from biaslab.simulation.tables import Simulation

    from . import display

    typed = given(arguments)
    if output is None:
        simulation = Simulation.checked(**typed)
        if "seed" not in typed:
            click.echo(f"Seed: {simulation.seed}", err=True)
        simulation.write(sys.stdout.buffer, ".csv", progress=not sys.stdout.isatty())
    else:
        settings = biaslab.simulate_to_file(path=output, **typed)
        show(settings | {"file": output}, as_json, display.written)


@cli.command()
@options.process
@click.argument("table", metavar="FILE")
@options.beliefs
@options.set_values(number)
@options.effort
@options.target_accept
@options.sheet
@click.option("--prob", type=float, default=0.95, show_default=True, help="Of the intervals.")
@click.option("-o", "--output", metavar="FIT.nc", help="Save the fit as netCDF.")
@options.plot
@options.seed
@options.as_json
def fit(output: str | None, plot: str | None, prob: float, as_json: bool, **arguments: Any) -> None:
    """Infer a process's parameters from a table."""
    from . import display

    check_output(output, NETCDF, arguments["table"])
    check_output(plot, PICTURES)
    result = biaslab.fit(**given(arguments))
    summary = result.to_dict(prob)
    save(result, output, summary["warnings"])
    show(summary, as_json, display.fit)
    save_plot(plot, lambda: result.plot(prob=prob))
    exit_unless(result.converged)


@cli.command()
@options.process
@options.setting(number)
@options.population
@options.as_json
def truth(as_json: bool, **arguments: Any) -> None:
    """Show a process's population rates, gaps and best classifier."""
    from . import display

    found = biaslab.truth(**given(arguments))
    show(found.to_dict(), as_json, display.compact(found))


@cli.command()
@options.process
@click.argument("parameter")
@options.assignments(
    "--target", number, required=True, metavar="NAME=VALUE", help="Such as gap=0.1."
)
@options.setting(number)
@options.population
@options.as_json
def solve(parameter: str, target: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Find the value of PARAMETER that gives a target."""
    from biaslab.estimands.summaries import plain
    from biaslab.models.lookup import resolve

    from . import display

    parameter, typed = parameter.replace("-", "_"), given(arguments)
    process = resolve(typed["process"])
    settings = {"parameter", "classifier", *arguments, *process.parameters, *process.options}
    for name in settings & target.keys():
        raise InputError(f"Unknown target {name!r}; choose a quantity of `truth`, such as gap.")
    value = biaslab.solve(parameter=parameter, **typed, **target)
    error = {f"{parameter}_mcse": value.mcse} if hasattr(value, "mcse") else {}
    show(plain({parameter: value} | error), as_json, display.values)
