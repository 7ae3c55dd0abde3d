"""`Comparison`: what the harness found."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cogfit import __version__
from cogfit.design.values import widened
from cogfit.diagnostics.coverage import undercovers
from cogfit.diagnostics.diagnostic import Diagnostic, as_lines, coded
from cogfit.evaluation.contestants import Contestant
from cogfit.evaluation.digests import HIGH, LOW, MEAN, SD, digest_table
from cogfit.evaluation.metrics import Scorer
from cogfit.evaluation.study import Result, Study
from cogfit.model.spaces import decoded
from cogfit.report.standings import headline, titled
from cogfit.storage.atomic import PathLike
from cogfit.storage.folder import replacing_results
from cogfit.storage.kinds import COMPARISON_FILES, COMPARISON_TABLE
from cogfit.storage.spreadsheet import write_table

DESIGNS_KEPT = 500
ESTIMATES = {"mean": MEAN, "sd": SD, "5%": LOW, "95%": HIGH}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The results of `compare`.

    Attributes:
        table: one row a number, with the columns contestant, metric, value, se, parameter, trial, budget, and
            for a paired difference versus and versus_budget.
        estimates: each simulated person's truth and final posterior, for each contestant and training seed.
        designs: the trials that the first people were given, under the first training seed.
        curves: each training run's score as it went.
        failures: why a contestant has no results, by its name.
        warnings: reasons to distrust a contestant, as sentences that have a `code`.
        behaviour: if asked for, each outcome's mean (`value`, `se`) among people with a parameter near `at`.
    """

    table: pd.DataFrame
    estimates: pd.DataFrame
    designs: pd.DataFrame
    curves: pd.DataFrame
    failures: dict[str, str]
    warnings: list[Diagnostic]
    about: dict[str, Any]
    behaviour: pd.DataFrame | None = None

    def summary(self) -> pd.DataFrame:
        """Return the values after the last trial: one row a metric, and one column a contestant."""
        return headline(self.table, self.about["trials"])["value"]

    def report(self, path: PathLike) -> Path:
        """Write a self-contained HTML report, and return its path."""
        from cogfit.report.comparison import write_comparison  # Plotting is slow to import.

        write_comparison(self, path)
        return Path(path)

    def save(self, folder: PathLike) -> Path:
        """Write `results.csv`, `estimates.csv` and `report.html` together, and return the report's path."""
        with replacing_results(folder, COMPARISON_FILES):
            write_table(Path(folder) / "results.csv", self.table, COMPARISON_TABLE)
            write_table(Path(folder) / "estimates.csv", self.estimates, COMPARISON_TABLE)
            return self.report(Path(folder) / "report.html")

    def __repr__(self) -> str:
        lines = [self.summary().to_string(float_format=lambda value: f"{value:.4g}", na_rep="")]
        failed = [Diagnostic("contestant_failed", contestant=name, reason=why) for name, why in self.failures.items()]
        return "\n".join(lines + as_lines(failed + self.warnings))


def gathered(
    study: Study,
    scorer: Scorer,
    contestants: list[Contestant],
    results: Mapping[int, list[Result]],
    failures: dict[str, str],
) -> Comparison:
    """Score the results, and keep what the report draws."""
    table, model = scorer.table(results, contestants), study.model
    estimates, designs, curves, warnings, methods = [], [], [], [], {}
    for index, runs in results.items():
        title = contestants[index].title
        methods[title] = {"design": runs[0].training.method, "inference": runs[0].inference}
        methods[title]["verdicts"] = [run.training.verdict for run in runs if run.training.verdict]  # type: ignore[assignment]
        first = runs[0].histories.take(slice(DESIGNS_KEPT))
        codes = {name: first.designs[name][first.seen] for name in model.designs}
        designs.append(pd.DataFrame({n: decoded(s, widened(s, codes[n])) for n, s in model.designs.items()}))
        for seed, run in enumerate(runs):
            who: dict[str, Any] = {"contestant": title, "seed": run.training.seed}
            own = digest_table(model, np.arange(len(study.truth)) + 1, study.truth, run.digests[:, -1], ESTIMATES)
            estimates.append(own.assign(**who))
            curves.append(pd.DataFrame(run.training.curve, columns=["sessions", "score"]).assign(**who))
            subject = f"{title}, seed {seed + 1}" if len(runs) > 1 else title
            warnings += [warning.about(subject) for warning in coded(run.training.warnings)]
    about = {
        "model": model.name,
        "trials": study.trials,
        "participants": len(study.people.seeds),
        "people": study.people.origin,
        "seed": study.seed,
        "precision": study.rule.record() if study.rule else {},
        "target": str(study.rule or ""),
        "total_cost": study.total_cost,
        "contrastive": study.contrastive,
        "reference": study.reference and repr(study.reference),
        "methods": methods,
        "logged": [name for name, space in model.designs.items() if getattr(space, "log", False)],
        "cogfit": __version__,
    }
    return Comparison(
        table,
        pd.concat(estimates, ignore_index=True),
        pd.concat(designs, keys=list(methods)).droplevel(1),
        pd.concat(curves, ignore_index=True),
        failures,
        warnings + _miscalibrated(table, study.trials, scorer),
        about,
    )


def _miscalibrated(table: pd.DataFrame, trials: int, scorer: Scorer) -> list[Diagnostic]:
    people = dict(zip(scorer.names, scorer.known.sum(axis=0).tolist(), strict=True))
    rows = table[(table["metric"] == "coverage") & (table["trial"] == trials)]
    return [
        Diagnostic("contestant_coverage", contestant=row["title"], parameter=row["parameter"], coverage=row["value"])
        for row in rows.assign(title=titled).to_dict("records")
        if undercovers(row["value"], people[row["parameter"]])
    ]
