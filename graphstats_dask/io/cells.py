"""From a file to text, from text or a worksheet to rows of cells, and from cells to numbers.

Matrices, participant tables and node tables all take this way.
"""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphstats_dask.errors import InputError
from graphstats_dask.io.options import (
    MAX_CELLS,
    MAX_LINES,
    MAX_PACKED_BYTES,
    MAX_PACKING,
    MAX_TEXT_BYTES,
    ChoiceError,
    Codes,
    Options,
    check_archive,
    check_size,
    choose,
    option,
)
from graphstats_dask.schema import MISSING_TEXT

_PIECE = 2**22
_PERSON = "(sub|subj|subjects?|participants?)"
_ID_ENDING = r"[\W_]?(id|no|nr|number|code|name)"
# A column named "patient" may as well say yes or no.
PERSON_NAME = re.compile(
    rf"{_PERSON}({_ID_ENDING})?|(patient|person|animal){_ID_ENDING}|id", re.IGNORECASE
)
ID_NAME = re.compile(
    rf"({_PERSON}|sample|scan|patient)({_ID_ENDING})?|(.*[\W_]|e)?ids?|(?-i:.*[a-z]I[Dd]s?)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*")
_SAMPLED_LINES = 20


def _spelling(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands} ]\d{{3}})+)"
    return re.compile(
        rf"[-+]?((?=[{point}]?\d){whole}([{point}]\d*)?(e[-+]?\d+)?|inf|infinity|nan)"
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


@contextmanager
def with_filename(name: str) -> Iterator[None]:
    """Put a file's name on whatever goes wrong with it. Parsers raise anything on bad bytes."""
    try:
        yield
    except ChoiceError as error:
        raise ChoiceError(f"{name}: {error.cause}", error.readings) from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: It cannot be read ({error.strerror or error}).") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"{name}: It is damaged, or not what its name says ({cause}).") from error


def unpacked(path: Path, compression: str | None, limit: int) -> Iterator[bytes]:
    """Yield the bytes of a file piece by piece, so that one past the limit is never held whole."""
    if compression:
        opened = fsspec.filesystem("file").open(str(path), "rb", compression=compression)
    else:  # Going through fsspec would add a tenth to the time that a small matrix takes.
        opened = path.open("rb")
    with opened as stream:
        # A whole piece would reserve that much memory for every small file.
        step = _PIECE if compression else min(path.stat().st_size + 1, _PIECE)
        total = 0
        while piece := stream.read(step):
            total += len(piece)
            check_size(total, limit)
            yield piece
    if not total:
        raise InputError("It is empty.")


def text(path: Path, options: Options, notes: list[str]) -> str:
    """Return a file's text with plain line ends, unpacked if its name ends in .gz, .bz2 or .xz."""
    from bs4.dammit import UnicodeDammit

    pieces: list[bytes] = []
    n_cells = n_lines = 0
    for piece in unpacked(path, fsspec.utils.infer_compression(path.name), MAX_TEXT_BYTES):
        pieces.append(piece)
        if len(piece) < _PIECE:
            continue
        if len(pieces) * _PIECE > max(MAX_PACKED_BYTES, MAX_PACKING * path.stat().st_size):
            raise InputError(
                f"It unpacks to over {MAX_PACKED_BYTES // 2**20} MiB and over {MAX_PACKING} times "
                "its size, which is past the limit for packed text. If it is sound, unpack it."
            )
        n_cells += _count_cells(piece)
        n_lines += max(piece.count(b"\n"), piece.count(b"\r"))
        if n_cells > MAX_CELLS or n_lines > MAX_LINES:
            raise InputError(
                f"It is past the limit of {MAX_CELLS:,} cells or {MAX_LINES:,} lines for one text "
                "file. Split it into smaller files, or save it as .npy."
            )
    decoded = UnicodeDammit(
        b"".join(pieces),
        known_definite_encodings=[options.encoding] if options.encoding else [],
        user_encodings=["utf-8", "windows-1252"],
    )
    if decoded.original_encoding not in (None, "utf-8"):
        notes.append(f"Text read as {decoded.original_encoding}; see {option('encoding')}")
    if decoded.contains_replacement_characters or "\0" in (decoded.unicode_markup or ""):
        raise InputError(
            "It is not text, but in a binary format that is unknown under this suffix. Export it "
            f"as CSV. If it is text after all, name its encoding with {option('encoding')}."
        )
    content = decoded.unicode_markup or ""
    return content.replace("\r\n", "\n").replace("\r", "\n") if "\r" in content else content


def _count_cells(piece: bytes) -> int:
    """Return roughly how many cells a piece of a large text holds."""
    codes = np.frombuffer(piece, np.uint8)
    is_blank = (codes == ord(" ")) | (codes == ord("\n")) | (codes == ord("\r"))
    is_mark = np.isin(codes, list(b",;|\t"), kind="sort")
    count = np.count_nonzero(is_mark[1:] | (is_blank[1:] & ~is_blank[:-1] & ~is_mark[:-1]))
    if not count:
        raise InputError("It is not text with rows and columns.")
    return int(count)


def tidy(cell: str) -> str:
    """Return a cell without the differences that nobody sees."""
    return " ".join(unicodedata.normalize("NFKC", cell).split())


def kept_apart(names: Sequence[str]) -> list[str]:
    """Return the names, with its position after each one that repeats.

    >>> kept_apart(["id", "Left", "Left"])
    ['id', 'Left (2)', 'Left (3)']
    """
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} ({k})" for k, name in enumerate(names, 1)]


def numbers(
    cells: Sequence[str], decimal: str | None = None, semicolons: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the value of each cell, NaN if it is missing or text, and which cells are text.

    The decimal mark is the one under which more cells are numbers.

    >>> numbers(["1,5", "1.200", "n/a", "left"])[0].tolist()
    [1.5, 1200.0, nan, nan]
    """
    where, distinct = pd.factorize(np.array(cells, dtype=object))
    words = [tidy(cell).lower().replace("\N{MINUS SIGN}", "-") for cell in distinct]
    fits = {
        mark: [bool(spelling.fullmatch(word)) for word in words]
        for mark, spelling in _SPELLINGS.items()
    }
    if decimal is None:
        decimal = max(fits, key=lambda mark: sum(fits[mark]))
        # Semicolons come from spreadsheets in whose language a point groups thousands.
        doubtful = "[,.]" if semicolons else ","
        if sum(fits["."]) == sum(fits[","]):
            for word, *fit in zip(words, *fits.values(), strict=True):
                if any(fit) and re.search(doubtful, word):
                    raise ChoiceError(
                        f"The mark in {word!r} may set off decimals or thousands.",
                        {
                            "If the decimal mark is a point": {"decimal": "."},
                            "If it is a comma": {"decimal": ","},
                        },
                    )
    thousands = "," if decimal == "." else "."
    values = [
        float(word.replace(thousands, "").replace(" ", "").replace(decimal, ".")) if fit else np.nan
        for word, fit in zip(words, fits[decimal], strict=True)
    ]
    missing = np.array([word in MISSING_TEXT for word in words], dtype=bool)
    return np.array(values)[where], (~np.array(fits[decimal], dtype=bool) & ~missing)[where]


def are_whole(values: np.ndarray) -> bool:
    """Return whether all are whole numbers that a float holds exactly."""
    return bool(np.all((values == np.round(values)) & (abs(values) < 2**53)))


def typed(
    name: str,
    column: Sequence[str],
    missing: Codes = (),
    decimal: str | None = None,
    semicolons: bool = False,
) -> np.ndarray:
    """Return a table's column as numbers if it has nothing else, and otherwise as text.

    IDs, and digits with a leading zero, stay text. What is missing becomes NaN.

    >>> typed("age", ["31", "-9999", "n/a"], missing=[-9999])
    array([31., nan, nan])
    """
    codes = [str(code).strip().casefold() for code in np.array(missing, object).flat]
    blanks = MISSING_TEXT.union(codes)
    column = ["" if cell.casefold() in blanks else cell for cell in column]
    is_code = ID_NAME.fullmatch(name) or any(re.fullmatch(r"0\d+|\d{16,}", c) for c in column)
    values, is_text = numbers(column, "." if is_code else decimal, semicolons)
    if is_code or is_text.any():
        return np.array([cell or np.nan for cell in column], dtype=object)
    values[np.isin(values, numbers(codes, ".")[0])] = np.nan
    return values.astype(np.int64) if are_whole(values) else values


def find_separator(lines: Sequence[str]) -> str:
    """Return the mark that splits the lines most evenly, unless another clearly frees numbers.

    A space stands for any run of blanks, and is the last resort, since names have blanks too.

    >>> find_separator(["id;age", "a;20,5", "b;31,5"]), find_separator(["0,5 0,25"])
    (';', ' ')
    """
    sample = [line.strip(" ") for line in lines[:: max(1, len(lines) // _SAMPLED_LINES)]]
    sample = [re.sub('"[^"]*"', "x", line) if '"' in line else line for line in sample]
    marks = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in sample) >= len(sample)]
    if not marks:
        return " "
    best = max(marks, key=lambda mark: _evenness(sample, mark))
    # Titles and headers are at the top.
    lower = sample[len(sample) // 2 :][:3]
    n_numbers, n_cells = _count_numbers(lower, best)
    for mark in (*marks, " ") if n_numbers < n_cells else ():
        found, total = _count_numbers(lower, mark)
        if found == total or (found >= n_numbers + 2 * len(lower) and 2 * found > total):
            return mark
    return best


def _evenness(lines: Sequence[str], mark: str) -> int:
    """Return how many lines have the mark equally often."""
    return max(Counter(line.count(mark) for line in lines if mark in line).values())


def _count_numbers(lines: Sequence[str], mark: str) -> tuple[int, int]:
    """Return how many of the first cells of the lines are numbers, and how many are filled."""
    cells = [cell for line in lines for cell in [*filter(str.strip, line.split(mark))][:10]]
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells), len(cells)


def split(lines: Sequence[str], separator: str) -> pa.ListArray:
    """Return the cells of each line. Arrow does it, unless there are quotes to mind."""
    if any('"' in line for line in lines):
        if separator == " ":
            lines = [line.strip().replace("\t", " ") for line in lines]
        ended = (line + "\n" for line in lines)
        rows = csv.reader(ended, delimiter=separator, skipinitialspace=True)
        return pa.array(list(rows), pa.list_(pa.string()))
    if separator == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pa.array(lines, pa.string())))
    return pc.split_pattern(pa.array(lines, pa.string()), separator)


def sheet_rows(path: Path, options: Options) -> list[list[str]]:
    """Return the rows of the sheet that holds a table, without its empty margin."""
    check_archive(path, MAX_TEXT_BYTES)
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
    )
    tables = [name for name, sheet in sheets.items() if min(sheet.shape) > 1]
    names = tables if tables and options.sheet is None else list(sheets)
    sheet = sheets[choose("sheet", names, options.sheet, "sheet")]
    grid = sheet.fillna("#N/A").to_numpy()[options.skip_rows :]
    filled = grid != ""
    margin = min(filled.any(axis=0).argmax(), filled.any(axis=1).argmax()) if grid.size else 0
    return grid[margin:, margin:].tolist()


def frame_rows(frame: pd.DataFrame) -> list[list[str]]:
    """Return the header and the rows of a DataFrame, with its index unless that only counts."""
    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    body = frame.convert_dtypes().astype("string").fillna("").to_numpy().tolist()
    return [[str(cell) for cell in row] for row in [frame.columns, *body]]
