"""The command reproduce: the paper's figures, and a check of its claims."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import selftrain as st
from selftrain.cli.terminal import say


def reproduce(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")],
    figures: Annotated[
        list[str] | None,
        Option(
            "--figures",
            "--figure",
            help="Draw only these, such as 1,3 or theorem3_6.",
            show_default="all",
        ),
    ] = None,
    titles: Annotated[bool, Option(help="Give each figure and panel a title.")] = True,
    footnotes: Annotated[bool, Option(help="Explain lines and points below each figure.")] = True,
    seed: Annotated[int, Option(min=0, help="Seed of the random numbers.")] = 0,
) -> None:
    """Redraw the paper's linear figures, and check its claims against their numbers."""
    names = [name.strip() for name in ",".join(figures).split(",")] if figures else None
    outcomes = st.reproduce(output, seed, figures=names, titles=titles, footnotes=footnotes)
    say(f"{sum(outcomes.values())} of {len(outcomes)} claims hold. See {output / 'report.md'}.")
    if not all(outcomes.values()):
        raise Exit(1)
