"""Codes for the warnings in files of format 1, which hold only sentences.

This is the only place that reads a sentence. The patterns are the wording of release 0.3.0, and never change.
"""

import re
from collections.abc import Iterable, Sequence

from cogfit.diagnostics.diagnostic import Diagnostic

PATTERNS = {
    "misfit": r"The fitted model misses the data: ",
    "prior_bound": r"The posterior of (?P<parameter>.+) piles up at its prior's ",
    "prior_tail": r"The posterior of (?P<parameter>.+) lies in the far \w+ tail of its prior",
    "prior_unchanged": r"The posterior of (?P<parameter>.+) has hardly moved from its prior",
    "trade_off": r"The data can hardly tell (?P<parameter>.+?) from ",
    "no_trials": r"There are no trials yet",
    "simulations_failed": r"[\d,]+ of [\d,]+ [a-z ]+ \([\d.]+%\) failed and were left out",
    "failures_not_random": r"The failures depend on the parameters: they have (?P<parameter>.+) from ",
    "default_summaries": r".* The default summaries were used instead\.$",
    "selected_on_outcome": r"Rows were left out by their ",
    "column_gaps": r".* in its one column, taken as empty rows",
    "partial_trials": r"[\d,]+ trials? had some outcomes but not all",
    "trial_order_unknown": r"An aggregate table does not give the order of trials",
    "pooled_as_one": r"Pooling was asked for, but nothing tells people apart",
    "few_pooled": r"Only \d+ people are pooled",
    "not_converged": r"The chains disagree \(R-hat ",
    "participant_not_converged": r"The chains disagree about this person",
    "low_ess": r"The draws are worth only ",
    "divergences": r"\d+ of the sampler's steps diverged",
    "particles_stuck": r"The particles hardly moved",
    "no_close_simulation": r"No simulation came close to the data",
    "few_accepted": r"The posterior rests on only \S+ effective simulations",
    "small_budget": r"A budget of \d+ is small for this model",
    "summaries_downweighted": r"No parameter set matches all of the data",
    "sparse_simulations": r"Too few simulations lie near the posterior",
    "surrogate_error": r"The surrogate misses the log likelihood",
    "arbitrary_width": r"The discrepancy surrogate finds the best fit",
    "estimator_coverage": r"The 90% intervals of (?P<parameter>.+) held the truth for only ",
    "likelihood_mismatch": (
        r"The learned likelihood does not match its simulator: its 90% intervals held "
        r"(the parameter (?P<parameter>.+) for only )?"
    ),
    "beyond_training": r"The posterior of (?P<parameter>.+) reaches beyond the range ",
    "other_policy": r"Some of these trials were not chosen by ",
    "sessions_failed": r"[\d.]+% of the sessions simulated in training had a trial that failed",
    "designs_no_better": r"The policy did not beat random designs",
}
POPULATION = "The typical person: "


def from_sentences(sentences: Iterable[str], participants: Sequence[str | int | None] = ()) -> list[Diagnostic]:
    """Return a diagnostic for each sentence and each of these participants whom it names. The words are kept."""
    diagnostics = []
    for text in sentences:
        concerned, sentence = _split(text, participants)
        code, parameter = _recognised(sentence.removeprefix(POPULATION))
        for participant in concerned:
            fields = {"code": code, "participant": participant, "parameter": parameter, "sentence": sentence}
            diagnostics.append(Diagnostic.from_record({**fields, "details": {}}))
    return diagnostics


def unsplit(sentences: Iterable[str], participants: Sequence[str | int | None]) -> list[Diagnostic]:
    """Return one diagnostic for each sentence, however many participants it names."""
    diagnostics = []
    for text in sentences:
        first, *others = each = from_sentences([text], participants)
        details = {"participants": [diagnostic.participant for diagnostic in each]}
        diagnostics.append(first.replace_fields(participant=None, details=details, sentence=text) if others else first)
    return diagnostics


def _split(text: str, participants: Sequence[str | int | None]) -> tuple[list[str | int | None], str]:
    """Take "Participants 1, 2: " off the front. A label may hold a comma or a colon, so the known ones are sought."""
    start = re.match(r"Participants? ", text)
    if start is None:
        return [None], text
    concerned: list[str | int | None] = []
    position = start.end()
    for participant in participants:
        if text.startswith(f"{participant}: ", position):
            return [*concerned, participant], text[position + len(f"{participant}: ") :]
        if text.startswith(f"{participant}, ", position):
            concerned.append(participant)
            position += len(f"{participant}, ")
    return [None], text


def _recognised(sentence: str) -> tuple[str, str | None]:
    for code, pattern in PATTERNS.items():
        if found := re.match(pattern, sentence, re.DOTALL):
            return code, found.groupdict().get("parameter")
    return "other", None
