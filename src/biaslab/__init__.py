"""Simulate algorithmic bias with known answers, and estimate it with exact, fast MCMC."""

import lazy_loader

from ._core import forks as _forks  # noqa: F401  to notice a fork that precedes our first call

# Lazy, so that `biaslab --help` imports neither JAX nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
