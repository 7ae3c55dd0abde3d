"""`Fit`: the one result type."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd
import xarray as xr

from cogfit.diagnostics import stored
from cogfit.diagnostics.diagnostic import Diagnostic, as_lines, as_table
from cogfit.errors import CogfitError
from cogfit.inference import population
from cogfit.inference.best_design import Effort, Goal, Measure, best_designs
from cogfit.inference.expectations import expected_outcomes
from cogfit.inference.exporting import for_arviz
from cogfit.inference.latents import latents_table
from cogfit.inference.replay import check_replays
from cogfit.inference.restoring import as_fitted
from cogfit.model.base import BaseModel
from cogfit.report import methods, probabilities, tables
from cogfit.report.check import Check
from cogfit.report.trials import Choices
from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike
from cogfit.storage.netcdf import read_tree, write_tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIT = Format("fit", 2)


class Completion(Protocol):
    """What makes a fit's `posterior_predictive` at every draw, as `matching.Matcher` does."""

    @property
    def is_quick(self) -> bool: ...

    def at_once(self, tree: xr.DataTree) -> xr.Dataset | None: ...

    def when_read(self, tree: xr.DataTree) -> xr.Dataset | None: ...


class Fit:
    """A posterior, with everything needed to judge and report it."""

    def __init__(self, tree: xr.DataTree, model: BaseModel | None = None, matcher: Completion | None = None) -> None:
        """`model` is the one whose parameters the posterior holds. See `load` for what needs it."""
        self._tree, self._model, self._matcher = tree, model, matcher

    @cached_property
    def _predicted_at_once(self) -> xr.Dataset | None:
        return self._matcher.at_once(self._tree) if self._matcher else None

    def _for_export(self, may_defer: bool = False) -> xr.DataTree:
        """The tree with a simulated data set at every draw, where that can be had."""
        tree, predicted = self._tree.copy(), self._predicted_at_once
        if predicted is None and may_defer and self._matcher:
            predicted = self._matcher.when_read(self._tree)
        if predicted is not None:
            tree["posterior_predictive"] = xr.DataTree(predicted)
        return tree

    def __reduce__(self) -> tuple[Any, ...]:
        # A model holds functions and compiled code, which cannot be sent to another process.
        return type(self), (self._tree,)

    @property
    def tree(self) -> xr.DataTree:
        """The fit's own `DataTree`, to be read and not changed. `to_arviz` gives a copy, made ready for ArviZ."""
        return self._tree

    @property
    def model(self) -> BaseModel | None:
        """The model of one participant, or None for a fit that was loaded without it."""
        return self._model

    @property
    def warnings(self) -> list[Diagnostic]:
        """Every reason to distrust the fit, the gravest first, as sentences that have a `code`.

        All the participants who have a code share one sentence. `diagnostics` has a row for each.
        """
        return stored.as_read(self._tree.attrs)

    @property
    def notes(self) -> list[str]:
        """What was read: people, trials, coding, rows left out and columns ignored."""
        return tables.about(self._tree, "notes")

    @property
    def method(self) -> str:
        """The fitting method's name."""
        return self._tree.attrs["method"]

    @property
    def estimate(self) -> dict[str, Any]:
        """Each parameter's point estimate, with participants along the first axis if there are several."""
        values = self._tree.children["point_estimate"].dataset
        return {name: values[name].values.copy()[()] for name in tables.about(self._tree, "priors")}

    def summary(self, interval: float = 0.9) -> pd.DataFrame:
        """Summarise the posterior, with central credible intervals of this probability.

        Returns:
            A DataFrame with a row for each parameter, and for each participant if there are several. Its columns are
            estimate, mean, sd, median, the ends of the credible interval (such as 5% and 95%) and unit; and r_hat and
            ess for chains.
        """
        return tables.summary(self._tree, interval)

    def population(self, interval: float = 0.9) -> pd.DataFrame:
        """A group fit's typical person and contrasts, and each one's SD between people, in natural units.

        Returns:
            A DataFrame indexed by parameter, contrast and quantity (typical or sd), with each posterior's mean, sd,
            median and credible interval.
        """
        if "population" not in self._tree:
            raise CogfitError("Only a group fit has a population. Fit with cogfit.Group(), or --group.")
        return tables.effects(self._tree, "population", interval)

    def correlations(self, interval: float = 0.9) -> pd.DataFrame:
        """A group fit's correlations between random effects, on the unconstrained scale and free of trial noise.

        Returns:
            A DataFrame with a row for each pair that may be correlated. Its columns are first, second, and those of
            `population`.
        """
        return population.correlations(self._tree, interval)

    def cell_means(self, interval: float = 0.9) -> pd.DataFrame:
        """Each varying parameter in each combination of its columns' levels, with any number at its mean.

        Returns:
            A DataFrame indexed by parameter and cell, in natural units. It is of a group fit's typical person, and
            otherwise of each participant.
        """
        return population.cell_means(self._tree, interval)

    def simple_effects(self, parameter: str, column: str, interval: float = 0.9) -> pd.DataFrame:
        """The difference between each pair of a column's levels, at each combination of the other columns' levels.

        Returns:
            A DataFrame like that of `contrasts`, of differences between `cell_means`.
        """
        return population.simple_effects(self._tree, parameter, column, interval)

    def contrast(self, parameter: str, weights: Mapping[str, float], interval: float = 0.9) -> pd.DataFrame:
        """Any linear contrast of `cell_means`, given weights such as `{"stim=WL, dose=1": 1, "stim=LL": -1}`.

        A column that a cell does not name is averaged over, with equal weights.

        Returns:
            A DataFrame like that of `contrasts`.
        """
        return population.contrast(self._tree, parameter, weights, interval)

    def population_prior(self) -> dict[str, Any]:
        """What a group fit expects of a new person, for `model.with_priors(fit.population_prior())`.

        Returns:
            A dict with a prior for each of a person's parameters. They keep their correlations, and the uncertainty
            about the population.
        """
        return population.population_prior(self._tree, self._model)

    def contrasts(self, interval: float = 0.9) -> pd.DataFrame:
        """Each person's effects in natural units, with the probability that each is positive.

        Returns:
            A DataFrame with a row for each parameter, contrast and any participant. It has each posterior's mean, sd,
            median and credible interval, and p_positive.
        """
        if "contrasts" not in self._tree:
            raise CogfitError(
                "This fit has no effects within a person. Give vary=, or see population() for those between people."
            )
        return tables.effects(self._tree, "contrasts", interval)

    def probabilities(self) -> pd.DataFrame:
        """The posterior probability of each value of each discrete parameter, and of each member of a `one_of`.

        Returns:
            A DataFrame with the columns parameter, value and probability, after participant if there are several. For
            the parameter "model", the value is the member's name.
        """
        return probabilities.table(self._tree)

    def predictions(self) -> pd.DataFrame:
        """Each summary's observed value, beside the fitted model's mean and 90% interval for it.

        Returns:
            A DataFrame with a row for each summary statistic and any participant: observed, predicted, the interval
            from low to high, the standardised error z, and whether it is missed.
        """
        return tables.predictions(self._tree)

    def latents(self) -> pd.DataFrame:
        """The model's latent variables on each trial, such as a learner's values and prediction errors.

        Returns:
            A DataFrame with a row for each trial, in the order run. It has each latent's posterior mean under its
            name, and its posterior SD as `<name>_sd`. Before those come any `participant`; `trial`, from 1;
            `source_row`, the row's number in its file, or from 1 in its DataFrame; and `scored`, which is False on
            a trial that was lost or that only taught the learner.
        """
        return latents_table(self._tree)

    def predict(
        self,
        designs: Any = None,
        *,
        participant: str | int | None = None,
        average: bool = False,
        interval: float = 0.9,
        model: BaseModel | None = None,
        simulations: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Predict each outcome's mean on these designs, with a credible interval for that mean.

        Args:
            designs: a DataFrame or a dict of columns, in the model's names and units. A learner runs them in order,
                from its first state. With a column `participant`, each row is for that person alone.
            participant: predict for this person alone.
            average: give the mean over the participants, and not each one's.
            model: the model that was fitted, for a fit that was loaded without it.
            simulations: the most trials to simulate for each participant, though at least two runs of the designs
                at each draw are made. More can only narrow an interval that Monte Carlo error has left too wide.

        Returns:
            A DataFrame with a row for each design, and for each participant if there are several. It has the designs,
            each outcome's mean under its name, and the interval from `<name>_low` to `<name>_high`. A `Choice` has
            each option's probability as `<name>=<option>`, and if its options are labels, the likeliest under its
            name. An outcome that may be absent is averaged over the trials that have it.

        Example:
            >>> model = cogfit.catalog.retention()
            >>> fit = cogfit.fit(model, model.simulate(trials=100), verbose=False)
            >>> fit.predict({"lag": [1, 10]}).columns.tolist()
            ['lag', 'recalled', 'recalled_low', 'recalled_high']
        """
        fitted = self._fitted(model)
        return expected_outcomes(self._tree, fitted, designs, participant, average, interval, simulations, seed)

    def best_design(
        self,
        designs: Any = None,
        *,
        minimise: str | None = None,
        maximise: str | None = None,
        at_least: Mapping[str, float] | None = None,
        at_most: Mapping[str, float] | None = None,
        measures: Mapping[str, Measure] | None = None,
        trials: int | None = None,
        participant: str | int | None = None,
        interval: float = 0.9,
        model: BaseModel | None = None,
        simulations: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Choose the design that is best for each person, such as the smallest button that they hit 95% of the time.

        A name below is of a design, `cost`, an outcome, an option as `<outcome>=<option>`, a latent, or one of
        `measures`. It stands for its expected value, over trials and over the posterior.

        Args:
            designs: the candidates, as a DataFrame; or a dict with a value or a list for any design, whose
                combinations are tried. A design that the dict leaves out is tried across its range.
            minimise, maximise: the name to make least or greatest. Give one of the two.
            at_least, at_most: limits by name, such as `{"hit": 0.95}`.
            measures: further quantities by name. Each is a function of a dict of simulated designs and outcomes,
                which are arrays, such as `lambda trials: trials["rt"] < 1`.
            trials: for a model that learns, the number of trials for which a design is kept.
            participant, model: as for `predict`.
            simulations: the trials to simulate for each candidate and participant.

        Returns:
            A DataFrame with a row for each participant. It has the best design, and from `<design>_low` to
            `<design>_high` the credible interval of what would be best if the parameters were known. Each other name
            has its expected value there, with its interval. `p_limits` is the probability that this design keeps
            the limits, and `p_any` that some candidate does. If none is expected to, the design is NaN.

        Example:
            >>> model = cogfit.catalog.retention()
            >>> fit = cogfit.fit(model, model.simulate({"a": 0.9, "b": 0.4}, trials=200), verbose=False)
            >>> fit.best_design(maximise="lag", at_least={"recalled": 0.5}).columns.tolist()[:4]
            ['lag', 'lag_low', 'lag_high', 'recalled']
        """
        goal = Goal.of(minimise, maximise, at_least, at_most, measures)
        effort = Effort(trials, simulations, seed)
        return best_designs(self._tree, self._fitted(model), designs, goal, effort, participant, interval)

    def _fitted(self, model: BaseModel | None) -> BaseModel:
        """The model as it was fitted, if it still simulates what it did then."""
        fitted = self._model if model is None else as_fitted(self._tree, model)
        if fitted is None:
            raise CogfitError(
                "A saved fit holds no code, so this needs the model that was fitted: give Fit.load(path, model), or "
                "model= in this call."
            )
        fitted.refresh()
        check_replays(self._tree, fitted)
        return fitted

    def plot(
        self,
        kind: str,
        *,
        participant: str | int | None = None,
        by: str | Sequence[str] = (),
        outcome: str | None = None,
        design: str | None = None,
        correct: Any = None,
        parameters: str | Sequence[str] = (),
    ) -> "Figure":
        """Draw the data under the fitted model's 90% band, or draw the posterior.

        Args:
            kind: of behaviour, "distribution", "quantile_probability", "delta", "conditional_accuracy", "learning",
                "psychometric" or "predicted"; of parameters, "forest", "posterior", "pairs" or "trace".
                `plot_kinds` lists those that apply to this fit.
            participant: show this person alone.
            by: the designs whose values are the conditions. By default, those that have a few values.
            outcome: the outcome to show, where several could be the time or the response.
            design: the design along a psychometric curve's horizontal axis.
            correct: the response that is correct, or the design that holds each trial's.
            parameters: the parameters to show. By default, the first 12.

        Returns:
            A matplotlib `Figure`, to edit or to `savefig`. pyplot does not hold it, so it need not be closed.
        """
        from cogfit.report.figures import plot  # Plotting is slow to import.

        by, parameters = ([names] if isinstance(names, str) else list(names) for names in (by, parameters))
        return plot(self._tree, kind, participant, parameters, Choices(by, outcome, design, correct))

    def plot_kinds(self) -> list[str]:
        """Return the kinds of `plot` that apply to this fit's designs, outcomes and draws."""
        from cogfit.report.figures import Figures

        return list(Figures(self._tree).applicable())

    def methods(self) -> str:
        """Return a paragraph for a paper: the data, priors, formulas, method, diagnostics, warnings and versions.

        It ends with the call that repeats the fit.
        """
        return methods.paragraph(self._tree)

    def diagnostics(self) -> pd.DataFrame:
        """List the warnings by their codes, which stay the same when a message is reworded.

        Returns:
            A DataFrame with the columns code, participant, parameter and message. It has a row for each warning, and
            one for each participant where several share it. The participant and parameter are None where a warning
            is not about one. A missed summary statistic or shape has the code "misfit".

        Example:
            >>> model = cogfit.catalog.rasch()
            >>> experiment = cogfit.Experiment(cogfit.train(model, cogfit.Random(), trials=2))
            >>> experiment.posterior().diagnostics()["code"].tolist()
            ['no_trials']
        """
        return as_table(stored.of_fit(self._tree.attrs))

    def to_arviz(self, *, participant: str | int | None = None, matched: bool = False) -> xr.DataTree:
        """Return the fit as an ArviZ `DataTree`.

        A fit with a likelihood gets a simulated data set at every draw. A large study's, and a black box's, are
        simulated only when they are first read.

        Args:
            participant: keep only this person's parameters and trials.
            matched: keep only the posterior draws that have a simulated data set. ArviZ's `loo_pit` needs that for
                a large fit that was loaded from its file, and for a slow simulator.
        """
        return for_arviz(self._for_export(may_defer=not matched), participant, matched)

    def report(self, path: PathLike, checks: Iterable[Check] = ()) -> Path:
        """Write a self-contained HTML report, with a section for each of these checks, and return its path."""
        from cogfit.report.page import write_report  # Plotting is slow to import.

        write_report(self._tree, path, [checks] if isinstance(checks, Check) else list(checks))
        return Path(path)

    def save(self, path: PathLike, *, quick: bool = False) -> None:
        """Write a netCDF file, which `Fit.load` and ArviZ open.

        Args:
            quick: do not simulate a data set at every draw, as `to_arviz` does, unless that takes next to no time.
        """
        as_it_is = quick and not (self._matcher and self._matcher.is_quick)
        write_tree(path, FIT, self._tree if as_it_is else self._for_export())

    @classmethod
    def load(cls, path: PathLike, model: BaseModel | None = None) -> "Fit":
        """Return the fit that `save` wrote, in this release or an earlier one.

        Only `predict`, `best_design` and `population_prior` need the `model`.
        The fit's formulas, fixed values and options from the data are put back.
        """
        tree, version = read_tree(path, FIT)
        if version == 1:
            tree.attrs |= stored.attributes_from_format_1(tables.about(tree, "warnings"), tables.people_of(tree))
        return cls(tree, None if model is None else as_fitted(tree, model))

    def table(self) -> str:
        """Return the summary as text."""
        if "population" in self._tree:
            text, several = tables.as_text(self.population()), "participant" in self._tree["posterior"].dims
            return f"{text}\nEach person's estimates are in the summary." if several else text
        parts = [self.summary(), *([self.contrasts()] if "contrasts" in self._tree else [])]
        return "\n\n".join([*map(tables.as_text, parts), *probabilities.as_text(self._tree)])

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"{self._tree.attrs['model']}, fitted by {self.method}",
                self.table(),
                *as_lines(self.warnings),
            ]
        )
