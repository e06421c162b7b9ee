"""What a study holds and how it was read, in words for the terminal and the report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from graphstats_dask.errors import listing
from graphstats_dask.graphs import real_nodes, standard
from graphstats_dask.io.store import stored
from graphstats_dask.io.weights import measure, merge_weights
from graphstats_dask.schema import N_NODES, NODE, SAMPLE, SUBJECT, sample_columns

_MOST_GROUPS = 8
# The ratio of the largest percentile to the median weight. It is 3.8 for normal weights.
_HEAVY_TAIL = 15


def summarize(graphs: xr.DataArray) -> list[tuple[str, str]]:
    """Headings and their text. It reads the weights once, unless a store has measured them.

    >>> from graphstats_dask import as_connectomes
    >>> dict(summarize(as_connectomes([[1, 2, 0], [4, 5, 0]], group=["a", "b"])))["Density"]
    '66.7% of the edges are not zero'
    """
    graphs = standard(graphs)
    return [
        *_shape(graphs),
        *_columns(graphs),
        *_weights(graphs),
        *_gaps(graphs),
        *describe_import(graphs.attrs.get("import", {})),
    ]


def describe_import(record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Everything that an import decided, merged or left out."""
    if table := record.get("participants"):
        how = f"by the column {table['id_column']!r}" if "id_column" in table else "by position"
        yield "Participants", f"{table['table']}, joined {how}"
        if unmatched := table.get("unmatched"):
            yield "Left out", f"without a row: {listing(unmatched, len(unmatched))}"
        if pairs := table.get("rows"):
            yield "Pairing", "\n".join(f"{id_}: {', '.join(row)}" for id_, row in pairs.items())
    for note, count in record.get("file_notes", {}).items():
        yield (
            "Note",
            f"{note} ({count:,} of {record['files']:,} files)" if record["files"] > 1 else note,
        )
    for note in (*record.get("notes", ()), *(table["notes"] if table else ())):
        yield "Note", note
    for name, cause in record.get("skipped", {}).items():
        yield "Left out", f"{name}: {cause}"
    if count := record.get("passed_over", {}).get("count"):
        first = record["passed_over"]["first"]
        more = f" and {count - len(first):,} more" if count > len(first) else ""
        yield "Not read", listing(first) + more


def _shape(graphs: xr.DataArray) -> Iterator[tuple[str, str]]:
    people = (
        f" of {len(set(graphs[SUBJECT].to_numpy())):,} subjects" if SUBJECT in graphs.coords else ""
    )
    yield "Samples", f"{len(graphs):,}{people} ({listing(graphs[SAMPLE].to_numpy(), 3)})"
    if N_NODES in graphs.coords:
        sizes = graphs[N_NODES].to_numpy()
        yield "Nodes", f"{sizes.min():,} to {sizes.max():,}, without correspondence"
    else:
        names = graphs[NODE].to_numpy()
        yield (
            "Nodes",
            f"{len(names):,}" + (f" ({listing(names, 3)})" if names.dtype.kind in "OU" else ""),
        )
    for dim in graphs.dims[1:-2]:
        yield f"Axis {dim}", f"{graphs.sizes[dim]:,} ({listing(graphs[dim].to_numpy())})"


def _columns(graphs: xr.DataArray) -> Iterator[tuple[str, str]]:
    others = []
    id_column = graphs.attrs.get("import", {}).get("participants", {}).get("id_column")
    for name, values in sample_columns(graphs).items():
        if name in (N_NODES, SUBJECT, "file", id_column):
            continue
        column = pd.Series(values)
        counts = column.value_counts().sort_index(key=lambda index: index.astype(str))
        missing = f", {column.isna().sum():,} missing" if column.hasnans else ""
        if 0 < len(counts) <= min(_MOST_GROUPS, max(2, column.count() - 1)):
            groups = ", ".join(f"{label} ({count:,})" for label, count in counts.items())
            yield "Groups", f"{name}: {groups}{missing}"
        elif len(counts) and values.dtype.kind in "iuf":
            others.append(f"{name} ({column.min():g} to {column.max():g}{missing})")
        else:
            others.append(name)
    if others:
        yield "Other columns", listing(others, 12)


def _weights(graphs: xr.DataArray) -> Iterator[tuple[str, str]]:
    if store := stored(graphs):
        low, high, nonzero, missing, tail = store.weights
    else:
        chunks = graphs.chunk(dict.fromkeys(graphs.dims[1:], -1)).data.to_delayed().ravel()
        parts = dask.compute(*map(dask.delayed(measure), chunks))
        low, high, nonzero, missing, tail = merge_weights(parts)
    sizes = real_nodes(graphs).sum(axis=1)
    n_edges = int((sizes * (sizes - 1) // 2).sum() * np.prod(graphs.shape[1:-2]))
    if missing:
        yield "Missing", f"{missing:,} of {n_edges:,} weights are NaN"
    if missing >= n_edges:
        return
    yield "Density", f"{nonzero / (n_edges - missing):.1%} of the edges are not zero"
    yield "Weights", f"{low:.4g} to {high:.4g}"
    if tail > _HEAVY_TAIL:
        # The logarithm of 1 + x hardly changes small weights, and needs positive ones.
        transform = "log1p" if low >= 0 and high > _HEAVY_TAIL else "rank"
        yield (
            "Heavy tails",
            f"The top 1% of weights are over {tail:,.0f} times the median, so a few edges would "
            f"decide a test. Consider transform={transform!r} (--transform {transform}).",
        )


def _gaps(graphs: xr.DataArray) -> Iterator[tuple[str, str]]:
    """The regions and edges that a store recorded as missing, which tests leave out for all."""
    if (store := stored(graphs)) is None:
        return
    ids, nodes = graphs[SAMPLE].to_numpy(), graphs[NODE].to_numpy()
    lacking = defaultdict(list)
    for node, sample in np.unique(store.gaps.nodes[:, [2, 1]], axis=0):
        lacking[nodes[node]].append(ids[sample])
    if lacking:
        regions = (f"{node} (in {listing(samples, 3)})" for node, samples in lacking.items())
        yield "Missing nodes", f"{len(lacking):,}: {listing(regions)}"
    if len(edges := np.unique(store.gaps.edges[:, 1:], axis=0)):
        pairs = (f"{nodes[a]} to {nodes[b]}" for a, b in edges)
        yield "Missing edges", f"{len(edges):,} in some sample: {listing(pairs)}"
