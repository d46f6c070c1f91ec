"""Commands that run studies. Each passes its options to the function of the same name."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import biaslab
from biaslab._core.errors import InputError
from biaslab.studies.evaluation.catalogue import NAMES

from . import options
from .base import PICTURES, check_output, cli, exit_unless, save_plot, show
from .options import given, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biaslab import Calibration, Evaluation, Plan, Study


def _check_plot(plot: str | None, **layout: str | list[str] | None) -> None:
    check_output(plot, PICTURES)
    for name in filter(layout.get, layout) if plot is None else ():
        raise InputError(f"--{name} arranges a plot, so give --plot too.")


def _report(
    result: "Study | Evaluation | Calibration | Plan",
    as_json: bool,
    plot: str | None,
    draw: Callable[[], "Figure"],
) -> None:
    from . import display

    show(result.to_dict(), as_json, display.compact(result))
    save_plot(plot, draw)


@cli.command()
@options.process
@options.scenarios
@click.option(
    "--quantities", type=options.names, help="Those of `truth` to score too, such as gap."
)
@options.together(options.prob, options.fits, options.study, options.layout)
def recover(
    plot: str | None, x: str | None, facets: list[str] | None, as_json: bool, **arguments: Any
) -> None:
    """Run a recovery study over lists of settings, such as --n 500,2000."""
    _check_plot(plot, x=x, facets=facets)
    study = biaslab.recover(**given(arguments))
    _report(study, as_json, plot, functools.partial(study.plot_performance, x=x, facets=facets))
    exit_unless(study.converged)


@cli.command()
@options.process
@options.scenarios
@click.option(
    "--classifiers", type=options.names, help=f"Any of {', '.join(NAMES)}.  [default: logistic]"
)
@click.option(
    "--measures",
    type=options.names,
    help="Such as precision_gap or tpr_1.  [default: accuracy and three gaps]",
)
@options.group
@click.option("--n-test", type=number, help="Rows in each held-out table.  [default: n]")
@click.option(
    "--population-rows", type=number, help="People behind each true value.  [default: 100000]"
)
@options.together(options.study, options.layout)
def evaluate(
    plot: str | None, x: str | None, facets: list[str] | None, as_json: bool, **arguments: Any
) -> None:
    """Compare classifiers' measured fairness with their true fairness."""
    _check_plot(plot, x=x, facets=facets)
    study = biaslab.evaluate(**given(arguments))
    _report(study, as_json, plot, functools.partial(study.plot, x=x, facets=facets))
    exit_unless(study.converged)


@cli.command()
@options.process
@click.option("--n", type=number, help="Rows in each table.  [default: 500]")
@options.setting(number, parameters=False)
@click.option("--alpha", type=float, help="False-alarm rate of the verdict.  [default: 0.01]")
@options.together(options.fits, options.study)
def sbc(plot: str | None, as_json: bool, **arguments: Any) -> None:
    """Check the posteriors by simulation-based calibration."""
    _check_plot(plot)
    check = biaslab.sbc(**given(arguments))
    _report(check, as_json, plot, check.plot)
    exit_unless(check.passed)


@cli.command()
@options.process
@options.setting(number)
@click.option("--detect", help="gamma, q1-q0 or a gap.  [default: gamma]")
@click.option("--power", type=float, help="The wanted power.  [default: 0.8]")
@click.option("--replicates", type=number, help="Tables at each n.  [default: 1000]")
@click.option("--max-n", type=number, help="The largest n to try.  [default: 100000]")
@options.together(options.fit_as, options.beliefs, options.prob, options.scheduler)
@options.together(options.plot, options.seed, options.as_json)
def plan(plot: str | None, as_json: bool, **arguments: Any) -> None:
    """Find the smallest n that detects an effect."""
    _check_plot(plot)
    result = biaslab.plan(**given(arguments))
    _report(result, as_json, plot, result.plot)
    exit_unless(result.converged)
