"""Commands about a process. Each passes its options to the function of the same name."""

import sys
from typing import Any

import click

import biaslab
from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab.io.files import NETCDF

from . import options
from .base import PICTURES, check_output, cli, exit_unless, save, save_plot, show
from .options import given, number, numbers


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

    typed = given(arguments)
    if output is None:
        simulation = Simulation.checked(**typed)
        if "seed" not in typed:
            click.echo(f"Seed: {simulation.seed}", err=True)
        simulation.write(sys.stdout.buffer, ".csv", progress=not sys.stdout.isatty())
    else:
        show(biaslab.simulate_to_file(path=output, **typed) | {"file": output}, as_json, "written")


@cli.command()
@options.process
@click.argument("table", metavar="FILE")
@options.beliefs
@options.own_values(number)
@options.effort
@options.target_accept
@options.sheet
@click.option("--prob", type=float, default=0.95, show_default=True, help="Of the intervals.")
@click.option("-o", "--output", metavar="FIT.nc", help="Save the fit as netCDF.")
@options.seed
@options.as_json
def fit(output: str | None, prob: float, as_json: bool, **arguments: Any) -> None:
    """Infer a process's parameters from a table."""
    check_output(output, NETCDF, arguments["table"])
    result = biaslab.fit(**given(arguments))
    summary = result.to_dict(prob)
    save(result, output, summary["warnings"])
    show(summary, as_json, "fit")
    exit_unless(result.converged)


@cli.command()
@options.process
@options.setting(number)
@options.as_json
def truth(as_json: bool, **arguments: Any) -> None:
    """Show a process's population rates, gaps and best classifier."""
    from biaslab.estimands.summaries import plain

    show(plain(biaslab.truth(**given(arguments))), as_json, "values")


@cli.command()
@options.process
@click.argument("parameter")
@options.assignments(
    "--target", number, required=True, metavar="NAME=VALUE", help="Such as gap=0.1."
)
@options.setting(number)
@options.as_json
def solve(parameter: str, target: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Find the value of PARAMETER that gives a target."""
    parameter = parameter.replace("-", "_")
    typed = given(arguments)
    require_known(target, biaslab.truth(typed["process"]), "target")
    value = biaslab.solve(parameter=parameter, **typed, **target)
    show({parameter: value}, as_json, "values")


@cli.command()
@options.process
@click.option("--n", type=numbers, help="Numbers of rows.  [default: 1000]")
@options.setting(numbers)
@click.option(
    "--quantities", type=options.names, help="Those of `truth` to score too, such as gap."
)
@options.prob
@options.study
def recover(plot: str | None, as_json: bool, **arguments: Any) -> None:
    """Run a recovery study over lists of settings, such as --n 500,2000."""
    check_output(plot, PICTURES)
    study = biaslab.recover(**given(arguments))
    show(study.to_dict(), as_json, "study")
    save_plot(plot, study.plot_performance)
    exit_unless(study.converged)


@cli.command()
@options.process
@click.option("--n", type=number, help="Rows in each table.  [default: 500]")
@options.setting(number, parameters=False)
@click.option("--alpha", type=float, help="False-alarm rate of the verdict.  [default: 0.01]")
@options.study
def sbc(plot: str | None, as_json: bool, **arguments: Any) -> None:
    """Check the posteriors by simulation-based calibration."""
    check_output(plot, PICTURES)
    check = biaslab.sbc(**given(arguments))
    show(check.to_dict(), as_json, "calibration")
    save_plot(plot, check.plot)
    exit_unless(check.passed)


@cli.command()
@options.process
@options.setting(number)
@click.option("--detect", help="gamma, q1-q0 or a gap.  [default: gamma]")
@click.option("--power", type=float, help="The wanted power.  [default: 0.8]")
@click.option("--replicates", type=number, help="Tables at each n.  [default: 1000]")
@click.option("--max-n", type=number, help="The largest n to try.  [default: 100000]")
@options.together(options.beliefs, options.prob, options.scheduler, options.plot, options.seed)
@options.as_json
def plan(plot: str | None, as_json: bool, **arguments: Any) -> None:
    """Find the smallest n that detects an effect."""
    check_output(plot, PICTURES)
    result = biaslab.plan(**given(arguments))
    show(result.to_dict(), as_json, "plan")
    save_plot(plot, result.plot)
    exit_unless(result.converged)
