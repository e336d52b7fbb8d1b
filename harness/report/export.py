"""A run's cells as a table, and as CSV."""

import csv
import re

import pandas as pd

from harness.model.result import Run
from harness.report.text import printable

FIELDS = (
    *("id", "case", "variant", "release", "device", "nodes", "cards", "runtime"),
    *("outcome", "verdict", "cause", "rank", "message", "exercised", "drift"),
    *("started", "seconds", "peak_memory", "peak_card_memory", "hardware", "reused"),
)
SPEED = ("median", "low", "high", "unit", "per_card", "comparable", "baseline_ratio", "scaling")
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\n]")


def results_csv(run: Run) -> str:
    records = [
        [_inert(getattr(cell, name)) for name in FIELDS]
        + [_inert(getattr(cell.throughput, name, None)) for name in SPEED]
        for cell in run.cells
    ]
    frame = pd.DataFrame(records, columns=[*FIELDS, *(f"throughput_{name}" for name in SPEED)], dtype=object)
    # Quoted throughout, as some spreadsheets also split at semicolons.
    return frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if FORMULA.match(text) else text
