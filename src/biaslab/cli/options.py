"""Options that several commands share, and the types that read their text."""

import json
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

import biaslab
from biaslab._core.checks import require_known
from biaslab._core.errors import InputError, fault
from biaslab.models.processes.catalogue import (
    DEFAULTS,
    NAMES,
    NOISE_DEFAULTS,
    OPTION_HELP,
    WITH_NOISE,
)

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]
Reader = Callable[[str], object]  # from an option's text to its value


def number(text: str) -> int | float:
    try:
        return int(text)
    except ValueError:
        return float(text)


def vector_or(read: Reader) -> Reader:
    """Also read a vector in square brackets."""
    return lambda text: json.loads(text) if text.lstrip().startswith("[") else read(text)


def numbers(text: str) -> list[int | float]:
    return [number(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def rate(text: str) -> str | float:
    """A number, or else the text of a prior."""
    return text if "(" in text else number(text)


def scenario(text: str) -> dict[str, int | float]:
    pairs = [part.partition("=") for part in text.split(",")]
    try:
        found = {name.strip().replace("-", "_"): number(value) for name, _, value in pairs}
    except ValueError:
        found = {}
    if len(found) < len(pairs):
        raise click.BadParameter(f"give each name once, as in gamma=0,q1=0.3, not {text!r}")
    return found


def assignments(option: str, read: Reader, default_name: str = "", **more: Any) -> Decorator:
    """A repeatable option of NAME=VALUE pairs, gathered into a dictionary."""

    def gather(_: click.Context, __: object, given: tuple[str, ...]) -> dict[str, object] | None:
        pairs = {}
        for text in given:
            # A name may hold "=", as a group's level can, and so may a prior's arguments.
            head = text[: text.rfind("(")] if text.rstrip().endswith(")") else text
            name = head.rpartition("=")[0]
            value = text[len(name) + 1 :] if name else text
            name = name.strip() or default_name
            if not name or name in pairs:
                raise click.BadParameter(f"give each name once, as NAME=VALUE, not {text!r}")
            try:
                pairs[name] = read(value)
            except ValueError:
                raise click.BadParameter(f"{value!r} in {text!r} is not a number") from None
        return pairs or None

    return click.option(*option.split(), multiple=True, callback=gather, **more)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callback) -> Callback:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def process_name(text: str) -> str:
    if not text.rpartition(":")[0].endswith(".py"):
        require_known([text.removesuffix(WITH_NOISE)], DEFAULTS, "process")
    return text


def load_process(text: str) -> "str | biaslab.Process":
    """A built-in name as it is, or the `Process` that FILE.py:NAME names in the user's own code."""
    if text in NAMES:
        return text
    if text.endswith(WITH_NOISE):
        return biaslab.with_label_noise(load_process(text.removesuffix(WITH_NOISE)))
    from biaslab.models.process import Process

    file, _, name = text.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"Cannot read {file}: there is no such file.")
    try:
        found = {k: v for k, v in runpy.run_path(file).items() if isinstance(v, Process)}
    except Exception as error:
        raise InputError(f"Cannot run {file}. {fault(error)}") from error
    require_known([name], found, f"Process in {file}:")
    return found[name]


def setting(read: Reader, parameters: bool = True) -> Decorator:
    """An option for each built-in parameter, and --set for those of a user's process."""
    helps: dict[str, str] = {}
    catalogue = {**DEFAULTS, f"PROCESS{WITH_NOISE}": NOISE_DEFAULTS}
    for defaults in catalogue.values() if parameters else ():
        for name, value in defaults.items():
            users = ", ".join(process for process, known in catalogue.items() if name in known)
            helps[name] = f"For {users}.  [default: {value:g}]"
    helps |= OPTION_HELP
    return together(
        *(
            click.option(f"--{name.replace('_', '-')}", type=read, help=text)
            for name, text in helps.items()
        ),
        set_values(read),
    )


def set_values(read: Reader) -> Decorator:
    return assignments(
        "--set extra", vector_or(read), metavar="NAME=VALUE", help="A value for your own process."
    )


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were typed, as keywords, so that only the library has defaults."""
    typed = {name: value for name, value in arguments.items() if value is not None}
    for name in {"process", "fit_as"} & typed.keys():
        typed[name] = load_process(typed[name])
    extra = typed.pop("extra", {})
    if extra:
        from biaslab.models.lookup import resolve

        chosen = resolve(typed["process"])
        require_known(
            extra, {**chosen.parameters, **chosen.options}, f"parameter of {chosen.name}:"
        )
        if twice := extra.keys() & typed.keys():
            raise InputError(f"{twice.pop()} is given both by --set and by its own option.")
    return typed | extra


process = click.argument("process", type=process_name)
seed = click.option("--seed", type=int, help="Drawn and reported if not given.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
prob = click.option("--prob", type=float, help="Probability of the intervals.  [default: 0.95]")
sheet = click.option("--sheet", help="The sheet of a workbook.")
plot = click.option("--plot", metavar="FILE", help="Save a plot (.png, .svg or .pdf).")
scheduler = click.option("--scheduler", "client", metavar="ADDRESS", help="Run on a Dask cluster.")
beliefs = together(
    assignments(
        "--prior priors", str, metavar="NAME=PRIOR", help="Such as 'q0=Beta(1,9)'; repeatable."
    ),
    assignments(
        "--fixed", vector_or(number), metavar="NAME=VALUE", help="A known parameter; repeatable."
    ),
)
effort = together(
    click.option(
        "--sampler",
        metavar="NAME",
        help="auto, grid, tempered, laplace, mixture, walkers, pooling, hmc, or stock nuts.",
    ),
    click.option("--draws", type=number, help="Draws to keep in each of four chains."),
)
target_accept = click.option(
    "--target-accept", type=float, help="For hmc and nuts: nearer 1 diverges less."
)
fit_as = click.option("--fit-as", type=process_name, metavar="PROCESS", help="Fit another process.")
fits = together(fit_as, beliefs, effort, target_accept)
study = together(
    click.option("--replicates", type=number, help="Tables to simulate."),
    click.option("--out", metavar="DIR", help="Keep results here; run again to resume or extend."),
    click.option("--batch-size", type=number, help="Replicates done together."),
    scheduler,
    plot,
    seed,
    as_json,
)
scenarios = together(
    click.option("--n", type=numbers, help="Numbers of rows.  [default: 1000]"),
    setting(numbers),
    click.option(
        "--scenario",
        "scenarios",
        type=scenario,
        multiple=True,
        callback=lambda _, __, listed: list(listed) or None,
        metavar="NAME=VALUE,...",
        help="One scenario, to cross with the lists; repeatable.",
    ),
    click.option(
        "--common-random-numbers", is_flag=True, help="Give every scenario the same noise."
    ),
)
layout = together(
    click.option("--x", metavar="SETTING", help="What --plot has along its axis."),
    click.option("--facets", type=names, help="The settings whose values get a panel each."),
)
group = click.option("--group", type=names, help="Columns to compare by.  [default: A]")
population = together(
    group,
    click.option("--method", help="quadrature or simulation.  [default: the first that can]"),
    click.option("--rows", type=number, help="People to simulate.  [default: 1000000]"),
    click.option("--seed", type=int, help="Of the simulation.  [default: 0]"),
)
