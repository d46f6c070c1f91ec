"""Fitting an audit's regression."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.estimands.comparisons import Estimand
from biaslab.inference import engine
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.base import Effort
from biaslab.inference.target.model import checked_model
from biaslab.inference.target.posterior import Posterior
from biaslab.inference.target.rows import Rows
from biaslab.models.regression.families import Binary
from biaslab.models.regression.group_effects import FreeEffects
from biaslab.models.regression.measurement import Verified
from biaslab.models.regression.model import Regression

from .noise import Noise

MOST_ROWS_TO_MERGE = 200_000
# Each quantity's draws, as (chains, draws, groups), with the reference first.
Draws = dict[Estimand, np.ndarray]


class Fitted(NamedTuple):
    regression: Regression
    posterior: Posterior
    sample: Sample

    @property
    def draws(self) -> Mapping[str, np.ndarray]:
        return self.posterior.model.split(self.sample.draws)

    @property
    def thetas(self) -> np.ndarray:
        """Every parameter, fixed or free, with a row for each draw."""
        return self.posterior.model.with_fixed(self.sample.draws, self.posterior.fixed)


def regression_for(people: People, link: str, noise: Noise) -> Regression:
    effects = FreeEffects(len(people.levels))
    return Regression(Binary(link), effects, len(people.design.names), noise.measurement)


def rows_for(people: People, noise: Noise) -> Rows:
    columns = {"group": people.group, "X": people.design.regressors, "Y": people.outcome.values}
    if people.verified and isinstance(noise.measurement, Verified):
        columns |= {"checked": people.checked, "verified": people.verified.values}
    rows = Rows.of(columns, people.counts)
    # Merging sorts the rows, which is not worth it for a large table with a continuous column.
    head = people.design.X[:2000]
    if len(people.group) <= MOST_ROWS_TO_MERGE or len(np.unique(head, axis=0)) < len(head):
        return rows.merged()
    return rows


def posterior_of(regression: Regression, rows: Rows, noise: Noise) -> Posterior:
    priors = {rate.site: prior for rate, prior in noise.priors.items()}
    fixed = {rate.site: value for rate, value in noise.fixed.items()}
    return Posterior(*checked_model(regression.process, priors, fixed), rows)


def fitted(regression: Regression, rows: Rows, noise: Noise, effort: Effort, seed: int) -> Fitted:
    posterior = posterior_of(regression, rows, noise)
    (sample,) = engine.sample(posterior, [np.random.default_rng(seed)], effort)
    return Fitted(regression, posterior, sample)


def with_reference(gamma: np.ndarray) -> np.ndarray:
    return np.insert(gamma, 0, 0.0, axis=-1)


def against_reference(by_group: np.ndarray) -> np.ndarray:
    return by_group - by_group[..., :1]
