"""Opening a study's folder without running anything."""

from biaslab._core.errors import InputError
from biaslab.io.files import PathLike

from .calibration import Calibration
from .evaluation.result import Evaluation
from .folder import Folder, joined
from .recovery.result import Study

RESULTS = {"recover": Study, "sbc": Calibration, "evaluate": Evaluation}


def load_study(path: PathLike) -> Study | Calibration | Evaluation:
    """Open the folder of a study, without running anything.

    The study need not be finished. No code is stored in the folder, so the result cannot make a
    replicate's table or fit again. For that, repeat the original call, which reuses what is stored.

    Args:
        path: The folder that was given as `out` to `recover`, `sbc` or `evaluate`.

    Returns:
        A `Study`, a `Calibration` or an `Evaluation` of the replicates that are stored so far.

    Raises:
        InputError: If the folder is damaged, or holds no finished replicates.
    """
    manifest, parts = Folder(path).contents()
    if manifest is None or not parts:
        raise InputError(f"{path} holds no finished replicates.")
    rows = joined(list(parts.values()), manifest["replicates"])
    return RESULTS[manifest["settings"]["kind"]](rows, manifest)
