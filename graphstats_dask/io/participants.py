"""Joining a participant table onto samples by ID."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from graphstats_dask.errors import InputError, listing, notice
from graphstats_dask.io import cells
from graphstats_dask.io.matching import group_words, match_rows
from graphstats_dask.io.naming import (
    APART,
    FILE,
    FOLDER,
    SAME_PERSON,
    before_occasions,
    person_columns,
    stem,
)
from graphstats_dask.io.options import Codes, Options, choose, option
from graphstats_dask.io.sources import natural_order
from graphstats_dask.io.tables import Table, TableSource, read_table
from graphstats_dask.schema import (
    CONNECTIVITY,
    N_NODES,
    NODE_LABEL,
    SAMPLE,
    SUBJECT,
    sample_columns,
    sample_ids,
)

_GROUP = re.compile("group|diagnosis|dx|cohort|site", re.IGNORECASE)
_HEADING = re.compile(
    rf"({_GROUP.pattern}|label|class|condition|status|sex|gender|name|file)s?"
    rf"|(sub|subject|participant|sample|scan)s?|(.*[\W_])?ids?",
    re.IGNORECASE,
)


def join_participants(
    graphs: xr.DataArray,
    table: TableSource,
    *,
    id_column: str | None = None,
    by_position: bool = False,
    skip_unmatched: bool = False,
    missing: Codes = (),
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> xr.DataArray:
    """Make a table's columns coordinates of the samples, in place of an earlier table's.

    Parameters
    ----------
    graphs : DataArray
        Graphs, from a store or elsewhere. No connectivity is read.
    table : path or DataFrame
        One row per sample or per person.
    id_column, by_position, skip_unmatched, missing, sheet, encoding, decimal
        As in ``read``.

    Returns
    -------
    DataArray
        The same graphs under the same IDs. ``attrs["import"]["participants"]`` tells how they
        were joined.

    Examples
    --------
    >>> import pandas as pd
    >>> from graphstats_dask import as_connectomes
    >>> graphs = as_connectomes(np.ones((3, 2, 2)), sample=["p1_pre", "p1_post", "p2_pre"])
    >>> table = pd.DataFrame({"id": ["p2", "p1"], "age": [40, 30]})
    >>> join_participants(graphs, table).age.values
    array([30, 30, 40])
    """
    options = Options(missing=missing, sheet=sheet, encoding=encoding, decimal=decimal)
    graphs = join(graphs, read_table(table, options), id_column, by_position, skip_unmatched)
    for note in graphs.attrs["import"]["participants"]["notes"]:
        notice(f"{note}.")
    return graphs


def join(
    graphs: xr.DataArray,
    table: Table,
    id_column: str | None,
    by_position: bool,
    skip_unmatched: bool,
) -> xr.DataArray:
    """``join_participants``, with its notes in the record only."""
    record = graphs.attrs.get("import", {})
    replaced = record.get("participants", {}).get("columns", []) + record.get("guessed", [])
    graphs = graphs.drop_vars(replaced, errors="ignore")
    ids = sample_ids(graphs)
    has_header = table.is_frame or _has_header(table.rows, by_position)
    columns = table.columns(has_header)
    account: dict[str, Any] = {"table": table.name, "notes": table.notes}
    if by_position:
        rows = _by_position(ids, table, has_header)
        account["rows"] = dict(zip(ids.tolist(), table.rows[has_header:], strict=True))
    else:
        if record.get("match_on") == "position":
            raise InputError(
                f"The samples have no IDs to look up in {table.name}. If its rows are in their "
                f"order, pass {option('by_position', True)}."
            )
        if id_column:
            with cells.blaming(table.name):
                id_column = choose("column", list(columns), cells.tidy(id_column), "id_column")
        elif has_header and "column_1" in columns and _counts(columns["column_1"]):
            del columns["column_1"]  # The row numbers of pandas and R.
        known, key = {SAMPLE: ids, **sample_columns(graphs)}, record.get("match_on", SAMPLE)
        id_column, rows = match_rows(known, key, columns, id_column, table.name, skip_unmatched)
        account |= {"id_column": id_column, "unmatched": ids[rows < 0].tolist()}
        if account["unmatched"]:
            message = f"Samples without a row were left out: {listing(account['unmatched'])}."
            notice(message)
            graphs, rows = graphs.isel({SAMPLE: rows >= 0}), rows[rows >= 0]
    coords = {}
    for name, column in columns.items():
        chosen = [column[row] for row in rows]
        is_id = name == id_column
        coords[name] = np.array(chosen, object) if is_id else table.typed(name, chosen)
    if not has_header and _is_one_hot(list(coords.values())):
        coords = {"group": np.argmax(list(coords.values()), axis=0) + 1}
        table.notes.append("The coordinate 'group' is the number of the column that holds a 1")
    coords = _unclashed(graphs, coords, table.notes)
    if id_column:
        coords |= _people(
            graphs, np.array(columns[id_column], object)[rows], rows, coords, table.notes
        )
    if (
        SUBJECT not in coords
        and record.get("guessed")
        and (guess := before_occasions(sample_ids(graphs)))
    ):
        coords[SUBJECT] = np.array(guess, object)
    account["columns"] = list(coords)
    graphs = graphs.assign_coords({name: (SAMPLE, values) for name, values in coords.items()})
    return graphs.assign_attrs({"import": record | {"participants": account}})


def _has_header(rows: list[list[str]], by_position: bool) -> bool:
    # A list of labels has none if a first entry comes again, nor has one that starts s1, s2.
    labels = ([cell.casefold() for cell in column] for column in zip(*rows, strict=True))
    if by_position and any(first in rest for first, *rest in labels if re.search("[a-z]", first)):
        return False
    shapes = [re.sub(r"\d+", "0", row[0]) for row in rows[:2]]
    is_id = "0" in shapes[0] and shapes[1:] == shapes[:1]
    return not is_id and bool(cells.numbers(rows[0], ".")[1].any())


def _counts(column: list[str]) -> bool:
    return any(column == [str(k + start) for k in range(len(column))] for start in (0, 1))


def _by_position(ids: np.ndarray, table: Table, has_header: bool) -> np.ndarray:
    if (n_rows := len(table.rows) - has_header) != len(ids):
        raise InputError(
            f"{table.name} has {n_rows:,} rows for {len(ids):,} samples, so they cannot be paired."
            + (
                f" Its first row ({listing(table.rows[0])}) counts as a header."
                if has_header
                else ""
            )
        )
    # The count cannot tell a header, or a list that is one too long would pass.
    if has_header and not (table.is_frame or table.names_columns(_HEADING)):
        raise InputError(
            f"{table.name} has {n_rows + 1:,} rows for {len(ids):,} samples, and its first "
            f"({listing(table.rows[0])}) may be a header or one entry too many. "
            "If it is a header, call a column 'group', 'label' or 'id'."
        )
    if ids.tolist() != sorted(ids, key=natural_order):
        table.notes.append(f"The samples that were paired are not in ID order: {listing(ids, 4)}")
    return np.arange(n_rows)


def _is_one_hot(columns: list[np.ndarray]) -> bool:
    if len(columns) < 2 or any(column.dtype == object for column in columns):
        return False
    return bool(np.isin(columns, (0, 1)).all() and (np.sum(columns, axis=0) == 1).all())


def _unclashed(
    graphs: xr.DataArray, coords: dict[str, np.ndarray], notes: list[str]
) -> dict[str, np.ndarray]:
    """Rename the columns whose names the graphs need for something else."""
    needed = {*graphs.dims, CONNECTIVITY, N_NODES, NODE_LABEL}
    needed |= {name for name, coord in graphs.coords.variables.items() if coord.dims != (SAMPLE,)}
    if "import" in graphs.attrs:
        needed |= {SUBJECT, FOLDER, FILE} & set(graphs.coords)
    if (
        SUBJECT in coords
        and FOLDER in graphs.coords
        and _straddles(coords[SUBJECT], graphs[FOLDER].to_numpy())
    ):
        needed.add(SUBJECT)
    renamed = {name: f"table_{name}" for name in coords if name in needed}
    notes += [f"The column {old!r} is now {new!r}" for old, new in renamed.items()]
    return {renamed.get(name, name): values for name, values in coords.items()}


def _straddles(people: np.ndarray, places: Iterable[Hashable]) -> list[Any]:
    """The people who are in more than one place."""
    seen = defaultdict(set)
    for person, place in zip(people, places, strict=True):
        seen[person].add(place)
    return [person for person, found in seen.items() if len(found) > 1]


def _people(
    graphs: xr.DataArray,
    ids: np.ndarray,
    rows: np.ndarray,
    coords: Mapping[str, np.ndarray],
    notes: list[str],
) -> dict[str, np.ndarray]:
    """Samples that share an ID are one person's, and no test may treat them as independent."""
    apart = next((name for name in (SUBJECT, FOLDER) if name in graphs.coords), None)
    if apart and (shared := _straddles(rows, graphs[apart].to_numpy())):
        raise InputError(
            f"The ID {listing(dict.fromkeys(ids[np.isin(rows, shared)]))} has one row, but files "
            f"that differ in {apart} and so are not taken for one person. {SAME_PERSON}. "
            "If not, give each a row, with a column that names its folder."
        )
    if apart == SUBJECT or SUBJECT in coords:
        return {}
    names = graphs[FILE if FILE in graphs.coords else SAMPLE].to_numpy().astype(str)
    groups = [group_words(stem(name), id_) for name, id_ in zip(names, ids, strict=True)]
    if shared := _straddles(rows, groups):
        raise InputError(
            f"{listing(names[rows == shared[0]])} share the row of {ids[rows == shared[0]][0]}, "
            f"but may be of different groups and so are not taken for one person. {SAME_PERSON}. "
            "If not, give each a row, with a column that names its group as its file does."
        )
    # Where the IDs are those of scans, another column may name the people.
    ids = min([ids, *person_columns(coords)], key=lambda names: len(set(names)))
    if len(set(ids)) == len(ids):
        return {}
    # Groups may each count from 1, and then have a folder or a word in the samples' names.
    places = [graphs[FOLDER].to_numpy()] if apart else []
    places += [
        values
        for name, values in coords.items()
        if _GROUP.fullmatch(name)
        and all(
            str(v).lower() in s.lower() for v, s in zip(values, sample_ids(graphs), strict=True)
        )
    ]
    for place in places:
        if _straddles(ids, place):
            notes.append(APART)
            return {SUBJECT: place.astype(str).astype(object) + "/" + ids}
    return {SUBJECT: ids}
