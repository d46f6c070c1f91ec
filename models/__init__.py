"""How data arise: the NumPyro models, their priors and their distributions."""

import lazy_loader

# Lazy, so that the command line can read the catalogue without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
