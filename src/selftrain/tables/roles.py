"""Deciding each column's role, once. docs/tables.md states these rules."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.rows.strings import kind_of_text
from selftrain.tables.blocks import Block, find_block
from selftrain.tables.cells import Cells, as_codes
from selftrain.tables.codes import refuse_coded_calls
from selftrain.tables.doubts import share_explained
from selftrain.tables.ids import find_ids, find_numbered, find_remarks, possible_ids, sample_names
from selftrain.tables.names import is_unnamed, list_some
from selftrain.tables.samples import Samples
from selftrain.tables.values import is_measured, refuse_unreadable

FEATURE, COVARIATE, ID, ASIDE, UNDECIDED = "feature", "covariate", "ID", "set aside", "undecided"
_NUMBERED = "whole numbers that differ from sample to sample"
_LACKING = "mostly empty in the unlabelled rows"
_LEFT_OUT = ("dropped", "not in --features")
_MIN_UNLABELLED = 3  # Fewer rows can all lack a value by chance.
_N_COMPARED = 500  # labelled rows, and unlabelled rows, whose gaps are counted


class Role(NamedTuple):
    name: str
    reason: str


@dataclass
class Roles:
    """The role of each of the table's columns. Any that is not in `settled` has the `usual` one."""

    settled: dict[int, Role]
    usual: Role = Role(FEATURE, "no rule sets it aside")  # noqa: RUF009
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


def decide_roles(samples: Samples, y: FloatArray, unlabelled: Cells | None) -> Roles:
    """`y` has each sample's labels. `unlabelled` is the file of more rows, if there is one."""
    cells, labels = samples.cells, samples.by_table_row(y)
    chosen, named = _by_options(samples)
    found = samples.table.marked | find_remarks(cells) | _find_unusable(cells)
    taken = {at for at, role in chosen.items() if role.name in ("target", "weights", COVARIATE)}
    ids = find_ids(cells, taken | found.keys(), labels) | dict.fromkeys(samples.join.key, "the key")
    settled = {at: Role(ASIDE, reason) for at, reason in found.items() if at not in named}
    settled |= {at: Role(ID, reason) for at, reason in ids.items() if at not in named} | chosen
    settled |= {at: Role(ASIDE, "empty") for at in named - taken if found.get(at) == "empty"}
    roles = Roles(settled, ids=sorted(ids))

    candidates = np.delete(np.arange(len(cells.header.names)), list(settled)).tolist()
    if not samples.table.codes.trusts_numbers:
        refuse_coded_calls(cells, candidates)
    block = find_block(cells, candidates)
    others = sorted(set(candidates).difference(block.columns)) if block else candidates
    if block:
        roles.usual = Role(FEATURE, f"in a block of {block.kind}")
    else:
        others += _reclaim_measurements(samples, roles, chosen)
    others = _take_strings(samples, roles, others, named, has_block=block is not None)

    doubts = _find_doubts(samples, roles, block, others, labels, unlabelled)
    _resolve(samples, roles, {at: why for at, why in doubts.items() if at not in named}, y, block)
    _settle_unnamed(cells, roles)
    return roles


def _by_options(samples: Samples) -> tuple[dict[int, Role], set[int]]:
    """The roles that options give, and the columns that --features names in full."""
    header, choices = samples.cells.header, samples.choices
    roles, named = {}, set()
    if choices.features:
        left_out = set(range(len(header.names))) - header.select(choices.features)
        roles = dict.fromkeys(left_out, Role(ASIDE, "not in --features"))
        named = header.find_all(
            part for each in choices.features for part in [each, *each.split(",")]
        )
    roles |= dict.fromkeys(header.select(choices.drop), Role(ASIDE, "dropped"))
    roles |= dict.fromkeys(header.find_all([choices.groups]), Role("groups", "--groups"))
    roles |= dict.fromkeys(header.find_all([choices.weights]), Role("weights", "--weights"))
    roles |= dict.fromkeys(header.find_all(choices.targets), Role("target", "--target"))
    for name in choices.covariates:
        is_own = samples.locate(name)[0] is samples.table
        role = Role(COVARIATE, "--covariates") if is_own else Role(ASIDE, "taken from --labels")
        roles |= dict.fromkeys(header.find_all([name]), role)
    return roles, named


def _find_unusable(cells: Cells) -> dict[int, str]:
    header, (low, high) = cells.header, cells.ranges
    empty = set(np.flatnonzero(np.isnan(low)).tolist()) - cells.text_columns
    reasons = dict.fromkeys(empty, "empty")
    reasons |= {at: "does not vary" for at in header.markers if not low[at] < high[at]}
    if header.repeated:
        repeats = (at for at, name in enumerate(header.names) if name in header.repeated)
        reasons |= dict.fromkeys(repeats, "repeated name")
    return reasons


def _reclaim_measurements(samples: Samples, roles: Roles, chosen: Collection[int]) -> list[int]:
    """Numbers that could not be read differ in every row too, but must not pass for IDs."""
    cells = samples.cells
    by_value = set(roles.ids).difference(possible_ids(cells.header), samples.join.key, chosen)
    refuse_unreadable(cells, by_value)
    measured = [column for column in by_value if is_measured(cells.words(column))]
    for column in measured:
        roles.ids.remove(column)
        roles.settled.pop(column, None)
    return measured


def _take_strings(
    samples: Samples, roles: Roles, others: list[int], named: set[int], *, has_block: bool
) -> list[int]:
    """Molecules and sequences are features if named, or if at most one other column would be.

    Return `others` without them.
    """
    cells, names = samples.cells, samples.cells.header.names
    texts = (at for at in sorted(cells.text_columns) if roles[at].name in (FEATURE, ID))
    is_alone = not has_block and len(set(others) - cells.text_columns) <= 1
    possible = [
        at for at in texts if at in named or is_alone or roles[at].reason.startswith("diff")
    ]
    kinds = {at: kind for at in possible if (kind := kind_of_text(cells.texts[at].to_pandas()))}
    rest = [column for column in others if column not in kinds]
    for column, kind in kinds.items():
        if column in named or (is_alone and len(rest) <= 1):
            roles.strings.append(column)
            roles.settled[column] = Role(FEATURE, kind)
        elif roles[column].name == ID and not has_block:
            option = shlex.quote(f"*,{names[column]}")
            roles.notes.append(f"To learn from the {kind} as well, add --features {option}.")
    return [column for column in others if column not in roles.strings]


def _find_doubts(
    samples: Samples,
    roles: Roles,
    block: Block | None,
    others: list[int],
    labels: FloatArray,
    unlabelled: Cells | None,
) -> dict[int, str]:
    """Why each of `others`, the columns outside the block, may be no feature."""
    cells = samples.cells
    doubts = {}
    if block or roles.strings:
        kind = block.kind if block else roles[roles.strings[0]].reason
        # A few wavelengths are often helped by a category, or by a yes or no.
        is_kept = (kind == "few wavelengths" and not _is_quantity(cells, at) for at in others)
        beside = [column for column, kept in zip(others, is_kept, strict=True) if not kept]
        doubts = dict.fromkeys(beside, f"beside the {kind}")
    # A column that an option leaves out is no feature, but it may still name the rows.
    left_out = [at for at, role in roles.settled.items() if role.reason in _LEFT_OUT][:_N_COMPARED]
    numeric = [at for at in [*others, *left_out] if at not in cells.text_columns]
    doubts |= dict.fromkeys(find_numbered(cells, numeric, labels), _NUMBERED)
    return doubts | dict.fromkeys(_find_lacking(cells, others, labels, unlabelled), _LACKING)


def _is_quantity(cells: Cells, column: int) -> bool:
    numbers = cells.numbers[:, column]
    return column not in cells.text_columns and len(np.unique(numbers[~np.isnan(numbers)])) > 2


def _find_lacking(
    cells: Cells, columns: list[int], labels: FloatArray, more: Cells | None
) -> list[int]:
    """The columns that are known where a label is, and seldom elsewhere, as lab values are."""

    def filled(cells: Cells, rows: IntArray, columns: Sequence[int]) -> BoolArray:
        rows = rows[:: 1 + len(rows) // _N_COMPARED]
        is_filled = ~np.isnan(cells.numbers[np.ix_(rows, np.array(columns, dtype=int))])
        for at, column in enumerate(columns):
            if column in cells.texts:
                is_filled[:, at] = cells.is_filled(column)[rows]
        return np.asarray(is_filled)

    has_values = ~cells.is_empty_in(_without_ids(cells))
    labelled = filled(cells, np.flatnonzero(~np.isnan(labels) & has_values), columns)
    unlabelled = filled(cells, np.flatnonzero(np.isnan(labels) & has_values), columns)
    if more is not None:
        names = [cells.header.names[column] for column in columns]
        present = more.header.find_each(names)
        found = filled(more, np.arange(len(more)), list(present.values()))
        absent = np.zeros((len(found), len(columns)), dtype=bool)
        absent[:, [name in present for name in names]] = found
        unlabelled = np.vstack([unlabelled, absent])
    if len(unlabelled) < _MIN_UNLABELLED or not len(labelled):
        return []
    return list(np.compress(unlabelled.mean(axis=0) < labelled.mean(axis=0) / 4, columns).tolist())


def _without_ids(cells: Cells) -> list[int]:
    return list(np.delete(np.arange(len(cells.header.names)), possible_ids(cells.header)).tolist())


def _resolve(
    samples: Samples, roles: Roles, doubts: dict[int, str], y: FloatArray, block: Block | None
) -> None:
    """Ask about a doubtful column that explains a target. Set any other aside."""
    cells, choices, rows = samples.cells, samples.choices, samples.join.rows
    is_spectrum, asked = block is not None and block.is_spectrum, []
    opened = [column for column in doubts if column not in roles.settled]
    for column, doubt in doubts.items():
        is_open = column in opened
        if choices.features and is_open and doubt != _LACKING:
            continue
        shares = [0.0]
        if is_open and not is_spectrum and not choices.features:
            codes, numbers = as_codes(sample_names(cells, column)), cells.numbers[:, column]
            shares += [share_explained(codes[rows], numbers[rows], labels) for labels in y.T]
        if max(shares):
            target = samples.spelling(choices.targets[int(np.argmax(shares)) - 1])
            reason = f"{doubt}, and explains {max(shares):.0%} of {target!r}"
            roles.settled[column] = Role(UNDECIDED, reason)
            asked.append(column)
        elif doubt == _NUMBERED and not roles.ids:
            roles.ids.append(column)
            roles.settled.setdefault(column, Role(ID, doubt))
        elif is_open:
            roles.settled[column] = Role(ASIDE, doubt)
    names = cells.header.names
    if asked:
        roles.question = _question([names[at] for at in asked], [roles[at].reason for at in asked])
    # These were set aside with no test, or may be measurements that only look like IDs.
    untested = [at for at in opened if is_spectrum or not y.size or doubts[at] == _NUMBERED]
    aside = [names[at] for at in untested if names[at] and roles[at].name == ASIDE]
    aside += [names[at] for at in untested if roles[at].name == ID and not block]
    if aside:
        roles.notes.append(
            f"If new samples will have {list_some(aside, 4)} too, keep all such columns with "
            "--features '*', or some with --covariates."
        )


def _question(names: list[str], reasons: list[str]) -> str:
    found = "; ".join(
        f"{name!r} ({reason})" for name, reason in zip(names[:5], reasons, strict=False)
    )
    more = f"; and {len(names) - 5:,} more" if len(names) > 5 else ""
    listed = ",".join(names[:30])
    return (
        f"Say what these columns are, as the answer changes the model: {found}{more}. "
        f"For another result of the lab, or an ID, add --drop {shlex.quote(listed)}. "
        f"For a value that new samples will have, add --features {shlex.quote('*,' + listed)} or, "
        f"if it is a site, batch or sex, --covariates {shlex.quote(listed)}. For the animal or "
        f"plot that several rows share, add --groups {shlex.quote(names[0])}."
    )


def _settle_unnamed(cells: Cells, roles: Roles) -> None:
    """No option can name such a column, and no new file could be matched to it."""
    for column in possible_ids(cells.header):
        if is_unnamed(cells.header.names[column]) and roles[column].name in (FEATURE, UNDECIDED):
            if column not in cells.text_columns:
                fault = f"Column {column + 1} of {cells.header.path} has values but no name."
                raise ValueError(f"{fault} Name it, or delete it.")
            roles.settled[column] = Role(ASIDE, "notes")
