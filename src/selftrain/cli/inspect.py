"""`selftrain inspect`: how the files would be read, and the option that changes each part."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from selftrain.cli.option_groups import with_option_groups
from selftrain.cli.reading import (
    LabelOptions,
    ReadingOptions,
    RoleOptions,
    TablePath,
    UnlabelledOptions,
    decide_reading,
)
from selftrain.cli.terminal import say, to_json

if TYPE_CHECKING:
    from selftrain.tables.decision import Decision
    from selftrain.tables.file import TableFile

Facts = dict[str, Any]

_OPTIONS = {  # for a column with this role
    "feature": "--drop, --covariates",
    "ID": "--id, --features",
    "set aside": "--features, --covariates",
    "undecided": "--drop, --features, --covariates, --groups",
}
_OPTIONS_AMONG_LABELS = {"ID": "--id", "set aside": "--covariates, --groups, --target"}
_BY_MARKER = ("VCF", "HapMap", "PLINK's .traw")  # formats with a column for each sample
_UNUSABLE = ("empty", "repeated name")


@with_option_groups
def inspect(
    table: TablePath,
    target: Annotated[
        list[str] | None, Option("--target", "-t", help="The column to predict. Repeatable.")
    ] = None,
    *,
    labels: LabelOptions,
    unlabelled: UnlabelledOptions,
    json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
    roles: RoleOptions,
    reading: ReadingOptions,
) -> None:
    """Show how fit would read the files: the layout, the join, and each column's role."""
    decision = decide_reading(table, target, roles, reading, labels, unlabelled)
    facts = {
        "files": [_describe_file(file, decision) for file in decision.files],
        "join": decision.samples.join.description or None,
    } | _describe_rows(decision)
    if json:
        echo(to_json(facts))
    else:
        _print(facts)


def _describe_file(file: "TableFile", decision: "Decision") -> Facts:
    by_role = defaultdict(list)
    for column, name in enumerate(file.header.names if file in decision.roles_by_file else ()):
        by_role[decision.roles_by_file[file][column]].append(name or f"column {column + 1}")
    options = _OPTIONS if file is decision.samples.table else _OPTIONS_AMONG_LABELS
    return {
        "path": str(file.path),
        "format": file.grid.kind,
        "header_row": file.layout.header_row or None,
        "skipped_rows": list(file.layout.skipped),
        "decimal": file.numbers.mark if file.grid.head else None,
        "transposed": file.header.is_turned,
        "n_rows": len(file.read()),
        "n_columns": len(file.header.names),
        "roles": [
            {
                "role": role,
                "reason": reason,
                "columns": names,
                "options": None if reason in _UNUSABLE else options.get(role),
            }
            for (role, reason), names in by_role.items()
        ],
    }


def _describe_rows(decision: "Decision") -> Facts:
    """What stops a fit is a finding like any other here."""
    from selftrain.tables.training import rows_of

    try:
        rows = rows_of(decision, needs_labels=False)
    except ValueError as error:
        return {"rows": None, "notes": decision.samples.notes, "question": str(error)}
    counts = {
        "n_rows": len(rows.X),
        "n_features": len(rows.features),
        "n_groups": len(rows.X) if rows.groups is None else len(set(rows.groups)),
        "n_labelled": dict(zip(rows.targets, rows.labelled.sum(axis=0).tolist(), strict=True)),
        "categories": rows.categories,
        "n_gaps": sum(rows.gaps.values()),
    }
    return {"rows": counts, "notes": rows.notes, "question": None}


def _print(facts: Facts) -> None:
    from selftrain.tables.names import list_some

    for index, file in enumerate(facts["files"]):
        _print_file(file, is_main=not index)
    if facts["join"]:
        say(f"Joined {facts['join']}.  [--id]")
    if rows := facts["rows"]:
        say(f"To fit: {rows['n_rows']:,} rows and {rows['n_features']:,} feature(s).  [--exclude]")
        for target, count in rows["n_labelled"].items():
            say(f"  {target!r} has {count:,} labels.  [--missing]")
        say(f"  {rows['n_gaps']:,} cells of the features are gaps.  [--missing]")
        if rows["categories"]:
            say(f"  These hold categories: {list_some(rows['categories'])}.")
        say(f"  The rows form {rows['n_groups']:,} groups, each held out whole.  [--id, --groups]")
    for note in facts["notes"]:
        say(f"Note: {note}")
    if facts["question"]:
        say(f"fit would stop here. {facts['question']}")


def _print_file(file: Facts, *, is_main: bool) -> None:
    from selftrain.tables.names import list_some

    kind = file["format"]
    options = {"text": "  [--encoding, --separator]", "sheet": "  [--sheet]"}.get(
        kind.split()[0], ""
    )
    say(f"{file['path']}: {kind}.{options if is_main else ''}")
    if file["header_row"]:
        mark = f" The decimal mark is {file['decimal']!r}." if file["decimal"] else ""
        option = "  [--decimal]" if mark and is_main else ""
        say(f"  The header is row {file['header_row']}.{mark}{option}")
    unit = "column" if file["transposed"] or kind in _BY_MARKER else "row"
    size = f"{file['n_rows']:,} records of {file['n_columns']:,} value(s)"
    say(f"  It has {size}, one in each {unit}.{'  [--transpose]' if is_main else ''}")
    for each in file["roles"]:
        names = each["columns"]
        listed = list_some(names) if len(names) <= 8 else f"{names[0]!r} to {names[-1]!r}"
        count = f" ({len(names):,} columns)" if len(names) > 8 else ""
        options = f"  [{each['options']}]" if each["options"] else ""
        say(f"    {each['role']:<10} {listed}{count}: {each['reason']}{options}")
    say()
