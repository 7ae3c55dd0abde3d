"""Fit simulator-based models of people.

The public names are listed in `__init__.pyi`. Each loads on first use, so importing cogfit does not import JAX.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
