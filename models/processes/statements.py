"""NumPyro statements that the built-in models share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import numpyro
from numpyro import handlers
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Array, Message

Priors = Mapping[str, Distribution]


def parameters(defaults: Priors, priors: Priors | None) -> list[Array]:
    """Sample each parameter from the caller's prior, or else from its default one."""
    require_known(priors or {}, defaults, "parameter")
    return [numpyro.sample(name, prior) for name, prior in {**defaults, **(priors or {})}.items()]


@contextmanager
def rows(
    n: int, A: Array | None, X: Array | None, Y: Array | None, **others: Array | None
) -> Iterator[None]:
    """The plate over rows: as many as the data have, or `n` without data."""
    given = {"A": (A, 1), "X": (X, 2), "Y": (Y, 1)} | {k: (x, 1) for k, x in others.items()}
    shapes = {name: np.shape(data) for name, (data, _) in given.items() if data is not None}
    lengths = {shape[:1] for shape in shapes.values()}
    # NumPyro would broadcast a Y of shape (n, 1) into n * n observations without a word.
    if len(lengths) > 1 or any(len(shape) != given[name][1] for name, shape in shapes.items()):
        raise InputError(f"X must have shape (n, d) and the other columns (n,), but got {shapes}.")
    n = lengths.pop()[0] if lengths else n
    # The check is no subclass of plate, since NumPyro's enumeration breaks those for good.
    with numpyro.plate("rows", n), _check_lengths(n):
        yield


class _check_lengths(Messenger):
    """Checks the data that arrive through `handlers.condition` too."""

    def __init__(self, n: int) -> None:
        self.n = n
        super().__init__()

    def postprocess_message(self, msg: Message) -> None:
        if msg["type"] == "sample" and msg["is_observed"]:
            shape = np.shape(msg["value"])
            if shape[: len(shape) - msg["fn"].event_dim][-1:] not in ((), (self.n,)):
                raise InputError(f"{msg['name']} has shape {shape}, but n is {self.n}.")


def sample_and_natural(name: str, law: Distribution, obs: Array | None) -> tuple[Array, Array]:
    """A site's value, and the value that it would have had but for `handlers.do`.

    Only the natural value is evidence about the site's hidden causes.
    """
    with handlers.trace() as recorded:
        value = numpyro.sample(name, law, obs=obs)
    natural, *_ = recorded.values()  # an intervention draws it first
    return value, natural["value"]
