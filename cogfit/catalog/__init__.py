"""The built-in models. Each is a function of its options, written against the public API alone."""

from collections.abc import Callable

import cogfit
from cogfit.catalog.discounting import discounting
from cogfit.catalog.grid import grid_world
from cogfit.catalog.location import location_finding
from cogfit.catalog.memory import retention
from cogfit.catalog.menu import menu_search, menu_times
from cogfit.catalog.rasch import rasch

MODELS: dict[str, Callable[..., cogfit.Model]] = {
    "discounting": discounting,
    "grid-world": grid_world,
    "location-finding": location_finding,
    "menu-search": menu_search,
    "rasch": rasch,
    "retention": retention,
}

__all__ = ["MODELS", "discounting", "grid_world", "location_finding", "menu_search", "menu_times", "rasch", "retention"]
