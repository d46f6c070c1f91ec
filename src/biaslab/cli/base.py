"""The group of commands, and how each shows and saves its results."""

import io
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import biaslab
from biaslab._core.errors import InputError
from biaslab.io.files import replacing, require_writable

from . import device
from .cache import compilation_cache

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .display import Result

UNTRUSTED, BAD_INPUT = 1, 2
PICTURES = (".png", ".svg", ".pdf")


class Command(click.Command):
    """A command that takes --device, caches compiled code, and reports bad input in a sentence."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.append(device.OPTION)

    def invoke(self, context: click.Context) -> None:
        try:
            with compilation_cache(), device.running_on(context.params.pop("device")):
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

    PROCESS is linear, nonlinear, noisy, mismeasured, selected, intersectional, or FILE.py:NAME for
    a Process of your own. Add +noise to any for label errors.

    Exit status: 0 done, 1 finished but not to be trusted, 2 bad input.
    """


cli.command_class = Command


def show(result: "Result", as_json: bool, view: Callable[["Result"], None]) -> None:
    """Print a result as JSON or through `view`, and then its warnings."""
    from .display import warn

    if as_json:
        click.echo(json.dumps(result, indent=2, allow_nan=False))
    else:
        view(result)
    for warning in result.get("warnings", ()):
        warn(warning)


def exit_unless(trusted: bool) -> None:
    if not trusted:
        click.get_current_context().exit(UNTRUSTED)


def check_output(output: str | None, endings: Sequence[str], source: str = "") -> None:
    if output is not None:
        if all(map(os.path.exists, (output, source))) and os.path.samefile(output, source):
            raise InputError(f"Writing {output} would overwrite the table that is being read.")
        require_writable(output, endings)


def save(result: "biaslab.Fit | biaslab.Audit", output: str | None, warnings: list[str]) -> None:
    if output is not None and not result.converged and Path(output).exists():
        warnings.append(f"{output} was left as it was, because this fit failed.")
    elif output is not None:
        result.save(output)


def save_plot(path: str | None, draw: Callable[[], "Figure"]) -> None:
    """Call it after showing the results, so that a plot that fails cannot cost a long run."""
    if path is not None:
        import matplotlib

        matplotlib.use("agg")
        picture = io.BytesIO()  # Matplotlib's PDF writer hides a full disk behind its own error
        draw().savefig(picture, format=Path(path).suffix[1:].lower(), dpi=150)
        with replacing(path, PICTURES) as temporary:
            temporary.write_bytes(picture.getvalue())
