"""The work of `localize` at any level, for Dask or on the spot."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan
from graphstats_dask.errors import check_choice
from graphstats_dask.execution.tasks import Deferred, EagerRunner, Runner
from graphstats_dask.schema import NODE
from graphstats_dask.stats.localize.components import component_tests
from graphstats_dask.stats.localize.edges import edge_tests
from graphstats_dask.stats.localize.null import plan_edge_null
from graphstats_dask.stats.localize.options import (
    COMPONENT,
    EDGE,
    EDGE_LEVELS,
    TFNBS,
    Options,
    Summary,
)
from graphstats_dask.stats.localize.parts import part_tests, plan_part_null
from graphstats_dask.stats.localize.pieces import cut_for_parts
from graphstats_dask.stats.localize.statistics import is_t_test, is_weighted, pools_variance
from graphstats_dask.stats.localize.table import Atlas, Between, Table, cut_into_blocks


def localize_now(
    weights: np.ndarray,
    design: Design,
    n_permutations: int,
    seed: int = 0,
    *,
    level: str = EDGE,
    tail: str = "both",
    equal_variance: bool = False,
    threshold: float | Sequence[float] | None = None,
    measure: str = "extent",
    network: np.ndarray | None = None,
    run: EagerRunner = EagerRunner(),  # noqa: B008 (It has no state.)
) -> Summary:
    """Return the variables of `localize` for plain arrays, computed on the spot.

    ``weights`` is ``(scan, ..., edge)``, with the edges in the order of ``np.triu_indices(n, 1)``
    and the scans in that of the design. In the result, the tests of all layers lie along one axis.
    For the level ``"network"``, pass a code from 0 for each node as ``network``.

    Examples
    --------
    >>> weights = np.random.default_rng(0).normal(size=(40, 45))
    >>> weights[20:, :9] += 2  # all edges of the first node
    >>> found = localize_now(weights, Design.of(np.arange(40) // 20), 199, level="component")
    >>> float(found["global_statistic"]), float(found["pvalue_global"])
    (9.0, 0.005)
    """
    check_choice("level", level, [*EDGE_LEVELS, NODE] if network is None else ["network"])
    options = Options(level, tail, equal_variance, threshold, measure)
    options.check(design)
    n_nodes = math.isqrt(2 * weights.shape[-1]) + 1
    atlas = Atlas(math.prod(weights.shape[1:-1]), n_nodes, network)
    weights = np.asarray(weights, float).reshape(len(design), atlas.n_layers * atlas.n_edges)
    weights = np.where(np.isnan(weights).any(axis=0), np.nan, weights)
    cuts = cuts_of(atlas, len(design), level, list(np.arange(n_nodes)[:, None]))
    table = Table.of_edges(run, weights, atlas, cuts)
    null = plan_localisation_null(run, design, level, n_permutations, seed)
    summary, _ = localisation(table, atlas, design, null, options)
    return cast(Summary, summary)


def cuts_of(atlas: Atlas, n_scans: int, level: str, tiles: Sequence[np.ndarray]) -> list[Between]:
    """Return the blocks in which this level takes the table."""
    if level in EDGE_LEVELS:
        return cut_into_blocks(tiles, n_scans, atlas.n_layers)
    return cut_for_parts(atlas, n_scans)


def plan_localisation_null(
    run: Runner, design: Design, level: str, n_permutations: int, seed: int
) -> NullPlan:
    plan = plan_edge_null if level in EDGE_LEVELS else plan_part_null
    return plan(run, design, n_permutations, seed)


def localisation(
    table: Table, atlas: Atlas, design: Design, null: NullPlan, options: Options
) -> tuple[Deferred[Summary], dict[str, object]]:
    """Return the summary of the tests, and the attributes that are known beforehand.

    The table comes in the blocks of `cuts_of`. An edge that some scan lacks is NaN for all of them.
    """
    if options.level not in EDGE_LEVELS:
        summary, facts = part_tests(table, atlas, design, null)
        return summary, null.facts | facts

    if options.level == EDGE:
        summary = edge_tests(table, design, null, options)
    else:
        summary = component_tests(table, atlas.n_nodes, design, null, options)
    facts = {
        "statistic_name": "t" if is_t_test(design) else "F",
        "tail": options.tail,
        "equal_variance": options.equal_variance,
        "pooled_variance": pools_variance(design, options.equal_variance, null.flips_signs),
        "weighted": is_weighted(design, options.equal_variance),
        "paired": design.paired_by is not None,
    }
    if options.tail != "both" and null.exact:  # The opposite labels no longer tie.
        facts["smallest_pvalue"] = 1 / null.size
    if options.level == COMPONENT:
        thresholds = options.thresholds(design).tolist()
        facts["threshold"] = thresholds if options.is_sweep else thresholds[0]
        facts["measure"] = options.measure
    elif options.level == TFNBS:
        facts |= {name: float(value) for name, value in options.enhancement._asdict().items()}
    return summary, null.facts | facts
