"""The shapes of the parts' arguments. `...` stands for any leading axes, which broadcast. One trial has none."""

from typing import Annotated, Any

import jax

Number = Annotated[Any, "..."]
PerOption = Annotated[Any, "... option"]
Draws = Annotated[jax.Array, "... draw"]
ChoiceAndTime = Annotated[jax.Array, "... 2"]
