"""Making a `Fit` again from a saved file."""

import numpy as np

from biaslab._core.errors import InputError
from biaslab.inference.sample import Sample
from biaslab.io import netcdf
from biaslab.io.files import PathLike
from biaslab.models.inputs import needs_data, with_inputs
from biaslab.models.lookup import resolve
from biaslab.models.process import Process

from . import storage
from .columns import restored
from .fitted import SETTINGS
from .result import Fit


def load_fit(path: PathLike, contents: netcdf.Contents, process: Process | None) -> Fit:
    """No code is stored, so the fit of a user's process has a model only if that is given."""
    stored = storage.read(path, contents)
    record = stored.record
    fit = Fit(
        **{name: record[name] for name in SETTINGS},
        draws=stored.draws,
        derived=record["derived"],
        data=stored.data,
        sample=_sample(stored),
        source=_process(path, stored, process),
        given_priors=record["priors"],
    )
    # These two are cached properties, which could not be computed again without the model.
    fit.warnings = record["warnings"]
    fit.contraction = np.array(record["contraction"], float)
    return fit


def _process(path: PathLike, stored: storage.Stored, given: Process | None) -> Process | None:
    name = stored.record["process"]
    if stored.record["built_in"]:
        return resolve(name)
    if given is None:
        return None
    process = resolve(given)
    if process.name != name:
        raise InputError(f"{path} is a fit of the {name} process, not of {process.name}.")
    process = process.configured(restored(process, stored.record["options"]))
    return with_inputs(process, stored.data) if needs_data(process) else process


def _sample(stored: storage.Stored) -> Sample:
    by_parameter = [stored.draws[name] for name in stored.record["parameters"]]
    draws = np.concatenate([array.reshape(*array.shape[:2], -1) for array in by_parameter], -1)
    fields = stored.record["sample"]
    diagnostics = {name: np.array(fields[name], float) for name in ("ess", "r_hat")}
    return Sample(draws, **(fields | diagnostics), stats=stored.stats)
