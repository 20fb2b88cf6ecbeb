"""The model file: plain JSON with a version and a checksum. docs/model-file.md describes it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from cattrs import BaseValidationError

from selftrain.checks import GIB, check_count
from selftrain.output import atomic_path
from selftrain.saved import version_1, version_2
from selftrain.saved.contents import Contents

FORMAT, VERSION = "selftrain-model", 2
MAX_BYTES = 2 * GIB
_READERS = {1: version_1.read, 2: version_2.read}


def write_model_file(contents: Contents, path: str | os.PathLike[str]) -> None:
    content = {"format": FORMAT, "version": VERSION} | version_2.write(contents)
    text = json.dumps(content | {"sha256": _checksum(content)}) + "\n"
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"The model is over the limit of {MAX_BYTES // GIB} GiB for a file. Keep fewer features."
        )
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="ascii")


def read_model_file(path: str | os.PathLike[str]) -> Contents:
    path = Path(path)
    damaged = (
        f"{path} is damaged, or is not a selftrain model. Restore it, or run selftrain fit again."
    )
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else {}
        version = (
            check_count("version", content["version"]) if content["format"] == FORMAT else None
        )
        if version in _READERS and content.pop("sha256") == _checksum(content):
            return _READERS[version](content)
    except (ValueError, TypeError, LookupError, RecursionError, BaseValidationError):
        raise ValueError(damaged) from None
    if version and version > VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}; this release reads up to {VERSION}. Upgrade selftrain."
        )
    raise ValueError(damaged)


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    ).hexdigest()
