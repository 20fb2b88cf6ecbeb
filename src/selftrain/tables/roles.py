"""Deciding each column's role, once. docs/tables.md states these rules."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray
from selftrain.learning.rows.strings import kind_of_text
from selftrain.tables.blocks import Block, find_block
from selftrain.tables.cells import Cells, as_codes
from selftrain.tables.codes import refuse_coded_calls
from selftrain.tables.doubts import find_lacking, share_explained
from selftrain.tables.ids import (
    find_ids,
    find_numbered,
    find_remarks,
    named_ids,
    possible_ids,
    sample_names,
)
from selftrain.tables.names import Header, is_unnamed, list_some
from selftrain.tables.samples import Samples
from selftrain.tables.source import Choices
from selftrain.tables.values import is_measured, refuse_unreadable

FEATURE, COVARIATE, ID, ASIDE, UNDECIDED = "feature", "covariate", "ID", "set aside", "undecided"
_NUMBERED = "whole numbers that differ from sample to sample"
_LACKING = "mostly empty in the unlabelled rows"


class Role(NamedTuple):
    name: str
    reason: str


_PLAIN_FEATURE = Role(FEATURE, "no rule sets it aside")


@dataclass
class Roles:
    """The role of each of the table's columns. Any that is not in `settled` has the `usual` one."""

    settled: dict[int, Role]
    usual: Role = _PLAIN_FEATURE
    ids: list[int] = field(default_factory=list)  # They name the rows, whatever their role is.
    strings: list[int] = field(default_factory=list)  # features of molecules or sequences
    question: str = ""
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, column: int) -> Role:
        return self.settled.get(column, self.usual)

    def columns(self, width: int) -> list[int]:
        """Those that the model gets."""
        others = [at for at, role in self.settled.items() if role.name not in (FEATURE, COVARIATE)]
        return list(np.delete(np.arange(width), others).tolist())


def roles_by_options(header: Header, choices: Choices) -> dict[int, Role]:
    """Those that hold in the table and in the file of labels alike."""
    named: list[tuple[Sequence[str | None], Role]] = [
        ([choices.groups], Role("groups", "--groups")),
        ([choices.weights], Role("weights", "--weights")),
        (choices.covariates, Role(COVARIATE, "--covariates")),
        (choices.targets, Role("target", "--target")),
    ]
    return {column: role for names, role in named for column in header.find_all(names)}


def decide_roles(samples: Samples, y: FloatArray, unlabelled: Cells | None) -> Roles:
    """`y` has each sample's labels. `unlabelled` is the file of more rows, if there is one."""
    cells, labels, features = samples.cells, samples.by_table_row(y), samples.choices.features
    named = cells.header.find_all(part for each in features for part in [each, *each.split(",")])
    roles = _settle_by_name(samples, labels, named)

    candidates = np.delete(np.arange(len(cells.header.names)), list(roles.settled)).tolist()
    if not samples.table.codes.trusts_numbers:
        refuse_coded_calls(cells, candidates)
    if block := find_block(cells, candidates):
        roles.usual = Role(FEATURE, f"part of the {block.kind}")
        others = sorted(set(candidates).difference(block.columns))
    else:
        others = candidates + _reclaim_measurements(samples, roles)
    _take_strings(cells, roles, others, named, has_block=block is not None)
    others = [column for column in others if column not in roles.strings]

    # --features answers every doubt but the last, which it answers only by naming the column.
    doubts = {} if features else _doubts_beside(cells, roles, block, others)
    numbered = find_numbered(cells, [at for at in others if at not in cells.text_columns], labels)
    doubts |= {} if features else dict.fromkeys(numbered, _NUMBERED)
    lacking = find_lacking(cells, [at for at in others if at not in named], labels, unlabelled)
    doubts |= dict.fromkeys(lacking, _LACKING)
    may_ask = bool(y.size) and not (features or (block and block.is_spectrum))
    _resolve(samples, roles, doubts, y if may_ask else None)
    _refuse_unnamed(cells, roles)
    return roles


def _settle_by_name(samples: Samples, labels: FloatArray, named: Collection[int]) -> Roles:
    """What the options, the format and the names say, and the IDs. A later rule overrides."""
    cells, header, choices = samples.cells, samples.cells.header, samples.choices
    chosen, unusable = roles_by_options(header, choices), _find_unusable(cells)
    for name in choices.covariates:
        if samples.locate(name)[0] is samples.labels:
            chosen |= dict.fromkeys(header.find_all([name]), Role(ASIDE, "taken from --labels"))
    remarks = samples.table.marked | find_remarks(cells)
    taken = {column for column, role in chosen.items() if role.name != "groups"}
    ids = find_ids(cells, {*taken, *remarks, *unusable}, labels)
    left_out = dict.fromkeys(sorted(header.select(choices.drop)), "dropped")
    if choices.features:
        unchosen = sorted(set(range(len(header.names))) - header.select(choices.features))
        left_out = dict.fromkeys(unchosen, "not in --features") | left_out
    if not ids:  # A column that an option leaves out may still name the rows.
        numeric = [at for at in left_out if at not in taken and at not in cells.text_columns]
        ids = dict.fromkeys(find_numbered(cells, numeric, labels)[:1], _NUMBERED)
    ids |= dict.fromkeys(samples.join.key, "the key")

    settled = {at: Role(ASIDE, reason) for at, reason in remarks.items() if at not in named}
    settled |= {at: Role(ASIDE, reason) for at, reason in unusable.items()}
    settled |= {at: Role(ID, reason) for at, reason in ids.items() if at not in named}
    settled |= {at: Role(ASIDE, reason) for at, reason in left_out.items()}
    return Roles(settled | chosen, ids=sorted(ids))


def _find_unusable(cells: Cells) -> dict[int, str]:
    header, (low, high) = cells.header, cells.ranges
    empty = set(np.flatnonzero(np.isnan(low)).tolist()) - cells.text_columns
    reasons = dict.fromkeys(empty, "empty")
    reasons |= {at: "does not vary" for at in header.markers if not low[at] < high[at]}
    if header.repeated:
        repeats = (at for at, name in enumerate(header.names) if name in header.repeated)
        reasons |= dict.fromkeys(repeats, "repeated name")
    return reasons


def _reclaim_measurements(samples: Samples, roles: Roles) -> list[int]:
    """Numbers that could not be read differ in every row too, but must not pass for IDs."""
    cells = samples.cells
    known = {*possible_ids(cells.header), *samples.join.key}
    by_value = [at for at in roles.ids if at not in known and roles[at].name == ID]
    refuse_unreadable(cells, by_value)
    measured = [column for column in by_value if is_measured(cells.words(column))]
    for column in measured:
        roles.ids.remove(column)
        del roles.settled[column]
    return measured


def _take_strings(
    cells: Cells, roles: Roles, others: list[int], named: set[int], *, has_block: bool
) -> None:
    """Molecules and sequences are features if named, or if at most one other column would be."""
    is_nearly_alone = not has_block and len(set(others) - cells.text_columns) <= 1
    # To find the kind takes time, so it is skipped where it can change nothing.
    worth_a_look = named.union(roles.ids).difference(set(named_ids(cells.header)) - named)
    worth_a_look = cells.text_columns if is_nearly_alone else worth_a_look
    texts = [
        at for at in sorted(worth_a_look & cells.text_columns) if roles[at].name in (FEATURE, ID)
    ]
    kinds = {at: kind for at in texts if (kind := kind_of_text(cells.texts[at].to_pandas()))}
    is_alone = is_nearly_alone and len(set(others) - kinds.keys()) <= 1
    for column, kind in kinds.items():
        if column in named or is_alone:
            roles.strings.append(column)
            roles.settled[column] = Role(FEATURE, kind)
        elif roles[column].name == ID and not has_block:
            option = shlex.quote(f"*,{cells.header.names[column]}")
            roles.notes.append(f"To learn from the {kind} as well, add --features {option}.")


def _doubts_beside(
    cells: Cells, roles: Roles, block: Block | None, others: list[int]
) -> dict[int, str]:
    if not (block or roles.strings):
        return {}
    kind = block.kind if block else roles[roles.strings[0]].reason
    if kind == "few wavelengths":  # These are often helped by a category, or by a yes or no.
        numeric = (column for column in others if column not in cells.text_columns)
        others = [at for at in numeric if pd.Series(cells.numbers[:, at]).nunique() > 2]
    return dict.fromkeys(others, f"beside the {kind}")


def _resolve(samples: Samples, roles: Roles, doubts: dict[int, str], y: FloatArray | None) -> None:
    """Ask about a doubtful column that explains a target in `y`. Set any other aside."""
    cells, rows, names = samples.cells, samples.join.rows, samples.cells.header.names
    asked, worth_a_note = {}, []
    for column, doubt in doubts.items():
        shares = [0.0]
        if y is not None:
            codes, numbers = as_codes(sample_names(cells, column)), cells.numbers[:, column]
            shares = [share_explained(codes[rows], numbers[rows], labels) for labels in y.T]
        if max(shares):
            target = samples.spelling(samples.choices.targets[shares.index(max(shares))])
            asked[names[column]] = f"{doubt}, and explains {max(shares):.0%} of {target!r}"
            roles.settled[column] = Role(UNDECIDED, asked[names[column]])
            continue
        if doubt == _NUMBERED and not roles.ids:
            roles.ids.append(column)
        roles.settled[column] = Role(ID if column in roles.ids else ASIDE, doubt)
        # It may be a measurement that only looks like an ID, or it was set aside with no test.
        if names[column] and (doubt == _NUMBERED or (y is None and doubt != _LACKING)):
            worth_a_note.append(names[column])
    roles.question = _question(asked) if asked else ""
    if worth_a_note:
        roles.notes.append(
            f"If new samples will have {list_some(worth_a_note, 4)} too, keep all such columns "
            "with --features '*', or some with --covariates."
        )


def _question(reasons: dict[str, str]) -> str:
    found = [f"{name!r} ({reason})" for name, reason in reasons.items()]
    shown = "; ".join(found[:5]) + (f"; and {len(found) - 5:,} more" if found[5:] else "")
    listed, first = ",".join(reasons), next(iter(reasons))
    return (
        f"Say what these columns are, as the answer changes the model: {shown}. "
        f"For another result of the lab, or an ID, add --drop {shlex.quote(listed)}. "
        f"For a value that new samples will have, add --features {shlex.quote('*,' + listed)} or, "
        f"if it is a site, batch or sex, --covariates {shlex.quote(listed)}. For the animal or "
        f"plot that several rows share, add --groups {shlex.quote(first)}."
    )


def _refuse_unnamed(cells: Cells, roles: Roles) -> None:
    """No option can name such a column, and no new file could be matched to it."""
    for column in possible_ids(cells.header):
        if is_unnamed(cells.header.names[column]) and roles[column].name in (FEATURE, UNDECIDED):
            fault = f"Column {column + 1} of {cells.header.path} has values but no name."
            raise ValueError(f"{fault} Name it, or delete it.")
