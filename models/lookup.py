"""Finding a built-in process by its name."""

from .process import resolve as resolve
