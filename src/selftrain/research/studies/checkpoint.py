"""A folder of finished sweep points, each in a JSON file that is named by its fingerprint."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from selftrain.output import atomic_path
from selftrain.research.studies.columns import Columns

_UNCHECKED_TYPES = {
    "round": int,
    **dict.fromkeys(["theory", "systematic", "stochastic", "simulated", "standard_error"], float),
    "sampler": str,
}


class Checkpoint:
    """Several sweeps may share the folder, even at the same time."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> Columns | None:
        """None for a point that is missing or damaged."""
        try:
            stored = json.loads(self._path(key).read_bytes())
        except (FileNotFoundError, ValueError, RecursionError):
            return None
        if not isinstance(stored, dict):
            return None
        if "checksum" not in stored:
            return stored if _is_well_formed(stored) else None
        return stored if stored.pop("checksum") == _checksum(key, stored) else None

    def save(self, key: str, columns: Columns) -> None:
        try:
            self._write(key, columns)
        except FileNotFoundError:
            # Another sweep has finished, and removed the folder while it was empty.
            self.folder.mkdir(parents=True, exist_ok=True)
            self._write(key, columns)

    def remove(self, keys: Iterable[str]) -> None:
        """Remove these points, and the folder if nothing else is in it."""
        for key in keys:
            self._path(key).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _write(self, key: str, columns: Columns) -> None:
        with atomic_path(self._path(key)) as temporary:
            temporary.write_text(json.dumps({**columns, "checksum": _checksum(key, columns)}))

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.json"


def _checksum(key: str, columns: Columns) -> str:
    """It covers the key too, so that a file under another point's name counts as damaged."""
    return hashlib.sha256(json.dumps([key, columns]).encode()).hexdigest()


def _is_well_formed(stored: dict[str, Any]) -> bool:
    """All that can be checked of a point with no checksum, as version 0.1 wrote them."""
    if list(stored) != list(_UNCHECKED_TYPES) or not all(
        isinstance(values, list) for values in stored.values()
    ):
        return False
    size = len(stored["round"])
    return stored["round"] == list(range(max(size, 1))) and all(
        list(map(type, stored[name])) == [kind] * size for name, kind in _UNCHECKED_TYPES.items()
    )
