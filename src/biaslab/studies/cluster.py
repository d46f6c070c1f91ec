"""Running a study's batches on a Dask cluster."""

import itertools
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from biaslab._core.devices import chosen_platform, on_platform
from biaslab._core.errors import InputError

from .batches import Batch
from .job import Job

if TYPE_CHECKING:
    from distributed import Client

BATCHES_IN_FLIGHT = 256
RESUME = "If the study has a folder (`out`), the same call resumes it from the finished batches."
# A user's function need not be thread-safe, and NumPyro is not, but a worker may have many threads.
_one_at_a_time = threading.Lock()


@contextmanager
def connected(client: "Client | str | None") -> Iterator["Client | None"]:
    if not isinstance(client, str):
        yield client
        return
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr

        connection = Client(client, timeout=10, set_as_default=False)
    except ImportError:
        raise InputError("A cluster needs Dask: install biaslab's `dask` extra.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {client}: {error}") from None
    # Dask would log a traceback for a lost scheduler, which `run_batches` reports in a sentence.
    with silence_logging_cmgr(logging.CRITICAL), connection:
        yield connection


def _run_batch(
    job: Job, batch: tuple[int, int, int], platform: str | None
) -> tuple[Batch, pa.Table]:
    with on_platform(platform), _one_at_a_time if job.user_functions else nullcontext():
        return Batch(*batch), job.run(Batch(*batch))


def run_batches(job: Job, todo: list[Batch], client: "Client") -> Iterator[tuple[Batch, pa.Table]]:
    from distributed import KilledWorker

    try:
        yield from _submit(job, todo, client)
    except KilledWorker as error:
        raise InputError(f"A batch killed every worker that tried it. {RESUME}") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise InputError(
            f"The Dask scheduler was lost, or cancelled the study. {RESUME}"
        ) from error


def _submit(job: Job, todo: list[Batch], client: "Client") -> Iterator[tuple[Batch, pa.Table]]:
    from distributed import as_completed

    # As a task, the job reaches each worker once, and is remade if a worker dies holding it.
    shared = client.submit(lambda: job, pure=False)
    platform = chosen_platform()
    waiting = (
        client.submit(_run_batch, shared, tuple(batch), platform, pure=False) for batch in todo
    )
    running = as_completed(list(itertools.islice(waiting, BATCHES_IN_FLIGHT)), loop=client.loop)
    try:
        for future in running:
            yield future.result()
            running.update(list(itertools.islice(waiting, 1)))
    finally:
        if client.status == "running":
            with suppress(OSError):
                client.cancel(shared)  # and with it every batch that has not finished
