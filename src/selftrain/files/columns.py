"""Telling sample names and IDs from features, and choosing columns by name, pattern or range."""

import re
from collections.abc import Collection, Sequence
from fnmatch import translate

import numpy as np
import pyarrow.compute as pc

from selftrain.files.numbers import MISSING
from selftrain.files.table import Table, name_key

_THING = "samples?|specimen|subject|patient|animal|plant|plot|scan|spectrum|record|row|obs|observation"
_ID_HEADER = re.compile(
    rf"(?i:({_THING})[ _.-]?(id|name|no|nr|num|number|code|#)?\.?|(.*[ _.-])?(id|name|identifier)|id[ _.-].*"
    r"|index|idx|no\.?|nr\.?|#|barcode|rownames?)|.*[a-z]I[Dd]"
)
_UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|\.\.\.\d+)?", re.IGNORECASE)
_NOTES_HEADER = re.compile(r"(note|remark|comment|description)s?", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|st(d|\.? ?dev)\.?):?", re.IGNORECASE)
_NUMBER = re.compile("[-+\u2212]?[0-9.,' \u00a0\u202f]*[0-9][.,]?([eE][-+]?[0-9]+)?")
_MEASUREMENT = re.compile(r"[<>~$€£]\s*[-\d.,]+|[-+]?(\d+[.,]\d+\s*[^\d.,/-]{1,8}|\d+(\s*%|\s+\D{1,8}))")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def find_id_columns(table: Table, taken: Collection[int]) -> dict[int, str]:
    """The columns, other than those `taken`, that identify rows, each with the reason. Named IDs come first."""
    names = table.names
    first_cells = table.first_block.cells(range(len(names)), n_rows=1)
    starts_as_text = np.flatnonzero(~np.asarray(pc.match_substring_regex(first_cells, f"^{_NUMBER.pattern}$")))
    named = [index for index, name in enumerate(names) if _ID_HEADER.fullmatch(name)]
    unnamed = [index for index, name in enumerate(names) if name and is_unnamed(name)]
    # A table with more text columns than this is one of letters, and reading it will say so.
    suspects = dict.fromkeys([*named, 0, *unnamed[:50], *starts_as_text[:50].tolist()])
    reasons = {index: _why_an_id(table, index) for index in suspects if index not in taken}
    return {index: reason for index, reason in reasons.items() if reason}


def _why_an_id(table: Table, index: int) -> str | None:
    name, cells = table.names[index], _filled_cells(table, index)
    named_as_id = _ID_HEADER.fullmatch(name)
    if not cells or _NOTES_HEADER.fullmatch(name):
        return None
    if index == 0 and is_unnamed(name):
        return "unnamed index"
    if (named_as_id or (name and is_unnamed(name))) and not any(map(_FRACTION.fullmatch, cells)):
        return "ID"
    n_distinct = len(set(cells))
    varied = n_distinct > max(0.9 * len(table.first_block), 1) or (index == 0 and n_distinct >= 10)
    if _is_text(cells) and (named_as_id or varied):
        return "sample names"
    counted = [str(number) for number in range(len(cells) + 1)]
    return "row counter" if index == 0 and len(cells) >= 10 and cells in (counted[1:], counted[:-1]) else None


def find_note_columns(table: Table) -> dict[int, str]:
    """Columns of remarks, and ID columns that were left empty."""
    return {
        index: "notes" if cells else "empty"
        for index, name in enumerate(table.names)
        if (is_note := bool(_NOTES_HEADER.fullmatch(name)) or is_unnamed(name)) or _ID_HEADER.fullmatch(name)
        if not (cells := _filled_cells(table, index)) or (is_note and _is_text(cells))
    }


def refuse_summary_row(table: Table, ids: list[str]) -> None:
    """A row of totals or means at the foot of a sheet would pass for a sample."""
    for text in ids[-5:]:
        if _SUMMARY.fullmatch(text):
            raise ValueError(f"{table.path} ends with a summary row, {text!r}. Remove it, or rename the sample.")


def _filled_cells(table: Table, index: int) -> list[str]:
    return [cell for cell in table.first_block.text(index) if cell.lower() not in MISSING]


def _is_text(cells: list[str]) -> bool:
    return sum(not (_NUMBER.fullmatch(cell) or _MEASUREMENT.fullmatch(cell)) for cell in cells) > len(cells) / 2


def select_columns(table: Table, choices: Sequence[str]) -> set[int]:
    """Each choice is a name, a pattern such as ``nm*``, a range ``first:last``, or a comma list of these."""
    chosen: set[int] = set()
    for choice in choices:
        if (index := table.find(choice)) is not None:
            chosen.add(index)
        elif "," in choice:
            chosen |= select_columns(table, choice.split(","))
        elif choice.count(":") == 1:
            first, last = sorted(map(table.require, choice.split(":")))
            chosen.update(range(first, last + 1))
        else:
            pattern = re.compile(translate(choice.strip()), re.IGNORECASE)
            chosen.update([i for i, name in enumerate(table.names) if pattern.match(name)] or [table.require(choice)])
    return chosen


def id_key(text: str) -> str:
    """Equal for IDs that differ only in letter case, spacing or a spreadsheet's trailing .0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text) if text[:1].isdigit() else name_key(text)
