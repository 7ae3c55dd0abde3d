"""How simulated people's behaviour changes with each parameter. One that changes nothing cannot be recovered."""

import numpy as np
import pandas as pd

from cogfit.design.fixed import RandomPolicy
from cogfit.design.sessions import Sessions
from cogfit.evaluation.people import SimulatedPeople
from cogfit.model.priors import scalars
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Choice
from cogfit.report.tables import with_unit

PEOPLE_A_BIN, MOST_BINS = 10, 10


def behaviour_of(people: SimulatedPeople, trials: int) -> pd.DataFrame:
    """Each outcome's mean on random designs, among people with like values of each parameter."""
    histories = Sessions(RandomPolicy(people.model, trials)).run(people.params, people.seeds)
    series: dict[str, np.ndarray] = {}
    for name, space in people.model.outcomes.items():
        if isinstance(space, Choice) and space.labelled:
            series |= {f"{name} {label}": histories.outcomes[name] == code for code, label in enumerate(space.options)}
        elif not code_shape(space):
            series[with_unit(name, space.unit)] = histories.outcomes[name]
    means = {name: pd.DataFrame(np.where(histories.seen, it, np.nan)).mean(axis=1) for name, it in series.items()}
    count, tables = int(np.clip(len(people.seeds) // PEOPLE_A_BIN, 1, MOST_BINS)), []
    for parameter, values in scalars(people.params).items():
        bins = values.argsort().argsort() * count // len(values)
        for outcome, mean in means.items():
            columns = {"at": pd.Series(values).groupby(bins).mean(), "value": mean.groupby(bins).mean()}
            table = pd.DataFrame({"parameter": parameter, "outcome": outcome} | columns)
            tables.append(table.assign(se=mean.groupby(bins).sem()))
    return pd.concat(tables, ignore_index=True)
