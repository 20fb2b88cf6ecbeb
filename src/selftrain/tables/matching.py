"""Finding a model's features among the columns of another file."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from selftrain.tables.cells import Cells
from selftrain.tables.file import TableFile
from selftrain.tables.markers import align, as_marker
from selftrain.tables.names import list_some


class Match(NamedTuple):
    columns: dict[str, int]  # of each feature that the file has
    swapped: list[int]  # markers that count the other allele

    def recode(self, cells: Cells) -> None:
        """In place. A code such as 9 stays as it is, so that it can be refused."""
        counts = cells.numbers[:, self.swapped]
        cells.numbers[:, self.swapped] = np.where(np.abs(counts - 1) <= 1, 2 - counts, counts)


def match_features(
    file: TableFile, features: Sequence[str], covariates: Collection[str], *, fills_gaps: bool
) -> Match:
    """A covariate may be absent. So may up to half of the markers, if the model `fills_gaps`."""
    columns, swapped = file.header.find_each(features), list[int]()
    if file.header.markers or "(/" in "".join(features):
        columns, swapped = _match_markers(file, features, columns)
    absent = [name for name in features if name not in columns and name not in covariates]
    if absent and not (file.header.markers and fills_gaps and 2 * len(absent) <= len(features)):
        file.refuse_if_names_start_rows(features[:5])
        raise ValueError(_describe_absent(file, absent, columns.values()))
    if absent:
        fault = f"lacks {len(absent):,} feature(s), which became gaps"
        file.notes.append(f"{file.path} {fault}: {list_some(absent)}.")
    if absent := [name for name in covariates if name in features and name not in columns]:
        result = "so its predictions are for the average level"
        file.notes.append(f"{file.path} lacks {list_some(absent)}, {result}.")
    return Match({name: columns[name] for name in features if name in columns}, swapped)


def _describe_absent(file: TableFile, absent: list[str], used: Collection[int]) -> str:
    spare = np.delete(np.array(file.header.names, dtype=object), list(used)).tolist()
    remedy = f"Add them, or rename its other columns: {list_some(spare)}." if spare else "Add them."
    if file.header.markers:
        remedy = "Its markers must have the same names and alleles as those that were fitted."
    elif "(/" in absent[0]:
        remedy = "Give the genotypes with their alleles, as in the fit: in letters, VCF or PLINK."
    elif any(map(as_marker, absent)):
        remedy += " If they are markers that count other alleles here, call the ID column IID."
    return f"{file.path} lacks {len(absent):,} of the features: {list_some(absent)}. {remedy}"


def _match_markers(
    file: TableFile, features: Sequence[str], by_name: dict[str, int]
) -> tuple[dict[str, int], list[int]]:
    wanted = {name: marker for name in features if (marker := as_marker(name))}
    if not file.header.markers:  # Its genotypes may be letters, under the markers' bare names.
        bare = file.header.find_each([marker.name for marker in wanted.values()]).values()
        if letters := [column for column in bare if not file.read().ranges[1, column] > 0]:
            file.count_letters(letters)
    named = enumerate(file.header.names)
    present = {column: marker for column, name in named if (marker := as_marker(name))}
    found = align(wanted, present, file.path)
    for names, what in [
        (found.swapped, "were recoded, to count the allele that is fitted"),
        (
            found.flipped,
            "were matched on the other strand, which rules out all A/T and C/G markers",
        ),
        (found.unmatched, "were skipped, as their alleles do not tell which is counted"),
    ]:
        if names:
            listed = list_some([wanted[name].name for name in names])
            file.notes.append(f"{len(names):,} marker(s) of {file.path} {what}: {listed}.")
    columns = {name: column for name, column in by_name.items() if name not in found.unmatched}
    return columns | found.columns, [found.columns[name] for name in found.swapped]
