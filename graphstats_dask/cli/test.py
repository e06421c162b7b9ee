"""``graphstats test``."""

from functools import partial
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

import click

import graphstats_dask as gs
from graphstats_dask.cli import cluster, options
from graphstats_dask.cli.options import choice, number, repeatable
from graphstats_dask.errors import InputError

UNNAMED_CBT_SECONDS = 1800  # CBT that takes longer runs only when it is named.


@click.command("test")
@repeatable(
    "--kernel", "SPEC", "A kernel: dce (the default), or wl:threshold=0.1,0.2,iterations=3."
)
@choice("--method", "ktst cbt association", "Repeatable; ktst and cbt by default.", multiple=True)
@options.design
@options.by
@click.option(
    "--pairwise/--no-pairwise",
    default=None,
    help="Test each two of three or more groups; by default in KTST only.",
)
@number("--repeats", 100, "CBT: cross-validations of the observed labels.")
@number("--folds", 5, "CBT: outer folds, and inner folds in each.")
@click.option("--C", "C", type=float, multiple=True, help="CBT: a value of C to try. Repeatable.")
@choice(
    "--null",
    "single repeated",
    "CBT: repeated is exact, at --repeats times the work.",
    default="single",
)
@choice("--class-weight", "balanced", "CBT: weigh the groups equally.")
@repeatable(
    "--select", "NAME", "CBT: choose this swept parameter, or 'kernel', in the inner folds."
)
@repeatable("--holdout", "COLUMN=VALUE", "CBT: train on the rest, and score once on these.")
@click.option("--estimator", metavar="MODULE:NAME", help="CBT: your own scikit-learn classifier.")
@repeatable("--mode", "DIMENSION", "CBT: a middle dimension that --estimator gets whole.")
@options.data
@options.output
@cluster.options
def command(**given: Any) -> None:
    """Test whether the groups in STORE differ, correcting across all the kernels given."""
    from graphstats_dask.cli import job, printing, selection
    from graphstats_dask.errors import notice

    o = SimpleNamespace(**given)
    if o.method and "cbt" not in o.method and (o.select or o.holdout or o.estimator):
        raise click.UsageError("--select, --holdout and --estimator need --method cbt.")
    graphs, results = selection.load(o), {}
    for method in o.method or ("ktst", "cbt"):
        test = partial(_test, method, o)
        try:
            results[method] = gs.by(graphs, o.by, test) if o.by else test(graphs)
        except InputError as error:
            if not results or o.method:
                raise
            raise InputError(f"{error} For KTST alone, pass --method ktst.") from None
    if "association" not in results and not o.by:
        results["balance"] = gs.balance(graphs, o.labels, **selection.design_options(o))
    with cluster.running(o) as cores:
        seconds = results["cbt"].core_seconds / cores if not o.method else 0
        if seconds > UNNAMED_CBT_SECONDS and not o.dry_run:
            del results["cbt"]
            notice(f"CBT would take {seconds / 3600:.1f} hours, so it needs --method cbt.")
        done = job.run(results, graphs, o, cores)
    printing.show(done, o.as_json)


def _test(method: str, o: Any, graphs: Any) -> Any:
    from graphstats_dask.cli import job, selection, specs
    from graphstats_dask.inference.holdout import marked

    keywords = selection.design_options(o)
    keywords |= {"n_permutations": o.permutations, "checkpoint": job.checkpoint(o)}
    if o.pairwise is not None and method != "association":
        keywords["pairwise"] = o.pairwise
    kernels = list(o.kernel or ["dce"])
    if method != "cbt":
        return getattr(gs, method)(specs.build(graphs, kernels), o.labels, **keywords)
    select = [name.strip() for names in o.select for name in names.split(",")]
    holdout = dict(selection.assignment("--holdout", text) for text in o.holdout) or None
    if o.estimator:
        data, keywords["estimator"] = graphs, _estimator(o.estimator)
    else:
        training = ~marked(graphs, holdout) if holdout else None
        data = specs.build(graphs, kernels, training, flat=set(select) <= {"kernel"})
    return gs.cbt(
        data,
        o.labels,
        n_repeats=o.repeats,
        n_folds=o.folds,
        null=o.null,
        class_weight=o.class_weight,
        select=select,
        holdout=holdout,
        modes=o.mode,
        **keywords | ({"C": o.C} if o.C else {}),
    )


def _estimator(name: str) -> Any:
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--estimator {name} cannot be imported: {error}.") from None
    return found() if isinstance(found, type) else found
