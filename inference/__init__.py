"""From arrays to posterior draws: the log density, the samplers and their diagnostics.

The model's own log density is compiled, and so is NumPyro's NUTS around it. The other samplers are
NumPy, so they adapt freely without compiling again. `__init__.pyi` lists what an audit may use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
