"""The built-in models. Each is a function of its options, written against the public API alone."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import lazy_loader

import cogfit
from cogfit.catalog.bandit import bandit
from cogfit.catalog.diffusion import diffusion
from cogfit.catalog.discounting import discounting
from cogfit.catalog.intertemporal import intertemporal_choice
from cogfit.catalog.location import location_finding
from cogfit.catalog.memory import retention
from cogfit.catalog.psychometric import psychometric
from cogfit.catalog.rasch import rasch

if TYPE_CHECKING:
    from cogfit.catalog.grid import grid_world
    from cogfit.catalog.menu import menu_search, menu_times
    from cogfit.catalog.pointing.studies import gaze_pointing, gaze_tradeoff, mouse_pointing

# The rational models need the neural network libraries, so they load on first use.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submodules=["grid", "menu", "pointing"],
    submod_attrs={
        "grid": ["grid_world"],
        "menu": ["menu_search", "menu_times"],
        "pointing.studies": ["gaze_pointing", "gaze_tradeoff", "mouse_pointing"],
    },
)

__all__ = [
    "MODELS",
    "bandit",
    "diffusion",
    "discounting",
    "gaze_pointing",
    "gaze_tradeoff",
    "grid_world",
    "intertemporal_choice",
    "location_finding",
    "menu_search",
    "menu_times",
    "mouse_pointing",
    "psychometric",
    "rasch",
    "retention",
]


class _Models(Mapping[str, Callable[..., cogfit.Model]]):
    """Each model's function, by its name on the command line."""

    _names = tuple(name.replace("_", "-") for name in __all__ if name not in ("MODELS", "menu_times"))

    def __getitem__(self, name: str) -> Callable[..., cogfit.Model]:
        if name not in self._names:
            raise KeyError(name)
        return getattr(sys.modules[__name__], name.replace("-", "_"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


MODELS = _Models()


def __dir__() -> list[str]:
    return __all__
