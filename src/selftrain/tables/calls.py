"""Genotypes in letters, such as AG, as counts of one allele."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.tables.cells import Cells
from selftrain.tables.markers import Marker

_IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_NO_CALL = re.compile(r"|NA|.*[NX?.].*|00+")
_CALL = re.compile(r"[ABCGT+-]*")
_MIN_MARKERS = 3  # Fewer columns of AA and AB could be grades.


def encode_calls(columns: Sequence[pa.Array]) -> tuple[Any, list[str]]:
    """A row of codes for each of `columns`, and the call for each code, with no separators."""
    encoded = pa.concat_arrays(columns).fill_null("").dictionary_encode()
    spelt = pc.replace_substring_regex(pc.ascii_upper(encoded.dictionary), r"[/|:\s]", "")
    return encoded.indices.to_numpy().reshape(len(columns), -1), spelt.to_pylist()


def count_calls(codes: Any, calls: list[str], listed: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    """Each marker's alleles, and its counts of the second. It raises KeyError for a bad call.

    `codes` has a row for each marker, and `listed` has the alleles that the file lists, as A/G.
    """

    @cache
    def decode(present: tuple[int, ...], listed: str) -> tuple[list[str], Any]:
        declared = [allele for allele in listed.upper().split("/") if allele in set("ACGT+-")]
        has_deletion = "-" in declared or any("+" in calls[code] for code in present)
        carried = {code: _carried(calls[code], declared, has_deletion) for code in present}
        seen = sorted(set("".join(carried.values())))
        # The calls decide. The list only adds an allele that none of these samples has.
        is_complete = len(set(declared)) == len(declared) == 2 and set(seen) <= set(declared)
        alleles, counts = declared if is_complete else seen, np.full(len(calls), np.nan, np.float32)
        for code, each in carried.items():
            if each:
                counts[code] = 2 * each.count(alleles[1]) / len(each) if alleles[1:] else 0
        return alleles, counts

    for row, each in zip(codes, listed, strict=True):
        alleles, counts = decode(tuple(np.flatnonzero(np.bincount(row)).tolist()), each)
        yield alleles, counts[row]


def _carried(call: str, declared: list[str], has_deletion: bool) -> str:
    """The alleles of a call, or none if it is missing. TASSEL's 0 is a deletion on one copy."""
    if _NO_CALL.fullmatch(call) or (not has_deletion and (call == "0" or "-" in call)):
        return ""
    if call == "0":
        return "".join(declared) if "-" in declared else "+-"
    if not _CALL.fullmatch(alleles := _IUPAC.get(call, call)):
        raise KeyError(call)
    return alleles


def find_letter_markers(cells: Cells) -> list[int]:
    """The columns of calls in a plain table, if they are most of it.

    A call has two letters or more. Single letters might as well be categories.
    """
    columns = sorted(cells.text_columns)
    if len(columns) < max(_MIN_MARKERS, len(cells.header.names) / 2):
        return []
    codes, calls = encode_calls([cells.texts[column] for column in columns])
    is_call = np.array([len(call) > 1 and bool(_CALL.fullmatch(call)) for call in calls])
    is_gap = np.array([bool(_NO_CALL.fullmatch(call)) or call == "0" for call in calls])
    markers = np.compress((is_call | is_gap)[codes].all(axis=1), columns).tolist()
    return markers if len(markers) >= max(_MIN_MARKERS, len(cells.header.names) / 2) else []


def count_letters(cells: Cells, columns: Sequence[int]) -> tuple[Cells, list[int]]:
    """Turn these `columns` into markers. Also return those that have more than two alleles."""
    codes, calls = encode_calls([cells.text(column) for column in columns])
    names, texts, skipped = list(cells.header.names), dict(cells.texts), []
    counted = count_calls(codes, calls, [""] * len(columns))
    try:
        for column, (alleles, counts) in zip(columns, counted, strict=True):
            if len(alleles) > 2:
                skipped.append(column)
            else:
                names[column] = str(Marker.counting_second(names[column], alleles))
                cells.numbers[:, column] = counts
                texts.pop(column, None)
    except KeyError as error:
        fault = f"has {error.args[0]!r} among its genotypes"
        raise ValueError(f"{cells.header.path} {fault}. Write each as AG, or NN.") from None
    return replace(cells, header=replace(cells.header, names=names), texts=texts), skipped
