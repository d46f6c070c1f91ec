"""Running many tables' samplers in step, so that they share compiled calls.

A table's sampler is a generator. It yields a `ScoreRequest` and is sent the `Scores`, so it reads
as if it had the table to itself.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from biaslab.inference.density.model import Model
from biaslab.inference.density.posterior import TILE_ROWS, Posterior
from biaslab.models.block import Block

from .modes.multistart import FEW_PARAMETERS

POINTS_PER_JOB = 32
DOUBLE_POINTS_PER_JOB = 12

Result = TypeVar("Result")


class ScoreRequest(NamedTuple):
    """Points to score on a table's first rows: whole tiles of them, or all."""

    points: np.ndarray
    rows: int
    single: bool


class Scores(NamedTuple):
    log_prior: np.ndarray
    log_likelihood: np.ndarray

    @property
    def log_posterior(self) -> np.ndarray:
        return self.log_prior + self.log_likelihood


Steps: TypeAlias = Generator[ScoreRequest, Scores, Result]


def points_per_job(model: Model, single: bool) -> int:
    """Few points waste little on padding, and many suit the matrix products of a wide model."""
    if model.size > FEW_PARAMETERS:
        return 2 * POINTS_PER_JOB
    return POINTS_PER_JOB if single else DOUBLE_POINTS_PER_JOB


def run_together(posterior: Posterior, by_table: Mapping[int, Steps[Result]]) -> dict[int, Result]:
    waiting = {table: next(steps) for table, steps in by_table.items()}
    results = {}
    while waiting:
        alike = defaultdict(list)
        for table, request in waiting.items():
            alike[len(request.points), request.single].append(table)
        for tables in alike.values():
            answers = _score(posterior, {table: waiting.pop(table) for table in tables})
            for table, scores in zip(tables, answers, strict=True):
                try:
                    waiting[table] = by_table[table].send(scores)
                except StopIteration as finished:
                    results[table] = finished.value
    return results


def on_all_rows(posterior: Posterior, points: np.ndarray, single: bool = True) -> np.ndarray:
    """The log posterior of a single table."""
    request = ScoreRequest(points, len(posterior.rows.weights), single)
    return _score(posterior, {0: request})[0].log_posterior


def _score(posterior: Posterior, requests: Mapping[int, ScoreRequest]) -> list[Scores]:
    points, rows, (single, *_) = zip(*requests.values(), strict=True)
    tables, counts = np.array(list(requests)), np.zeros((posterior.rows.tables, 1), int)
    counts[tables, 0] = -(-np.array(rows) // TILE_ROWS)
    tiles, whole = posterior.tiles().first(counts), Block(posterior.model.free)
    job = points_per_job(posterior.model, single)
    scores = posterior.prior_and_likelihood(whole, tiles, job, single)(tables, np.stack(points))
    return [Scores(*parts.T) for parts in scores]
