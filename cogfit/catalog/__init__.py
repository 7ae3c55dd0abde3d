"""The built-in models. Each is a function of its options, written against the public API alone."""

from collections.abc import Callable

import cogfit
from cogfit.catalog.grid import grid_world
from cogfit.catalog.memory import retention
from cogfit.catalog.menu import menu_search, menu_times

MODELS: dict[str, Callable[..., cogfit.Model]] = {
    "grid-world": grid_world,
    "menu-search": menu_search,
    "retention": retention,
}

__all__ = ["MODELS", "grid_world", "menu_search", "menu_times", "retention"]
