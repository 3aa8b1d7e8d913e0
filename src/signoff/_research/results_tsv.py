"""Reads and writes autoresearch's `results.tsv`: commit, the metric, memory_gb, status, description."""

import csv
import io
import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

from signoff._core.errors import UsageError
from signoff._core.research_config import Direction
from signoff._core.text import one_line, summarize_list
from signoff._research.records import Experiment, ExperimentStatus, in_end_order, number_text

MAX_ROWS = 20_000
_FIXED = ("commit", "memory_gb", "status", "description")
_NO_NUMBER = ("", "-", "n/a", "na", "none", "null", "nan")


def write_tsv(metric: str, experiments: Sequence[Experiment]) -> str:
    """The file's text. As in autoresearch, a missing value is written as zero."""
    rows = [("commit", metric, "memory_gb", "status", "description")]
    for e in (e for e in in_end_order(experiments) if e.status):
        # A spreadsheet would run a formula, and a CSV reader would take a quote to open a field.
        description = re.sub(r"""^(?=[=+@"-])""", "'", one_line(e.description))
        cells = (number_text(e.value or 0), f"{e.memory_gb:.1f}", str(e.status), description)
        rows.append((e.commit[:7] or "0000000", *cells))
    return "".join("\t".join(row) + "\n" for row in rows)


def read_tsv(text: str) -> tuple[str, list[Experiment]]:
    """The metric's name, and the experiments as one line of descent."""
    rows = text.splitlines()
    start, separator, header = _header(rows)
    if len(rows) - start > MAX_ROWS:
        raise UsageError(f"it has more than {MAX_ROWS:,} rows")
    names = [re.sub(r"[\s-]+", "_", name.lower()) for name in header]
    column = _metric_column(names)
    experiments: list[Experiment] = []
    parent = None
    for line_number, row in enumerate(rows[start + 1 :], start + 2):
        cells = _cells(row, separator)
        if not any(cells) or cells == header or row.startswith("#"):
            continue
        named = dict(zip(names, cells, strict=False))
        status = _status(named.get("status", ""), line_number)
        value = (
            None
            if status == "crash"
            else _number("".join(cells[column : column + 1]), separator, line_number)
        )
        memory = _number(named.get("memory_gb", ""), separator, line_number) or 0.0
        if status == "keep" and value is None:
            raise UsageError(f"line {line_number} is kept, but has no {header[column]}")
        experiments.append(
            Experiment(
                number=len(experiments),
                status=status,
                description=one_line(named.get("description", "")),
                value=None if status == "discard" and not value and not memory else value,
                memory_gb=memory,
                commit=one_line(named.get("commit", "")),
                parent=parent,
                best=status == "keep",
            )
        )
        parent = len(experiments) - 1 if status == "keep" else parent
    if parent is None:
        raise UsageError("it has no row with the status keep")
    return one_line(header[column]), experiments


def direction_of(experiments: Sequence[Experiment]) -> Direction:
    """Infer whether higher or lower is better from the kept values or, failing that, the discarded ones."""
    kept = [e.value or 0 for e in experiments if e.status == "keep"]
    rises = sum((new > old) - (new < old) for old, new in pairwise(kept))
    lost = [e.value for e in experiments if e.status == "discard" and e.value is not None]
    return "max" if (rises or sum((kept[0] > value) - (kept[0] < value) for value in lost)) > 0 else "min"


def _metric_column(names: list[str]) -> int:
    """The index of the metric's column: `val_bpb`, or the only unknown one between commit and memory_gb.

    Other unknown columns may come before the commit or further right.
    """
    others = [place for place, name in enumerate(names) if name and name not in _FIXED]
    end = names.index("memory_gb" if "memory_gb" in names else "status")
    places = [place for place in others if names.index("commit") < place < end] or others
    if "val_bpb" in names:
        return names.index("val_bpb")
    if not places:
        raise UsageError("it has no column for the metric")
    if len(places) > 1:
        raise UsageError(
            f"the metric may be any of {summarize_list([names[p] for p in places])}; leave only its column"
        )
    return places[0]


def _cells(row: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader(io.StringIO(row), delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise UsageError(f"a row cannot be read: {error}") from error
    return [cell.strip() for cell in cells]


def _header(rows: Sequence[str]) -> tuple[int, str, list[str]]:
    for place, row in enumerate(rows[:50]):
        for separator in "\t,;|":
            cells = _cells(row, separator)
            if {"commit", "status"} <= {cell.lower() for cell in cells}:
                return place, separator, cells
    raise UsageError("it has no header such as: commit, val_bpb, memory_gb, status, description")


def _status(word: str, line_number: int) -> ExperimentStatus:
    if not word:
        raise UsageError(
            f"line {line_number} has no status; each line under the header must be one whole experiment"
        )
    statuses: tuple[ExperimentStatus, ...] = get_args(ExperimentStatus)
    for status in statuses:
        if word.lower() in (status, f"{status}ed", "kept" if status == "keep" else status):
            return status
    raise UsageError(
        f"line {line_number}: the status is {one_line(word, 40)!r}, and must be keep, discard or crash"
    )


def _number(cell: str, separator: str, line_number: int) -> float | None:
    if cell.lower() in _NO_NUMBER:
        return None
    grouped = re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)
    try:
        value = float(cell if grouped or separator == "," else cell.replace(",", "."))
    except ValueError:
        value = math.inf
    if not abs(value) < 1e150:
        raise UsageError(f"line {line_number}: {one_line(cell, 40)!r} is not a plain number, such as 1234.5")
    return value
