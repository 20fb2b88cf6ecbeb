"""Running a library in a process of its own, so that a file which crashes it gets a message."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any


def run_isolated(script: str, request: object, crashed: str) -> Iterator[Any]:
    """Send `request` to a `script` in this folder, and yield its answers. It may send an error."""
    command = [sys.executable, "-P", str(Path(__file__).parent / script)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as child:
        assert child.stdin
        assert child.stdout
        try:
            pickle.dump(request, child.stdin)
            child.stdin.close()
            with suppress(EOFError, pickle.UnpicklingError):
                while not isinstance(answer := pickle.load(child.stdout), Exception):
                    yield answer
                raise answer
            child.wait()
        finally:
            child.kill()
    if child.returncode:
        raise ValueError(crashed)
