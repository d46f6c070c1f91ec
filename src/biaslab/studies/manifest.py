"""A study's manifest: what the study is, as JSON with a checksum."""

import json
from pathlib import Path
from typing import TypeAlias

from biaslab._core.errors import InputError
from biaslab._core.provenance import versions
from biaslab.estimands.summaries import Record
from biaslab.io import integrity
from biaslab.io.files import replacing
from biaslab.simulation.stream import STREAM_VERSION

Manifest: TypeAlias = Record
Settings: TypeAlias = Record  # all that defines a study, which differs between the kinds

FORMAT_VERSION = 3
KEYS = {"stream_version": int, "settings": dict, "replicates": int, "versions": list}
SETTINGS = {"kind": str, "process": str, "seed": int, "scenarios": list}
SETTINGS_OF_FITS = {"fit_as": str, "sampler": str, "priors": dict, "fixed": dict, "draws": int}
SETTINGS_BY_KIND: dict[str, dict[str, type]] = {
    "recover": {"prob": float, "quantities": list, "estimators": dict},
    "sbc": {"posterior": object},
    "evaluate": {"classifiers": dict, "measures": dict, "group": list, "population_rows": int},
}


def manifest_for(settings: Settings, replicates: int) -> Manifest:
    return {
        "format_version": FORMAT_VERSION,
        "stream_version": STREAM_VERSION,
        "settings": json.loads(json.dumps(settings)),
        "replicates": replicates,
        "versions": [versions()],
    }


def _checksum(record: object) -> str:
    """A checksum of the content and not of the file, so a change of line endings is harmless."""
    return integrity.digest(json.dumps(record).encode())


def write_manifest(file: Path, manifest: Manifest) -> None:
    with replacing(file, [".json"]) as temporary:
        temporary.write_text(json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=2))


def read_manifest(file: Path) -> Manifest:
    try:
        manifest = integrity.json_object(file.read_bytes())
        has_checksum = "checksum" in manifest
        if has_checksum and manifest.pop("checksum") != _checksum(manifest):
            raise integrity.Damage(integrity.CHANGED)
        integrity.require_keys(manifest, {"format_version": int})
        integrity.require_known_format(file.parent, manifest["format_version"], FORMAT_VERSION)
        if manifest["format_version"] > 1 and not has_checksum:
            raise integrity.Damage(integrity.UNSEALED)
        integrity.require_keys(manifest, KEYS)
        settings = manifest["settings"]
        integrity.require_keys(settings, SETTINGS)
        if settings["kind"] not in SETTINGS_BY_KIND:
            raise integrity.Damage(f"there is no kind of study called {settings['kind']!r}")
        integrity.require_keys(settings, SETTINGS_BY_KIND[settings["kind"]])
        if settings["kind"] != "evaluate" and settings.get("fit", True):
            integrity.require_keys(settings, SETTINGS_OF_FITS)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except integrity.Damage as cause:
        raise integrity.damaged(file, cause) from cause
    return manifest


def identity(manifest: Manifest) -> str:
    """The checksum that ties a batch to its study. Extending the study does not change it."""
    return _checksum([manifest["stream_version"], manifest["settings"]])
