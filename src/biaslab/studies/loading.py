"""Opening a study's folder without running anything."""

from biaslab._core.errors import InputError
from biaslab.io.files import PathLike

from .calibration import Calibration
from .evaluation.result import Evaluation
from .folder import Folder, joined
from .recovery.result import Study

RESULTS = {"recover": Study, "sbc": Calibration, "evaluate": Evaluation}


def load_study(path: PathLike) -> Study | Calibration | Evaluation:
    """The replicates that `recover`, `sbc` or `evaluate` has stored in a folder so far."""
    manifest, parts = Folder(path).contents()
    if manifest is None or not parts:
        raise InputError(f"{path} holds no finished replicates.")
    rows = joined(list(parts.values()), manifest["replicates"])
    return RESULTS[manifest["settings"]["kind"]](rows, manifest)
