"""The `selftrain` command."""

import atexit
import gc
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
from selftrain.cli.evaluate import evaluate
from selftrain.cli.fit import fit
from selftrain.cli.inspect import inspect
from selftrain.cli.predict import example, predict
from selftrain.cli.reproduce import reproduce
from selftrain.cli.simulate import simulate
from selftrain.cli.suggest import suggest
from selftrain.cli.sweep import sweep
from selftrain.cli.terminal import say
from selftrain.output import remove_unfinished

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (simulate, sweep, reproduce, inspect, suggest, fit, predict, evaluate, example):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Self-training in linear regression: theory, simulation, and fits to your own table."""
    if version:
        say(f"selftrain {__version__}")
        raise typer.Exit


@contextmanager
def _prompt_interrupt() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, and exit a second after any of them at the latest.

    Python cannot act on a signal while a long matrix product runs.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    # Windows has no SIGHUP, and nohup asks for it to be ignored.
    names = [name for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    endings = [signal.Signals[name] for name in names]
    endings = [number for number in endings if signal.getsignal(number) != signal.SIG_IGN]
    caught: list[int] = []

    def terminate(number: int, _frame: object) -> None:
        caught.append(number)
        raise KeyboardInterrupt

    def watch() -> None:
        with receiver:
            while received := receiver.recv(1):
                if received[0] in (signal.SIGINT, *endings):
                    time.sleep(1)  # ample for the usual clean-up
                    remove_unfinished()
                    os._exit(128 + received[0])

    with sender:
        previous_fd = signal.set_wakeup_fd(sender.fileno())
        previous_handlers = {number: signal.signal(number, terminate) for number in endings}
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
            signal.set_wakeup_fd(previous_fd)
            if caught:
                sys.exit(128 + caught[0])


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and again at exit, would take a
    # fifth of a small fit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        with _prompt_interrupt():
            app(windows_expand_args=False)  # The '*' of --features means columns, not files.
    except (ValueError, OSError, MemoryError) as error:
        say(f"Error: {str(error) or 'out of memory. Use a smaller input.'}", err=True)
        sys.exit(1)
