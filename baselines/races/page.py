"""The races' table and plot, as a section of the page of measured figures."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from baselines.races.record import Race, Result

Results = dict[tuple[str, str], list[Result]]
"""By race and contestant."""
BEGIN, END = "<!-- python -m baselines writes from here -->", "<!-- to here -->"
PACKAGES = ("jax", "elfi", "scikit-optimize", "sbi", "stable-baselines3", "adopy", "pyro-ppl")
HEADER = "work|peer|its time|cogfit|its time (warm)|cogfit is faster by|quality: peer, cogfit|cogfit's lead"


def table(races: list[Race], results: Results) -> str:
    """A row for each of cogfit's methods in each race."""
    rows = [HEADER.split("|"), ["---"] * 8]
    for race in races:
        rows += [_row(race, name, results[race.name, race.peer], results[race.name, name]) for name in race.ours]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def write(path: Path, races: list[Race], results: Results, quick: bool) -> None:
    """Replace the page's section, or add it, and draw the plot beside the page."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    about = (
        f"`python -m baselines{' --quick' * quick}`, on {cores} core{'s' * (cores > 1)} of "
        f"{names[0] if names else platform.machine()}, with {', '.join(f'{it} {version(it)}' for it in PACKAGES)}."
    )
    about += " The quick mode's budgets are too small to judge a method by." * quick
    caveats = [race.caveat for race in races if race.caveat]
    picture = "![Quality against time in each race](peers.png)"
    section = "\n\n".join([BEGIN, about, table(races, results), *caveats, picture, END])
    before, _, rest = (path.read_text("utf-8") if path.exists() else "").partition(BEGIN)
    path.parent.mkdir(parents=True, exist_ok=True)
    _plot(races, results).savefig(path.with_name("peers.png"), dpi=80)
    path.write_text(before + section + (rest.partition(END)[2] or "\n"), "utf-8")


def _row(race: Race, name: str, theirs: list[Result], ours: list[Result]) -> list[str]:
    cold, warm = ([it for it in ours if it.warm == kind] for kind in (False, True))
    (slow, stopped), (fast, missed) = _seconds(race, theirs, peer=True), _seconds(race, cold)
    own = "over " * missed + _time(fast) + (f" ({_time(_seconds(race, warm)[0])})" if warm else "")
    ratio = "at least " * stopped + f"{slow / fast:,.{int(slow < 10 * fast)}f}×"  # noqa: RUF001
    if missed:
        ratio = "**cogfit did not get there**"
    elif slow < fast and not stopped:
        ratio += f": **{race.peer} is faster**"
    times = ["at least " * stopped + _time(slow), f"`{name}`", own, ratio]
    return [race.work, race.peer, *times, *_quality(race, theirs, cold)]


def _seconds(race: Race, results: list[Result], peer: bool = False) -> tuple[float, bool]:
    """The time that counts, and whether the work was left unfinished."""
    if race.kind == "trial":
        return float(np.mean([it.seconds for it in results])), False
    if race.kind == "fit":
        return min(it.seconds for it in results[: None if peer else 1]), bool(np.isnan(results[0].quality))
    return _reaching(race, results).seconds, _reaching(race, results).quality > race.goal


def _reaching(race: Race, results: list[Result]) -> Result:
    return next((it for it in results if it.quality <= race.goal), results[-1])


def _quality(race: Race, theirs: list[Result], ours: list[Result]) -> list[str]:
    """The two means over the cases that both finished, and the paired lead. A peer that is clearly ahead is named."""
    if race.kind == "training":
        return [f"{race.measure}: {min(it.quality for it in theirs):.3f}, {_reaching(race, ours).quality:.3f}", ""]
    pairs: Any = pd.DataFrame([{it.case: it.quality for it in side} for side in (theirs, ours)]).T.dropna()
    if pairs.empty:
        return [f"{race.measure}: none, {np.mean([it.quality for it in ours]):.3f}", ""]
    leads = (pairs[0] - pairs[1]) * (1 if race.lower else -1)
    error = leads.sem() if len(leads) > 1 else 0.0
    lead = f"{leads.mean():+.3f}{f' ± {error:.3f}' * bool(error)}, ahead in {(leads > 0).sum()} of {len(leads)}"
    lead += f": **{race.peer} is better**" * bool(leads.mean() < -2 * error)
    return [f"{race.measure}: {pairs[0].mean():.3f}, {pairs[1].mean():.3f}", lead]


def _time(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:,.{int(seconds < 100)}f} s"


def _plot(races: list[Race], results: Results) -> Figure:
    figure = Figure((13, 7), layout="constrained")
    distinct = {race.name: race for race in races}
    for race, axes in zip(distinct.values(), figure.subplots(2, -(-len(distinct) // 2)).flat, strict=False):
        peers = [it.peer for it in races if it.name == race.name]
        for name, colour in [*zip(peers, ["0.2", "0.6"], strict=False), *zip(race.ours, ["C0", "C1"], strict=False)]:
            rows = pd.DataFrame(results[race.name, name])
            for warm, part in rows.groupby("warm"):
                style = {"color": colour, "marker": "o", "mfc": "none" if warm else colour}
                label = name + ", warm" * bool(warm)
                if race.kind == "trial":
                    axes.errorbar(part.seconds.mean(), part.quality.mean(), part.quality.sem(), label=label, **style)
                else:
                    line = "-" if race.kind == "training" else ""
                    axes.plot(
                        part.seconds, part.quality, linestyle=line, markersize=4 if line else 6, label=label, **style
                    )
        if race.goal:
            axes.axhline(race.goal, color="0.7", linestyle=":")
            axes.set_ylim(0.85 * race.goal, 2.5 * race.goal)
        better = "lower" if race.lower else "higher"
        axes.set(
            title=race.work.replace("`", ""),
            xscale="log",
            xlabel="seconds",
            ylabel=f"{race.measure}\n({better} is better)",
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        low, high = axes.get_xlim()
        axes.set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
        axes.legend(fontsize="small", loc="upper left" if race.goal else "best")
    return figure
