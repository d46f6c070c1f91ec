"""Which device JAX works on: the CPU, unless the user has chosen another."""

from contextlib import AbstractContextManager

import jax

from .errors import InputError


def chosen_device() -> "jax.Device | str | None":
    """The device, or kind of device, that `jax.default_device` holds for this thread."""
    return jax.default_device.value


def chosen_platform() -> str | None:
    """The kind of device that was chosen, such as "gpu", which another process can be told."""
    device = chosen_device()
    return device.platform if isinstance(device, jax.Device) else device


def listed_platforms() -> list[str]:
    """Those that `JAX_PLATFORMS` lets JAX start. With none listed, it starts all that it finds."""
    listed = jax.config.jax_platforms  # type: ignore[attr-defined]
    return listed.split(",") if listed else []


def working_device() -> "jax.Device | str | None":
    """It is None, JAX's own default, only where `JAX_PLATFORMS` leaves the CPU out."""
    has_cpu = "cpu" in (listed_platforms() or ["cpu"])
    return chosen_device() or ("cpu" if has_cpu else None)


def on_platform(platform: str | None) -> AbstractContextManager[object]:
    """Choose a kind of device for this thread. None leaves the choice as it is."""
    if platform is not None:
        try:
            jax.devices(platform)
        except RuntimeError as error:
            raise InputError(
                f"JAX finds no {platform.upper()} here. Install JAX's build for it, or use the CPU."
            ) from error
    return jax.default_device(platform or chosen_device())
