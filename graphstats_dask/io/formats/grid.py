"""A text file as a rectangle of cells.

Arrow splits and converts the plain numbers, faster than NumPy and without the GIL.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphstats_dask.errors import InputError
from graphstats_dask.io import cells
from graphstats_dask.io.options import Options, check_size, option

# Spreadsheet errors such as #N/A and #DIV/0! are cells, and a lone # is a column's name.
_COMMENT = re.compile(r"\"?(#(?!N/A|[A-Z/0]+[!?]|[,;\t])|%|//|```|sep=)")
_NETWORKX_DATA = re.compile(r"\{(?:'weight': (?:np\.\w+\()?([^,)}]+)\)?)?\}")
# Blanks separate numbers with decimal commas, unless the "numbers" are part of a name.
_BLANK_BETWEEN_NUMBERS = re.compile(r"(^|\d,)\d+([eE][-+]\d+)? +-?\d+([, ]|$)")


@dataclass
class Grid:
    """Cells by row and column. Indexing gives a smaller grid."""

    values: np.ndarray
    is_text: np.ndarray
    is_filled: np.ndarray
    # Where each cell is in ``cells``; -1 beyond the end of a short row.
    position: np.ndarray
    line: np.ndarray
    cells: pa.Array

    def __getitem__(self, key: tuple[Any, Any]) -> "Grid":
        fields = ("values", "is_text", "is_filled", "position")
        parts: dict[str, Any] = {name: getattr(self, name)[key] for name in fields}
        return replace(self, line=self.line[key[0]], **parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def words(self, row: Any, column: Any) -> list[str]:
        """The text of some cells."""
        position = np.ravel(self.position[row, column])
        found = self.cells.take(pa.array(position, mask=position < 0)).to_pylist()
        return [cells.tidy(word or "") for word in found]

    def numbers(self) -> np.ndarray:
        """The values, or a refusal that points at the first cell that is not one."""
        if self.is_text.any():
            row, column = np.argwhere(self.is_text)[0]
            word = self.words(row, column)[0][:40]
            raise InputError(f"Line {self.line[row]} has {word!r} where a number should be.")
        return self.values

    def filled_rows(self) -> "Grid":
        rows = self.is_filled.any(axis=1)
        return self if rows.all() else self[rows, :]

    def text_columns(self) -> np.ndarray:
        """Which columns are mostly text, judged below any title and header."""
        rows = np.flatnonzero(self.is_filled.any(axis=1))
        lower = rows[len(rows) // 2 :]
        return 2 * self.is_text[lower].sum(axis=0) > self.is_filled[lower].sum(axis=0)

    def row_names(self, column: int) -> list[str]:
        names = self.words(slice(None), column)
        if names[-1].casefold() in ("total", "sum", "mean", "average"):
            raise InputError(f"Its last row is named {names[-1]!r}. Remove that row.")
        return names

    def trimmed(self, n_named_columns: int, n_named_rows: int) -> "Grid":
        """Drop empty rows and columns, except those that stand for a region of a square matrix."""
        body, ends = self, extents(self.is_filled)
        width = n_named_columns or int(ends.max())
        height = n_named_rows or int(np.flatnonzero(ends)[-1]) + 1
        side = max(height, width)
        if body.shape[0] == body.shape[1] and not (n_named_columns or n_named_rows):
            height = width = body.shape[0]
        elif abs(height - width) == 1 and side <= min(body.shape) and n_named_columns in (0, side):
            height = width = side if n_named_rows in (0, side) else height
        body = body[:height, :]
        if height != width and not n_named_rows:
            body = body.filled_rows()
        lengths = (body.position >= 0).sum(axis=1)
        if len(odd := np.flatnonzero((lengths < width) | (extents(body.is_filled) > width))):
            usual = n_named_columns or Counter(lengths.tolist()).most_common(1)[0][0]
            row = next(iter(np.flatnonzero(lengths != usual)), odd[0])
            raise InputError(f"Line {body.line[row]} has {lengths[row]} cells, not {usual}.")
        return body[:, :width]


def extents(mask: np.ndarray) -> np.ndarray:
    """For each row, the length up to its last true cell."""
    return np.where(mask.any(axis=1), mask.shape[1] - mask[:, ::-1].argmax(axis=1), 0)


def bare_square(text: str) -> np.ndarray | None:
    """Most files are a square of numbers with one mark between them, and need no grid."""
    data = (text.replace("\r\n", "\n") if "\r" in text else text).encode()
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    ends = np.flatnonzero((codes <= ord(" ")) | (codes == ord(",")))
    size = math.isqrt(len(ends))
    squares = ((mark * (size - 1) + b"\n") * size for mark in (b" ", b"\t", b","))
    if not text.isascii() or codes[ends].tobytes() not in squares:
        return None
    # Arrow reads the cells where they lie, if each mark between two of them is a null.
    offsets = np.zeros(2 * len(ends), np.int32)
    offsets[1::2], offsets[2::2] = ends, ends[:-1] + 1
    every_other = b"\x55" * (len(offsets) // 8 + 1)
    buffers = [pa.py_buffer(buffer) for buffer in (every_other, offsets, codes)]
    try:
        numbers = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers).cast("float64")
    except pa.ArrowInvalid:
        return None
    return np.frombuffer(numbers.buffers()[1], count=len(numbers))[::2].reshape(size, size).copy()


def sheet_grid(path: Path, options: Options) -> Grid:
    """The cells of a workbook."""
    rows = pa.array(cells.sheet_rows(path, options), pa.list_(pa.string()))
    return _grid("", rows, np.arange(1, len(rows) + 1), options)


def text_grid(text: str, options: Options) -> Grid:
    """The cells of a text, without blank lines and comments."""
    return _grid(*_split(text, options), options)


def _grid(separator: str, rows: pa.ListArray, line: np.ndarray, options: Options) -> Grid:
    flat = rows.flatten() if separator == " " else pc.ascii_trim_whitespace(rows.flatten())
    is_filled = pc.binary_length(flat).to_numpy() > 0
    if not is_filled.any():
        raise InputError("It is empty.")
    widths = np.diff(rows.offsets.to_numpy())
    check_size(18 * len(widths) * int(widths.max()))
    values, is_text = _convert(flat, is_filled, options.decimal, separator == ";")
    present = np.arange(widths.max()) < widths[:, None]

    def spread(column: np.ndarray, padding: float) -> np.ndarray:
        if column.size == present.size:
            return column.reshape(present.shape)
        grid = np.full(present.shape, padding, column.dtype)
        grid[present] = column
        return grid

    position = spread(np.arange(len(flat)), -1)
    return Grid(
        spread(values, np.nan), spread(is_text, 0), spread(is_filled, 0), position, line, flat
    )


def _split(content: str, options: Options) -> tuple[str, pa.ListArray, np.ndarray]:
    if "{" in content:
        content = _NETWORKX_DATA.sub(r"\1", content)
    every = [line.strip(" ") for line in content.splitlines()]
    kept = {n: line for n, line in enumerate(every, 1) if line and not _COMMENT.match(line)}
    lines = list(kept.values())
    if not lines:
        raise InputError("It is empty.")
    # Titles are at the top, and the last row of a triangle is too short to show a separator.
    separator = _separator(max(lines[len(lines) // 2], lines[-1], key=len))
    if separator == "," and not options.edge_list and _is_column_of_decimals(lines, options):
        separator = " "
    first = min(kept)
    if first > 1 and (header := _commented_header(every[first - 2], lines[0], separator)):
        kept = {first - 1: header} | kept
        lines.insert(0, header)
    if '"' in content:
        rows = pa.array([cells.split(line, separator)[0] for line in lines], pa.list_(pa.string()))
    elif separator == " ":
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pa.array(lines)))
    else:
        rows = pc.split_pattern(pa.array(lines), separator)
    return separator, rows, np.array(list(kept))


def _commented_header(above: str, first: str, separator: str) -> str | None:
    """The names in a comment above the first row of numbers, where NumPy writes its header."""
    header = above.lstrip("#% ")
    names, row = (next(iter(cells.split(line, separator)), []) for line in (header, first))
    # A short sentence could have as many words by chance.
    if len(names) != len(row) or len(names) < 8 or ":" in header:
        return None
    are_names = cells.numbers(names, ".")[1].all() and not cells.numbers(row, ".")[1].any()
    return header if are_names else None


def _separator(line: str) -> str:
    line = re.sub('"[^"]*"', "x", line[:1000]).rstrip() or line
    # Among many commas, a stray semicolon or bar is part of a name.
    marks = [
        m for m in "\t;|," if m in line and (m == "\t" or 4 * line.count(m) >= line.count(","))
    ]
    found = marks[0] if marks else " "
    return " " if found == "," and _BLANK_BETWEEN_NUMBERS.search(line) else found


def _is_column_of_decimals(lines: list[str], options: Options) -> bool:
    """Whether lines such as 0,25 are one number each, and not the two ends of an edge."""
    if not all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return False
    if options.decimal or len(lines) < 3:
        return options.decimal == ","
    if any(re.match(r"-|\d,0\d", line) for line in lines):
        return True
    if all(line.startswith("0") for line in lines[1:]):
        raise InputError(
            f"Lines such as {lines[-1]} may be weights or edges. "
            f"Pass {option('decimal', ',')} or {option('edge_list', True)}."
        )
    return False


def _convert(
    flat: pa.Array, is_filled: np.ndarray, decimal: str | None, semicolons: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Convert plain numbers at once, and leave the rest to ``cells.numbers``."""
    if decimal == "," or semicolons:
        return cells.numbers(flat.to_pylist(), decimal, semicolons)
    values, is_text = np.full(len(flat), np.nan), np.zeros(len(flat), bool)
    # Most files have nothing else, and then start with a number.
    with suppress(pa.ArrowInvalid):
        flat[:2].cast("float64")
        return flat.cast("float64").to_numpy(), is_text
    is_plain = is_filled & (
        pc.binary_length(pc.ascii_ltrim(flat, "0123456789+-.eE")).to_numpy() == 0
    )
    others = flat.filter(is_filled & ~is_plain).to_pylist()
    try:
        values[is_plain] = flat.filter(is_plain).cast("float64")
    except pa.ArrowInvalid:
        return cells.numbers(flat.to_pylist(), decimal)
    if any("," in cell for cell in others):
        return cells.numbers(flat.to_pylist(), decimal)
    if others:
        values[is_filled & ~is_plain], is_text[is_filled & ~is_plain] = cells.numbers(others)
    return values, is_text
