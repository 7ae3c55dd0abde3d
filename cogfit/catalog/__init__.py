"""The built-in models. Each is a function of its options, written against the public API alone.

They are listed in `__init__.pyi`, and each loads on first use. No file may share a model's name, or importing the file
would hide the function.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    import cogfit

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Models(Mapping[str, Callable[..., "cogfit.Model"]]):
    """Each model's function, by its name on the command line."""

    _names = tuple(
        sorted(
            name.replace("_", "-")
            for name in __all__
            if name not in ("clicks", "grid", "menu", "menu_times", "pointing")
        )
    )

    def __getitem__(self, name: str) -> Callable[..., "cogfit.Model"]:
        if name not in self._names:
            raise KeyError(name)
        return getattr(sys.modules[__name__], name.replace("-", "_"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


MODELS = _Models()
__all__ = [*__all__, "MODELS"]
