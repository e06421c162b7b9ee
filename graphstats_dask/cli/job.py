"""Sizing, running and saving the lazy results of a command."""

import json
import math
import uuid
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import click
import dask
import xarray as xr

import graphstats_dask as gs
from graphstats_dask.cli import (
    cluster,
    command_line,
    models,
    printing,
    selection,
    without_credentials,
)
from graphstats_dask.cli.forecast import Forecast, Results
from graphstats_dask.cli.options import AnalysisOptions, ModelOptions, RunOptions
from graphstats_dask.cli.record import Record, checked_record
from graphstats_dask.cli.refusal import refusal, refusal_in_memory, shortage
from graphstats_dask.cli.terminal import print_err, print_out
from graphstats_dask.errors import InputError, warn
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.estimate import Work
from graphstats_dask.execution.machine import Workers, memory_at_hand, memory_in_use
from graphstats_dask.execution.settings import setting
from graphstats_dask.io.store.folders import Folder
from graphstats_dask.io.store.results import RECORD, extends, open_results, save_results

Given = TypeVar("Given", bound=AnalysisOptions)


def run_one_test(
    name: str, lazy_test: Callable[[Given, xr.DataArray], xr.Dataset], options: Given
) -> None:
    """Do all the work of a command that has one test: load, test, save and print."""
    selected, analyse = selection.load(options), partial(_lazy_results, name, lazy_test, options)
    results = analyse(selected.graphs)
    record = checked_record(options, selected, results)
    with cluster.chosen(options) as place:
        forecast = Forecast.of(results, place.workers)
        admit(forecast, options, partial(refusal, forecast, results, analyse, selected.graphs))
        computed = run(results, forecast, place, record, options)
    printing.show(computed, options.as_json, options.top)


def _lazy_results(
    name: str,
    lazy_test: Callable[[Given, xr.DataArray], xr.Dataset],
    options: Given,
    graphs: xr.DataArray,
) -> Results:
    test = partial(lazy_test, options)
    # Work that is laid out for a large cluster would crowd a few workers' memory.
    most_workers = min(options.workers or math.inf, setting("most-workers"))
    with dask.config.set({"graphstats.most-workers": most_workers}):
        results = {name: gs.by(graphs, options.by, test) if options.by else test(graphs)}
    if isinstance(options, ModelOptions) and options.patterns:
        results["patterns"] = models.patterns(results[name], graphs, options)
    return results


def admit(
    forecast: Forecast, options: RunOptions, why_refused: Callable[[], str], remark: str = ""
) -> None:
    """Refuse a job that cannot fit, and announce a long one. A dry run ends the command here."""
    if forecast.is_refused and not options.dry_run:
        raise InputError(why_refused())
    if options.dry_run and options.as_json:
        click.echo(json.dumps(forecast.figures(), indent=2))
    elif options.dry_run or forecast.is_long:
        show = print_out if options.dry_run else print_err
        for line in filter(None, [*forecast.lines(), remark]):
            show(line)
    if forecast.is_refused:
        print_err(f"The command would refuse to start. {why_refused()}")
    elif forecast.shortfall > 1:
        warn(f"{shortage(forecast)} That is close enough to try, but it may run out.")
    if options.dry_run:
        raise click.exceptions.Exit


def admit_in_memory(cost: Callable[[int], Cost], n_samples: int, options: RunOptions) -> None:
    """Do as `admit` does, for work in this process that has this cost for so many samples."""
    here = Workers(memory=memory_at_hand())

    def forecast(n_samples: int) -> Forecast:
        return Forecast(Work.in_one_piece(cost(n_samples)), here, memory_in_use())

    admit(forecast(n_samples), options, partial(refusal_in_memory, forecast, n_samples))


def run(
    results: Results,
    forecast: Forecast,
    place: cluster.Cluster,
    record: Record,
    options: RunOptions,
) -> Results:
    """Return the computed results, after saving them if asked."""
    place.start()
    with dask.config.set(num_workers=forecast.workers.threads):
        computed = dict(zip(results, gs.compute(*results.values()), strict=True))
    if options.out:
        _save(computed, record, options.out, options.overwrite)
        words = ["report", options.out]
        if "simulate" not in results:
            words += ["--store", record["options"]["store"]]
        print_err(f"Saved. For a page with figures: {command_line(*words)}")
    return computed


def _save(computed: Results, record: Record, place: str, overwrite: bool) -> None:
    """Save the results at ``place``, or beside it if another run has taken that place since."""
    kept, kept_from = _saved_but_skipped(computed, record, place)
    every = {**computed, **kept}
    in_order = {name: every[name] for name in record["names"] if name in every}
    try:
        save_results(in_order, place, record=record | {"kept_from": kept_from}, overwrite=overwrite)
    except InputError as error:
        spare = f"{place.rstrip('/').removesuffix('.zarr')}-{uuid.uuid4().hex[:8]}.zarr"
        save_results(computed, spare, record=record)
        raise InputError(
            f"{error} That came about while this command ran, so its results are saved as "
            f"{without_credentials(spare)}."
        ) from None
    for name in kept:
        warn(f"The {name.upper()} result that an earlier run saved is kept as it was.")


def _saved_but_skipped(
    computed: Results, record: Record, place: str
) -> tuple[Results, dict[str, str]]:
    """Return the saved results of this analysis that this run skipped, and their commands."""
    skipped = [name for name in record["names"] if name not in computed]
    old = Folder.at(place).find(RECORD) if skipped else None
    if old is None or not extends(record, old):
        return {}, {}
    saved = open_results(place)
    kept = {name: saved[name].to_dataset() for name in skipped if name in saved.children}
    return kept, {name: old.get("kept_from", {}).get(name, old["command"]) for name in kept}
