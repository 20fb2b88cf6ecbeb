"""The model file: plain JSON with a version and a checksum. docs/model-file.md describes it."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from selftrain.checks import GIB, check_count
from selftrain.learning.predicting.kernel import KernelPredictor
from selftrain.output import atomic_path
from selftrain.saved import schema, version_1, version_2
from selftrain.saved.codecs import UnknownKindError
from selftrain.saved.contents import Contents

FORMAT, VERSION = "selftrain-model", 3
MAX_BYTES = 2 * GIB
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: version_1.migrate,
    2: version_2.migrate,
}


def count_rows_held(contents: Contents) -> int:
    """How many of the user's rows the file holds, for the target that has most."""
    kernels = [each for each in contents.model.predictors if isinstance(each, KernelPredictor)]
    return max((len(each.reference.features) for each in kernels), default=0)


def write_model_file(contents: Contents, path: str | os.PathLike[str]) -> None:
    content = {"format": FORMAT, "version": VERSION} | schema.write(contents)
    text = json.dumps(content | {"sha256": _checksum(content)}, separators=(",", ": ")) + "\n"
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"The model is over the limit of {MAX_BYTES // GIB} GiB for a file. "
            "Keep fewer features."
        )
    with atomic_path(path, private=count_rows_held(contents) > 0) as temporary:
        temporary.write_text(text, encoding="ascii")


def read_model_file(path: str | os.PathLike[str]) -> Contents:
    path = Path(path)
    damaged = f"{path} is damaged, or is not a selftrain model. Restore it, or fit the model again."
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else {}
        is_ours = content["format"] == FORMAT
        version = check_count("version", content["version"]) if is_ours else 0
        is_sound = 0 < version <= VERSION and content.pop("sha256") == _checksum(content)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise ValueError(damaged) from None
    if version > VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}; this release reads up to {VERSION}. "
            "Upgrade selftrain."
        )
    if not is_sound:
        raise ValueError(damaged)
    try:
        return schema.read(_MIGRATIONS[version](content) if version < VERSION else content)
    except UnknownKindError as unknown:
        raise ValueError(
            f"{path} uses {unknown}, which this release lacks. Upgrade selftrain."
        ) from None
    except (ValueError, TypeError, LookupError, AttributeError, zlib.error):
        raise ValueError(damaged) from None


def _checksum(content: dict[str, Any]) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()
