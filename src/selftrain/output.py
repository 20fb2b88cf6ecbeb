"""Writing files so that nothing is lost and nothing is left half written."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+\.?\d*")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if the block succeeds."""
    final = Path(path).resolve()
    temporary = final.with_name(f".{uuid4().hex}{final.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            temporary.chmod(final.stat().st_mode)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy another file."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, outputs):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"{path} is also an input or another output of this command. Choose another name.")
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
        if not path.resolve().parent.is_dir():
            raise ValueError(f"The folder of {path} does not exist. Create it, or choose another.")
        taken.append(path)


def check_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff"):
        raise ValueError(f"{path} does not name a kind of picture. End it in .png, .pdf or .svg.")


def as_spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
