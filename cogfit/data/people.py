"""Noticing a column that says who is who, so that many people are not taken for one."""

import re

import numpy as np
import pandas as pd

from cogfit.data.tables import Table
from cogfit.errors import DataError

PEOPLE = (
    "participant|subject|subj|sub|sbj|person|user|observer|worker|student|respondent|patient|child|player|listener"
    "|reader|rater|individual|proband|animal|rat|monkey|ppt|pp|vp|ppn|prolific|sona|mturk"
)
LABELS = "p?id|idx|index|nr|no|num|number|code|name|label|initials|n"
SURELY = re.compile(rf"({LABELS})?({PEOPLE})s?({LABELS})?|[psu]?id|ss?n|uuid|name|initials")
PERHAPS = re.compile(rf"(.* )?({PEOPLE})( .*)?|.* p?id|s|p|pt")
"""Names that count only if each value's rows are together, as a person's usually are."""
NOT_PEOPLE = re.compile(r"block|trial|session|stim|item|cond|phase|task|list|image|word|question|target|level|group")


def person_column(table: Table, used: set[int], pool: bool, aggregate: bool) -> int | None:
    """The unmapped column that tells people apart. Only a pooled fit may use it unasked."""
    sure, likely = {}, {}
    for position, name in enumerate(table.header):
        words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().casefold()
        surely, perhaps = SURELY.fullmatch(words.replace(" ", "")), PERHAPS.fullmatch(words)
        if position in used or not (surely or (perhaps and not NOT_PEOPLE.search(words))):
            continue
        codes = pd.factorize(table.columns[position], use_na_sentinel=False)[0]
        people = len(set(codes))
        numbers_the_trials = people == len(codes) and not aggregate and not re.search(PEOPLE, words)
        if people > 1 and not numbers_the_trials:
            if surely:
                sure[position] = codes
            elif np.count_nonzero(np.diff(codes)) == people - 1:
                likely[position] = codes
    candidates = sure or likely
    if not candidates:
        return None
    position, codes = next(iter(candidates.items()))
    if pool and all((other == codes).all() for other in candidates.values()):
        return position
    name = table.header[position]
    pooling = "" if pool else ", or --pool (pool=True) to fit one parameter set to everyone"
    raise DataError(
        f"The column {name!r} of {table.source} looks like a person's id, with {len(set(codes))} values. Add "
        f"--column participant={name} (columns={{'participant': {name!r}}}) to say who is who{pooling}. "
        "If it is all one person, add --constant participant=NAME."
    )
