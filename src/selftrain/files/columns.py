"""Telling sample names and IDs from features, and choosing columns by name, pattern or range."""

import re
from collections.abc import Collection, Sequence
from fnmatch import translate

import numpy as np
import pyarrow.compute as pc

from selftrain.files.numbers import MISSING
from selftrain.files.table import Table, name_key

_THING = "sample|specimen|subject|patient|animal|plant|plot|scan|spectrum|record|row|obs|observation|case|lab"
_ID_HEADER = re.compile(
    rf"(?i:({_THING})s?[ _.-]?(id|name|no|nr|num|number|code|#)?\.?|(.*[ _.-])?(id|name|identifier)|id[ _.-].*"
    r"|index|idx|no\.?|nr\.?|#|barcode|rownames?)|.*[a-z]I[Dd]"
)
_UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|\.\.\.\d+)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+\u2212]?[\d.,' \u00a0\u202f]*\d[.,]?([eE][-+]?\d+)?")
_MEASUREMENT = re.compile(r"[<>~$€£]\s*[-\d.,]+|[-+]?(\d+[.,]\d+\s*[^\d.,/-]{1,8}|\d+(\s*%|\s+\D{1,8}))")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def find_id_columns(table: Table, taken: Collection[int]) -> dict[int, str]:
    """The columns, other than those `taken`, that identify rows. Each comes with the reason."""
    block, names = table.first_block, table.names
    first_cells = block.cells(range(len(names)), n_rows=1)
    starts_with_text = ~np.asarray(
        pc.match_substring_regex(first_cells, r"^[-+\x{2212}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$")
    )
    found, n_failed = {}, 0
    for index, name in enumerate(names):
        named_as_id = bool(_ID_HEADER.fullmatch(name))
        if index in taken or not (
            index == 0 or named_as_id or is_unnamed(name) or (starts_with_text[index] and n_failed < 50)
        ):
            continue
        cells = [cell for cell in block.text(index) if cell.lower() not in MISSING]
        if cells and (reason := _why_an_id(cells, index, name, named_as_id)):
            found[index] = reason
        else:
            n_failed += 1  # after many, the table is one of letters, and reading it will say so
    return dict(sorted(found.items(), key=lambda item: not _ID_HEADER.fullmatch(names[item[0]])))


def _why_an_id(cells: list[str], index: int, name: str, named_as_id: bool) -> str | None:
    if is_unnamed(name):
        return "unnamed index"
    if named_as_id and not any(map(_FRACTION.fullmatch, cells)):
        return "ID"
    is_text = sum(not (_NUMBER.fullmatch(cell) or _MEASUREMENT.fullmatch(cell)) for cell in cells) > len(cells) / 2
    if is_text and (
        named_as_id or len(set(cells)) > max(0.9 * len(cells), 1) or (index == 0 and len(set(cells)) >= 10)
    ):
        return "sample names"
    if index == 0 and len(cells) >= 10 and cells in ([str(i + start) for i in range(len(cells))] for start in (0, 1)):
        return "row counter"
    return None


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
