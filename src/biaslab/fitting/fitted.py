"""A fit's draws and the model that they came from. Its warnings, plots and files read only this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.quantities import derived_draws
from biaslab.estimands.summaries import Record
from biaslab.inference.density import prior
from biaslab.inference.density.model import Model, Target, checked_model
from biaslab.inference.diagnostics import shape
from biaslab.inference.sample import Sample
from biaslab.models.process import Process
from biaslab.models.vectors import entry_names

SETTINGS = ("process", "seed", "priors", "fixed", "options", "versions")


@dataclass(repr=False, eq=False)
class FittedModel:
    """The fields of a `Fit`, which documents the public ones.

    `source` is the process itself, or None in a fit that was loaded without it. `given_priors` are
    the priors as the user gave them, which their text may not be enough to rebuild.
    """

    process: str
    seed: int
    priors: dict[str, str]
    fixed: Record
    options: Record
    versions: dict[str, str]
    draws: dict[str, np.ndarray]
    derived: list[str]
    data: dict[str, np.ndarray]
    sample: Sample
    source: Process | None
    given_priors: Setting

    @property
    def n(self) -> int:
        """The number of rows that were fitted."""
        return len(next(iter(self.data.values())))

    @property
    def settings(self) -> Record:
        return {name: getattr(self, name) for name in SETTINGS}

    @property
    def scalars(self) -> dict[str, np.ndarray]:
        """The draws of each single number, such as "gamma" or "beta[2]"."""
        return {
            entry: draws[:, :, *index]
            for name, draws in self.draws.items()
            for entry, index in zip(
                entry_names(name, draws.shape[2:]), np.ndindex(draws.shape[2:]), strict=True
            )
        }

    @property
    def known_process(self) -> Process:
        if self.source is None:
            raise InputError(f"This needs the model: pass the {self.process} process to `load`.")
        return self.source

    @cached_property
    def model(self) -> Model:
        return checked_model(self.known_process, self.given_priors, self.fixed).model

    def _under_default_priors(self) -> Target:
        """The model and its fixed values, even if a stored prior cannot be read back."""
        return checked_model(self.known_process, None, self.fixed)

    @property
    def parameter_vectors(self) -> np.ndarray:
        """A row for each draw, with the fixed parameters among the free ones."""
        model, fixed = self._under_default_priors()
        return model.with_fixed(self.sample.draws, fixed)

    @property
    def prior_draws(self) -> np.ndarray:
        """A row for each draw from the prior, with a column for each of `scalars`."""
        _, fixed = self._under_default_priors()
        free = prior.prior_draws(self.model, fixed)
        if not self.derived:  # a fit in the first file format has none, whatever its model has
            return free
        return np.hstack([free, derived_draws(self.model, fixed, free)])

    @cached_property
    def contraction(self) -> np.ndarray:
        draws = np.column_stack([draws.ravel() for draws in self.scalars.values()])
        return shape.contraction(draws, shape.trimmed_variance(self.prior_draws))
