"""A live study as a trial table."""

import hashlib

import pandas as pd

from cogfit.data.logs import log_rows
from cogfit.live.store import Store


def export_kind(store: Store) -> str:
    """Return what a study's export is recorded as, which decides the files that it may replace.

    An earlier export may be the only copy of another study, or of the people whom a damaged study has lost.
    """
    study = hashlib.sha256(store.about["secret"].encode()).hexdigest()[:8]
    what = "partial export" if store.damage else "export"
    return f"{what} of the live study {study}"


def export(store: Store) -> pd.DataFrame:
    """Return one row for each answered trial, as `cogfit.fit` reads it. People are numbered, since names may repeat."""
    header, rows = store.about["header"], []
    for person in reversed(store.latest(-1)):
        records = store.records(person)
        # As a bounded policy's, the rows say which policy chose them, and so that an empty outcome is a lost trial.
        table = log_rows(header | {"participant": person.number, "bounded": True}, records)
        about = {"participant_name": person.name, "participant_seed": person.seed}
        rows += [row | about | {"answered_at": it["time"]} for row, it in zip(table, records, strict=True)]
    return pd.DataFrame(
        rows, columns=None if rows else ["participant", *header["designs"], *header["outcomes"]], dtype=object
    )
