"""Names for the kinds of value that pass between layers."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray  # concrete, or traced inside compiled code
Values: TypeAlias = Mapping[str, Array]  # by site: parameters, or columns with rows first
Setting: TypeAlias = Mapping[str, Any]  # parameters and options, as a user gives them
ModelFunction: TypeAlias = Callable[..., object]  # a function that makes NumPyro statements
Message: TypeAlias = dict[str, Any]  # NumPyro's record of one statement
