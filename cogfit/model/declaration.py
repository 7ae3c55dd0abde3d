"""`Declaration`: all that a model says about itself, apart from its simulator, likelihood, latents and state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from numpyro.distributions import Distribution

from cogfit.model.from_data import FromData
from cogfit.model.spaces import Spaces
from cogfit.model.trained import TrainedRange
from cogfit.storage.atomic import PathLike


@dataclass(frozen=True, kw_only=True, eq=False)
class Declaration:
    """Each field is an argument and an attribute of a model.

    A model that is made from another takes the whole record and names what differs, so that nothing is lost unseen.
    """

    priors: Mapping[str, Distribution]
    outcomes: Spaces
    designs: Spaces
    summaries: Callable[..., Mapping[str, Any]] | Sequence[str] | None
    discrepancy: Callable[..., Any] | None
    fixed: Mapping[str, Any]
    fixed_discrete: Sequence[str]
    units: Mapping[str, str]
    name: str
    exchangeable: Sequence[str]
    optional: Sequence[str]
    absent: Mapping[str, Mapping[str, Any]]
    allowed: Callable[..., Any] | None
    cost: Callable[..., Any] | None
    from_data: FromData | None
    policies: Mapping[str, PathLike]
    method: Any
    trained_range: TrainedRange | None
    caveats: Sequence[str]
    learned: str
    user_policy: str
    after_edit: Callable[[], None] | None

    @classmethod
    def of(cls, model: object) -> "Declaration":
        """Return a model's record."""
        return cls(**{field.name: getattr(model, field.name) for field in fields(cls)})

    def arguments(self, **changes: Any) -> dict[str, Any]:
        """Return the arguments for a model that declares the same, but for these changes."""
        return vars(replace(self, **changes))
