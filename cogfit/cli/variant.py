"""The flags that make a variant of a model, which several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_model
from cogfit.cli.paths import option_files


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Changes to the model. Give the same ones wherever a trained file is used.

    Attributes:
        fix: Hold a parameter, as name=value.
        prior: A parameter's prior, as "name=Uniform(0, 1)".
        option: One of the model's options, as name=value.
    """

    fix: Repeated = ()
    prior: Repeated = ()
    option: Repeated = ()

    def of(self, model: str, likelihood: Path | None = None) -> Any:
        """The model with this name, so changed."""
        return load_model(model, self.option, self.prior, self.fix, likelihood)

    def files(self) -> list[str]:
        """Return the files that the options name."""
        return option_files(self.option)


Variant = Annotated[Flags, Parameter(name="*", group="Changing the model")]
UNCHANGED = Flags()
