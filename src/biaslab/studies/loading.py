"""Opening a study's folder without running anything."""

from biaslab._core.errors import InputError
from biaslab.io.files import PathLike

from .calibration import Calibration
from .folder import Folder, joined
from .recovery.result import Study


def load_study(path: PathLike) -> Study | Calibration:
    """The replicates that `recover` or `sbc` has stored in a folder so far."""
    manifest, parts = Folder(path).contents()
    if manifest is None or not parts:
        raise InputError(f"{path} holds no finished replicates.")
    rows = joined(list(parts.values()), manifest["replicates"])
    return (Study if manifest["settings"]["kind"] == "recover" else Calibration)(rows, manifest)
