"""Parts to build models from: learning rules, value functions, response rules and psychometric functions.

Response rules are NumPyro distributions. The other parts are plain JAX functions.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
