"""The built-in models. Each is a function of its options, written against the public API alone."""

from collections.abc import Callable

import cogfit
from cogfit.catalog.bandit import bandit
from cogfit.catalog.diffusion import diffusion
from cogfit.catalog.discounting import discounting
from cogfit.catalog.grid import grid_world
from cogfit.catalog.intertemporal import intertemporal_choice
from cogfit.catalog.location import location_finding
from cogfit.catalog.memory import retention
from cogfit.catalog.menu import menu_search, menu_times
from cogfit.catalog.pointing.studies import gaze_pointing, gaze_tradeoff, mouse_pointing
from cogfit.catalog.psychometric import psychometric
from cogfit.catalog.rasch import rasch

MODELS: dict[str, Callable[..., cogfit.Model]] = {
    "bandit": bandit,
    "diffusion": diffusion,
    "discounting": discounting,
    "gaze-pointing": gaze_pointing,
    "gaze-tradeoff": gaze_tradeoff,
    "grid-world": grid_world,
    "intertemporal-choice": intertemporal_choice,
    "location-finding": location_finding,
    "menu-search": menu_search,
    "mouse-pointing": mouse_pointing,
    "psychometric": psychometric,
    "rasch": rasch,
    "retention": retention,
}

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
