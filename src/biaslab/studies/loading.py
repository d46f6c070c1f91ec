"""Opening a study's folder without running anything."""

from biaslab._core.errors import InputError
from biaslab.io.files import PathLike

from .calibration import Calibration
from .folder import Folder, joined
from .recovery.result import Study


def load_study(path: PathLike) -> Study | Calibration:
    """The replicates that `recover` or `sbc` has stored in a folder so far."""
    folder = Folder(path)
    manifest, batches = folder.manifest(), folder.batches()
    if manifest is None or not batches:
        raise InputError(f"{path} holds no finished replicates.")
    rows = joined([folder.read(batch) for batch in batches], manifest["replicates"])
    return (Study if manifest["settings"]["kind"] == "recover" else Calibration)(rows, manifest)
