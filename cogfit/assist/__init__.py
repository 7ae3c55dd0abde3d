"""Helping an agent, or cooperating with a partner, by what its behaviour shows (Keurulainen, 2024, 6.1 and 6.2)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
