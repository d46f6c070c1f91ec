"""Commands about a real table. Each passes its options to the function of the same name."""

import os
from collections.abc import Iterable
from typing import Any

import click

import biaslab
from biaslab._core.errors import InputError, printable
from biaslab.auditing.request import OPTIONS, RATES
from biaslab.io.files import HTML, NETCDF, replacing

from . import options
from .base import PICTURES, check_output, cli, exit_unless, save, save_plot, show
from .options import given

CSV = (".csv",)
PAGE_WORDING = ("title", "outcome_name", "prediction_name", "group_names")

# The options of `audit` that `choose-rows` has too
QUESTION = (
    *("outcome", "positive", "negative", "group", "reference", "covariates", "where", "link"),
    *("verified", "verified_positive", "missing", "score", "sheet"),
)


def _option(name: str) -> options.Decorator:
    """No option has a default, so that only the library does."""
    flag, declared = f"--{name.replace('_', '-')}", dict(OPTIONS[name].metadata)
    form = declared.pop("form")
    if form == RATES:
        return options.assignments(flag, options.rate, "*", metavar=form, **declared)
    if OPTIONS[name].default is False:
        return click.option(flag, is_flag=True, **declared)
    if isinstance(form, str):
        return click.option(flag, metavar=form, **declared)
    return click.option(flag, type=click.Choice(form), **declared)


def _question(names: Iterable[str]) -> options.Decorator:
    declared = (_option(name) for name in names if OPTIONS[name].metadata)
    return options.together(click.argument("table", metavar="FILE"), *declared, options.prob)


def _typed(arguments: dict[str, Any]) -> dict[str, Any]:
    """The question's options as the library takes them."""
    from biaslab.auditing.data.missing import split_tokens

    tokens = [token for text in arguments["missing"] for token in split_tokens(text)]
    conditions = [text for text in arguments["where"] if text.strip()]
    where = " and ".join(f"({text})" if len(conditions) > 1 else text for text in conditions)
    return given(arguments | {"missing": tokens or None, "where": where or None})


@cli.command()
@click.option("--report", metavar="FILE", help="Where to write the audit's page.")
@options.seed
@options.as_json
def demo(report: str | None, seed: int | None, as_json: bool) -> None:
    """Recover each process's parameters, then audit real diabetes records."""
    from .demo import display, run, unused_name

    check_output(report := report or unused_name(), HTML)
    result = run(0 if seed is None else seed, report)
    show(result, as_json, display)
    exit_unless(result["converged"])


@cli.command()
@_question(OPTIONS)
@click.option("--sensitivity", is_flag=True, help="Find the error rates that change the finding.")
@click.option("--report", metavar="FILE.html", help="Write a page for non-specialists.")
@click.option("--plot", metavar="FILE", help="With --score, plot the gaps at each threshold.")
@click.option("--title", help="The page's title.")
@click.option("--outcome-name", metavar="TEXT", help="For the page, such as 'being hired'.")
@click.option("--prediction-name", metavar="TEXT", help="For the page, such as 'the risk score'.")
@options.assignments(
    "--group-name group_names", str, metavar="LEVEL=TEXT", help="For the page; repeatable."
)
@click.option("--detail", is_flag=True, help="Print every quantity and the four-fifths tables.")
@click.option("-o", "--output", metavar="AUDIT.nc", help="Save the audit, without its rows.")
@options.together(options.effort, options.seed, options.as_json)
def audit(
    report: str | None,
    output: str | None,
    plot: str | None,
    sensitivity: bool,
    detail: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Estimate the gap between groups in your own table."""
    wording = given({name: arguments.pop(name) for name in PAGE_WORDING})
    if wording and report is None:
        raise InputError("A title and plain names are for the page, so give --report too.")
    check_output(report, HTML, arguments["table"])
    check_output(output, NETCDF, arguments["table"])
    if report and output and os.path.realpath(report) == os.path.realpath(output):
        raise InputError("--report and --output need two different files.")
    check_output(plot, PICTURES, arguments["table"])
    from biaslab.auditing.result import NO_SCORE, NO_SENSITIVITY

    if plot and not arguments["score"]:
        raise InputError(NO_SCORE)
    if sensitivity and arguments["family"] == "normal":
        raise InputError(NO_SENSITIVITY)
    result = biaslab.audit(**_typed(arguments | {"compare": list(arguments["compare"]) or None}))
    summary = result.to_dict(sensitivity)
    save(result, output, summary["warnings"])
    if report is not None:
        result.report(report, **wording)
    show(summary, as_json, lambda _: click.echo(result.to_text(detail, sensitivity)))
    save_plot(plot, result.plot_thresholds)
    exit_unless(not result.withheld)


@cli.command("choose-rows")
@_question(QUESTION)
@click.option("--budget", type=int, required=True, help="How many more rows can be verified.")
@click.option("-o", "--output", metavar="ROWS.csv", help="Write the chosen rows' numbers here.")
@options.together(options.seed, options.as_json)
def choose_rows(output: str | None, as_json: bool, **arguments: Any) -> None:
    """Choose the rows whose true labels would narrow the gap's interval most."""
    check_output(output, CSV, arguments["table"])
    plan = biaslab.plan_verification(**_typed(arguments))
    rows = zip(plan.index, plan.row_numbers, strict=True)
    listed = "".join(["index,row_number\n", *(f"{place},{number}\n" for place, number in rows)])
    if output is not None:
        with replacing(output, CSV) as temporary:
            temporary.write_text(listed)

    def display(_: object) -> None:
        if output is None:
            click.echo(listed, nl=False)
        click.echo(printable(f"{plan.message} Seed {plan.seed}."), err=output is None)

    show(plan.to_dict(), as_json, display)
