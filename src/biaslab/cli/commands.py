"""The commands. Each passes its options to the function of the same name, and shows the result."""

import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

import biaslab
from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab.io.files import HTML, NETCDF, replacing, require_writable

from . import options
from .cache import compilation_cache
from .options import given, number, numbers

UNTRUSTED, BAD_INPUT = 1, 2
PAGE_WORDING = ("title", "outcome_name", "prediction_name", "group_names")
PICTURES = (".png", ".svg", ".pdf")


class Command(click.Command):
    def invoke(self, context: click.Context) -> None:
        try:
            with compilation_cache():
                super().invoke(context)
        except InputError as error:
            from .display import warn

            warn(str(error), "Error")
            context.exit(BAD_INPUT)
        except BrokenPipeError:
            pass  # the reader has all that it wants


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="biaslab")
def cli() -> None:
    """Simulate algorithmic bias with known answers, and estimate it by exact, fast MCMC.

    PROCESS is linear, nonlinear, noisy, or FILE.py:NAME for a Process of your own.

    Exit status: 0 done, 1 finished but not to be trusted, 2 bad input.
    """


cli.command_class = Command


def _show(result: dict[str, Any], as_json: bool, view: str | Callable[[], str]) -> None:
    """`view` names a function of `display`, or gives the text itself."""
    from . import display

    if as_json:
        click.echo(json.dumps(result, indent=2, allow_nan=False))
    elif callable(view):
        click.echo(view())
    else:
        getattr(display, view)(result)
    for warning in result.get("warnings", ()):
        display.warn(warning)


def _exit_unless(trusted: bool) -> None:
    if not trusted:
        click.get_current_context().exit(UNTRUSTED)


def _check_output(output: str | None, endings: Sequence[str], source: str = "") -> None:
    if output is not None:
        if all(map(os.path.exists, (output, source))) and os.path.samefile(output, source):
            raise InputError(f"Writing {output} would overwrite the table that is being read.")
        require_writable(output, endings)


def _save(result: "biaslab.Fit | biaslab.Audit", output: str | None, warnings: list[str]) -> None:
    if output is not None and not result.converged and Path(output).exists():
        warnings.append(f"{output} was left as it was, because this fit failed.")
    elif output is not None:
        result.save(output)


def _save_plot(path: str | None, draw: Callable[[], Any]) -> None:
    """Call it after showing the results, so that a plot that fails cannot cost a long run."""
    if path is not None:
        import matplotlib

        matplotlib.use("agg")
        picture = io.BytesIO()  # Matplotlib's PDF writer hides a full disk behind its own error
        draw().savefig(picture, format=Path(path).suffix[1:].lower(), dpi=150)
        with replacing(path, PICTURES) as temporary:
            temporary.write_bytes(picture.getvalue())


@cli.command()
@click.option("--report", metavar="FILE", help="Where to write the audit's page.")
@options.seed
@options.as_json
def demo(report: str | None, seed: int | None, as_json: bool) -> None:
    """Recover each process's parameters, then audit real diabetes records."""
    from .demo import run, unused_name

    _check_output(report := report or unused_name(), HTML)
    result = run(0 if seed is None else seed, report)
    _show(result, as_json, "demo")
    _exit_unless(result["converged"])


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
        _show(biaslab.simulate_to_file(path=output, **typed) | {"file": output}, as_json, "written")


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
    _check_output(output, NETCDF, arguments["table"])
    result = biaslab.fit(**given(arguments))
    summary = result.to_dict(prob)
    _save(result, output, summary["warnings"])
    _show(summary, as_json, "fit")
    _exit_unless(result.converged)


@cli.command()
@options.process
@options.setting(number)
@options.as_json
def truth(as_json: bool, **arguments: Any) -> None:
    """Show a process's population rates, gaps and best classifier."""
    from biaslab.estimands.summaries import plain

    _show(plain(biaslab.truth(**given(arguments))), as_json, "values")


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
    _show({parameter: value}, as_json, "values")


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
    _check_output(plot, PICTURES)
    study = biaslab.recover(**given(arguments))
    _show(study.to_dict(), as_json, "study")
    _save_plot(plot, study.plot_performance)
    _exit_unless(study.converged)


@cli.command()
@options.process
@click.option("--n", type=number, help="Rows in each table.  [default: 500]")
@options.setting(number, parameters=False)
@click.option("--alpha", type=float, help="False-alarm rate of the verdict.  [default: 0.01]")
@options.study
def sbc(plot: str | None, as_json: bool, **arguments: Any) -> None:
    """Check the posteriors by simulation-based calibration."""
    _check_output(plot, PICTURES)
    check = biaslab.sbc(**given(arguments))
    _show(check.to_dict(), as_json, "calibration")
    _save_plot(plot, check.plot)
    _exit_unless(check.passed)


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
    _check_output(plot, PICTURES)
    result = biaslab.plan(**given(arguments))
    _show(result.to_dict(), as_json, "plan")
    _save_plot(plot, result.plot)
    _exit_unless(result.converged)


@cli.command()
@click.argument("table", metavar="FILE")
@click.option("--outcome", required=True, metavar="COL", help="Or a condition: 'score >= 5'.")
@click.option("--positive", metavar="LEVEL[,LEVEL]", help="Needed unless the outcome is 0/1.")
@click.option("--negative", metavar="LEVEL[,LEVEL]", help="Needed if several levels are left.")
@click.option("--group", required=True, metavar="COL[,COL]", help="Or a condition: 'age <= 25'.")
@click.option("--reference", metavar="LEVEL", help="By default the largest known group.")
@click.option("--covariates", metavar="FORMULA", help="What to control for: 'age + C(region)'.")
@click.option(
    "--where", multiple=True, metavar="CONDITION", help="Chooses rows; if repeated, all must hold."
)
@click.option("--counts", metavar="COL", help="How many people each row stands for.")
@click.option("--trials", metavar="COL", help="The outcome counts successes out of these.")
@click.option("--link", type=click.Choice(["probit", "logit"]), help="[default: probit]")
@click.option(
    "--favourable",
    type=click.Choice(["positive", "negative"]),
    help="The decision that a person would want, for the four-fifths table.",
)
@click.option("--prediction", metavar="COL", help="A classifier's predictions, or a condition.")
@click.option("--prediction-positive", metavar="LEVEL[,LEVEL]", help="Its positive levels.")
@click.option("--prediction-negative", metavar="LEVEL[,LEVEL]", help="Its negative levels.")
@click.option("--verified", metavar="COL", help="True labels, for some rows.")
@click.option("--verified-positive", metavar="LEVEL[,LEVEL]", help="If coded unlike the outcome.")
@click.option("--verified-by", metavar="COL[,COL]", help="What decided which rows were verified.")
@click.option("--constant-rates", is_flag=True, help="Error rates do not vary with covariates.")
@options.together(
    *(
        options.assignments(
            option, options.rate, "*", metavar="[GROUP=]RATE", help="A number or prior; repeatable."
        )
        for option in ("--false-positive", "--false-negative")
    )
)
@click.option(
    "--noise",
    type=click.Choice(["symmetric", "separate"]),
    help="Estimate error rates from the labels alone.",
)
@click.option(
    "--missing",
    multiple=True,
    metavar="[COL=]TOKEN,...",
    help="Replaces ?, NA, null and the like; q=9 adds a code for one column. Repeatable.",
)
@click.option("--sensitivity", is_flag=True, help="Find the error rates that change the finding.")
@click.option("--report", metavar="FILE.html", help="Write a page for non-specialists.")
@click.option("--title", help="The page's title.")
@click.option("--outcome-name", metavar="TEXT", help="For the page, such as 'being hired'.")
@click.option("--prediction-name", metavar="TEXT", help="For the page, such as 'the risk score'.")
@options.assignments(
    "--group-name group_names", str, metavar="LEVEL=TEXT", help="For the page; repeatable."
)
@click.option("--detail", is_flag=True, help="Print every quantity and the four-fifths tables.")
@click.option("-o", "--output", metavar="AUDIT.nc", help="Save the audit, without its rows.")
@options.together(options.sheet, options.prob, options.effort, options.seed, options.as_json)
def audit(
    report: str | None,
    output: str | None,
    sensitivity: bool,
    detail: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Estimate the gap between groups in your own table."""
    wording = given({name: arguments.pop(name) for name in PAGE_WORDING})
    if wording and report is None:
        raise InputError("A title and plain names are for the page, so give --report too.")
    _check_output(report, HTML, arguments["table"])
    _check_output(output, NETCDF, arguments["table"])
    if report and output and os.path.realpath(report) == os.path.realpath(output):
        raise InputError("--report and --output need two different files.")
    from biaslab.auditing.data.missing import split_tokens

    tokens = [token for text in arguments["missing"] for token in split_tokens(text)]
    conditions = [text for text in arguments["where"] if text.strip()]
    where = " and ".join(f"({text})" if len(conditions) > 1 else text for text in conditions)
    result = biaslab.audit(**given(arguments | {"missing": tokens or None, "where": where or None}))
    summary = result.to_dict(sensitivity)
    _save(result, output, summary["warnings"])
    if report is not None:
        result.report(report, **wording)
    _show(summary, as_json, lambda: result.to_text(detail, sensitivity))
    _exit_unless(not result.withheld)
