"""Matrices, triangles, edge tables, edge lists and time series as text."""

import re
from pathlib import Path

import numpy as np

from graphstats_dask.errors import InputError
from graphstats_dask.io import cells, vectors
from graphstats_dask.io.cells import are_whole
from graphstats_dask.io.content import Content
from graphstats_dask.io.formats import suffix_of
from graphstats_dask.io.formats.edge_list import endpoint_columns, named_ends, read_edge_list
from graphstats_dask.io.formats.edge_table import read_edge_table
from graphstats_dask.io.formats.grid import Grid, bare_square, extents, sheet_grid, text_grid
from graphstats_dask.io.options import EDGE, Options, option
from graphstats_dask.schema import NODE, SAMPLE

_INDEX_NAME = re.compile(r"|#|index|unnamed: 0|node|region|t|time|tr|volume|frame", re.IGNORECASE)
# From this length on, a row that counts 1, 2, 3 ... is no coincidence.
_LONG_COUNT = 10


def read_text(path: Path, options: Options) -> Content:
    notes: list[str] = []
    is_list = options.edge_list or suffix_of(path) in (".edgelist", ".edges")
    if path.suffix.lower() == ".xlsx":
        grid = sheet_grid(path, options)
    else:
        text = cells.text(path, options, notes)
        square = None if is_list or options.decimal == "," else bare_square(text)
        if square is not None and _is_matrix(square):
            return Content(square, notes=notes)
        grid = text_grid(text, options)
    if not is_list and grid.is_filled.all() and not grid.is_text.any() and _is_matrix(grid.values):
        return Content(grid.values, notes=notes)
    header, body = _behead(grid, options, notes)
    if is_list or _looks_like_edge_list(header, body, options):
        content = read_edge_list(header, body.filled_rows(), options)
    else:
        content = _array(header, body, options)
    content.notes += notes
    return content


def _is_matrix(numbers: np.ndarray) -> bool:
    """Whether there is no need to search for a header or edges. Three edges make a square, too."""
    return numbers.shape[0] == numbers.shape[1] > 3 and not _may_number(numbers[0])


def _rising(values: np.ndarray) -> bool:
    return len(values) > 1 and are_whole(values) and bool(np.all(np.diff(values) > 0))


def _counting(values: np.ndarray) -> bool:
    return _rising(values) and values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1


def _may_number(row: np.ndarray) -> bool:
    """Whether all but the corner of a row are distinct whole numbers."""
    return len(row) > 2 and are_whole(row[1:]) and len(np.unique(row[1:])) == len(row) - 1


def _behead(grid: Grid, options: Options, notes: list[str]) -> tuple[list[str] | None, Grid]:
    """The header, if there is one, and the rows below it and below any title."""
    n_filled = grid.is_filled.sum(axis=1)
    n_numbers = n_filled - grid.is_text.sum(axis=1)
    n_words = (grid.is_text & ~grid.text_columns()).sum(axis=1)
    is_data = n_numbers > n_words
    rows = is_data if is_data.any() else slice(-1, None)
    width = int(extents(grid.is_filled)[rows].max())
    # The last columns may have a name and no value.
    room = (grid.position >= 0).sum(axis=1)[rows].max()
    top = 0
    for row in range(len(n_filled) - 1):
        is_wordy = n_words[row] >= max(n_numbers[row], 1)
        if is_wordy and max(width - 1, min(width, 2)) <= n_filled[row] <= room:
            return _header(grid, row, width), grid[row + 1 :, :]
        # pandas and R name the values of a series, and not its index.
        is_last = n_filled[row] == 1 and grid.is_filled[row, width - 1]
        if is_last and width in (2, 3) and len(n_filled) - row > width + 1:
            return _header(grid, row, width), grid[row + 1 :, :]
        # A lone name is a region without values if the rows from there on make a square.
        is_region = is_data[row + 1] and np.count_nonzero(n_filled[row:]) == room - 1
        if is_wordy or (n_filled[row] == 1 and not (n_numbers[row] or is_region)):
            notes.append("A title above the table was passed over")
            top = row + 1
        elif n_filled[row]:
            break
        elif top:
            top = row + 1
    grid = grid[top:, :]
    if _names_ends(grid) or _is_numbered(grid[:, :width], options, notes):
        return _header(grid, 0, width), grid[1:, :]
    return None, grid


def _header(grid: Grid, row: int, width: int) -> list[str]:
    # R leaves out the corner above its row names.
    length = extents(grid.is_filled[row, None])[0]
    corner = [""] if length == width - 1 and grid.position[row, length] < 0 else []
    return (corner + grid.words(row, slice(None)))[: max(width, length)]


def _names_ends(grid: Grid) -> bool:
    """Whether a row such as "roi1,roi2" heads an edge list, and is not its first edge."""
    # pandas calls a column without a name 0.
    if not np.array_equal(grid.is_text[0], grid.is_filled[0] & (grid.values[0] != 0)):
        return False
    first, second = (
        {re.sub(r"\d", "", word) for word in grid.words(rows, slice(None))} - {""}
        for rows in (slice(1), slice(1, 2))
    )
    return bool(endpoint_columns(grid.words(0, slice(None)))) and not first & second


def _is_numbered(grid: Grid, options: Options, notes: list[str]) -> bool:
    """Whether the first row numbers the columns, as pandas and atlases do."""
    height, width = int(grid.is_filled.any(axis=1).sum()), grid.shape[1]
    first = grid.values[0, 1:]
    if not _may_number(grid.values[0]):
        return False
    below = grid.values[1:, 1:]
    # Weights would not be whole numbers in one row alone.
    stands_out = min(width, height) > 3 and (below > np.floor(below)).any(axis=0).all()
    if not grid.is_filled[0, 0]:
        return bool(stands_out or _counting(first) or grid.is_filled.diagonal().any())
    is_long = width >= _LONG_COUNT
    square = grid.filled_rows().values
    if height == width > 3 and not grid.is_text.any() and vectors.is_undirected(square):
        # With or without its first row and column, it is a matrix.
        if not np.array_equal(square[1:, 0], first):
            return False
        if is_long and stands_out:
            notes.append("The first row and column were taken for the numbers of the nodes")
            return True
        if (is_long or stands_out) and _counting(first) and options.axes != (NODE, NODE):
            raise InputError(
                f"Its first row and column count up to {first[-1]:g}. If they number the nodes, "
                f"empty the first cell or remove them; if they are weights, pass "
                f"{option('axes', 'node,node')}."
            )
        return False
    if is_long and (stands_out or _counting(first)):
        return True
    if _counting(first) and cells.ID_NAME.fullmatch(grid.words(0, 0)[0]):
        return True
    has_room = width > 3 and height == width + (not grid.is_text[0, 0])
    return bool(stands_out and height != width) or (has_room and _rising(first))


def _looks_like_edge_list(header: list[str] | None, body: Grid, options: Options) -> bool:
    if options.axes or options.timeseries:
        return False
    body = body.filled_rows()
    if (header and endpoint_columns(header)) or named_ends(body):
        return True
    width = extents(body.is_filled).max(initial=0)
    if width not in (2, 3) or not body.is_filled[:, :2].all():
        return False
    if body.text_columns()[:2].all():
        return True
    values = body.values[:, :width]
    if len(values) != width or not are_whole(values[:, :2]):
        return are_whole(values[:, :2])
    # Three edges make a square, too.
    if header or options.symmetrize or vectors.is_undirected(values):
        return False
    if are_whole(values) and values.max() < 10**9:
        raise InputError(
            f"It is not symmetric. Pass {option('symmetrize')} if it is a matrix, "
            f"or {option('edge_list', True)} if it lists edges."
        )
    return True


def _array(header: list[str] | None, body: Grid, options: Options) -> Content:
    if not body.is_filled.any():
        raise InputError("It has a header and no values.")
    if (
        header
        and not (options.timeseries or options.axes not in (None, (SAMPLE, EDGE)))
        and (table := read_edge_table(header, body, options))
    ):
        return table
    index = None
    if _has_index(header, body):
        body = body.filled_rows()
        index, body = body.row_names(0), body[:, 1:]
        header = header and header[1:]
    if not np.isfinite(body.values).any():
        raise InputError(f"It has no numbers, but cells such as {body.words(-1, 0)[0][:40]!r}.")
    if triangle := _triangle(body, header or index, options):
        return triangle
    values = body.trimmed(len(header or ()), len(index or ())).numbers()
    labels = {
        axis: names
        for axis, names in enumerate((index, header))
        # Numbers that only count the rows or columns name nothing, unless they are IDs.
        if names and any(names) and names != [str(k) for k in range(len(names))]
    }
    return Content(values, labels=labels)


def _has_index(header: list[str] | None, body: Grid) -> bool:
    first = body.values[body.is_filled.any(axis=1), 0]
    width = max(extents(body.is_filled).max(), len(header or ()))
    if width < 2:
        return False
    if body.text_columns()[0] or (len(first) == width - 1 and _rising(first)):
        return True
    if header:
        is_id = cells.ID_NAME.fullmatch(header[0]) and are_whole(first)
        is_id = is_id or sorted(header[1:]) == sorted(body.filled_rows().words(slice(None), 0))
        return bool(is_id or _INDEX_NAME.fullmatch(header[0]))
    are_ids = are_whole(first) and 1 < len(set(first)) == len(first) != width
    return are_ids and width > 4 and vectors.side(width - 1) is not None


def _triangle(body: Grid, names: list[str] | None, options: Options) -> Content | None:
    """Rows that grow or shrink by one cell each."""
    lengths = extents(body.position >= 0)
    rising = np.arange(1, len(lengths) + 1)
    shapes = {"lower": rising, "upper": rising[::-1]}
    order = next((name for name, shape in shapes.items() if np.array_equal(lengths, shape)), None)
    if order is None or len(lengths) < 2:
        return None
    vector = body.numbers()[body.position >= 0]
    if options.triangle:
        has_diagonal = options.triangle.endswith("diagonal")
    elif (names and len(names) == len(lengths)) or vectors.has_diagonal(vector[None], order):
        has_diagonal = True
    else:
        raise InputError(
            "It holds one triangle, which may or may not include the diagonal. Pass "
            f"{option('triangle', order)} or {option('triangle', order + '-diagonal')}."
        )
    matrix = vectors.from_triangle(vector, order + "-diagonal" * has_diagonal)
    labels = {0: names} if names and len(names) == len(matrix) else {}
    return Content(matrix, (NODE, NODE), labels, notes=["One triangle was mirrored"])
