"""Commands about a real table. Each passes its options to the function of the same name."""

import os
from typing import Any

import click

import biaslab
from biaslab._core.errors import InputError
from biaslab.io.files import HTML, NETCDF

from . import options
from .base import check_output, cli, exit_unless, save, show
from .options import given

PAGE_WORDING = ("title", "outcome_name", "prediction_name", "group_names")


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
    check_output(report, HTML, arguments["table"])
    check_output(output, NETCDF, arguments["table"])
    if report and output and os.path.realpath(report) == os.path.realpath(output):
        raise InputError("--report and --output need two different files.")
    from biaslab.auditing.data.missing import split_tokens

    tokens = [token for text in arguments["missing"] for token in split_tokens(text)]
    conditions = [text for text in arguments["where"] if text.strip()]
    where = " and ".join(f"({text})" if len(conditions) > 1 else text for text in conditions)
    result = biaslab.audit(**given(arguments | {"missing": tokens or None, "where": where or None}))
    summary = result.to_dict(sensitivity)
    save(result, output, summary["warnings"])
    if report is not None:
        result.report(report, **wording)
    show(summary, as_json, lambda _: click.echo(result.to_text(detail, sensitivity)))
    exit_unless(not result.withheld)
