"""The one exception for bad input, and the pieces of its messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """The input cannot be used. The message names the cause and, where there is one, the fix."""


def joined(items: Iterable[object], most: int) -> str:
    """Join items for a message, cutting a long list short."""
    texts = list(map(str, items))
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def listing(names: Iterable[object], most: int = 20) -> str:
    """The same, with each name in quotes."""
    return joined((repr(str(name)) for name in names), most)


def fault(error: Exception) -> str:
    """An exception from a user's own code, in a line."""
    return f"{type(error).__name__}: {error}".splitlines()[0][:500]


def printable(text: str) -> str:
    """Text from a file must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
