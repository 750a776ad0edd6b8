"""A report's rows as CSV."""

import csv
from collections.abc import Sequence
from typing import TextIO

from eqsat.sweep.report import Run, Summary

Rows = Sequence[Summary] | Sequence[Run]


def write_csv(rows: Rows, stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(vars(rows[0]))
    writer.writerows(map(_cell, vars(row).values()) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return round(value, 4) if isinstance(value, float) else value
