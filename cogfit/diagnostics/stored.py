"""Warnings in stored files: among a fit's attributes, and in the header of a trained network or policy."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from cogfit.diagnostics.diagnostic import Diagnostic, coded, from_records, to_records
from cogfit.diagnostics.digest import merged, ranked
from cogfit.diagnostics.format_1 import from_sentences, unsplit

CODED, MERGED = "coded_warnings", "merged_warnings"


def warning_attributes(diagnostics: Sequence[Diagnostic], people: int = 1) -> dict[str, str]:
    """Return the attributes of a fit to so many data sets: its warnings as people read them, and as records."""
    return _attributes(ranked(diagnostics), merged(diagnostics, people))


def attributes_from_format_1(sentences: Sequence[str], participants: Sequence[Any]) -> dict[str, str]:
    """Return `warning_attributes` for a fit that holds only sentences, which keep their words and their order."""
    return _attributes(from_sentences(sentences, participants), unsplit(sentences, participants))


def of_fit(attributes: Mapping[Any, Any]) -> list[Diagnostic]:
    """Return a fit's diagnostics, one for each participant where several share a warning."""
    return from_records(json.loads(attributes.get(CODED, "[]"))) + _added(attributes)


def as_read(attributes: Mapping[Any, Any]) -> list[Diagnostic]:
    """Return a fit's warnings as people read them."""
    return from_records(json.loads(attributes.get(MERGED, "[]"))) + _added(attributes)


def _attributes(rows: Sequence[Diagnostic], sentences: Sequence[Diagnostic]) -> dict[str, str]:
    values = {"warnings": sentences, CODED: to_records(rows), MERGED: to_records(sentences)}
    return {name: json.dumps(value, default=float) for name, value in values.items()}


def _added(attributes: Mapping[Any, Any]) -> list[Diagnostic]:
    """The sentences that a user's method added to the attributes."""
    known = set(from_records(json.loads(attributes.get(MERGED, "[]"))))
    return coded(sentence for sentence in json.loads(attributes["warnings"]) if sentence not in known)


def header_entry(warnings: Sequence[str]) -> dict[str, Any]:
    """Return what a trained file's header needs to keep the codes of its training's warnings."""
    return {CODED: to_records(warnings)}


def training_in(header: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record of training in a file's header, with codes. Release 0.3.0 stored only sentences."""
    training = header["training"]
    warnings = from_records(header[CODED]) if CODED in header else from_sentences(training["warnings"])
    return training | {"warnings": warnings}
