"""Pairing a table's rows with the records of a file of labels."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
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


class _Key:
    """One file's columns that may be joined on. Their `kind` is "ID", "text" or "shared"."""

    def __init__(self, cells: Cells, *columns: int, kind: str = "ID") -> None:
        self.cells, self.columns, self.kind, self.is_id = cells, columns, kind, kind == "ID"
        self.name = ",".join(cells.header.names[column] for column in columns)
        self.texts: list[str | None] = sample_names(cells, *columns).to_pylist()

    @cached_property
    def distinct(self) -> dict[str, None]:
        return dict.fromkeys(filter(None, self.texts))

    def is_split_by(self, other: "_Key") -> bool:
        pairs = {pair for pair in zip(self.texts, other.texts, strict=True) if all(pair)}
        return len(pairs) > len({text for text, _ in pairs})

    def __str__(self) -> str:
        name = "the unnamed column" if is_unnamed(self.name) else repr(self.name)
        return f"{name} of {self.cells.header.path}"


class _Pair(NamedTuple):
    own: _Key
    other: _Key  # among the labels
    matches: dict[str, str]  # the table's spelling of each of the labels' IDs that it has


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
    columns = shared_columns(cells.header, labels.header, values)
    own = _find_keys(cells, given, (), columns.values())
    other = _find_keys(labels, given, values, columns)
    has_ids = [any(key.is_id for key in keys) for keys in (own, other)]
    if not has_ids[0] and labels.header.has("row") and labels.header.has("rank"):
        return _join_suggestions(cells, labels)

    namesakes = [each for each in product(own, other) if _have_one_name(*each)]
    shared = [pair for pair in starmap(_match, namesakes) if pair.matches]
    pairs = [pair for pair in shared if pair.own.is_id or pair.other.is_id]
    # Fractions, such as cores 1.1 and 1.2, are IDs only if nothing else is.
    fractions = [pair for pair in shared if _differs_by_row(pair.other)]
    pairs = pairs or _match_by_values(own, other) or fractions[:1]
    n_matches = max((len(pair.matches) for pair in pairs), default=0)
    for key in (key for key in other if key.is_id):
        n_across = len(set(cells.header.names).intersection(key.distinct))
        if n_across > max(n_matches, len(key.distinct) / 2):
            fault = f"The IDs in {key} are the names of columns in {cells.header.path}."
            raise ValueError(f"{fault} {TRANSPOSE_ADVICE}")
    if pairs:
        return _join_by_id(pairs, shared, used)
    if not (namesakes or all(has_ids)):
        return _join_by_order(cells, labels, lacking=labels if has_ids[0] else cells)
    raise ValueError(
        f"No ID in {other[0]} ({list_some(other[0].distinct, 3)}) picks out rows by {own[0]} "
        f"({list_some(own[0].distinct, 3)}). Spell the IDs alike, or name their column with --id."
    )


def _find_keys(
    cells: Cells, given: Sequence[str], values: Collection[int], shared: Iterable[int]
) -> list[_Key]:
    """A file's IDs, and then its `shared` columns and other text, which may repeat an ID."""
    header = cells.header
    if given[1:] or (given and header.has(given[0])):
        return [_Key(cells, *map(header.require, given))]
    skipped = {*values, *find_remarks(cells)}
    first = [at for at in range(min(len(header.names), _MAX_SHARED)) if at not in skipped]
    ids = [*find_ids(cells, skipped, None), *find_numbered(cells, first, None)]
    if values:  # A field book repeats each line, so there a name such as Line is enough.
        ids += [at for at in possible_ids(header) if at in first and cells.is_whole(at)]
    ids = [column for column in ids if cells.is_filled(column).any()]
    texts = sorted(cells.text_columns.intersection(first))
    kinds = (
        dict.fromkeys(shared, "shared") | dict.fromkeys(texts, "text") | dict.fromkeys(ids, "ID")
    )
    keys = [_Key(cells, at, kind=kinds[at]) for at in dict.fromkeys([*ids, *kinds])]
    if any(key.is_id and not _counts_rows(key) for key in keys):
        keys = [key for key in keys if not _counts_rows(key)]
    if header.is_plink:
        keys.append(_Key(cells, *header.plink_ids))
    if header.markers and header.n_ids:  # PLINK exports an ID as FID_IID.
        bare = _Key(cells, 0)
        bare.texts = list(map(_without_family, bare.texts))
        keys += [bare] if len(bare.distinct) == len(keys[0].distinct) else []
    return keys


def _counts_rows(key: _Key) -> bool:
    """Two such columns match each other, whatever the samples are."""
    numbers = key.cells.numbers[:, key.columns[0]]
    is_generic = is_unnamed(key.name) or fold(key.name).rstrip(".") in _COUNTER_NAMES
    return is_generic and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _differs_by_row(key: _Key) -> bool:
    return tells_samples_apart(as_codes(sample_names(key.cells, *key.columns)), None)


def _without_family(text: str | None) -> str | None:
    half = len(text or "") // 2
    return text and (text[:half] if text[:half] == text[half + 1 :] else text.split("_", 1)[-1])


def _have_one_name(own: _Key, other: _Key) -> bool:
    is_clear = not is_unnamed(own.name) and own.name not in own.cells.header.repeated
    return is_clear and fold(own.name) == fold(other.name)


def _match(own: _Key, other: _Key) -> _Pair:
    return _Pair(own, other, Spellings(own.distinct).match(other.distinct))


def _match_by_values(own: list[_Key], other: list[_Key]) -> list[_Pair]:
    """Under different names, a few numbers could match by chance, so most must match."""
    allowed = ({"ID"}, {"ID", "text"})
    pairs = (
        _match(one, two) for one, two in product(own, other) if {one.kind, two.kind} in allowed
    )
    return [
        pair
        for pair in pairs
        if 2 * len(pair.matches) > min(len(pair.own.distinct), len(pair.other.distinct))
    ]


def _join_by_id(pairs: list[_Pair], shared: list[_Pair], used: Collection[int]) -> Join:
    """By the pair that matches most IDs, unless a rival or a `shared` column leaves a doubt."""
    own, other, matches = max(pairs, key=lambda pair: len(pair.matches))
    for more in shared:
        if own.is_split_by(more.own) or other.is_split_by(more.other):
            both = shlex.quote(f"{more.own.name},{own.name}")
            raise ValueError(
                f"{own.name!r} repeats, and {more.own.name!r}, which both files have, tells those "
                f"rows apart. If a label belongs to a pair of the two, give --id {both}. If it "
                f"holds for every row of its {own.name!r}, give --id {shlex.quote(own.name)}."
            )
    values = {column: as_codes(other.cells.levels(column)) for column in used}
    records = pd.DataFrame(
        {"id": [matches.get(text or "") for text in other.texts]} | values
    ).dropna()
    is_copy = records.duplicated()
    records = records.loc[~is_copy, ["id"]].reset_index(names="record")
    joined = pd.DataFrame({"id": own.texts}).reset_index(names="row").merge(records, "left", "id")
    rows, places = joined["row"].to_numpy(), joined["record"].fillna(-1).to_numpy(dtype=int)
    for rival in pairs:
        ids = (
            (rival.own.texts[row], rival.matches.get(rival.other.texts[at] or ""))
            for row, at in zip(rows[places >= 0], places[places >= 0], strict=True)
        )
        if rival.matches is not matches and any(one and two and one != two for one, two in ids):
            raise ValueError(
                f"The labels could be joined by {other} to {own}, or by {rival.other} to "
                f"{rival.own}, and the two disagree. Name the ID column with --id."
            )

    unmatched = [text for text in other.distinct if text not in matches]
    respelt = [f"{text} = {match}" for text, match in matches.items() if text != match]
    notes = [
        f"{len(texts):,} ID(s) among the labels {what}: {list_some(texts, 4)}."
        for texts, what in [(unmatched, "matched no row"), (respelt, "are spelt in another way")]
        if texts
    ]
    if _counts_rows(own) or _counts_rows(other):
        notes.append(f"Joined {other} to {own}, one of which only counts the rows. Check that.")
    description = (
        f"by {other} and {own}: {len(records):,} records went to {len(matches):,} of "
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
