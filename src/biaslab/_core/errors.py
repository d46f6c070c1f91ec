"""The one exception for bad input, and the pieces of its messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """The input cannot be used. The message names the cause and, where there is one, the fix."""


def listing(names: Iterable[object], most: int = 20) -> str:
    """Quote and join names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def fault(error: Exception) -> str:
    """An exception from a user's own code, in a line."""
    return f"{type(error).__name__}: {error}".splitlines()[0][:500]


def printable(text: str) -> str:
    """Text from a file must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
