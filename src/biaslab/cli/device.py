"""The --device option, which every command has."""

from contextlib import AbstractContextManager

import click

OPTION = click.Option(
    ["--device"], type=click.Choice(["cpu", "gpu"]), help="Where JAX computes.  [default: cpu]"
)


def running_on(platform: str | None) -> AbstractContextManager[object]:
    import jax

    from biaslab._core.devices import listed_platforms, on_platform, working_device

    # JAX opens every GPU that it can find, which takes time and some of each one's memory.
    if (platform or working_device()) == "cpu" and not listed_platforms():
        jax.config.update("jax_platforms", "cpu")
    return on_platform(platform)
