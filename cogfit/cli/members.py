"""Reading a `one_of` from the command line, where the word "or" separates its members."""

from pathlib import Path
from typing import NamedTuple

from cogfit.cli import arguments
from cogfit.errors import CogfitError, listed

FLAGS = "--option", "--prior", "--fix"


class Member(NamedTuple):
    """A built-in model's name or `file.py:name`, with the values of its own flags."""

    model: str
    options: list[str]
    priors: list[str]
    fixed: list[str]


def members_named(text: str, folder: Path = Path()) -> dict[str, Member]:
    """Return the models that the word "or" separates, by their labels. There are none if the text names one model."""
    if "or" not in text.split() or (folder / text.rpartition(":")[0]).is_file():
        return {}
    parts: list[list[str]] = [[]]
    try:
        for word in arguments.words(text):
            if word == "or":
                parts.append([])
            else:
                parts[-1].append(word)
    except ValueError as error:
        raise CogfitError(f"Cannot read the models in {text!r}: {error}.") from error
    members: dict[str, Member] = {}
    for words in parts:
        label, member = _member(words)
        if label in members:
            raise CogfitError(f'Two models are called {label}. Name each, as in "first={label} or second={label} ...".')
        members[label] = member
    return members


def _member(words: list[str]) -> tuple[str, Member]:
    flags, values = words[1::2], words[2::2]
    if not words or len(flags) != len(values) or set(flags) - set(FLAGS):
        raise CogfitError(
            f'Each model around "or" is a name, and then any of {listed(FLAGS)} with a value each, not '
            f"{' '.join(words)!r}. Put a value that has spaces in quotation marks of its own."
        )
    label, equals, model = words[0].partition("=")
    if not equals:
        label, model = label.rpartition(":")[2], label
    given = [[value for flag, value in zip(flags, values, strict=True) if flag == wanted] for wanted in FLAGS]
    return label, Member(model, *given)
