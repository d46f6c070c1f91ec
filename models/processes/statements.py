"""The two statements that every built-in model opens with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpyro
from numpyro.distributions import Distribution

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError

Priors = Mapping[str, Distribution]


def parameters(defaults: Priors, priors: Priors | None) -> list[Any]:
    """Sample each parameter from the caller's prior, or else from its default one."""
    require_known(priors or {}, defaults, "parameter")
    return [numpyro.sample(name, prior) for name, prior in {**defaults, **(priors or {})}.items()]


def rows(n: int, A: Any, X: Any, Y: Any) -> numpyro.plate:
    """The plate over rows: as many as the data have, or `n` without data."""
    given = {"A": (A, 1), "X": (X, 2), "Y": (Y, 1)}
    shapes = {name: np.shape(data) for name, (data, _) in given.items() if data is not None}
    lengths = {shape[:1] for shape in shapes.values()}
    # NumPyro would broadcast a Y of shape (n, 1) into n * n observations without a word.
    if len(lengths) > 1 or any(len(shape) != given[name][1] for name, shape in shapes.items()):
        raise InputError(f"A, X and Y must have shapes (n,), (n, d) and (n,), but have {shapes}.")
    return _Rows("rows", lengths.pop()[0] if lengths else n)


class _Rows(numpyro.plate):
    """Checks the data that arrive through `handlers.condition` too."""

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["is_observed"]:
            shape = np.shape(msg["value"])
            if shape[: len(shape) - msg["fn"].event_dim][-1:] not in ((), (self.size,)):
                raise InputError(f"{msg['name']} has shape {shape}, but n is {self.size}.")
        super().postprocess_message(msg)
