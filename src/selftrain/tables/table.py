"""One file as a header and rows of samples."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from selftrain.checks import GIB, FloatArray, check_memory
from selftrain.tables import layout
from selftrain.tables.cells import Cells
from selftrain.tables.formats import open_grid
from selftrain.tables.markers import align, as_marker
from selftrain.tables.names import Header, list_some
from selftrain.tables.numbers import NumberReader, as_text
from selftrain.tables.ragged import RowLengths
from selftrain.tables.source import Grid, Row, Source

MAX_HELD_BYTES = 16 * GIB
_BATCH_CELLS = 2**14  # few enough to stay in the processor's cache while they are Python objects
_BLOCK_CELLS = 2**21
_FLOATS_PER_TEXT = 10  # what a word costs in memory
_NOT_FEATURES = ("meta", "ignore")  # as a row of roles calls them


class Table:
    """`expected` names tell the header from a title, and `targets` are often empty. The rows can be read once."""

    def __init__(
        self, source: Source, expected: Collection[str] = (), targets: Collection[str] = ()
    ) -> None:
        self.source, self.path = source, source.path
        grid = open_grid(source._replace(expected=expected))
        grid = grid._replace(rows=_filled(grid.rows))
        head = layout.take_head(self.path, grid.rows)
        if not head:
            raise ValueError(
                f"{self.path} is empty. It needs a header row, and then a row for each sample."
            )
        # Another file need not lie the same way as the main one. It shows by where its names are.
        is_asked = source.options.transpose and grid.may_be_turned
        self._is_transposed = is_asked and (
            source.is_main or _names_start_rows(grid, head, expected)
        )
        if self._is_transposed:
            grid = layout.transposed(self.path, grid, head, expected)
            grid = grid._replace(rows=_filled(grid.rows))
            head = layout.take_head(self.path, grid.rows)

        self.grid = grid
        self.notes = list(grid.notes)
        self._swapped: list[int] = []  # markers to recode, as they count the other allele
        self.marked: dict[int, str] = {}  # columns that a row of roles excludes, with that role
        self.header_number = 0
        names, self._head = (
            (grid.header, head) if grid.header else self._split_off_header(head, expected)
        )
        if not self._head:
            raise ValueError(f"{self.path} has a header, but no rows below it.")
        self.header = Header(self.path, [name.strip() for name in names])
        self._lengths = RowLengths(self.header.names, self.header.find_all(targets), self._head)
        sample = [cell for row in self._head for cell in row.cells[:25] + row.cells[25:][-25:]]
        missing = [*source.options.missing, *_customary_codes(self.header)]
        self._numbers = NumberReader(source, len(names), sample, grid.decimal, missing)

    def _split_off_header(
        self, head: list[Row], expected: Collection[str]
    ) -> tuple[list[str], list[Row]]:
        at = layout.find_header(head, expected)
        layout.refuse_samples_in_columns(self.path, head, at, expected)
        header, body = head[at], head[at + 1 :]
        body += layout.take_head(self.path, self.grid.rows) if at else []
        body = [row for row in body if row.cells != header.cells]
        self.grid = self.grid._replace(
            rows=(row for row in self.grid.rows if row.cells != header.cells)
        )
        if not layout.holds(header.cells[:200], expected):
            layout.refuse_numbers_for_names(self.path, header, body)

        names = list(map(as_text, header.cells))
        widths = {len(row.cells) for row in body}
        if names[0] == "#" and widths == {len(names) - 1}:  # as numpy.savetxt writes it
            del names[0]
        elif widths == {len(names) + 1} and any(
            as_text(row.cells[-1]) for row in body
        ):  # as R writes row names
            names.insert(0, "")
        names[0] = names[0].removeprefix("# ")

        n_remarks = layout.count_remark_rows(self.path, names, body)
        for row in body[:n_remarks]:
            self.notes.append(
                f"Row {row.number} of {self.path} was skipped, as it has words in place of numbers."
            )
        for row in head[max(at - 1, 0) : at] + body[:n_remarks]:
            roles = enumerate(as_text(cell).lower() for cell in row.cells[: len(names)])
            self.marked |= {
                column: f"marked {role}" for column, role in roles if role in _NOT_FEATURES
            }
        self.header_number = [header, *body][n_remarks].number
        layout.refuse_second_axis(self.path, len(names), body[n_remarks:])
        return names, body[n_remarks:]

    def refuse_if_names_start_rows(self, names: Collection[str]) -> None:
        """For when `names` are not in the header: they may be down the first column. This uses up the rows."""
        side = [row.cells[0] for row in islice(chain(self._head, self.grid.rows), 10**5)]
        if not any(map(self.header.has, names)) and layout.holds(side, names):
            advice = "Leave out --transpose." if self._is_transposed else layout.TRANSPOSE_ADVICE
            raise ValueError(
                f"{self.path} has {list_some(names, 3)} down its side, not across its top. {advice}"
            )

    def match_features(
        self,
        features: Sequence[str],
        remedy: str = "Add them.",
        *,
        optional: Collection[str] = (),
        gaps: bool = True,
    ) -> dict[str, int]:
        """The column of each feature. From here on, each marker is read as a count of the feature's allele.

        `optional` features may be absent, and so may up to half of them all in a file of genotypes, given `gaps`.
        """
        columns = self.header.find_features(features)
        if self.header.markers or any("(/" in name for name in features):
            columns = self._match_markers(features, columns)
        absent = [name for name in features if name not in columns]
        may_lack = self.header.markers and gaps and 2 * len(absent) <= len(features)
        if not (may_lack or set(absent) <= set(optional)):
            self.refuse_if_names_start_rows(features[:5])
            if self.header.markers:
                remedy = (
                    "Its markers must have the same names and alleles as those that were fitted."
                )
            elif any(map(as_marker, absent)):
                remedy += " If they are markers that count other alleles here, call the ID column IID to recode them."
            raise ValueError(
                f"{self.path} lacks {len(absent):,} of the features: {list_some(absent)}. {remedy}"
            )
        if absent:
            self.notes.append(
                f"{self.path} lacks {len(absent):,} feature(s), which became gaps: {list_some(absent)}."
            )
        return {name: columns[name] for name in features if name in columns}

    def _match_markers(self, features: Sequence[str], by_name: dict[str, int]) -> dict[str, int]:
        wanted = {name: marker for name in features if (marker := as_marker(name))}
        present = {
            column: marker
            for column, name in enumerate(self.header.names)
            if (marker := as_marker(name))
        }
        found = align(wanted, present, self.path)
        self._swapped = [found.columns[name] for name in found.swapped]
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
                self.notes.append(f"{len(names):,} marker(s) of {self.path} {what}: {listed}.")
        return {
            name: column for name, column in by_name.items() if name not in found.unmatched
        } | found.columns

    def blocks(self, verbatim: Collection[int], ranges: FloatArray | None) -> Iterator[Cells]:
        """As `read`, but some megabytes at a time."""
        batches = self._batches(verbatim, ranges)
        while parts := list(islice(batches, _BLOCK_CELLS // _BATCH_CELLS)):
            yield Cells.stack(parts)

    def read(self, verbatim: Collection[int], ranges: FloatArray | None = None) -> Cells:
        """`verbatim` columns are kept as written too. `ranges` has each column's known low and high, or NaN."""
        self._check_size(self.grid.n_rows * len(self.header.names), n_held=0)
        cells = Cells.stack(self._while_they_fit(self._batches(verbatim, ranges)))
        if cells.misfits:
            (number, length), width = min(cells.misfits.items()), len(self.header.names)
            count = f" ({len(cells.misfits):,} such rows)" if len(cells.misfits) > 1 else ""
            remedy = (
                "Name every column, and quote any cell that holds the separator."
                if length > width
                else "Restore the lost cells, writing NA in an empty one, or remove the row if it is not a sample."
            )
            raise ValueError(
                f"{self.path}, row {number}: {length} cells, where the header has {width}{count}. {remedy}"
            )
        return cells

    def _while_they_fit(self, parts: Iterator[Cells]) -> Iterator[Cells]:
        n_held = n_checked = 0
        for part in parts:
            n_held += part.numbers.size + _FLOATS_PER_TEXT * (
                len(part.word_texts) + len(part) * len(part.verbatim)
            )
            if n_held > n_checked + _BLOCK_CELLS:
                self._check_size(n_checked := n_held, n_held)
            yield part

    def _check_size(self, n_floats: int, n_held: int) -> None:
        remedy = "Keep fewer unlabelled rows, or fewer features."
        if 8 * n_floats > MAX_HELD_BYTES:
            raise ValueError(
                f"{self.path} is over the limit of {MAX_HELD_BYTES // GIB} GiB for fitting. {remedy}"
            )
        check_memory(
            2 * n_floats - n_held, f"Holding {self.path}", remedy
        )  # choosing the features may copy them

    def _batches(self, verbatim: Collection[int], ranges: FloatArray | None) -> Iterator[Cells]:
        width, rows = len(self.header.names), self._head
        self._numbers.ranges = ranges
        size = max(_BATCH_CELLS // width, 1)
        rows = rows + list(islice(self.grid.rows, max(size - len(rows), 0)))
        while rows:
            misfits = self._lengths.find_misfits(rows)
            padded = [
                row.cells if len(row.cells) == width else (row.cells + [""] * width)[:width]
                for row in rows
            ]
            numbers, words = self._numbers.read(padded)
            counts = numbers[:, self._swapped]
            numbers[:, self._swapped] = np.where(
                np.abs(counts - 1) <= 1, 2 - counts, counts
            )  # a code stays a code
            if self.header.is_plink and (sex := self.header.find("SEX")) is not None:
                numbers[numbers[:, sex] == 0, sex] = np.nan
            yield Cells(
                self.header,
                np.array([row.number for row in rows]),
                numbers,
                np.array(list(words), dtype=int),
                list(words.values()),
                {column: [as_text(cells[column]) for cells in padded] for column in verbatim},
                misfits,
                self._is_transposed,
            )
            rows = list(islice(self.grid.rows, size))


def _customary_codes(header: Header) -> list[str]:
    """For a missing value, in PLINK's and TASSEL's own tables."""
    return ["-9"] if header.is_plink else ["-999"] if header.has("<Trait>") else []


def _filled(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(as_text, row.cells)))


def _names_start_rows(grid: Grid, head: list[Row], expected: Collection[str]) -> bool:
    """Whether the `expected` names are down the first column rather than across the top."""
    top = grid.header or head[layout.find_header(head, ())].cells
    return layout.holds([row.cells[0] for row in head], expected) and not layout.holds(
        top, expected
    )
