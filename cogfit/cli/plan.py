"""`cogfit plan`."""

from pathlib import Path

import cogfit
from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.paths import data_files
from cogfit.cli.reading import PLAIN, Reading
from cogfit.cli.results import checking, write_check
from cogfit.cli.variant import UNCHANGED, Variant


def plan(
    model: str,
    /,
    *data: Path,
    effect: str,
    out: Path,
    people: Repeated = (),
    trials: int | None = None,
    paired: bool = False,
    effect_sd: float = 0.0,
    power: float = 0.8,
    participants: int = 200,
    likelihood: Path | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
    reading: Reading = PLAIN,
) -> None:
    """Work out how many people a study needs to show a difference in a parameter.

    Args:
        model: A built-in model, or file.py:name.
        data: A pilot study, whose trials the simulated people get.
        effect: The difference to detect, as name=value.
        out: The folder for plan.csv and plan.html.
        people: How people differ in a parameter, as "name=Normal(1, 0.5)" or name=value. By default, as its prior.
        trials: A number of random trials, in place of data.
        paired: Each person does the trials twice, once with the effect. Otherwise there are two groups.
        effect_sd: How much the effect differs between people.
        power: The chance wanted of showing the effect.
        participants: How many people to simulate on each side.
        likelihood: The file of a learned likelihood.
        seed: The random seed.
    """
    files = data_files(data)
    with checking("plan", out, [*files, *variant.files()]):
        given = arguments.values("--people", people)
        found = cogfit.plan_group(
            variant.of(model, likelihood),
            arguments.values("--effect", [effect]),
            files or None,
            people={name: arguments.prior(it) if isinstance(it, str) else it for name, it in given.items()},
            trials=trials,
            paired=paired,
            effect_sd=effect_sd,
            power=power,
            participants=participants,
            seed=seed,
            **reading.options(),
        )
        write_check(found, out)
