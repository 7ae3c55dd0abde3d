"""Warnings in stored files: among a fit's attributes, and in the header of a trained network or policy."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from cogfit.diagnostics.diagnostic import Diagnostic, coded, from_records, merged, to_records
from cogfit.diagnostics.format_1 import from_sentences

CODED = "coded_warnings"


def warning_attributes(diagnostics: Sequence[Diagnostic]) -> dict[str, str]:
    """Return a fit's attributes: its warnings as people read them, and as records."""
    return {"warnings": json.dumps(merged(diagnostics)), CODED: json.dumps(to_records(diagnostics), default=float)}


def of_fit(attributes: Mapping[Any, Any]) -> list[Diagnostic]:
    """Return a fit's diagnostics. A sentence that a user's method added to the attributes is among them."""
    diagnostics = from_records(json.loads(attributes.get(CODED, "[]")))
    known = set(merged(diagnostics))
    added = [sentence for sentence in json.loads(attributes["warnings"]) if sentence not in known]
    return diagnostics + coded(added)


def header_entry(warnings: Sequence[str]) -> dict[str, Any]:
    """Return what a trained file's header needs to keep the codes of its training's warnings."""
    return {CODED: to_records(warnings)}


def training_in(header: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record of training in a file's header, with codes. Release 0.3.0 stored only sentences."""
    training = header["training"]
    warnings = from_records(header[CODED]) if CODED in header else from_sentences(training["warnings"])
    return training | {"warnings": warnings}
