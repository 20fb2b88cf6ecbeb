"""Matching the spellings of IDs and column names, and finding columns by name, pattern or range."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import translate
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.tables.markers import Marker, as_marker

UNNAMED = r"(unnamed: \d+(\.\d+)?|\.\.\.\d+)?"  # empty, or as pandas and R fill an empty name in
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)([.,]\d+|([.,]\d+)?e[-+]\d+)")
_PUNCTUATION = re.compile(r"\W")


def _plain(text: str) -> str:
    """The apostrophe is the one that we put before an ID which would run as a formula."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removeprefix("'")


def fold(text: str) -> str:
    """One key for the spellings that programs give to an ID or a name.

    It ignores letter case and spacing. It also undoes a spreadsheet's 450,0 or 450.0000004 for 450,
    and R's X450 and AB.2 for 450 and AB-2. Leading zeros count, so 007 is not 7.
    """
    text = _plain(text)
    if text[:1] == "x" and text[1:2].isdigit():
        text = text[1:]
    return ".".join(map(_fold_part, text.split("_")))


def _fold_part(part: str) -> str:
    if _DECIMAL.fullmatch(part):
        number = float(part.replace(",", "."))
        # Single precision has seven digits. A larger number is an ID, in which every digit counts.
        part = f"{number:.7g}" if abs(number) < 1e4 else repr(number).removesuffix(".0")
    return part[:1] + _PUNCTUATION.sub(".", part[1:])


class Spellings:
    """A file's IDs or names. One that is not spelt exactly so matches only if there is no rival."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = dict.fromkeys(texts)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key = defaultdict(list)
        for text in self._texts:
            by_key[fold(text)].append(text)
        return by_key

    def match(self, wanted: Iterable[str]) -> dict[str, str]:
        """The spelling here of each of those `wanted` that is present."""
        other = Spellings(wanted)
        found = {text: text for text in other._texts if text in self._texts}
        if len(found) < min(len(other._texts), len(self._texts)):
            for key, texts in other._by_key.items():
                own = self._by_key.get(key, [])
                if len(own) == len(texts) == 1 and _may_be_respelt(own[0], texts[0]):
                    found[texts[0]] = own[0]
        return found


def _may_be_respelt(one: str, other: str) -> bool:
    """R turns punctuation into dots, but nothing turns CD4+ into CD4-, or CC=O into CC#O."""
    has_no_punctuation = (not _PUNCTUATION.search(text.replace(".", "")) for text in (one, other))
    return _plain(one).removesuffix(".0") == _plain(other).removesuffix(".0") or any(
        has_no_punctuation
    )


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(UNNAMED, name, re.IGNORECASE))


def list_some(items: Collection[object], limit: int = 8) -> str:
    texts = map(repr, islice(items, limit))
    shown = ", ".join(text if len(text) <= 100 else f"{text[:60]}...{text[-30:]}" for text in texts)
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


@dataclass(frozen=True, eq=False)
class Header:
    """The names of a file's columns. Its format says that the first `n_ids` of them are IDs."""

    path: Path
    names: list[str]
    n_ids: int = 0
    first_row: int = 1  # the number of the row below the header and any rows of units
    durations: Mapping[int, float] = field(default_factory=dict)  # the file's ticks in a second
    is_turned: bool = False  # the file has a column for each sample

    @cached_property
    def _columns(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._columns)

    @cached_property
    def arrow_names(self) -> pa.Array:
        return pa.array(self.names, pa.large_string())

    @cached_property
    def index(self) -> "pd.Index[str]":
        index: pd.Index[str] = pd.Index(self.arrow_names.to_pandas())
        return index

    @cached_property
    def repeated(self) -> set[str]:
        if len(self._columns) == len(self.names):
            return set()
        return {name for name, count in Counter(self.names).items() if count > 1 and name}

    @cached_property
    def plink_ids(self) -> list[int]:
        """PLINK's columns FID and IID, as far as they are present. IID is last."""
        found = [at for at, name in enumerate(self.names[:20]) if name.upper() in ("IID", "#IID")]
        family = [at for at, name in enumerate(self.names[:20]) if name.upper() in ("FID", "#FID")]
        return family[:1] + found[:1] if found else []

    @property
    def is_plink(self) -> bool:
        return len(self.plink_ids) == 2 or self.names[0] == "#IID"

    @cached_property
    def markers(self) -> dict[int, Marker]:
        """The columns that count an allele. Without an IID, a name needs both alleles to tell."""
        if not (self.plink_ids or "(/" in "".join(self.names)):
            return {}
        named = (each for each in enumerate(self.names) if self.plink_ids or "(/" in each[1])
        return {column: marker for column, name in named if (marker := as_marker(name))}

    def matching(self, pattern: str) -> list[int]:
        """The columns whose whole names match `pattern`, in any letter case."""
        found = pc.match_substring_regex(self.arrow_names, f"^(?i:{pattern})$")
        return list(np.flatnonzero(found.to_numpy(zero_copy_only=False)).tolist())

    def find_each(self, names: Collection[str]) -> dict[str, int]:
        """The column of each of `names` that is present."""
        is_exact = all(name in self._columns for name in names)
        spelt = {name: name for name in names} if is_exact else self._spellings.match(names)
        if repeated := self.repeated.intersection(spelt.values()):
            name = min(repeated)
            count = self.names.count(name)
            raise ValueError(
                f"{self.path} has {count} columns called {name!r}. Rename all but one."
            )
        return {name: self._columns[spelt[name]] for name in names if name in spelt}

    def find(self, name: str | None) -> int | None:
        """The column called `name`. A marker also goes by its name without the alleles."""
        if not name:
            return None
        by_marker = (column for column, marker in self.markers.items() if marker.name == name)
        column = self.find_each([name]).get(name)
        return next(by_marker, None) if column is None else column

    def has(self, name: str) -> bool:
        return name in self._columns or bool(self._spellings.match([name]))

    def find_all(self, names: Iterable[str | None]) -> set[int]:
        """The columns of those `names` that are present."""
        return {column for column in map(self.find, names) if column is not None}

    def require(self, name: str) -> int:
        if (column := self.find(name)) is not None:
            return column
        close = get_close_matches(name, self.names[:2000], 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {list_some(self.names)}."
        if any(name in re.split(r"[,;\t| ]", other) for other in self.names[:2000]):
            hint += " If its cells were split in the wrong places, give --separator."
        raise ValueError(f"{self.path} has no column {name!r}. {hint}")

    def select(self, choices: Sequence[str]) -> set[int]:
        """Each choice is a name, a pattern such as ``nm*``, a range ``a:b``, or a list of these."""
        chosen: set[int] = set()
        for choice in choices:
            if (column := self.find(choice)) is not None:
                chosen.add(column)
            elif "," in choice:
                chosen |= self.select(choice.split(","))
            elif choice.count(":") == 1:
                first, last = sorted(map(self.require, choice.split(":")))
                chosen.update(range(first, last + 1))
            else:
                pattern = re.compile(translate(choice.strip()), re.IGNORECASE)
                matches = [at for at, name in enumerate(self.names) if pattern.match(name)]
                chosen.update(matches or [self.require(choice)])
        return chosen
