"""Opening whatever `save` wrote."""

from biaslab._core.errors import InputError
from biaslab.auditing import storage as auditing_storage
from biaslab.auditing.result import Audit, load_audit
from biaslab.fitting import storage as fitting_storage
from biaslab.fitting.loading import load_fit
from biaslab.fitting.result import Fit
from biaslab.io import netcdf
from biaslab.io.files import PathLike
from biaslab.models.process import Process


def load(path: PathLike, process: Process | None = None) -> Fit | Audit:
    """Open a fit or an audit that was written by its `save` method.

    Args:
        path: The netCDF file.
        process: For a fit of a process of your own, that `Process`. No code is stored in the file,
            so without it you can read the draws and the summary, but cannot do what needs the
            model, such as computing log likelihoods. Leave it out for a built-in process or an
            audit.

    Returns:
        The `Fit` or the `Audit` that was saved.

    Raises:
        InputError: If the file is missing or damaged, or was not saved by biaslab.
    """
    contents = netcdf.load(path, [fitting_storage.FORMAT, auditing_storage.FORMAT])
    if contents is None:
        raise InputError(f"Cannot read {path}: it is not a fit or an audit that biaslab saved.")
    if contents.form == fitting_storage.FORMAT:
        return load_fit(path, contents, process)
    if process is not None:
        raise InputError(f"{path} is an audit, which needs no process.")
    return load_audit(contents)
