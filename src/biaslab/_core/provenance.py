"""What it takes to repeat a result: its seed, and the versions that made it."""

import functools
import secrets
from importlib.metadata import version

from .checks import whole_number

__version__ = version("biaslab")


def seed_or_new(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


@functools.cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("biaslab", "numpyro", "jax", "numpy")}
