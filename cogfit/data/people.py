"""Who is who: noticing a column or a file's name that says so, so that people are neither merged nor split."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cogfit.data.files import unpacked_name
from cogfit.data.numbers import text_of
from cogfit.data.tables import Source, Table
from cogfit.errors import DataError, flag

PEOPLE = (
    "participant|subject|subj|sub|sbj|person|user|observer|worker|student|respondent|patient|child|player|listener"
    "|reader|rater|individual|proband|animal|rat|monkey|ppt|pp|vp|ppn|prolific|sona|mturk"
)
LABELS = "p?id|idx|index|nr|no|num|number|code|name|label|initials|n"
SURELY = re.compile(rf"({LABELS})?({PEOPLE})s?({LABELS})?|[psu]?id|ss?n|uuid|name|initials")
PERHAPS = re.compile(rf"(.* )?({PEOPLE})( .*)?|.* p?id|s|p|pt")
"""Names that count only if each value's rows are together, as a person's usually are."""
PERSONS_LABEL = re.compile(rf"(.* )?({PEOPLE})s?(( .*)? ?({LABELS}))?")
NOT_PEOPLE = re.compile(r"block|trial|session|stim|item|cond|phase|task|list|image|word|question|target|level|group")

BIDS = re.compile(r"sub-[^\W_]+(?=_|$)")
OCCASION = re.compile(r"(?<![a-z])(run|session|sess|ses|block|day|part|visit|wave)[-_ ]?\d+", re.IGNORECASE)
PLACEHOLDER = "{participant}"


def person_column(table: Table, used: set[int], pool: bool, aggregate: bool) -> int | None:
    """The position of the unmapped column that tells people apart, if any. Only a pooled fit may use it unasked."""
    sure, likely = {}, {}
    for position, name in enumerate(table.header):
        words = _words(name)
        surely = SURELY.fullmatch(words.replace(" ", ""))
        if position in used or not (surely or (PERHAPS.fullmatch(words) and not NOT_PEOPLE.search(words))):
            continue
        codes = pd.factorize(table.columns[position], use_na_sentinel=False)[0]
        people = len(set(codes))
        numbers_the_trials = people == len(codes) and not aggregate and not re.search(PEOPLE, words)
        if people > 1 and not numbers_the_trials:
            if surely:
                sure[position] = codes
            elif np.count_nonzero(np.diff(codes)) == people - 1:
                likely[position] = codes
    candidates = likely | sure
    if not candidates:
        return None

    def likeness(position: int) -> tuple[bool, bool, int, int]:
        names_a_person = bool(PERSONS_LABEL.fullmatch(_words(table.header[position])))
        return names_a_person, position in sure, candidates[position].max(), -position

    position = max(candidates, key=likeness)
    codes, name = candidates[position], table.header[position]
    if pool and all(np.array_equal(other, codes) for other in (sure or likely).values()):
        return position
    pooling = "" if pool else ", or --pool (pool=True) to fit one parameter set to everyone"
    raise DataError(
        f"The column {name!r} of {table.source} looks like a person's id, with {len(set(codes))} values. Add "
        f"{_naming(name)} to say who is who{pooling}. If it is all one person, add --constant participant=NAME."
    )


def refuse_shared_id(tables: Sequence[Table]) -> None:
    """Tables that would count as one person each must not give the same id, in a column that nobody has mapped."""
    first_with: dict[tuple[str, ...], Table] = {}
    for table in tables:
        for name, column in zip(table.header, table.columns, strict=True):
            words = _words(name)
            is_id = PERSONS_LABEL.fullmatch(words) or re.fullmatch("[psu]?id", words)
            labels = {text_of(cell) for cell in pd.unique(column).tolist()} - {""} if is_id else set()
            if len(labels) == 1 and (other := first_with.setdefault((name, *labels), table)) is not table:
                raise DataError(
                    f"{other.source} and {table.source} both have {name} = {labels.pop()}, so they may be one person's."
                    f" Add {_naming(name)} if so, or {flag('--file-names', PLACEHOLDER)} (file_names=) if each file "
                    "is another person."
                )


def people_of_files(sources: Sequence[Source], pattern: str | None) -> list[str]:
    """Whose data each source holds, by its name. A DataFrame goes by its number."""
    paths = {number: Path(source) for number, source in enumerate(sources) if not isinstance(source, pd.DataFrame)}
    stems = {number: text_of(unpacked_name(path).stem) for number, path in paths.items()}
    if pattern is not None:
        names = {number: _matched(pattern, path) for number, path in paths.items()}
    elif all(map(BIDS.match, stems.values())):
        names = {number: stem.partition("_")[0] for number, stem in stems.items()}
    else:
        _refuse_occasions(stems.values())
        repeated = len(set(stems.values())) < len(stems)
        names = {number: str(path) for number, path in paths.items()} if repeated else stems
    return [names.get(number, str(number + 1)) for number in range(len(sources))]


def refuse_twins(labels: Iterable[str], where: str) -> None:
    """Refuse labels that differ only in letter case or in zeros, which may be one person or block written two ways."""
    seen: dict[str, str] = {}
    for label in labels:
        key = re.sub(r"^0*(\d+)(\.0)?$", r"\1", label.casefold())
        if seen.setdefault(key, label) != label:
            raise DataError(f"{where} has both {seen[key]!r} and {label!r}. If they are the same, spell them alike.")


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().casefold()


def _naming(column: str) -> str:
    return f"{flag('--column', f'participant={column}')} (columns={{'participant': {column!r}}})"


def _matched(pattern: str, path: Path) -> str:
    """The part of a path that stands where the pattern has its placeholder. The file's ending may be left out."""
    if pattern.count(PLACEHOLDER) != 1:
        raise DataError(f"--file-names needs {PLACEHOLDER} once, as in {flag('--file-names', PLACEHOLDER + '_run*')}.")
    before, after = (re.escape(part).replace(r"\*", "[^/]*") for part in text_of(pattern).split(PLACEHOLDER))
    whole = text_of(path.absolute().as_posix())
    for name in (whole.removesuffix(path.suffix).removesuffix(unpacked_name(path).suffix), whole):
        if found := re.search(f"/{before}([^/]+?){after}$", name):
            return found[1]
    raise DataError(f"The name of {path} does not fit {flag('--file-names', pattern)}, in which * is any text.")


def _refuse_occasions(stems: Iterable[str]) -> None:
    """Names that differ only in the number of a run or a session may be one person's, or not."""
    first_with: dict[str, str] = {}
    for stem in stems:
        found, rest = OCCASION.search(stem), OCCASION.sub("", stem)
        if found and re.search(r"[^\W_]", rest) and (other := first_with.setdefault(rest, stem)) != stem:
            before = re.search(r"[^\W_]([\W_]*)$", stem[: found.start()])
            after = stem[found.end() :][:1]
            pattern = f"{PLACEHOLDER}{before[1]}{found[1]}*" if before else f"{found[1]}*{after}{PLACEHOLDER}"
            raise DataError(
                f"The files {other} and {stem} look like two {found[1].lower()}s of one person. If so, add "
                f"{flag('--file-names', pattern)} (file_names=), which says where the name is. If each file is another "
                f"person, add {flag('--file-names', PLACEHOLDER)}."
            )
