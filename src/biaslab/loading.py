"""Opening whatever `save` wrote."""

from biaslab._core.errors import InputError
from biaslab.auditing import storage
from biaslab.auditing.result import Audit, load_audit
from biaslab.fitting.api import load_fit
from biaslab.fitting.result import Fit
from biaslab.io import netcdf
from biaslab.io.files import PathLike
from biaslab.models.process import Process


def load(path: PathLike, process: Process | None = None) -> Fit | Audit:
    """Open a saved fit or audit. No code is stored, so a fit of your own needs its `process`."""
    try:
        return load_fit(path, process)
    except netcdf.OtherKind as other:
        if storage.FORMAT.attribute not in other.attributes:
            raise InputError(
                f"Cannot read {path}: it is not a fit or an audit that biaslab saved."
            ) from None
    if process is not None:
        raise InputError(f"{path} is an audit, which needs no process.")
    return load_audit(path)
