"""A fit's warnings as people read them: few, and the gravest first."""

from collections.abc import Iterable, Sequence

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.diagnostics.messages import SHARED, shared_misfit, whom

RANKS = {
    "misfit": 1,
    "summaries_downweighted": 1,
    "prior_bound": 2,
    "prior_tail": 2,
    "trade_off": 3,
    "prior_unchanged": 3,
    "widened": 4,
    "low_ess": 4,
    "few_accepted": 4,
    "default_summaries": 4,
}
"""Rank 0, which any other code has, says that the posterior may not be this model's for these data. The later ones say
that the model misses the data, that a prior holds an estimate back, that an estimate says little, and that it is
rough."""


def ranked(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the warnings by how much they threaten a conclusion. The study's own come before its participants'."""
    return sorted(diagnostics, key=lambda item: (RANKS.get(item.code, 0), item.participant is not None))


def merged(diagnostics: Iterable[Diagnostic], people: int) -> list[Diagnostic]:
    """Return the ranked warnings of a study of so many people, with one sentence for all who have the same code."""
    groups: dict[object, list[Diagnostic]] = {}
    for position, diagnostic in enumerate(ranked(diagnostics)):
        if diagnostic.participant is None and not diagnostic.details.get("shared"):
            groups[position] = [diagnostic]
        else:
            groups.setdefault(_topic(diagnostic), []).append(diagnostic)
    return [group[0] if len(group) == 1 else _together(group, people) for group in groups.values()]


def _topic(diagnostic: Diagnostic) -> tuple[str | None, ...]:
    if diagnostic.code == "other":
        return diagnostic.code, diagnostic.sentence
    if diagnostic.code == "misfit" or diagnostic.code in SHARED:
        return (diagnostic.code,)
    return diagnostic.code, diagnostic.parameter


def _together(group: list[Diagnostic], people: int) -> Diagnostic:
    first, participants = group[0], _participants(group)
    if len({diagnostic.sentence for diagnostic in group}) == 1:
        sentence = f"{_capital(whom(participants, people))}: {first.sentence}"
    elif first.code == "misfit":
        own = [diagnostic.details["worst"] for diagnostic in group if diagnostic.participant is not None]
        sentence = shared_misfit(first.details if first.participant is None else None, own, participants, people)
    elif first.code in SHARED:
        sentence = _by_subject(group, people)
    else:
        sentence = f"{_capital(whom(participants, people))}, such as {first.participant}: {first.sentence}"
    details = first.details if first.participant is None or first.code == "misfit" else {}
    parameter = first.parameter if len({diagnostic.parameter for diagnostic in group}) == 1 else None
    return first.replace_fields(
        participant=None, parameter=parameter, details=details | {"participants": participants}, sentence=sentence
    )


def _by_subject(group: list[Diagnostic], people: int) -> str:
    """One sentence that lists the parameters concerned, the commonest first."""
    sentence, template = SHARED[group[0].code]
    subjects: dict[str, list[Diagnostic]] = {}
    for diagnostic in group:
        subject = template.format_map(diagnostic.details | {"parameter": diagnostic.parameter})
        subjects.setdefault(subject, []).append(diagnostic)
    ordered = sorted(subjects.items(), key=lambda pair: -len(pair[1]))
    named = [f"{subject}, for {whom(_participants(own), people, 3)}" for subject, own in ordered[:4]]
    rest = [f"and {len(ordered) - 4} more"] if len(ordered) > 4 else []
    return sentence.format(subjects="; ".join(named + rest))


def _participants(group: Sequence[Diagnostic]) -> list[str | int]:
    return list(dict.fromkeys(item.participant for item in group if item.participant is not None))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
