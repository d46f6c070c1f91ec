"""The families, by the names that `request.py` offers."""

from .binary.estimation import BinaryFamily
from .family import Family
from .normal.estimation import NormalFamily

FAMILIES: dict[str, type[Family]] = {"binary": BinaryFamily, "normal": NormalFamily}
