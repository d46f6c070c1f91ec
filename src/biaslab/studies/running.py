"""Running a study's batches here or on a Dask cluster, and keeping what finishes."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError
from biaslab._core.fingerprint import in_use
from biaslab._core.provenance import seed_or_new
from biaslab._core.resources import progress_bar
from biaslab._core.threads import in_threads
from biaslab.io.files import PathLike

from . import cluster
from .batches import Batch
from .folder import Folder, joined
from .job import Job
from .manifest import Manifest, manifest_for
from .replicates import MOST_REPLICATES

if TYPE_CHECKING:
    from distributed import Client


class Execution(NamedTuple):
    """How a study is run. None of it changes the results."""

    out: PathLike | None = None
    client: "Client | str | None" = None
    batch_size: int | None = None
    progress: bool = True

    def seed(self, given: int | None) -> int:
        """The given seed, or that of the study being resumed, or a new one."""
        stored = Folder(self.out).manifest() if given is None and self.out else None
        return stored["settings"]["seed"] if stored else seed_or_new(given)


class Finished(NamedTuple):
    rows: pd.DataFrame
    manifest: Manifest


def run(job: Job, replicates: int, execution: Execution) -> Finished:
    """Do the job's batches, except those that its folder already holds."""
    replicates = whole_number("replicates", replicates, 1, MOST_REPLICATES // len(job.scenarios))
    size = (
        None
        if execution.batch_size is None
        else whole_number("batch_size", execution.batch_size, 1, 4096)
    )
    if execution.out == "":
        raise InputError("The name of the study's folder is empty.")
    manifest, folder = (
        manifest_for(job.settings, replicates),
        Folder(execution.out) if execution.out else None,
    )
    with ExitStack() as stack:
        client = stack.enter_context(cluster.connected(execution.client))
        stack.enter_context(in_use(job.user_functions))
        stored = stack.enter_context(folder.claimed(manifest)) if folder else {}
        done = [batch for batch in stored if batch.start < replicates]
        parts = [stored[batch] for batch in done]
        todo = list(_remaining(job, replicates, done, size))
        total = replicates * len(job.scenarios)
        advance = stack.enter_context(progress_bar("Fitting", total, execution.progress))
        advance(total - sum(batch.stop - batch.start for batch in todo))
        for batch, rows in (
            cluster.run_batches(job, todo, client) if client else _run_locally(job, todo)
        ):
            if folder:
                folder.write(batch, rows)
            parts.append(rows)
            advance(batch.stop - batch.start)
    return Finished(joined(parts, replicates), manifest)


def _remaining(job: Job, replicates: int, done: list[Batch], size: int | None) -> Iterator[Batch]:
    wanted = np.ones((len(job.scenarios), replicates), bool)
    for batch in done:
        wanted[batch.scenario, batch.start : batch.stop] = False
    for index, scenario in enumerate(job.scenarios):
        step = size or job.batch_size(scenario)
        edges = np.flatnonzero(np.diff(wanted[index], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            yield from (
                Batch(index, first, min(first + step, stop)) for first in range(start, stop, step)
            )


def _run_locally(job: Job, todo: list[Batch]) -> Iterator[tuple[Batch, pa.Table]]:
    # A user's function need not be thread-safe.
    return zip(todo, (map if job.user_functions else in_threads)(job.run, todo), strict=True)
