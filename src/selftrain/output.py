"""Writing files so that nothing is lost and nothing is left half written."""

import csv
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from uuid import uuid4

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+\.?\d*")
_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
_PLINK_SET = (".bed", ".bim", ".fam")  # naming one reads all three
_PICTURES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff")
# No command writes these, and text under such a name would pass for a damaged file.
_NOT_WRITTEN = ".gz .bz2 .xz .zip .zst .xlsx .xlsm .xlsb .xls .ods .parquet .pq .feather .npy .npz"
_CONTROL_CODES = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)]}
PICTURE_MARK = "Drawn by selftrain"  # in a picture's metadata
_MAX_PICTURE_BYTES = 2**27
_unfinished: set[Path] = set()


def is_standard_output(path: str | os.PathLike[str] | None) -> bool:
    return path is not None and os.fspath(path) in _STANDARD_OUTPUT


def is_stream(path: Path) -> bool:
    """Whether `path` is written to, as a pipe or a terminal is, and not replaced."""
    is_named = is_standard_output(path) or str(path) == "/dev/stderr"
    return is_named or path.is_fifo() or path.is_char_device()


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Yield a path to write to. If the block succeeds, it replaces `path`, or goes to that stream.

    A replaced file keeps its permissions. A new one that is `private` is for its owner alone.
    """
    path = Path(path)
    name = f".{uuid4().hex}{path.suffix}"
    streams, final = is_stream(path), path.resolve()
    temporary = Path(tempfile.gettempdir(), name) if streams else final.with_name(name)
    _unfinished.add(temporary)
    try:
        _refuse_read_only(path)
        if private or streams or final.exists():
            temporary.touch(0o600)  # what replaces a private file is never readable by others
        yield temporary
        if streams:
            _send(temporary, path)
        else:
            _replace(final, temporary)
    finally:
        temporary.unlink(missing_ok=True)
        _unfinished.discard(temporary)


def _send(temporary: Path, stream: Path) -> None:
    with (
        temporary.open("rb") as file,
        nullcontext(sys.stdout.buffer) if is_standard_output(stream) else stream.open("ab") as out,
    ):
        shutil.copyfileobj(file, out)
        out.flush()


def _replace(final: Path, temporary: Path) -> None:
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    if final.exists():
        old = final.stat()
        for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
            with suppress(OSError):  # only as far as this user may
                os.chown(temporary, *owner)
        temporary.chmod(old.st_mode)
    temporary.replace(final)


def remove_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()


def _refuse_read_only(path: Path) -> None:
    if is_stream(path) or not path.exists():
        return
    # Replacing a file needs no right to write to it, and root has every right, so the mode counts.
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise ValueError(f"{path} is read-only. Choose another name, or make it writable.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy a file."""
    taken = list(filter(None, inputs))
    plink_sets = [path for path in taken if path.suffix in _PLINK_SET]
    taken += [path.with_suffix(suffix) for path in plink_sets for suffix in _PLINK_SET]
    for path in filter(None, outputs):
        if is_stream(path):
            continue
        if any(_is_same_file(path, other) for other in taken):
            fault = "is also an input or another output of this command"
            raise ValueError(f"{path} {fault}. Choose another name.")
        if path.suffix.lower() in _NOT_WRITTEN.split():
            remedy = "End a table's name in .csv, and a model's in .json."
            raise ValueError(f"{path} would not be a true {path.suffix} file. {remedy}")
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
        if not path.resolve().parent.is_dir():
            raise ValueError(f"The folder of {path} does not exist. Create it, or choose another.")
        _refuse_read_only(path)
        taken.append(path)


def _is_same_file(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.resolve() == other.resolve() or (both_exist and one.samefile(other))


def check_replaceable(path: Path | None, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """A slip in a name must not destroy data, so a command replaces only what it could write."""
    holds_data = path and not is_stream(path) and path.is_file() and path.stat().st_size
    if path and holds_data and not is_of_kind(path):
        remedy = "Choose another name, or add --force to replace it."
        raise ValueError(f"{path} exists, and is not {kind}. {remedy}")


def check_picture(path: Path | None, *, force: bool = False) -> None:
    if path and path.suffix.lower() not in _PICTURES:
        raise ValueError(f"{path} does not name a kind of picture. End it in .png, .pdf or .svg.")
    if not force:
        check_replaceable(path, "a picture that selftrain drew", _is_our_picture)


def _is_our_picture(path: Path) -> bool:
    return path.stat().st_size < _MAX_PICTURE_BYTES and PICTURE_MARK.encode() in path.read_bytes()


@contextmanager
def csv_writer(path: Path) -> Iterator[Any]:
    """Write CSV through `atomic_path`.

    A file gets a byte-order mark, or Excel would take it for Windows-1252. A stream may end at a
    terminal, so its control codes are spelt out.
    """
    streams = is_stream(path)
    encoding = "utf-8" if streams else "utf-8-sig"
    with atomic_path(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        yield csv.writer(_WithoutControlCodes(file) if streams else file)


class _WithoutControlCodes(NamedTuple):
    file: TextIO

    def write(self, row: str) -> None:
        self.file.write(row.removesuffix("\r\n").translate(_CONTROL_CODES) + "\r\n")


def as_spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
