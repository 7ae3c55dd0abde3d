"""Converting a file's units to a model's."""

import re
from functools import cache
from typing import Any

from cogfit.errors import DataError, flag

TIME_UNITS = {"ms": "ms", "msec": "ms", "s": "s", "sec": "s", "secs": "s", "seconds": "s", "milliseconds": "ms"}


def conversion(name: str, source: str, target: str) -> float:
    """The factor that takes `name` from the file's unit to the model's."""
    if source == target:
        return 1.0
    if not target:
        raise DataError(f"The model declares no unit for {name}, so {source} cannot be converted to it.")
    try:
        zero, one = (float(_registry().Quantity(value, source).to(target).magnitude) for value in (0.0, 1.0))
    except Exception as error:  # Pint's parser raises many unrelated types.
        raise DataError(f"Cannot convert {name} from {source!r} to the model's {target!r}: {error}") from error
    if zero != 0:
        raise DataError(f"{source} and {target} have different zeros. Convert {name} in the file.")
    return float(f"{one:.15g}")


def clashing_unit(header: str, unit: str) -> str | None:
    """The time unit that a header such as `rt_ms` or `RT (ms)` states, if it is not the model's."""
    ending = re.search(r"[\s_.(\[]([a-z]+)[)\]]?$", header.casefold())
    stated = TIME_UNITS.get(ending.group(1)) if ending else None
    return stated if stated and TIME_UNITS.get(unit, stated) != stated else None


def unit_advice(name: str, unit: str, too_large: bool) -> str:
    """The flag that mends values a thousand times too large or too small."""
    guess = {("s", True): "ms", ("ms", False): "s", ("ms", True): "us"}.get((TIME_UNITS.get(unit, ""), too_large))
    condition = f"If the file's {name} is in {guess}" if guess else f"If the file's {name} is not in {unit}"
    unit = guess or "UNIT"
    return f"{condition}, add {flag('--unit', f'{name}={unit}')} (units={{{name!r}: {unit!r}}})."


@cache
def _registry() -> Any:
    import pint  # Slow to load, and most fits convert nothing.

    # Pint's px is the 1/96 inch of a style sheet. A screen's pixel has no fixed size, so it converts to no length.
    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    registry.define("screen_pixel = [screen_length] = px = pixel = pixels = pix")
    return registry
