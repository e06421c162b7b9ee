"""The levels "component" and "tfnbs": tests that gather evidence over connected edges.

Both take each edge's statistic from `fitting` and its null from `null`, and compare what they find
with the largest value of each draw. Each layer, such as a band, is a graph of its own.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import Deferred
from graphstats_dask.numerics import components
from graphstats_dask.numerics.components import LINK, Enhancement
from graphstats_dask.numerics.f_statistics import DOUBT, Doubts, NullDraws, null_statistics
from graphstats_dask.stats.localize.fitting import BlockFit, Observed, fit_edges
from graphstats_dask.stats.localize.null import Arrays, BlockTest, null_of_edges
from graphstats_dask.stats.localize.options import TFNBS, Options, Summary, global_test
from graphstats_dask.stats.localize.statistics import is_t_test
from graphstats_dask.stats.localize.table import Table, ends_of, placed

# Sizes and scores that differ by this share tie. The t of a nearly perfect fit has few digits.
ROUNDING = 1e-7
# If a larger share of the edges passes by chance, it is quicker to work them all out exactly.
MOST_PASSING = 0.03
LINKS_PER_NODE = 1.5  # in a draw in which most edges pass


class Search(NamedTuple):
    """What is looked for in the edges' statistics."""

    n_nodes: int
    takes_root: bool  # whether an edge's height is the root of its F
    thresholds: np.ndarray
    by_intensity: bool
    enhancement: Enhancement | None  # for TFNBS
    share_passing: float  # of the edges, which lie above the lowest threshold by chance

    @classmethod
    def of(cls, n_nodes: int, design: Design, options: Options) -> "Search":
        # The constants of TFNBS are meant for t, so F gives its root.
        enhancement = options.enhancement if options.level == TFNBS else None
        takes_root = is_t_test(design) or enhancement is not None
        thresholds = enhancement.thresholds if enhancement else options.thresholds(design)
        df, least_f = design.predictors.shape[1], thresholds[0] ** (2 if takes_root else 1)
        share = round(float(chdtrc(df, df * least_f)), 6)
        return cls(n_nodes, takes_root, thresholds, options.measure != "extent", enhancement, share)


def component_tests(
    table: Table, n_nodes: int, design: Design, null: NullPlan, options: Options
) -> Deferred[Summary]:
    """Return the summary of NBS or TFNBS."""
    run, search = table.run, Search.of(n_nodes, design, options)
    fitted = fit_edges(table, design, null.flips_signs, options)

    # A single block's links are not kept, nor saved in a checkpoint: they give the sizes at once.
    is_whole = len(table.blocks) == 1

    def linking(n_columns: int, n_draws: int) -> Cost:
        """Return the cost of reducing the edges that pass the threshold to their links."""
        n_passing = search.share_passing * n_columns
        n_ends = min(2 * math.sqrt(table.n_layers * n_columns), table.n_layers * n_nodes)
        n_links = min(n_passing, LINKS_PER_NODE * n_ends) + 1
        steps = 1.5 * n_columns + 3 * n_passing + 30 * n_links
        kept = 8 if is_whole else LINK.itemsize * n_links
        return n_draws * Cost(steps=steps, scratch=8 * n_columns, result=kept)

    of_draws = _largest_in_block if is_whole else _links_in_block
    test, largest = BlockTest(of_draws, search, _over_draws, _over_blocks), []
    for draws, found in null_of_edges(fitted, design, null, test, linking).items():
        if not is_whole:
            n_bytes = linking(table.n_columns, len(draws)).result
            cost = Cost(steps=n_bytes, scratch=n_bytes)
            found = run.add(_largest_of_links, found, draws.start, len(draws), search, cost=cost)
        largest.append(found)

    n_maps = 1 if search.enhancement else len(search.thresholds)
    n_searches = 50 if search.enhancement else n_maps  # for the observed components
    cost = table.n_columns * Cost(steps=80 * n_searches, scratch=100, result=48 + 32 * n_maps)
    summarise = _summarise_tfnbs if search.enhancement else _summarise_nbs
    return run.add(summarise, fitted.observed, search, largest, null.exact, cost=cost)


def _links_in_block(fit: BlockFit, draws: NullDraws, first_draw: int, search: Search) -> Arrays:
    """Return links that make the same components as this block's edges do, in each draw."""
    heights = np.empty((len(draws.repeats_observed), len(fit.columns)))
    for start, f in null_statistics(fit.measurements, draws, _doubts(search)):
        components.write_heights(f, search.takes_root, heights, start)
    links = components.links_of(heights, ends_of(fit.columns, search.n_nodes), search.thresholds)
    links["draw"] += first_draw
    return (links,)


def _doubts(search: Search) -> Doubts | None:
    """Return what marks the statistics that must be exact, or None if they all must be."""
    least_f = search.thresholds[0] ** (2 if search.takes_root else 1)

    def doubts(f: np.ndarray, _: int) -> None:
        if search.enhancement:
            components.doubt_steps(f, search.enhancement.step)
        else:
            f[f > least_f * (1 - DOUBT)] = np.nan

    return doubts if search.enhancement or search.share_passing <= MOST_PASSING else None


def _over_draws(parts: list[Arrays]) -> Arrays:
    return (np.concatenate([part for (part,) in parts]),)


def _over_blocks(parts: list[Arrays]) -> Arrays:
    return (components.merged_links([links for (links,) in parts]),)


def _largest_of_links(found: Arrays, first_draw: int, n_draws: int, search: Search) -> Arrays:
    """Return each draw's largest score, or its largest component's size at each threshold."""
    links = found[0].copy()
    links["draw"] -= first_draw
    if search.enhancement:
        return (components.largest_tfnbs_scores(links, n_draws, search.enhancement),)
    return (components.largest_components(links, n_draws, search.thresholds, search.by_intensity),)


def _largest_in_block(fit: BlockFit, draws: NullDraws, first_draw: int, search: Search) -> Arrays:
    links = _links_in_block(fit, draws, first_draw, search)
    return _largest_of_links(links, first_draw, len(draws.repeats_observed), search)


def _observed_edges(observed: Observed, search: Search) -> tuple[np.ndarray, ...]:
    """Return the columns that are tested, their heights and their ends."""
    columns = np.flatnonzero(~np.isnan(observed.f))
    heights = np.empty((1, len(columns)))
    components.write_heights(observed.f[None, columns], search.takes_root, heights, 0)
    return columns, heights[0], ends_of(columns, search.n_nodes)


def _share_reaching(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the share of the reference that is at least as large as each value."""
    n_below = np.searchsorted(np.sort(reference), values * (1 - ROUNDING))
    return (len(reference) - n_below) / len(reference)


# The network-based statistic


def _summarise_nbs(observed: Observed, search: Search, draws: list[Arrays], exact: bool) -> Summary:
    """Return the variables of NBS, with a first axis for the thresholds where they depend on it.

    Sizes at different thresholds cannot be compared, but their p-values can. So a sweep is
    corrected by each draw's smallest p-value (the min-P method of Westfall and Young).
    """
    (null,) = _over_draws(draws)
    columns, heights, ends = _observed_edges(observed, search)
    thresholds, by_intensity, n_columns = search.thresholds, search.by_intensity, len(observed.f)
    found = [components.component_sizes(heights, ends, each, by_intensity) for each in thresholds]
    numbers = np.array([_numbered_by_size(codes, sizes) for codes, sizes in found])
    sizes = np.array([sizes for _, sizes in found])
    largest = sizes.max(axis=1, initial=0)
    # For each threshold, each draw's largest size. An enumerated null has the observed one already.
    references = null.T if exact else np.column_stack([largest, null.T])
    pvalue = np.array([_share_reaching(*pair) for pair in zip(sizes, references, strict=True)])

    if len(thresholds) == 1:
        pvalue_fwer = pvalue
        anywhere = global_test(largest[0], null[:, 0], largest[0] * (1 - ROUNDING), exact)
    else:
        least_p = np.min([_share_reaching(each, each) for each in references], axis=0)
        pvalue_fwer = np.searchsorted(np.sort(least_p), pvalue, side="right") / len(least_p)
        evidence = -np.log10(pvalue.min(initial=1))
        anywhere = global_test(evidence, -np.log10(least_p[-len(null) :]), evidence - 1e-12, exact)
    return {
        **observed.estimates,
        **anywhere,
        "component": placed(numbers, columns, n_columns, untested=0),
        "component_size": placed(sizes, columns, n_columns),
        "pvalue": placed(pvalue, columns, n_columns),
        "pvalue_fwer": placed(pvalue_fwer, columns, n_columns),
        "null_distribution": null.T,
    }


def _numbered_by_size(codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return 1 for the edges of the largest component, 2 for the next, and 0 outside them all."""
    is_member = codes >= 0
    _, first_edge, place = np.unique(codes[is_member], return_index=True, return_inverse=True)
    from_largest = np.argsort(-sizes[is_member][first_edge], kind="stable")
    numbers = np.zeros(len(codes), int)
    numbers[is_member] = 1 + np.argsort(from_largest)[place]
    return numbers


# Threshold-free network-based statistics


def _summarise_tfnbs(
    observed: Observed, search: Search, draws: list[Arrays], exact: bool
) -> Summary:
    assert search.enhancement is not None
    (null,) = _over_draws(draws)
    columns, heights, ends = _observed_edges(observed, search)
    scores = components.tfnbs_scores(heights, ends, search.enhancement)
    largest = scores.max(initial=0)
    pvalue = _share_reaching(scores, null if exact else np.append(largest, null))
    pvalue = placed(pvalue, columns, len(observed.f))
    return {
        **observed.estimates,
        **global_test(largest, null, largest * (1 - ROUNDING), exact),
        "score": placed(scores, columns, len(observed.f)),
        "pvalue": pvalue,
        "pvalue_fwer": pvalue,
        "null_distribution": null,
    }
