"""Runs cogfit and its peers on the same problems and cores, and writes the result into the page of measured figures.

It needs the peers' environment: see docs/developing.md. After an interruption, the same command goes on.
"""

import argparse
import shutil
from pathlib import Path

from baselines.races import designing, fitting, page
from baselines.races.record import kept
from cogfit.progress import say

ROOT = Path(__file__).parents[1]


def main() -> None:
    """Run each job that has not been run, in a new process, and write the page."""
    parser = argparse.ArgumentParser("python -m baselines", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small budgets, for under ten minutes in all")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "figures.md", help="the plot goes beside it")
    parser.add_argument("--keep", type=Path, help="a folder for the results, which is then not removed at the end")
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="NAME", help="these races or contestants, with no page"
    )
    given = parser.parse_args()
    folder = (given.keep or ROOT / ".races") / ("quick" if given.quick else "full")
    races = [*fitting.races(given.quick, folder), *designing.races(given.quick)]
    names = {name for race in races for name in (race.name, race.peer, *race.ours)}
    if unknown := set(given.only) - names:
        parser.error(f"There is no {', '.join(unknown)}. Choose from {', '.join(sorted(names))}.")
    folder.mkdir(parents=True, exist_ok=True)
    results: page.Results = {}
    for race in races:
        for name, jobs in ({race.peer: [race.theirs]} | race.ours).items():
            if not given.only or {race.name, name} & set(given.only):
                say(f"{race.work}: {name}")
                paths = [folder / f"{race.name}-{name}-{index}.json" for index in range(len(jobs))]
                results[race.name, name] = [it for pair in zip(jobs, paths, strict=True) for it in kept(*pair)]
    print(page.table([it for it in races if all((it.name, name) in results for name in (it.peer, *it.ours))], results))
    if not given.only:
        page.write(given.page, races, results, given.quick)
        say(f"Wrote {given.page}.")
        if not given.keep:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
