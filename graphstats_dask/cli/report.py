"""``graphstats report``."""

import shlex
from types import SimpleNamespace
from typing import Any

import click

import graphstats_dask as gs
from graphstats_dask.errors import InputError


@click.command("report")
@click.argument("results", nargs=-1, required=True)
@click.option("-o", "--out", default="report.html", show_default=True, help="The page to write.")
@click.option("--store", help="The store that was tested, for figures of its graphs and kernel.")
@click.option("--csv", metavar="FOLDER", help="Also write each table in full, as CSV.")
@click.option("--title", help="The page's heading.")
@click.option("--overwrite", is_flag=True, help="Replace other files at --out and in --csv.")
def command(results: tuple[str, ...], out: str, store: str | None, **given: Any) -> None:
    """Write the RESULTS that other commands saved with --out as one HTML page."""
    from graphstats_dask.cli.terminal import tell

    trees = [gs.open_results(place) for place in results]
    if store:
        # The figures belong to the first comparison of groups.
        compared = (t for t in trees if any(r.attrs.get("group_sizes") for r in t.leaves))
        given |= _tested(store, next(compared, trees[0]).attrs)
    tell(f"Wrote {gs.report(*trees, path=out, **given)}")


def _tested(store: str, record: dict[Any, Any]) -> dict[str, Any]:
    """The graphs and the kernel as the recorded command selected and prepared them."""
    from graphstats_dask.cli import localize, selection, specs, test

    _, name, *words = shlex.split(record.get("command") or "graphstats unknown")
    parser = {"test": test.command, "localize": localize.command}.get(name)
    if parser is None:
        raise click.UsageError(
            "--store needs results that graphstats test or localize saved. For others, pass "
            "graphs= and kernel= to report in Python."
        )
    # Resilient, because a file that the command named, such as a scheduler's, may be gone.
    context = click.get_current_context()
    options = parser.make_context(name, words, context, resilient_parsing=True).params
    o = SimpleNamespace(**options | {"store": store})
    graphs = selection.load(o)
    if o.weights != record.get("weights"):
        raise InputError(
            f"{store} does not hold the graphs that were tested. Name the store that does, or "
            "leave --store out."
        )
    if name == "localize" or o.estimator:
        return {"graphs": graphs}
    return {"graphs": graphs, "kernel": specs.build(graphs, o.kernel)}
