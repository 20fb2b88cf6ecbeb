"""The `selftrain` command."""

import sys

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


def main() -> None:
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        say(f"Error: {error or 'out of memory. Use a smaller input.'}", err=True)
        sys.exit(1)
