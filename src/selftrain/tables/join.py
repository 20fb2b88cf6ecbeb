"""Pairing a table's rows with the records of a file of labels."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from selftrain.checks import IntArray
from selftrain.tables.cells import Cells
from selftrain.tables.columns import LINE_HEADER, PEDIGREE, are_whole, find_ids, sample_names
from selftrain.tables.layout import TRANSPOSE_ADVICE
from selftrain.tables.names import is_unnamed, list_some, name_key
from selftrain.tables.table import Table

_COUNTER_HEADER = re.compile(r"(no|nr|num|number|index|idx|obs|order|row|#)\.?", re.IGNORECASE)


def id_key(text: str) -> str:
    """Equal for IDs that differ only in letter case, spacing or a spreadsheet's trailing .0."""
    text = re.sub(
        r"^'(?=[-+=@])", "", text
    )  # as this program writes an ID that would run as a formula
    if re.fullmatch(r"\d[\d.,eE+]*", text):  # name_key would take 007 for 7, and 1.10 for 1.1
        return re.sub(r"^(\d+)[.,]0$", r"\1", text.lower())
    return name_key(text)


def _capitals(text: str) -> str:
    return "".join("U" if letter.isupper() else "l" for letter in text if letter.isalpha())


@dataclass(frozen=True, eq=False)
class IdColumn:
    cells: Cells
    column: int

    @property
    def name(self) -> str:
        return self.cells.header.names[self.column]

    @cached_property
    def texts(self) -> list[str]:
        return sample_names(self.cells, self.column)

    @cached_property
    def keys(self) -> list[str]:
        return list(map(id_key, self.texts))

    @cached_property
    def n_distinct(self) -> int:
        return len(set(self.keys) - {""})

    @cached_property
    def counts_up(self) -> bool:
        """From 0 or 1. Two such columns match each other whatever the samples are."""
        return self.keys[0] in ("0", "1") and bool(
            (np.diff(self.cells.numbers[:, self.column]) == 1).all()
        )

    @property
    def is_row_counter(self) -> bool:
        return self.counts_up and (
            is_unnamed(self.name) or bool(_COUNTER_HEADER.fullmatch(self.name))
        )

    def __str__(self) -> str:
        return (
            f"{repr(self.name) if self.name else 'the unnamed column'} of {self.cells.header.path}"
        )


class Join(NamedTuple):
    """A row of the table for each row to fit, and its record among the labels, or -1."""

    rows: IntArray
    records: IntArray
    id_column: int | None  # of the table
    notes: list[str]


class _Pair(NamedTuple):
    own: IdColumn
    other: IdColumn

    @property
    def has_one_name(self) -> bool:
        return not is_unnamed(self.own.name) and name_key(self.own.name) == name_key(
            self.other.name
        )

    @property
    def is_evident(self) -> bool:
        return self.has_one_name and not (self.own.counts_up and self.other.counts_up)

    @property
    def n_matches(self) -> int:
        return len(set(self.own.keys) & set(self.other.keys) - {""})

    @property
    def is_mostly_matched(self) -> bool:
        return 2 * self.n_matches > self.other.n_distinct

    @property
    def keys(self) -> tuple[list[str], list[str]]:
        """Each side's. Letter case counts where two IDs of a file differ in nothing else, as two SMILES may."""
        spellings = (Counter(map(id_key, set(side.texts))) for side in self)
        clashing = {key for counts in spellings for key, count in counts.items() if count > 1}
        own, other = (
            [
                key + _capitals(text) * (key in clashing)
                for key, text in zip(side.keys, side.texts, strict=True)
            ]
            for side in self
        )
        return own, other

    @property
    def records(self) -> list[int | None]:
        first = {key: record for record, key in reversed(list(enumerate(self.other.keys))) if key}
        return list(map(first.get, self.own.keys))


def join(
    table: Table,
    cells: Cells,
    labels: Table,
    found: Cells,
    given: str | None,
    used: Collection[int],
) -> Join:
    """`cells` and `found` are the two tables' rows. `given` is --id, and `used` the labels' wanted columns."""
    shared = [
        _Pair(IdColumn(cells, own), IdColumn(found, other))
        for other, name in enumerate(found.header.names)
        if other not in used and (own := cells.header.find(name)) is not None
        if _may_be_key(cells, own) and _may_be_key(found, other)
    ]
    naming = [
        pair for pair in shared if any(side.n_distinct > 0.9 * len(side.cells) for side in pair)
    ]
    own_ids = _candidates(table, cells, given, (), [pair.own for pair in naming])
    other_ids = _candidates(labels, found, given, used, [pair.other for pair in naming])
    if (
        other_ids and found.header.find(given) is None
    ):  # a field book repeats each line, once a plot
        lines = {
            at for at, name in enumerate(found.header.names) if LINE_HEADER.fullmatch(name)
        }.difference(used)
        other_ids += [
            IdColumn(found, at) for at in sorted(lines - {each.column for each in other_ids})
        ]
    if not own_ids and found.header.has("row") and found.header.has("rank"):
        return _join_suggestions(cells, found)
    if not own_ids and _may_be_key(cells, 0):  # numbers that only the labels show to be IDs
        pairs = (
            _Pair(IdColumn(cells, 0), other) for other in other_ids if not other.is_row_counter
        )
        own_ids = [pair.own for pair in pairs if pair.is_mostly_matched][:1]
    for other in other_ids:
        n_across = sum(map(cells.header.has, set(other.texts) - {""}))
        if 2 * n_across > other.n_distinct and all(
            _Pair(own, other).n_matches < n_across for own in own_ids
        ):
            raise ValueError(
                f"The IDs in {other} are the names of columns in {table.path}. {TRANSPOSE_ADVICE}"
            )
    if not own_ids or not other_ids:
        return _join_by_order(cells, labels, found, lacking=labels if own_ids else table)
    return _join_by_id(_choose_pair(own_ids, other_ids), shared, used)


def _may_be_key(cells: Cells, column: int) -> bool:
    return column in cells.text_columns or are_whole(cells, column)


def _candidates(
    table: Table, cells: Cells, given: str | None, used: Collection[int], shared: list[IdColumn]
) -> list[IdColumn]:
    if (column := cells.header.find(given)) is not None:
        return [IdColumn(cells, column)]
    ids = find_ids(cells, table.grid.n_id_columns, used)
    columns = {column for column, reason in ids.items() if reason != PEDIGREE} | {
        each.column for each in shared
    }
    candidates = [IdColumn(cells, column) for column in sorted(columns)]
    if (
        not candidates and used and 0 not in used and _may_be_key(cells, 0)
    ):  # a file of labels starts with its IDs
        candidates = [IdColumn(cells, 0)]
    return [each for each in candidates if not each.is_row_counter] or candidates


def _choose_pair(own_ids: list[IdColumn], other_ids: list[IdColumn]) -> _Pair:
    pairs = [_Pair(*columns) for columns in product(own_ids, other_ids)]

    by_line = [
        pair for pair in pairs if LINE_HEADER.fullmatch(pair.other.name) and pair.is_mostly_matched
    ]

    def prefer(test: Callable[[_Pair], object]) -> None:
        pairs[:] = list(filter(test, pairs)) or pairs

    prefer(lambda pair: pair.is_evident)
    prefer(
        lambda pair: pair.is_evident or all(side.column in side.cells.text_columns for side in pair)
    )
    prefer(lambda pair: pair.has_one_name or not (pair.own.counts_up or pair.other.counts_up))
    most = max(pair.n_matches for pair in pairs)
    prefer(lambda pair: 2 * pair.n_matches > most)
    prefer(
        lambda pair: pair.other.n_distinct == len(pair.other.keys)
    )  # not the batch or the day, then

    first = pairs[0]
    if not most:
        raise ValueError(
            f"No ID in {first.other} ({list_some(first.other.texts, 3)}) is in {first.own} "
            f"({list_some(first.own.texts, 3)}). Spell them alike, or name the ID column with --id."
        )
    # Plot numbers and line numbers overlap by chance.
    is_by_chance = (
        not first.has_one_name and first.other.column not in first.other.cells.text_columns
    )
    for rival in pairs[1:] + by_line * is_by_chance:
        if rival.records != first.records:
            raise ValueError(
                f"The labels could be joined by {first.other} to {first.own}, or by {rival.other} to {rival.own}, "
                "and the two disagree. Name the ID column with --id."
            )
    return first


def _join_by_id(pair: _Pair, shared: list[_Pair], used: Collection[int]) -> Join:
    own, other = pair
    keys = [pair]
    if all(side.n_distinct < sum(map(bool, side.keys)) for side in pair):
        # A scan and a record for each sample and day, say: the day must match too.
        keys += [more for more in shared if more.own.column != own.column and more.n_matches]
    notes = [f"Joined {key.other} to {key.own}." for key in keys]

    own_keys, other_keys = zip(*(key.keys for key in keys), strict=True)
    values = list(zip(*(other.cells.values(column) for column in used), strict=True))
    records: dict[tuple[str, ...], dict[tuple[str, ...], int]] = {}
    copies = []
    for record, key in enumerate(zip(*other_keys, strict=True)):
        if key[0] and records.setdefault(key, {}).setdefault(values[record], record) != record:
            copies.append(other.texts[record])
    matches = [list(records.get(key, {}).values()) or [-1] for key in zip(*own_keys, strict=True)]

    present = set(own_keys[0]) - {""}
    unmatched = [
        text for text, key in zip(other.texts, other_keys[0], strict=True) if key not in present
    ]
    several = Counter(text for text, each in zip(own.texts, matches, strict=True) if each[1:])
    for texts, what in [
        (copies, "repeated among the labels, with equal values"),
        (list(several), "with several records among the labels, each fitted as a row"),
        (unmatched, "among the labels matched no row"),
        (
            [text for text, each in zip(own.texts, matches, strict=True) if each[0] < 0],
            "not among the labels, so unlabelled",
        ),
    ]:
        if texts:
            notes.append(f"{len(texts):,} ID(s) {what}: {list_some(texts)}.")
    rows = np.repeat(np.arange(len(matches)), list(map(len, matches)))
    return Join(rows, np.concatenate(matches), own.column, notes)


def _join_suggestions(cells: Cells, found: Cells) -> Join:
    """For a table without IDs, `selftrain suggest` lists the rows' numbers in the file."""
    column = found.header.require("row")
    listed = {number: record for record, number in enumerate(found.numbers[:, column])}
    if len(listed) < len(found) or not np.isin(list(listed), cells.row_numbers).all():
        raise ValueError(
            f"Column 'row' of {found.header.path} must name rows of {cells.header.path}, once each. "
            "Use the table that the rows were suggested from."
        )
    records = np.array([listed.get(number, -1) for number in cells.row_numbers])
    note = f"Joined the labels by their row numbers. {cells.header.path} must not have been sorted since."
    return Join(np.arange(len(cells)), records, None, [note])


def _join_by_order(cells: Cells, labels: Table, found: Cells, lacking: Table) -> Join:
    # Empty rows were skipped, but in a single column of labels each is an unlabelled sample.
    positions = (
        np.arange(len(found))
        if len(found) == len(cells)
        else found.row_numbers - labels.header_number - 1
    )
    if positions[-1] + 1 != len(cells):
        raise ValueError(
            f"{lacking.path} has no ID column to join on, and {len(found):,} labels cannot be paired with "
            f"{len(cells):,} rows by their order. Add IDs to both, name them with --id, or write NA for no label."
        )
    records = np.full(len(cells), -1)
    records[positions] = np.arange(len(found))
    note = f"Joined the labels to the rows by their order, as {lacking.path} has no IDs. Check that the orders agree."
    return Join(np.arange(len(cells)), records, None, [note])
