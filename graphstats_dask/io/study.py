"""``read``: from files to labelled graphs."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from graphstats_dask.errors import InputError, check_choice, listing, notice
from graphstats_dask.graphs import padded_labels, standard
from graphstats_dask.io.naming import FILE, before_occasions, identify, person_columns, stem
from graphstats_dask.io.nodes import NodeTable, common_nodes, misfits, node_coords
from graphstats_dask.io.options import MEASURES, TRIANGLES, Codes, Options, option
from graphstats_dask.io.participants import join
from graphstats_dask.io.parts import Part, gather, survey
from graphstats_dask.io.sources import Source, find_files, relative_names
from graphstats_dask.io.tables import TableSource, read_table
from graphstats_dask.io.time_axis import find_time
from graphstats_dask.numerics.symmetry import check_symmetrize
from graphstats_dask.schema import (
    MAX_NODES,
    MAX_SAMPLES,
    N_NODES,
    NODE,
    NODE_2,
    NODE_LABEL,
    SAMPLE,
    SUBJECT,
    check_count,
)


def read(
    source: Source | Iterable[Source],
    *,
    participants: TableSource | None = None,
    nodes: TableSource | list[str] | None = None,
    match: str | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    average: str | Sequence[str] = (),
    triangle: str | None = None,
    timeseries: str | None = None,
    edge_list: bool = False,
    n_nodes: int | None = None,
    index_base: int | None = None,
    symmetrize: str | None = None,
    aligned: bool = True,
    id_column: str | None = None,
    id_pattern: str | None = None,
    by_position: bool = False,
    missing: Codes = (),
    skip_unmatched: bool = False,
    skip_bad: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    scratch: Source | None = None,
) -> xr.DataArray:
    """Read a study's connectivity files, and label the samples.

    Every file is checked now, and one error lists all that are bad or disagree.

    Parameters
    ----------
    source
        A file, folder, zip archive or glob, a list of them, or ``"@list.txt"`` for a file of paths.
    participants
        A table (text, xlsx or a DataFrame) whose columns become coordinates, joined by ID.
    nodes
        A table with one row per node: region names, networks and so on.
    match
        Read only the files whose name fits this glob.
    variable
        The variable, edge attribute or edge-list column that holds the weights.
    axes
        A name for each axis of a file, as in ``"node,node,band"``. The names ``node``, ``edge``,
        ``sample`` and, beside one ``node``, ``time`` have their meaning; others become dimensions.
    levels
        Labels along such dimensions, as in ``{"band": ["alpha", "beta"]}``.
    average
        Axes to average within each file, such as epochs.
    triangle : {"upper", "lower", "upper-diagonal", "lower-diagonal", "full"}, optional
        The order of edge vectors, row by row. The default is "upper"; nilearn writes the lower.
    timeseries : {"correlation", "partial"}, optional
        The files hold region time series. Partial correlations are shrunk (Ledoit–Wolf).
    edge_list, n_nodes, index_base
        That the files are edge lists, their number of nodes, and the first node's number.
    symmetrize, aligned
        As in ``as_connectomes``.
    id_column, id_pattern
        The table's column of IDs, and a regular expression whose group is the ID in a path.
        Its named groups become coordinates.
    by_position
        Pair the table's rows with the samples in order.
    missing
        Codes that stand for no value in the table or beside the edges of a wide one, such as -9999.
    skip_unmatched, skip_bad
        Leave out samples without a row, and bad files, with a warning and a record.
    sheet, encoding, decimal
        The worksheet, text encoding and decimal mark, where a file does not tell.
    scratch
        A folder that all workers share, to keep the parsed values of a large study in. It must
        outlive the result. Without it, those files are parsed again when they are needed.

    Returns
    -------
    xarray.DataArray
        Graphs, lazy if the study is large. ``attrs["import"]`` records what was decided.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     for name in ("sub-01_ses-a", "sub-01_ses-b"):
    ...         np.savetxt(f"{folder}/{name}_conn.txt", np.ones((4, 4)))
    ...     graphs = read(folder)
    >>> graphs.shape, graphs.ses.values.tolist()
    ((2, 4, 4), ['a', 'b'])
    """
    check_symmetrize(symmetrize)
    check_choice("triangle", triangle, [None, *TRIANGLES])
    check_choice("timeseries", timeseries, [None, *MEASURES])
    check_choice("index_base", index_base, [None, 0, 1])
    check_choice("decimal", decimal, [None, ".", ","])
    if n_nodes is not None:
        check_count("n_nodes", n_nodes, 2, MAX_NODES)
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding named {encoding!r}.") from None
    if isinstance(nodes, list | tuple | np.ndarray):
        nodes = pd.DataFrame({"name": nodes})
    files, passed_over = find_files(source, match, [participants, nodes], bool(timeseries))
    options = Options(
        variable=variable,
        axes=_names(axes or ()) or None,
        average=_names(average),
        triangle=triangle,
        edge_list=edge_list,
        timeseries=timeseries,
        symmetrize=symmetrize,
        missing=missing,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        alone=len(files) == 1,
    )
    # A bad table should not wait for thousands of files.
    table = None if participants is None else read_table(participants, options)
    node_table = (
        None if nodes is None else NodeTable.read(nodes, replace(options, sheet=None, missing=()))
    )
    notes: list[str] = []
    if timeseries and not axes:
        options = replace(options, axes=find_time(files, options, node_table, notes))
    names = relative_names(files)
    parts, faults = survey(files, names, options, Path(scratch).absolute() if scratch else None)
    faults |= misfits(parts, aligned) if parts else {}
    parts = [part for part in parts if part.name not in faults]
    if faults and not (skip_bad and parts):
        raise InputError(_complaint(faults, len(files)))

    ids, coords, match_on = _samples(parts, id_pattern, notes)
    if aligned or parts[0].omits_isolated:
        regions, places = common_nodes(parts, node_table, n_nodes, index_base, notes)
    else:
        regions, places = None, [None] * len(parts)
    size = len(regions) if regions else max(part.size for part in parts)
    check_count("The number of nodes", size, 2, MAX_NODES)
    coords |= _carried_coords(parts, size, in_place=places[0] is None)
    carried = {name: values for name, (dims, values) in coords.items() if dims == (SAMPLE,)}
    for people in person_columns(carried):
        if len(set(people)) < len(people):
            coords.setdefault(SUBJECT, (SAMPLE, people))
    if aligned and N_NODES not in coords:
        taken = [*coords, *(table.rows[0] if table else ())]
        coords |= node_coords(regions, size, node_table, taken, notes)
    elif N_NODES not in coords:
        sizes = [size if part.omits_isolated else part.size for part in parts]
        coords[N_NODES] = (SAMPLE, np.repeat(sizes, [part.count for part in parts]))
    dimensions = _levels(parts[0], levels or {})
    shape = (len(ids), *map(len, dimensions.values()), size, size)
    record: dict[str, Any] = {
        "files": len(parts),
        "match_on": match_on,
        "notes": notes,
        "file_notes": dict(Counter(note for part in parts for note in dict.fromkeys(part.notes))),
        "skipped": faults,
        "passed_over": {"count": len(passed_over), "first": [p.name for p in passed_over[:8]]},
    }
    if SUBJECT not in coords and (guess := before_occasions(ids)):
        coords[SUBJECT], record["guessed"] = (SAMPLE, np.array(guess, object)), [SUBJECT]
    graphs = xr.DataArray(
        gather(parts, places, shape, options),
        dims=(SAMPLE, *dimensions, NODE, NODE_2),
        coords=coords | dimensions | {SAMPLE: np.array(ids, object)},
        attrs={"import": record},
    )
    if faults:
        notice(f"Bad files were left out: {listing(faults)}.")
    if table is not None:
        graphs = join(graphs, table, id_column, by_position, skip_unmatched)
        graphs = _under_table_ids(graphs)
    return standard(graphs)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names))


def _complaint(faults: Mapping[str, str], n_files: int) -> str:
    if n_files == 1:
        return "{}: {}".format(*next(iter(faults.items())))
    by_cause = defaultdict(list)
    for name, cause in faults.items():
        by_cause[cause].append(name)
    # Where every file has one fault, the cause is an option and the names add nothing.
    most = 3 if len(faults) == n_files else n_files
    lines = [f"  {listing(names, most)}: {cause}" for cause, names in by_cause.items()]
    lines.insert(0, f"{len(faults):,} of {n_files:,} files cannot be used.")
    if len(faults) < n_files:
        lines.append(
            f"Fix them, choose files with {option('match')}, or pass {option('skip_bad', True)}."
        )
    return "\n".join(lines)


def _samples(
    parts: Sequence[Part], pattern: str | None, notes: list[str]
) -> tuple[list[str], dict[str, Any], str]:
    """The IDs, the coordinates that names tell, and what a table's IDs are to be matched with."""
    check_count("The number of samples", sum(part.count for part in parts), 1, MAX_SAMPLES)
    names, paths = [], []
    for part in parts:
        if part.is_stack:
            made_up = [f"sample{k + 1:0{len(str(part.count))}}" for k in range(part.count)]
            inner = [f"{stem(part.name)}/" * (len(parts) > 1) + id_ for id_ in part.ids or made_up]
        names += inner if part.is_stack else [stem(part.name)]
        paths += inner if part.is_stack else [part.name]
    ids, columns, is_subject_id = identify(names, paths, pattern, notes)
    if not any(part.is_stack for part in parts):
        columns[FILE] = np.array(paths, object)
    match_on = SUBJECT if is_subject_id else SAMPLE
    if len(parts) == 1 and parts[0].is_stack and not parts[0].ids:
        match_on = "position"
    return ids, {name: (SAMPLE, values) for name, values in columns.items()}, match_on


def _carried_coords(parts: Sequence[Part], size: int, in_place: bool) -> dict[str, Any]:
    """The coordinates that every file brings."""
    coords: dict[str, Any] = {}
    for name, (dims, first) in parts[0].coords.items():
        found = [part.coords[name][1] for part in parts if name in part.coords]
        if len(found) < len(parts) or name in (SAMPLE, NODE, NODE_2):
            continue
        if name == NODE_LABEL and dims == (SAMPLE, NODE):
            found = [padded_labels(labels.tolist(), size) for labels in found]
        if dims[0] == SAMPLE:
            coords[name] = (dims, np.concatenate(found))
        elif SAMPLE not in dims and (NODE not in dims or (in_place and parts[0].size == size)):
            coords[name] = (dims, first)
    return coords


def _levels(part: Part, given: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
    found: dict[str, Sequence[Any]] = {
        name: range(labels) if isinstance(labels, int) else labels
        for name, labels in part.levels.items()
    }
    for name, labels in given.items():
        if name not in found:
            raise InputError(f"No axis is named {name!r}. Name the axes with {option('axes')}.")
        if not len(labels) == len(set(labels)) == len(found[name]):
            raise InputError(
                f"{name} needs {len(found[name])} distinct labels; got {listing(labels)}."
            )
    return found | {name: list(labels) for name, labels in given.items()}


def _under_table_ids(graphs: xr.DataArray) -> xr.DataArray:
    """Call the samples what the table calls them, if it has a name for each."""
    record = graphs.attrs["import"]
    column = record["participants"].get("id_column")
    if column is None or SUBJECT in set(graphs.coords) - {column}:
        return graphs
    ids = graphs[column if column in record["participants"]["columns"] else f"table_{column}"]
    if len(set(ids.to_numpy())) < len(ids):
        return graphs
    graphs = graphs.assign_coords({SAMPLE: ids.to_numpy()})
    return graphs.assign_attrs({"import": record | {"match_on": SAMPLE}})
