"""The command's compilation cache. It holds code that gets run, so it must be private."""

import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MOST_BYTES = 256 * 2**20
CACHE_FAULT = "persistent compilation cache"


def private_folder() -> Path | None:
    """The cache's folder, or None if it is switched off, unwritable or open to other users."""
    import platformdirs

    setting = os.environ.get("BIASLAB_CACHE")
    if setting == "off":
        return None
    root = Path(setting) if setting else platformdirs.user_cache_path("biaslab")
    # Compiled code suits one processor, and a home folder may be shared between machines.
    folder = root / f"compiled-{platform.node()}"
    try:
        for level in (root, folder):
            level.mkdir(0o700, parents=True, exist_ok=True)
        if hasattr(os, "getuid"):
            for status, forbidden in ((root.stat(), 0o022), (folder.stat(), 0o077)):
                if status.st_uid != os.getuid() or status.st_mode & forbidden:
                    return None
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Keep compiled code between runs. Any fault in the cache costs time and nothing else."""
    if (folder := private_folder()) is None:
        yield
        return
    import jax

    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show, faults = warnings.showwarning, []

    def note_faults(message: Warning | str, *details: object, **more: object) -> None:
        if CACHE_FAULT in str(message):
            faults.append(message)
        else:
            show(message, *details, **more)  # type: ignore[arg-type]

    warnings.showwarning = note_faults
    try:
        yield
    finally:
        warnings.showwarning = show
        # JAX never overwrites an entry, so a damaged one would slow every later run.
        for entry in [*folder.glob("*-cache"), *folder.glob("*-atime")] if faults else ():
            with suppress(OSError):
                entry.unlink()
