"""`DesignRules`: which designs a model allows, and what each costs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError, cause, listed
from cogfit.model.batching import compiled_32
from cogfit.model.spaces import Items, Real, Spaces, decoded, sample_design, sample_designs, sample_session, typed
from cogfit.model.tracing import explained
from cogfit.model.vectors import vectors_among, with_arrays

Codes = dict[str, Any]
"""Some designs' codes by name, each shaped (designs,)."""
Rule = Callable[[dict[str, Any]], Any]

TRIED, KEPT, FEWEST_ALLOWED = 16_384, 2048, 16
TYPES = {"allowed": np.bool_, "cost": np.float32}


@dataclass(frozen=True)
class Advised:
    """An `allowed` that binds cogfit's own choices alone: give `allowed=cogfit.Advised(rule)`.

    Your own table or policy may break it, as a catch trial would, and sessions that release 0.3.0 began go on without.
    """

    rule: Rule

    def __call__(self, design: dict[str, Any]) -> Any:
        """Return whether cogfit may choose the design."""
        return self.rule(design)


class DesignRules:
    """A model's `allowed` and `cost`, for compiled code. Without them every design is allowed, and costs 1.

    Attributes:
        stock: random designs that are allowed, if there is any rule.
        usual_cost: the mean cost of those.
    """

    def __init__(self, spaces: Spaces, allowed: Rule | None, cost: Rule | None, traced: bool) -> None:
        """Unless `traced`, the functions are plain Python, and see labels as a black box does."""
        self.spaces, self.allowed, self.cost, self._traced = spaces, allowed, cost, traced
        self.stock: dict[str, np.ndarray] = {}
        self.usual_cost = 1.0
        self._judge = compiled_32(lambda designs: (self.permits(designs), self.costs(designs)))
        if allowed or cost:
            self._take_stock()

    @classmethod
    def of(cls, model: Any) -> "DesignRules":
        """Return a model's rules, which are made once. A copy of a model may share its cache, and not its designs."""
        rules = model.compiled.get("design rules")
        if (
            rules is None
            or rules.spaces is not model.designs
            or (rules.allowed, rules.cost) != (model.allowed, model.cost)
        ):
            rules = cls(model.designs, model.allowed, model.cost, hasattr(model, "kernel"))
            model.compiled["design rules"] = rules
        return rules

    @property
    def is_binding(self) -> bool:
        """Whether there is a rule that a user's own designs must keep to."""
        return self.allowed is not None and not isinstance(self.allowed, Advised)

    def permits(self, designs: Codes) -> jax.Array:
        """Return whether each design is allowed."""
        return self._apply("allowed", self.allowed, designs)

    def costs(self, designs: Codes) -> jax.Array:
        """Return each design's cost."""
        return self._apply("cost", self.cost, designs)

    def judged(self, designs: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return `permits` and `costs` outside compiled code, for codes of any one shape."""
        shape = np.shape(designs[next(iter(self.spaces))])
        permitted, costs = (np.asarray(it) for it in self._judge({n: np.ravel(designs[n]) for n in self.spaces}))
        return permitted.reshape(shape), costs.astype(float).reshape(shape)

    def refusal(self, designs: Mapping[str, Any]) -> tuple[int, str] | None:
        """Return the position of the first design that is off its steps or is not allowed, and why, if any is."""
        for name, space in self.spaces.items():
            if isinstance(space, Real) and space.step:
                codes = np.ravel(designs[name])
                if (off := np.flatnonzero(abs(space.snapped(codes) - codes) > 0.01 * space.step)).size:
                    steps = f"goes from {space.low:g} in steps of {space.step:g}"
                    return int(off[0]), f"{name} is {codes[off[0]]:g}, but it {steps}"
        if self.is_binding and (barred := np.flatnonzero(~self.judged(designs)[0])).size:
            return int(barred[0]), f"the model does not allow {self._described(designs, barred[0])}"
        return None

    def random(self, key: jax.Array, count: int) -> Codes:
        """Return random designs that are allowed, drawn independently."""
        return self._repaired(key, sample_designs(self.spaces, key, count))

    def one(self, key: jax.Array) -> Codes:
        """Return one random design that is allowed, whose codes are scalars."""
        if not self.allowed:
            return sample_design(self.spaces, key)
        return {name: codes[0] for name, codes in self.random(key, 1).items()}

    def session(self, key: jax.Array, trials: int) -> Codes:
        """Return random designs that are allowed, for one person, so that no item comes twice."""
        return self._repaired(key, sample_session(self.spaces, key, trials))

    def stocked(self, count: int = KEPT) -> Codes:
        """Return the first of the `stock`. As lists, they take the precision of the code that meets them."""
        return {name: jnp.array(codes[:count].tolist()) for name, codes in self.stock.items()}

    def _repaired(self, key: jax.Array, designs: Codes) -> Codes:
        if not self.allowed:
            return designs
        permitted, stock = self.permits(designs), self.stocked()
        size = len(next(iter(stock.values())))
        rows = jax.random.randint(jax.random.fold_in(key, 2**31 - 3), permitted.shape, 0, size)
        return {name: jnp.where(permitted, codes, stock[name][rows]) for name, codes in designs.items()}

    def _take_stock(self) -> None:
        if not self.spaces:
            raise ModelError("allowed and cost are functions of a design, and this model has no designs.")
        if self.allowed and (pools := [name for name, space in self.spaces.items() if isinstance(space, Items)]):
            raise ModelError(f"allowed cannot go with a pool of Items. Leave the unwanted items out of {pools[0]}.")

        def draw() -> Codes:
            return sample_designs(self.spaces, jax.random.key(0), TRIED)

        drawn = {name: np.asarray(codes) for name, codes in compiled_32(draw)().items()}
        for role, function in {"allowed": self.allowed, "cost": self.cost}.items():
            if function and not self._traced:
                # A mistake is explained here, and not from inside compiled code.
                self._each(role, function, {name: codes[:64] for name, codes in drawn.items()})
        permitted, costs = self.judged(drawn)
        if permitted.sum() < FEWEST_ALLOWED:
            raise ModelError(
                f"allowed accepts {permitted.sum()} of {TRIED:,} random designs, too few to choose from. Narrow the "
                "designs' ranges, or declare one design as a difference from another."
            )
        if (wrong := np.flatnonzero(permitted & ~(np.isfinite(costs) & (costs > 0)))).size:
            raise ModelError(
                f"A cost must be above 0, and is {costs[wrong[0]]:g} at {self._described(drawn, wrong[0])}."
            )
        self.stock = {name: exact_codes(self.spaces[name], codes[permitted][:KEPT]) for name, codes in drawn.items()}
        self.usual_cost = float(costs[permitted].mean())

    def _apply(self, role: str, function: Rule | None, designs: Codes) -> jax.Array:
        designs = {name: designs[name] for name in self.spaces}
        shape = jnp.shape(next(iter(designs.values())))
        if function is None:
            return jnp.ones(shape, TYPES[role])
        if not self._traced:
            call, result = partial(self._each, role, function), jax.ShapeDtypeStruct(shape, TYPES[role])
            return jax.pure_callback(call, result, jax.lax.stop_gradient(designs), vmap_method="sequential")

        def one(design: Codes) -> jax.Array:
            with explained(f"{role}(design)", function):
                answer = jnp.asarray(function(with_arrays(vectors_among(self.spaces), design, jnp)))
            return _checked(role, answer)

        return jax.vmap(one)(designs)

    def _each(self, role: str, function: Rule, designs: Codes) -> np.ndarray:
        columns = {
            name: decoded(space, exact_codes(space, designs[name])).tolist() for name, space in self.spaces.items()
        }
        vectors, answers = vectors_among(self.spaces), []
        for row in zip(*columns.values(), strict=True):
            try:
                answer = np.asarray(function(with_arrays(vectors, dict(zip(columns, row, strict=True)))))
            except Exception as error:
                raise ModelError(f"Your {role}(design) failed: {cause(error)}.") from error
            answers.append(_checked(role, answer))
        return np.array(answers, TYPES[role])

    def _described(self, designs: Mapping[str, Any], row: int) -> str:
        values = {name: decoded(space, np.ravel(designs[name])[[row]]).item() for name, space in self.spaces.items()}
        return listed(f"{name} = {value if isinstance(value, str) else f'{value:g}'}" for name, value in values.items())


def _checked(role: str, answer: Any) -> Any:
    is_truth = role == "allowed"
    if answer.shape or answer.dtype.kind not in ("b" if is_truth else "iuf"):
        wanted = "True or False" if is_truth else "one number"
        raise ModelError(f"Your {role}(design) must return {wanted}, not {answer.dtype} with shape {answer.shape}.")
    return answer.astype(TYPES[role])


def exact_codes(space: Any, codes: Any) -> np.ndarray:
    """Return codes in 64 bits, with those of a stepped design exactly on its steps."""
    codes = typed(space, np.asarray(codes))
    return space.snapped(codes) if isinstance(space, Real) else codes
