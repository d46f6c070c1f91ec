"""Telling whether a stored result is still what was written."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Any

from biaslab._core.errors import InputError, listing

from .files import PathLike

LABEL, DIGITS = b"biaslab-sha256:", 64
BLANK_SEAL = LABEL + b"0" * DIGITS
CHANGED, UNSEALED = "it does not match its checksum", "its checksum is missing"


class Damage(ValueError):
    """What is wrong with a stored result, as a clause. Its reader adds the file's name."""


def damaged(path: PathLike, cause: object, advice: str = "") -> InputError:
    return InputError(f"{path} is damaged: {cause}. {advice}".rstrip())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _seal_of(content: bytes) -> tuple[slice, bytes]:
    """Where the last seal's digits are, and what they should be: a digest of every other byte."""
    start, view = content.rindex(LABEL) + len(LABEL), memoryview(content)
    checksum = hashlib.sha256(view[:start])
    checksum.update(view[start + DIGITS :])
    return slice(start, start + DIGITS), checksum.hexdigest().encode()


def sealed(content: bytes) -> bytearray:
    """A file's bytes, with their BLANK_SEAL filled in."""
    place, digits = _seal_of(content)
    filled = bytearray(content)
    filled[place] = digits
    return filled


def check_seal(content: bytes) -> bool:
    """Whether there is a seal; a broken one raises. It takes no parser, which damage can crash."""
    if LABEL not in content:
        return False
    place, digits = _seal_of(content)
    if content[place] != digits:
        raise Damage(CHANGED)
    return True


def require_names(present: Iterable[str], names: Iterable[str], what: str) -> None:
    if absent := sorted({*names} - {*present}):
        raise Damage(f"it lacks the {what} {listing(absent)}")


def json_object(text: str | bytes) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise Damage(f"its JSON is invalid ({error})") from error
    if not isinstance(record, dict):
        raise Damage("its JSON is not an object")
    return record


def require_keys(record: Mapping[str, object], types: Mapping[str, type | UnionType]) -> None:
    require_names(record, types, "key")
    for key, expected in types.items():
        if not isinstance(record[key], expected):
            raise Damage(f"its key {key!r} holds {record[key]!r:.50}")


def require_known_format(path: PathLike, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} has format {version}, which needs a newer biaslab.")
    if version < 1:
        raise Damage(f"there is no format {version}")
