"""The table in JSON: a list with an object for each trial, as jsPsych saves, or several, as JATOS exports."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.files import MOST_BYTES
from cogfit.data.tables import Table, from_frame
from cogfit.errors import DataError

SPACE = re.compile(r"\s*")


def from_json(source: str, text: str) -> Table:
    """The table of every trial. A key that an object lacks is an empty cell, and each list is one of its `parts`."""
    documents = [found.get("trials", found) if isinstance(found, dict) else found for found in _documents(source, text)]
    if len(documents) > 1 and all(isinstance(document, dict) for document in documents):
        documents = [documents]  # One trial a line.
    if len(documents) == 1 and isinstance(documents[0], list) and all(isinstance(it, list) for it in documents[0]):
        documents = documents[0]  # A list of people's lists.
    if not any(documents) or not all(map(_is_list_of_trials, documents)):
        raise DataError(f'{source} must hold a list with an object for each trial, as in [{{"rt": 512}}].')
    records = [record for document in documents for record in document]
    keys = len({key for record in records for key in record})
    if keys * len(records) > MOST_BYTES / 8:
        raise DataError(f"{source} has {len(records):,} objects with {keys:,} different keys, too many for a table.")
    table = from_frame(pd.DataFrame(records, dtype=object), source)
    parts = np.repeat(np.arange(len(documents)), [len(document) for document in documents])
    return replace(table, row_word="entry", parts=parts[table.numbers - 1] if len(documents) > 1 else None)


def _documents(source: str, text: str) -> list[Any]:
    decoder, documents, position = json.JSONDecoder(), [], 0
    while (space := SPACE.match(text, position)) and space.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise DataError(f"{source} is not valid JSON: {error}.") from error
        documents.append(document)
    return documents


def _is_list_of_trials(document: Any) -> bool:
    return isinstance(document, list) and all(isinstance(record, dict) for record in document)
