"""The `selftrain` command."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from selftrain import __version__
from selftrain.cli.fit import example, fit, predict
from selftrain.cli.research import reproduce, simulate, sweep
from selftrain.cli.terminal import say

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (simulate, sweep, reproduce, fit, predict, example):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Self-training in linear regression: theory, simulation, and fits to your own table."""
    if version:
        say(f"selftrain {__version__}")
        raise typer.Exit


@contextmanager
def _prompt_interrupt() -> Iterator[None]:
    """Exit a second after Ctrl-C at the latest. Python cannot act on it while a long matrix product runs."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def watch() -> None:
        with receiver:
            while received := receiver.recv(1):
                if received[0] == signal.SIGINT:
                    time.sleep(1)  # ample for the usual clean-up, as no file is open during such a product
                    os._exit(130)

    with sender:
        previous = signal.set_wakeup_fd(sender.fileno())
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)


def main() -> None:
    try:
        with _prompt_interrupt():
            app()
    except (ValueError, OSError, MemoryError) as error:
        say(f"Error: {str(error) or 'out of memory. Use a smaller input.'}", err=True)
        sys.exit(1)
