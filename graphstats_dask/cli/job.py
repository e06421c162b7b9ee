"""Sizing, running and saving the lazy results of a command."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import click
import numpy as np
import xarray as xr
from dask.utils import format_bytes, format_time

import graphstats_dask as gs
from graphstats_dask.cli import command_line
from graphstats_dask.cli.cluster import PLACES
from graphstats_dask.cli.terminal import say, tell
from graphstats_dask.io.folders import Folder
from graphstats_dask.io.results import check_replaceable, save_results
from graphstats_dask.runtime.digest import digest

LONG_SECONDS = 30  # Longer work is announced.
# What may change between runs without making it another analysis.
INCIDENTAL = {"out", "overwrite", "as_json", "dry_run", "top", *PLACES}
Results = Mapping[str, xr.Dataset]


class Size(NamedTuple):
    core_seconds: float
    more: str  # How its announcement ends.


def checkpoint(o: Any) -> str | None:
    return f"{o.out.rstrip('/')}.checkpoint" if o.out else None


def checked_record(
    o: Any, source: Any, extent: Sequence[str], counts: Sequence[int] = ()
) -> dict[str, Any]:
    """What is saved beside the results, if they may take the place that ``--out`` names.

    The options in ``extent`` only take one analysis further. ``counts`` say how far, and are those
    options' values by default.
    """
    options = {name: value for name, value in vars(o).items() if name not in {*INCIDENTAL, *extent}}
    record = {
        "counts": list(counts) or [getattr(o, name) for name in extent],
        "command": click.get_current_context().meta["command"],
    }
    if isinstance(source, xr.DataArray):  # A store counts by its content, and not by its path.
        options["store"] = source.data.name, {k: c.to_numpy() for k, c in source.coords.items()}
        record |= {"weights": o.weights, "import": source.attrs.get("import")}
    record["analysis"] = digest(options)
    if o.out:
        check_replaceable(Folder.at(o.out), record, o.overwrite)
    return record


def run(results: Results, size: Size, record: dict[str, Any], o: Any, cores: int) -> Results:
    """Compute the results, and save them if asked. A dry run ends the command here."""
    seconds = size.core_seconds
    if o.dry_run or seconds / cores > LONG_SECONDS:
        tasks = {key for result in results.values() for key in result.__dask_graph__()}
        (say if o.dry_run else tell)(
            f"{len(tasks):,} tasks, about {seconds / 3600:.2g} core-hours "
            f"({format_time(seconds / cores)} on {cores} cores), {size.more}."
        )
    if o.dry_run:
        raise click.exceptions.Exit
    done = dict(zip(results, gs.compute(*results.values()), strict=True))
    if o.out:
        save_results(done, o.out, record=record, overwrite=o.overwrite)
        store = () if "simulate" in results else ("--store", o.store)
        tell(f"Saved. For a page with figures: {command_line('report', o.out, *store)}")
    return done


def size_of_tests(results: Results, graphs: xr.DataArray) -> Size:
    n_kernels = max(np.size(result.get("dropped_nodes", 0)) for result in results.values())
    n, edges = len(graphs), math.comb(graphs.shape[-1], 2)
    # As for DCE: reading every weight, and one product for each edge and pair of samples.
    seconds = n_kernels * n * edges * (2e-8 + 2e-11 * n)
    seconds += sum(result.attrs.get("core_seconds", 0) for result in results.values())
    # A few chunks of graphs, the kernels and the solvers' matrices, and the results.
    kernels = (10 if "cbt" in results else 2) * 8 * n**2 * n_kernels
    memory = min(graphs.nbytes, 2**28) + kernels + sum(result.nbytes for result in results.values())
    return Size(seconds, f"and about {format_bytes(memory)} of memory in all")
