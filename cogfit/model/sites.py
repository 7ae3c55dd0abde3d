"""A trial written as one NumPyro program, read as a simulator, a likelihood and latent variables."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state
from numpyro import handlers
from numpyro.primitives import Messenger

from cogfit.errors import ModelError, listed, suggestion
from cogfit.model.absence import Absences
from cogfit.model.base import BaseModel
from cogfit.model.densities import NoDensity, Site
from cogfit.model.dependence import code_shapes, parameter_shapes, sources, traced_in_64_bits
from cogfit.model.kernel import Kernel, as_recorded
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, Spaces
from cogfit.model.tracing import explained
from cogfit.model.vectors import Vectors, as_elements, with_elements

KEY = "numpyro.prng_key()"


def functions_of(model: BaseModel, written: Kernel) -> tuple[dict[str, Any], str]:
    """Return the simulator, log_likelihood and latents for a model that has a NumPyro program as its simulator.

    The program is traced, so a mistake in it shows now. The likelihood and the latents are left out if it has none.
    The second result says why it has no likelihood, or is empty.
    """
    program = Program(model.simulator, model.outcomes, model.absences, model.vectors)
    kernel = replace(written, log_likelihood=program.log_likelihood, latent_function=program.latents)
    shapes = code_shapes(model.recorded), parameter_shapes(model), code_shapes(model.designs)

    def traced(function: Callable[..., Any]) -> Any:
        def first_trial(outcome: Params, params: Params, design: Params) -> Any:
            return function(outcome, params, design, kernel.init(params))

        return traced_in_64_bits(lambda: jax.eval_shape(first_trial, *shapes))

    found: dict[str, Any] = {"simulator": program.simulator}
    if traced(kernel.latents):
        found["latents"] = program.latents
    if model.optional:
        return found, "some of its outcomes are optional"
    try:
        traced(kernel.log_prob)
    except NoDensity as lack:
        return found, lack.reason
    return found | {"log_likelihood": program.log_likelihood}, ""


@dataclass
class Pass:
    """What one run of the program did.

    Attributes:
        sites: those that draw outcomes.
        drawn: the outcomes that they drew, or were given, as codes.
        computed: the outcomes that are `deterministic` sites, as the program worked them out.
        latents: the other `deterministic` sites.
        hidden: the names of the random draws that are not recorded.
    """

    sites: list[Site] = field(default_factory=list)
    drawn: Params = field(default_factory=dict)
    computed: Params = field(default_factory=dict)
    latents: Params = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Program:
    """`trial(params, design[, state])`, with the outcomes that its sites are named after."""

    trial: Callable[..., Any]
    outcomes: Spaces
    absences: Absences
    vectors: Vectors

    def __post_init__(self) -> None:
        # By this a `Snapshot` knows whose code to watch for edits.
        object.__setattr__(self, "__wrapped__", self.trial)

    def simulator(self, key: jax.Array, params: Params, design: Params, *state: Any) -> Params:
        """Return one trial's outcomes."""
        run = self.run(key, {}, params, design, *state)
        return run.drawn | run.computed

    def log_likelihood(self, outcome: Params, params: Params, design: Params, *state: Any) -> jax.Array:
        """Return the sum of the sites' log densities, each given the recorded outcomes before it.

        Raises:
            NoDensity: if that is not the trial's likelihood.
        """
        run = self.run(jax.random.key(0), outcome, params, design, *state)
        if run.hidden:
            raise NoDensity(f"it draws {listed(run.hidden)}, which the data do not record")
        if run.computed:
            inputs = {"person": (params, state)}
            reach = sources(lambda given: self._computed(outcome, design, *given["person"]), inputs)
            if exact := [name for name, reached_by in reach.items() if reached_by]:
                raise NoDensity(f"{listed(exact)} follows from the parameters or the state with no noise")
        terms = [site.log_prob(outcome, design, self.absences) for site in run.sites]
        return sum(terms, jnp.zeros(()))

    def latents(self, outcome: Params, params: Params, design: Params, *state: Any) -> Params:
        """Return the `deterministic` sites, but for any that follow from a draw which the data do not record."""
        key = jax.random.key(0)
        run = self.run(key, outcome, params, design, *state)
        if not run.hidden or not run.latents:
            return run.latents
        reach = sources(lambda given: self.run(given["key"], outcome, params, design, *state).latents, {"key": key})
        return {name: value for name, value in run.latents.items() if not reach[name]}

    def run(self, key: jax.Array, recorded: Params, params: Params, design: Params, *state: Any) -> Pass:
        """Run the program once. A site takes its `recorded` outcomes if it has them all, and is otherwise drawn."""
        reader = _Reader(self, recorded)
        call = "trial(params, design, state)" if state else "trial(params, design)"
        with explained(call, self.trial), handlers.seed(rng_seed=key), reader:
            self.trial(params, design, *state)
        found = reader.found
        if missing := [name for name in self.outcomes if name not in found.drawn | found.computed]:
            others = [*found.hidden, *found.latents]
            raise ModelError(
                f"The trial has no site for the outcome {listed(missing)}. Draw it with numpyro.sample({missing[0]!r}, "
                f"...). The trial's sites are: {listed(reader.names)}.{suggestion(missing[0], others)}"
            )
        return found

    def outcomes_of(self, site: str) -> list[str]:
        """Return the outcomes that a site's name gives: none, one, a vector's, or several between commas."""
        parts = [site] if site in self.outcomes else [part.strip() for part in site.split(",")]
        names = as_elements(self.vectors, parts)
        unknown = [name for name in names if name not in self.outcomes]
        if unknown and len(unknown) < len(names):
            raise ModelError(
                f"The site {site!r} names {listed(unknown)}, but the outcomes are {listed(self.outcomes)}."
                + suggestion(unknown[0], self.outcomes)
            )
        return [] if unknown else names

    def _computed(self, outcome: Params, design: Params, params: Params, state: tuple[Any, ...]) -> Params:
        return self.run(jax.random.key(0), outcome, params, design, *state).computed


class _Reader(Messenger):
    """The effect handler that gives sites their recorded values, and notes what each one did."""

    def __init__(self, program: Program, recorded: Params) -> None:
        super().__init__()
        self.program, self.recorded = program, recorded
        self.found = Pass()
        self.names: list[str] = []
        self._level = get_opaque_trace_state()

    def process_message(self, message: dict[str, Any]) -> None:
        kind, name = message["type"], message.get("name")
        if kind in ("sample", "deterministic", "prng_key") and get_opaque_trace_state() != self._level:
            # A loop's body is traced once, so every step would get the same random numbers.
            raise ModelError(
                f"The site {name or KEY!r} is inside jax.jit, vmap, a loop or a cond, where NumPyro cannot follow it. "
                "Draw all the noise as one array first, or use numpyro.contrib.control_flow.scan."
            )
        if kind == "prng_key":
            self.found.hidden.append(KEY)
        elif kind in ("param", "mutable"):
            raise ModelError(f"The trial makes {name!r} with numpyro.{kind}. Give it in priors=, and read params[...].")
        elif kind == "sample":
            self._sample(message, list(self._claimed(message["name"])))
        elif kind == "deterministic":
            self._deterministic(message, list(self._claimed(message["name"])))

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if site := message.get("cogfit_site"):
            self.found.drawn |= site.codes(message["value"])
            if "," in site.name and site.name not in site.spaces:
                pairs = zip(site.spaces.values(), message["value"], strict=True)
                message["value"] = tuple(as_recorded(space, part) for space, part in pairs)

    def _claimed(self, name: str) -> Iterator[str]:
        if name in self.names:
            raise ModelError(f"The trial has two sites called {name!r}.")
        self.names.append(name)
        for outcome in self.program.outcomes_of(name):
            if outcome in self.found.drawn | self.found.computed:
                raise ModelError(f"The trial has two sites for the outcome {outcome!r}.")
            yield outcome

    def _sample(self, message: dict[str, Any], outcomes: list[str]) -> None:
        name = message["name"]
        if message["is_observed"]:
            raise ModelError(
                f"The site {name!r} has obs=, or is a factor, so it cannot be simulated. Name a site after an outcome "
                "and leave out obs=: cogfit gives it the data."
            )
        # A site in NumPyro's scan or cond is reported after it has been drawn.
        drawn = message["value"] is not None
        if not drawn and message["kwargs"].get("rng_key") is not None and KEY not in self.found.hidden:
            raise ModelError(f"The site {name!r} has a seed of its own, so every trial would get the same number.")
        if not outcomes:
            self.found.hidden.append(name)
            return
        if drawn:
            raise ModelError(f"The outcome {name!r} is drawn inside a scan or a cond. Draw it after that.")
        spaces = {outcome: self.program.outcomes[outcome] for outcome in outcomes}
        distribution = message["fn"]
        if repeats := message["kwargs"].get("sample_shape"):
            distribution = distribution.expand_by(repeats)
        site = Site(name, distribution, spaces, message["scale"])
        self.found.sites.append(site)
        message["cogfit_site"] = site
        if all(outcome in self.recorded for outcome in outcomes):
            message["value"] = site.value(self.recorded)
        elif self.recorded:
            self.found.hidden.append(name)

    def _deterministic(self, message: dict[str, Any], outcomes: list[str]) -> None:
        name, value = message["name"], message["value"]
        if not outcomes:
            self.found.latents[name] = value
            return
        if outcomes == [name]:
            self.found.computed[name] = value
        else:
            elements = with_elements({name: tuple(outcomes)}, {name: value}, xp=jnp)
            self.found.computed |= {outcome: elements[outcome] for outcome in outcomes}
        if all(outcome in self.recorded for outcome in outcomes):
            parts = [jnp.asarray(self.recorded[outcome]) for outcome in outcomes]
            recorded = parts[0] if outcomes == [name] else jnp.stack(parts)
            fractions = any(isinstance(self.program.outcomes[outcome], Real) for outcome in outcomes)
            message["value"] = recorded.astype(float if fractions else jnp.result_type(value))


def check_signature(trial: object, with_state: bool) -> None:
    """Refuse a trial that cannot be called as cogfit will call it."""
    call = "trial(params, design, state)" if with_state else "trial(params, design)"
    if not callable(trial):
        raise ModelError(f"from_numpyro takes a function, {call}, not {trial!r}.")
    try:
        inspect.signature(trial).bind(*range(2 + with_state))
    except TypeError:
        reason = "the model has a state" if with_state else "the model has no state=. It takes no key"
        raise ModelError(f"The trial must be written {call}, since {reason}.") from None
