"""Pairing a table's rows with the records of a file of labels."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product, starmap
from typing import NamedTuple

import numpy as np
import pandas as pd

from selftrain.checks import IntArray
from selftrain.tables.cells import Cells, as_codes
from selftrain.tables.ids import (
    find_ids,
    find_numbered,
    find_remarks,
    possible_ids,
    sample_names,
    tells_samples_apart,
)
from selftrain.tables.layout import TRANSPOSE_ADVICE
from selftrain.tables.names import Header, Spellings, fold, is_unnamed, list_some

_COUNTER_NAMES = {"no", "nr", "num", "number", "index", "idx", "obs", "order", "row", "#"}
_MAX_SHARED = 30  # A file of labels with more columns has its IDs among the first.


class Join(NamedTuple):
    """A row of the table for each row to fit, and its record among the labels, or -1."""

    rows: IntArray
    records: IntArray
    key: tuple[int, ...] = ()  # the table's columns that were joined on
    labels_key: tuple[int, ...] = ()
    description: str = ""
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class _Key:
    """One file's columns that may be joined on."""

    cells: Cells
    columns: tuple[int, ...]
    drops_family: bool = False  # PLINK exports an ID as FID_IID.

    @property
    def name(self) -> str:
        return ",".join(self.cells.header.names[column] for column in self.columns)

    @cached_property
    def texts(self) -> list[str | None]:
        texts = sample_names(self.cells, *self.columns).to_pylist()
        return list(map(_without_family, texts)) if self.drops_family else list(texts)

    @cached_property
    def distinct(self) -> dict[str, None]:
        return dict.fromkeys(filter(None, self.texts))

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.distinct)

    @property
    def counts_rows(self) -> bool:
        """Two such columns match each other, whatever the samples are."""
        numbers = self.cells.numbers[:, self.columns[0]]
        is_generic = is_unnamed(self.name) or fold(self.name).rstrip(".") in _COUNTER_NAMES
        return is_generic and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())

    @property
    def differs_by_row(self) -> bool:
        return tells_samples_apart(as_codes(sample_names(self.cells, *self.columns)), None)

    def is_split_by(self, other: "_Key") -> bool:
        pairs = {pair for pair in zip(self.texts, other.texts, strict=True) if all(pair)}
        return len(pairs) > len({text for text, _ in pairs})

    def __str__(self) -> str:
        name = "the unnamed column" if is_unnamed(self.name) else repr(self.name)
        return f"{name} of {self.cells.header.path}"


def _without_family(text: str | None) -> str | None:
    half = len(text or "") // 2
    return text and (text[:half] if text[:half] == text[half + 1 :] else text.split("_", 1)[-1])


@dataclass(frozen=True, eq=False)
class _Pair:
    own: _Key
    other: _Key  # among the labels

    @cached_property
    def matches(self) -> dict[str, str]:
        """The table's spelling of each of the labels' IDs that it has."""
        return self.own.spellings.match(self.other.distinct)

    @cached_property
    def translated(self) -> list[str | None]:
        return [self.matches.get(text or "") for text in self.other.texts]

    @property
    def is_mostly_matched(self) -> bool:
        """Under different names, a few numbers could match by chance."""
        return 2 * len(self.matches) > min(len(self.own.distinct), len(self.other.distinct))

    def contradicts(self, rows: IntArray, records: IntArray) -> bool:
        ids = (
            (self.own.texts[row], self.translated[at])
            for row, at in zip(rows, records, strict=True)
        )
        return any(own and other and own != other for own, other in ids)


def shared_columns(header: Header, labels: Header, skipped: Collection[int]) -> dict[int, int]:
    """The table's column for each column of the labels, not `skipped`, that has its name."""
    names = {name: at for at, name in enumerate(labels.names[:_MAX_SHARED]) if at not in skipped}
    named = [name for name in names if not is_unnamed(name) and name not in header.repeated]
    return {names[name]: column for name, column in header.find_each(named).items()}


def join(
    cells: Cells,
    labels: Cells,
    given: Sequence[str],
    values: Collection[int],
    used: Collection[int],
) -> Join:
    """`given` is --id. Of the labels' columns that are `used`, `values` are targets or weights."""
    header = cells.header
    own, other = _Side(cells, given, ()), _Side(labels, given, values)
    shared = [
        _Pair(own.key(column), other.key(at))
        for at, column in shared_columns(header, labels.header, values).items()
    ]
    shared = [pair for pair in shared if not (pair.own.counts_rows or pair.other.counts_rows)]
    if not own.ids and labels.header.has("row") and labels.header.has("rank"):
        return _join_suggestions(cells, labels)
    pairs = _find_pairs(own, other, [] if given else shared)
    n_matches = max((len(pair.matches) for pair in pairs), default=0)
    for key in other.ids:
        n_across = len(set(header.names).intersection(key.distinct))
        if n_across > max(n_matches, len(key.distinct) / 2):
            fault = f"The IDs in {key} are the names of columns in {header.path}."
            raise ValueError(f"{fault} {TRANSPOSE_ADVICE}")
    if pairs:
        return _join_by_id(pairs, [] if given else shared, used)
    if not (shared or (own.ids and other.ids)):
        return _join_by_order(cells, labels, lacking=labels if own.ids else cells)
    own_key = own.ids[0] if own.ids else shared[0].own
    other_key = other.ids[0] if other.ids else shared[0].other
    raise ValueError(
        f"No ID in {other_key} ({list_some(other_key.distinct, 3)}) picks out rows by {own_key} "
        f"({list_some(own_key.distinct, 3)}). Spell the IDs alike, or name their column with --id."
    )


class _Side:
    """One file's `ids`, likeliest first, and its other `texts`, which may repeat an ID."""

    def __init__(self, cells: Cells, given: Sequence[str], values: Collection[int]) -> None:
        header, self.key = cells.header, cache(lambda *columns: _Key(cells, columns))
        self.is_given = bool(given[1:] or (given and header.has(given[0])))
        skipped = {*values, *find_remarks(cells)}
        first = [at for at in range(min(len(header.names), _MAX_SHARED)) if at not in skipped]
        columns = [*find_ids(cells, skipped, None), *find_numbered(cells, first, None)]
        if values:  # A field book repeats each line, so there a name such as Line is enough.
            columns += [at for at in possible_ids(header) if at in first and cells.is_whole(at)]
        keys = [self.key(at) for at in dict.fromkeys(columns) if self.key(at).distinct]
        self.ids = [key for key in keys if not key.counts_rows] or keys
        self.texts = [
            self.key(at) for at in first if at in cells.text_columns and at not in columns
        ]
        if header.is_plink:
            self.ids.append(self.key(*header.plink_ids))
        if self.is_given:
            self.ids, self.texts = [self.key(*map(header.require, given))], []
        elif header.markers and header.n_ids:
            bare = _Key(cells, (0,), drops_family=True)
            self.ids += [bare] if len(bare.distinct) == len(self.key(0).distinct) else []


def _find_pairs(own: _Side, other: _Side, shared: list[_Pair]) -> list[_Pair]:
    """The IDs that have one name in both files or, failing that, those whose values match."""
    if own.is_given and other.is_given:
        shared = [_Pair(own.ids[0], other.ids[0])]
    matching = [pair for pair in shared if pair.matches]
    if by_name := [pair for pair in matching if pair.own in own.ids or pair.other in other.ids]:
        return by_name
    crossed = [*product(own.ids, other.ids + other.texts), *product(own.texts, other.ids)]
    by_value = [pair for pair in starmap(_Pair, crossed) if pair.is_mostly_matched]
    # Fractions, such as cores 1.1 and 1.2, are IDs only if nothing else is.
    return by_value or [pair for pair in matching if pair.other.differs_by_row][:1]


def _join_by_id(pairs: list[_Pair], shared: list[_Pair], used: Collection[int]) -> Join:
    pair = max(pairs, key=lambda pair: len(pair.matches))
    own, other = pair.own, pair.other
    for more in shared:
        if (
            more is not pair
            and more.matches
            and (own.is_split_by(more.own) or other.is_split_by(more.other))
        ):
            both = shlex.quote(f"{more.own.name},{own.name}")
            raise ValueError(
                f"{own.name!r} repeats, and {more.own.name!r}, which both files have, tells those "
                f"rows apart. If a label belongs to a pair of the two, give --id {both}. If it "
                f"holds for every row of its {own.name!r}, give --id {shlex.quote(own.name)}."
            )
    values = {column: as_codes(other.cells.levels(column)) for column in used}
    records = pd.DataFrame({"id": pair.translated} | values).dropna()
    is_copy = records.duplicated()
    records = records.loc[~is_copy, ["id"]].reset_index(names="record")
    joined = pd.DataFrame({"id": own.texts}).reset_index(names="row").merge(records, "left", "id")
    rows, places = joined["row"].to_numpy(), joined["record"].fillna(-1).to_numpy(dtype=int)
    for rival in pairs:
        if rival is not pair and rival.contradicts(rows[places >= 0], places[places >= 0]):
            raise ValueError(
                f"The labels could be joined by {other} to {own}, or by {rival.other} to "
                f"{rival.own}, and the two disagree. Name the ID column with --id."
            )

    unmatched = [text for text in other.distinct if text not in pair.matches]
    respelt = [f"{text} = {match}" for text, match in pair.matches.items() if text != match]
    notes = [
        f"{len(texts):,} ID(s) among the labels {what}: {list_some(texts, 4)}."
        for texts, what in [(unmatched, "matched no row"), (respelt, "are spelt in another way")]
        if texts
    ]
    if own.counts_rows or other.counts_rows:
        notes.append(f"Joined {other} to {own}, one of which only counts the rows. Check that.")
    description = (
        f"by {other} and {own}: {len(records):,} records went to {len(pair.matches):,} of "
        f"{len(own.distinct):,} IDs, and {is_copy.sum():,} exact copies counted once"
    )
    return Join(rows, places, own.columns, other.columns, description, notes)


def _join_suggestions(cells: Cells, labels: Cells) -> Join:
    """For a table without IDs, `selftrain suggest` lists the rows' numbers in the file."""
    path, column = cells.header.path, labels.header.require("row")
    listed = pd.Index(labels.numbers[:, column])
    if listed.has_duplicates or not listed.isin(cells.row_numbers).all():
        raise ValueError(
            f"Column 'row' of {labels.header.path} must name rows of {path}, once each. "
            "Use the table that the rows were suggested from."
        )
    note = f"Joined the labels by their row numbers. {path} must not have been sorted since."
    records = listed.get_indexer(pd.Index(cells.row_numbers))
    return Join(np.arange(len(cells)), records, (), (column,), "by row number", [note])


def _join_by_order(cells: Cells, labels: Cells, lacking: Cells) -> Join:
    # Empty rows were skipped, but in a single column of labels each is an unlabelled sample.
    positions: IntArray = np.arange(len(labels))
    if len(labels) != len(cells):
        positions = labels.row_numbers - labels.header.first_row
    if positions[-1] + 1 != len(cells):
        raise ValueError(
            f"{lacking.header.path} has no ID column to join on, and {len(labels):,} labels cannot "
            f"be paired with {len(cells):,} rows by their order. Add IDs to both, name them with "
            "--id, or write NA for no label."
        )
    records = np.full(len(cells), -1)
    records[positions] = np.arange(len(labels))
    note = f"Joined the labels to the rows by their order, as {lacking.header.path} has no IDs."
    return Join(np.arange(len(cells)), records, (), (), "by order", [f"{note} Check the orders."])
