"""Finding columns by name, pattern or range."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import translate
from functools import cached_property
from itertools import islice
from pathlib import Path

from selftrain.tables.markers import Marker, as_marker

_UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|\.\.\.\d+)?", re.IGNORECASE)


def name_key(name: str) -> str:
    """Equal for names that differ in case, spacing or the spelling of a number, as 450 and 450,0 do."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    if key[:1].isdigit() and "_" not in key and ("e" not in key or "e+" in key):
        with suppress(ValueError):
            return repr(float(key.replace(",", ".")))
    return key


def _key_after_r(name: str) -> str:
    """Also equal for a name and what R makes of it: X1000 for 1000, and dry.mass for dry mass."""
    return re.sub(r"[^\w.]", ".", name_key(re.sub(r"^X(?=[\d.])", "", name)))


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def list_some(items: Collection[object], limit: int = 8) -> str:
    texts = map(repr, islice(items, limit))
    shown = ", ".join(text if len(text) <= 100 else f"{text[:60]}...{text[-30:]}" for text in texts)
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


@dataclass(frozen=True)
class Header:
    path: Path
    names: list[str]

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(name_key(name), []).append(column)
        return columns

    @cached_property
    def is_plink(self) -> bool:
        return self.has("#IID") or (self.has("IID") and (self.has("FID") or self.has("#FID")))

    @cached_property
    def markers(self) -> dict[int, Marker]:
        """The columns that count an allele. Without PLINK's column IID, it takes a name with both alleles to tell."""
        has_iid = self.has("IID") or self.has("#IID")
        named = (
            (column, name) for column, name in enumerate(self.names) if has_iid or "(/" in name
        )
        return {column: marker for column, name in named if (marker := as_marker(name))}

    def has(self, name: str) -> bool:
        return name_key(name) in self._columns

    def find(self, name: str | None) -> int | None:
        """The column called `name`. Letter case matters only where two columns differ in nothing else."""
        similar = self._columns.get(name_key(name), []) if name else []
        matches = [column for column in similar if self.names[column] == name] or similar
        if len(matches) > 1:
            raise ValueError(
                f"{self.path} has {len(matches)} columns called {name!r}. Give each its own name."
            )
        return matches[0] if matches else None

    def find_all(self, names: Iterable[str | None]) -> set[int]:
        """The columns of those `names` that are present."""
        return {column for column in map(self.find, names) if column is not None}

    def require(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            close = get_close_matches(name, self.names[:2000], 1)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close
                else f"Its columns are {list_some(self.names)}."
            )
            if any(name in re.split(r"[,;\t| ]", other) for other in self.names):
                hint += " If its cells were split in the wrong places, give --separator."
            raise ValueError(f"{self.path} has no column {name!r}. {hint}")
        return column

    def select(self, choices: Sequence[str]) -> set[int]:
        """Each choice is a name, a pattern such as ``nm*``, a range ``first:last``, or a comma list of these."""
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
                chosen.update(
                    [i for i, name in enumerate(self.names) if pattern.match(name)]
                    or [self.require(choice)]
                )
        return chosen

    def find_features(self, features: Sequence[str]) -> dict[str, int]:
        """The column of each feature that is present, if need be under the name that R gives it."""
        columns = {name: column for name in features if (column := self.find(name)) is not None}
        if len(columns) < len(features):
            taken = set(columns.values())
            spare = {
                column: _key_after_r(name)
                for column, name in enumerate(self.names)
                if column not in taken
            }
            counts = Counter(spare.values())
            renamed = {key: column for column, key in spare.items() if counts[key] == 1}
            found = (
                (name, columns.get(name, renamed.get(_key_after_r(name)))) for name in features
            )
            columns = {name: column for name, column in found if column is not None}
        if len(set(columns.values())) < len(columns):
            name = self.names[Counter(columns.values()).most_common(1)[0][0]]
            raise ValueError(
                f"Column {name!r} of {self.path} matches two features. Add the other, in its exact case."
            )
        return columns
