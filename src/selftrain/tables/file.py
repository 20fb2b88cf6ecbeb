"""One file as a header and rows of samples, whatever its format and layout."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selftrain.checks import GIB, BoolArray, FloatArray, check_memory
from selftrain.tables import layout
from selftrain.tables.calls import count_letters
from selftrain.tables.cells import Cells, as_mask
from selftrain.tables.codes import MissingCodes
from selftrain.tables.formats import naming_damage, open_grid
from selftrain.tables.formats.grid import BLOCK_CELLS, Request
from selftrain.tables.formats.marker_rows import MAP_COLUMNS, read_marker_rows
from selftrain.tables.ids import possible_ids
from selftrain.tables.names import Header
from selftrain.tables.numbers import GAPS, NumberReader, as_number, as_text
from selftrain.tables.source import Source, check_width

# A larger table would more likely exhaust the machine than be fitted, so it is refused at once.
MAX_HELD_BYTES = 16 * GIB


class TableFile:
    """`source.expected` has names that tell the header from a title. The rows are read once.

    `marked` has the columns that the file itself excludes, each with the reason.
    """

    def __init__(self, source: Source) -> None:
        self.source, self.path = source, source.path
        with naming_damage(self.path):
            self.grid = grid = read_marker_rows(self.path, open_grid(source))
        if not (grid.header or grid.head):
            raise ValueError(f"{self.path} is empty. It needs a header and a row for each sample.")
        is_turned = source.options.transpose and grid.may_be_turned and self._may_be_turned()
        if grid.header:
            self.layout = layout.Layout(grid.header.names, 0, [], len(grid.header.names))
        elif is_turned:
            self.layout = layout.find_turned_layout(self.path, grid.head)
        else:
            self.layout = layout.find_layout(self.path, grid.head, source.expected)
        first_row = max([self.layout.header_row, *self.layout.skipped]) + 1
        self.header = grid.header or Header(self.path, self.layout.names, first_row=first_row)
        self.marked, self.notes = dict(self.layout.marked), list(grid.notes)
        for number in self.layout.skipped:
            self.notes.append(f"Row {number} of {self.path} was skipped, as it has only words.")
        ends = (row.cells[:25] + row.cells[25:][-25:] for row in self.layout.body[:30])
        self.numbers = NumberReader(source, (cell for row in ends for cell in row), grid.decimal)

        self._held: Cells | None = None
        if is_turned:
            self._held = self._turn(self._stack(self._parse({0}, None, is_whole=True)))
            self.header = self._held.header
        self.codes = MissingCodes(self.header, source.options.missing)
        if self._held:
            self._held = self.codes.erase(self._held)

    def _may_be_turned(self) -> bool:
        """A second file need not lie as the main one does. It shows by where its names are."""
        if self.source.is_main:
            return True
        head, expected = self.grid.head, self.source.expected
        if self.grid.header:
            return not layout.holds(self.grid.header.names, expected)
        top = head[layout.find_header(head, ())].cells
        return self.has_down_its_side(expected) and not layout.holds(top, expected)

    def has_down_its_side(self, names: Collection[str]) -> bool:
        return layout.holds([row.cells[0] for row in self.grid.head], names)

    def refuse_if_names_start_rows(self, names: Collection[str]) -> None:
        """For when `names` are not in the header. This uses up the rows."""
        if self.source.options.transpose:
            if self.header.is_turned and layout.holds(self.layout.names, names):
                raise ValueError(f"{self.path} has a row for each sample. Leave out --transpose.")
        elif self.has_down_its_side(names) or any(
            layout.holds(cells.text(0).drop_null().to_pylist(), names)
            for cells in self._parse({0}, None, is_whole=False)
        ):
            raise ValueError(
                f"{self.path} has {next(iter(names))!r} or the like at the start of a row, and not "
                f"in its header. {layout.TRANSPOSE_ADVICE}"
            )

    def blocks(self, verbatim: Collection[int], ranges: FloatArray | None) -> Iterator[Cells]:
        """As `read`, but some megabytes at a time, and with ragged rows left in."""
        if self._held:
            return iter([self._held])
        return map(self.codes.erase, self._parse(verbatim, ranges, is_whole=False))

    def read(self, verbatim: Collection[int] = (), ranges: FloatArray | None = None) -> Cells:
        """`verbatim` columns, and those named as IDs, are also kept as they were written.

        `ranges` has each column's lowest and highest value in the fit, or NaN.
        """
        if not self._held:
            self._held = self.codes.erase(self._stack(self._parse(verbatim, ranges, is_whole=True)))
        return self._held

    def count_letters(self, columns: Sequence[int]) -> None:
        """Turn these columns of letter genotypes into markers. The file is then held whole."""
        self._held, skipped = count_letters(self.read(), columns)
        self.header = self._held.header
        self.marked |= dict.fromkeys(skipped, "more than two alleles")

    def _parse(
        self, verbatim: Collection[int], ranges: FloatArray | None, *, is_whole: bool
    ) -> Iterator[Cells]:
        verbatim = {*verbatim, *possible_ids(self.header)}
        body, length, width = self.layout.body, self.layout.row_length, len(self.header.names)
        ends = {*range(min(width, 50)), *range(max(width - 50, 0), width)}
        worded = {at for row in body[:5] for at in ends if _is_word(row.cells[at : at + 1])}
        request = Request(self.header, length, verbatim | worded, self.numbers.mark, is_whole)
        if is_whole:
            self._check_size(self.grid.n_rows * width, n_held=0)
        n_rows = 0
        with naming_damage(self.path):
            for block in self.grid.blocks(request):
                cells = self.numbers.read(block, verbatim, ranges)
                request.text_columns.update(cells.texts)
                request.decimal = self.numbers.mark
                cells = cells.without(cells.is_empty_in(range(width)) | _repeats_header(cells))
                n_rows += len(cells)
                if len(cells):
                    yield cells
        if not n_rows:
            raise ValueError(f"{self.path} has a header, but no rows below it.")

    def _stack(self, blocks: Iterator[Cells]) -> Cells:
        parts, n_held, n_checked = [], 0, 0
        for cells in blocks:
            parts.append(cells)
            n_held += cells.numbers.size + sum(each.nbytes for each in cells.texts.values()) // 8
            if not self.grid.n_rows and n_held > n_checked + 2 * BLOCK_CELLS:
                self._check_size(n_checked := n_held, n_held)
        cells = Cells.stack(parts)
        cells.refuse_misfits(self.layout.header_row)
        return cells

    def _check_size(self, n_floats: int, n_held: int) -> None:
        remedy = "Keep fewer unlabelled rows, or fewer features."
        if 8 * n_floats > MAX_HELD_BYTES:
            limit = f"{MAX_HELD_BYTES // GIB} GiB"
            raise ValueError(f"{self.path} is over the limit of {limit} for fitting. {remedy}")
        # Stacking the blocks copies them, and so may choosing the features.
        check_memory(2 * n_floats - n_held, f"Holding {self.path}", remedy)

    def _turn(self, cells: Cells) -> Cells:
        """The first column gives the names, and the header becomes the first column."""
        names, n_rows = cells.header.names, len(cells)
        check_width(self.path, n_rows)
        about = {0, *cells.header.matching(MAP_COLUMNS)}
        samples = [column for column in range(len(names)) if column not in about]
        if not samples:
            raise ValueError(f"{self.path} has no column for a sample. Check the separator.")
        if described := [names[column] for column in sorted(about)[1:]]:
            self.notes.append(f"{described} of {self.path} describe markers, and are no samples.")
        numbers = np.full((len(samples), n_rows + 1), np.nan, order="F")
        numbers[:, 1:] = cells.numbers[:, samples].T
        texts = {0: pa.array([names[column] for column in samples], pa.large_string())}
        if cells.texts.keys() - about:
            words = pa.concat_arrays([cells.words(column) for column in samples])
            has_words = as_mask(words.is_valid()).reshape(len(samples), n_rows).any(axis=0)
            for row in np.flatnonzero(has_words).tolist():
                texts[row + 1] = words.take(np.arange(row, len(words), n_rows))
        side = [names[0], *cells.text(0).fill_null("").to_pylist()]
        n_ids = 0 if layout.holds(side[:1], self.source.expected) else 1
        header = Header(self.path, side, n_ids, first_row=2, is_turned=True)
        top = self.numbers.read(
            Cells(header, np.add(samples, 1), numbers, {0: texts[0]}), {0}, None
        )
        return replace(top, texts=texts | top.texts)


def _is_word(cell: list[object]) -> bool:
    text = as_text(cell[0]) if cell else ""
    return text.lower() not in GAPS and (text.isalpha() or bool(np.isnan(as_number(text))))


def _repeats_header(cells: Cells) -> BoolArray:
    """Files that were put end to end have their header again among the rows."""
    names = cells.header.names
    is_header = np.full(len(cells), any(names[column] for column in cells.texts))
    for column in filter(names.__getitem__, chain(cells.texts, range(len(names)))):
        if not is_header.any():
            break
        is_same = cells.numbers[:, column] == as_number(names[column])
        if column in cells.texts:
            is_same |= as_mask(pc.equal(cells.texts[column], names[column]))
        is_header &= is_same
    return is_header
