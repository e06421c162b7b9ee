"""Connected sets of edges whose statistics are high: the network-based statistic and TFNBS.

`component_sizes` and `tfnbs_scores` are the definitions, and serve for the observed data.
Throughout, ``ends`` is an array ``(2, edge)`` of the two nodes of each edge, and an edge's height
is its test statistic, which is high where the evidence is strong.

The null needs only each draw's largest value, and gets its edges in blocks. Each block is reduced
to links, which are far fewer than its edges but make the same components at every threshold. An
edge's level is the number of thresholds that it passes. A link stands for an edge that joins two
components, and for any edges of the same level that then fall within the joined one. Links are
merged as edges are, and give `largest_components` and `largest_tfnbs_scores`.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from graphstats_dask.numerics.f_statistics import DOUBT
from graphstats_dask.numerics.jit import compiled, inlined

# A statistic of counts can equal a threshold. Rounding must not decide whether it passes.
ABOVE = 1 + 1e-9
# TFNBS counts a higher edge as this high. An edge that separates the groups has an endless t.
HIGHEST = 100.0
# Links are ordered by draw, and then from the highest level down. ``height`` is that of all edges.
LINK = np.dtype(
    [(name, np.int32) for name in ("draw", "level", "first", "second", "n_edges")]
    + [("height", np.float64)]
)


class Enhancement(NamedTuple):
    """The constants of threshold-free network-based statistics (TFNBS)."""

    extent_exponent: float = 0.4
    height_exponent: float = 3.0
    step: float = 0.1

    @property
    def thresholds(self) -> np.ndarray:
        return self.step * np.arange(1, int(HIGHEST / self.step) + 1)


def component_sizes(
    heights: np.ndarray, ends: np.ndarray, threshold: float, by_intensity: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each edge's component, and that component's size.

    The edges above the threshold form the components. A size is the extent, which is the number of
    edges, or the intensity, which is the sum of their heights above the threshold. Any other edge
    has the code −1 and the size 0.

    >>> path = np.array([[0, 1, 2, 3], [1, 2, 3, 4]])
    >>> component_sizes(np.array([4.0, 5.0, 1.0, 4.0]), path, threshold=3)
    (array([ 0,  0, -1,  1]), array([2., 2., 0., 1.]))
    """
    passes = heights > threshold * ABOVE
    (first, second), n_nodes = ends[:, passes], ends.max(initial=0) + 1
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(n_nodes, n_nodes))
    component = connected_components(graph, directed=False)[1][first]
    contributions = heights[passes] - threshold if by_intensity else None

    codes, sizes = np.full(len(heights), -1), np.zeros(len(heights))
    codes[passes], sizes[passes] = component, np.bincount(component, contributions)[component]
    return codes, sizes


def tfnbs_scores(heights: np.ndarray, ends: np.ndarray, enhancement: Enhancement) -> np.ndarray:
    """Return each edge's sum of extentᴱ × thresholdᴴ × step, over the thresholds that it passes."""
    scores, n_passing = np.zeros(len(heights)), -1
    for threshold in enhancement.thresholds[enhancement.thresholds < heights.max(initial=0)]:
        passes = heights > threshold * ABOVE
        if passes.sum() != n_passing:  # Otherwise the components are those of the last threshold.
            n_passing, (_, extents) = passes.sum(), component_sizes(heights, ends, threshold)
            support = extents[passes] ** enhancement.extent_exponent
        scores[passes] += support * threshold**enhancement.height_exponent * enhancement.step
    return scores


@compiled
def write_heights(f: np.ndarray, take_root: bool, heights: np.ndarray, start: int) -> None:
    """Write F or its root into the columns from ``start`` on. An edge in the other tail gets 0."""
    for draw in range(len(f)):
        row = heights[draw, start:]
        for edge in range(f.shape[1]):
            height = max(f[draw, edge], 0.0)
            row[edge] = np.sqrt(height) if take_root else height


@compiled
def doubt_steps(f: np.ndarray, step: float) -> None:
    """Write NaN over each F whose root is so near a multiple of ``step`` that rounding tells."""
    for draw in range(len(f)):
        row = f[draw]
        for edge in range(len(row)):
            place = np.sqrt(max(row[edge], 0.0)) * (1 / step)
            row[edge] = np.nan if abs(place - np.rint(place)) < place * (DOUBT / 2) else row[edge]


def links_of(heights: np.ndarray, ends: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the links of the heights ``(draw, edge)``, for thresholds that ascend."""
    is_used = np.bincount(ends.ravel()) > 0
    nodes = np.flatnonzero(is_used)
    first, second = (np.cumsum(is_used) - 1)[ends].astype(np.int32)
    multiples = thresholds[0] * np.arange(1, len(thresholds) + 1)
    is_even = len(thresholds) > 2 and np.array_equal(thresholds, multiples)
    links = _links_of(heights, first, second, len(nodes), thresholds * ABOVE, is_even)
    links["first"], links["second"] = nodes[links["first"]], nodes[links["second"]]
    return links


def merged_links(parts: list[np.ndarray]) -> np.ndarray:
    """Return the links of several blocks of edges together."""
    links = np.concatenate(parts)
    links = links[np.argsort(links["draw"], kind="stable")]
    fields = {name: np.ascontiguousarray(links[name]) for name in LINK.names or ()}
    return _merged_links(**fields, n_nodes=_n_nodes(links)) if len(links) else links


def largest_components(
    links: np.ndarray, n_draws: int, thresholds: np.ndarray, by_intensity: bool
) -> np.ndarray:
    """Return the largest component's size as ``(draw, threshold)``."""
    return _largest_components(links, n_draws, _n_nodes(links), thresholds, by_intensity)


def largest_tfnbs_scores(links: np.ndarray, n_draws: int, enhancement: Enhancement) -> np.ndarray:
    """Return the largest of `tfnbs_scores` for each draw."""
    weights = enhancement.thresholds**enhancement.height_exponent * enhancement.step
    most_edges = np.bincount(links["draw"], links["n_edges"]).max(initial=0)
    support = np.arange(most_edges + 1) ** enhancement.extent_exponent
    support[0] = 0
    total_weight = np.append(0, np.cumsum(weights))
    return _largest_tfnbs_scores(links, n_draws, _n_nodes(links), total_weight, support)


def _n_nodes(links: np.ndarray) -> int:
    return int(max(links["first"].max(initial=0), links["second"].max(initial=0))) + 1


# Each of these lowers the threshold and adds the edges as they pass it. They keep the components as
# a union-find forest: each node points to a parent, and the root stands for the whole component.


@inlined
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]  # This shortens the path for the next search.
        node = parent[node]
    return node


@compiled
def _links_of(
    heights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    n_nodes: int,
    thresholds: np.ndarray,
    is_even: bool,
) -> np.ndarray:
    """``is_even`` says that the thresholds are the multiples of the first, so most edges pass."""
    n_edges, lowest, highest_level = heights.shape[1], thresholds[0], float(len(thresholds))
    level, ones = np.empty(n_edges, np.int32), np.ones(n_edges, np.int32)
    links, n_links, passing = np.empty(0, LINK), 0, np.arange(n_edges).astype(np.uint32)
    for draw in range(len(heights)):
        height, n_passing = heights[draw], n_edges if is_even else 0
        if is_even:
            for edge in range(n_edges):
                level[edge] = np.int32(min(height[edge] * (1 / lowest), highest_level))
        else:
            for edge in range(n_edges):
                if height[edge] > lowest:
                    level[edge] = np.searchsorted(thresholds, height[edge])
                    passing[n_passing] = edge
                    n_passing += 1
        edges = level, first, second, ones, height
        links, n_links = _add_links(links, n_links, draw, passing[:n_passing], edges, n_nodes)
    return links[:n_links].copy()


@compiled
def _merged_links(
    draw: np.ndarray,
    level: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    n_edges: np.ndarray,
    height: np.ndarray,
    n_nodes: int,
) -> np.ndarray:
    links, n_links, start = np.empty(0, LINK), 0, 0
    while start < len(draw):
        stop = np.searchsorted(draw, draw[start], side="right")
        own, edges = (
            np.arange(start, stop).astype(np.uint32),
            (level, first, second, n_edges, height),
        )
        links, n_links = _add_links(links, n_links, int(draw[start]), own, edges, n_nodes)
        start = stop
    return links[:n_links].copy()


@compiled
def _add_links(
    links: np.ndarray,
    n_links: int,
    draw: int,
    chosen: np.ndarray,
    edges: tuple[np.ndarray, ...],
    n_nodes: int,
) -> tuple[np.ndarray, int]:
    """Return the links with those of one draw's ``chosen`` edges added, and their number."""
    level_of, first, second, n_edges, height = edges
    if n_links + len(chosen) > len(links):
        links, earlier = np.empty(2 * (n_links + len(chosen)), LINK), links
        for k in range(n_links):
            links[k] = earlier[k]

    # The edges of each level form a list: its first edge, and for each edge the next, or −1.
    top = 0
    for edge in chosen:
        top = max(top, level_of[edge])
    first_of_level, next_of = np.full(top + 1, -1, np.int32), np.empty(len(chosen), np.int32)
    edges_at, height_at = np.zeros(top + 1, np.int32), np.zeros(top + 1)
    for k, edge in enumerate(chosen):
        own = np.uint32(level_of[edge])
        next_of[k], first_of_level[own] = first_of_level[own], k
        edges_at[own] += n_edges[edge]
        height_at[own] += height[edge]

    parent, last_link = np.arange(n_nodes), np.full(n_nodes, -1)  # The latter is for each root.
    n_components = n_nodes
    for level in range(top, 0, -1):
        k, is_connected, first_link = first_of_level[level], n_components == 1, n_links
        while k >= 0:
            edge = chosen[k]
            root, other = _root(parent, first[edge]), _root(parent, second[edge])
            if last_link[other] > last_link[root]:  # The one that grew last is mostly the larger.
                root, other = other, root
            if other != root or last_link[root] < first_link:
                link, last_link[root], parent[other] = links[n_links], n_links, root
                link["draw"], link["level"], link["first"], link["second"] = (
                    draw,
                    level,
                    root,
                    other,
                )
                link["n_edges"], link["height"] = 0, 0.0
                n_components -= other != root
                n_links += 1
            link = links[last_link[root]]
            if is_connected:  # All edges of this level fall within the one component.
                link["n_edges"], link["height"] = edges_at[level], height_at[level]
                break
            link["n_edges"] += n_edges[edge]
            link["height"] += height[edge]
            k = next_of[k]
    return links, n_links


@compiled
def _largest_components(
    links: np.ndarray, n_draws: int, n_nodes: int, thresholds: np.ndarray, by_intensity: bool
) -> np.ndarray:
    largest, parent = np.zeros((n_draws, len(thresholds))), np.empty(n_nodes, np.int64)
    extent, total_height, k = np.empty(n_nodes), np.empty(n_nodes), 0
    for draw in range(n_draws):
        for node in range(n_nodes):
            parent[node], extent[node], total_height[node] = node, 0, 0
        for level in range(len(thresholds), 0, -1):
            while k < len(links) and links[k]["draw"] == draw and links[k]["level"] == level:
                root, other = _root(parent, links[k]["first"]), _root(parent, links[k]["second"])
                if other != root:
                    parent[other] = root
                    extent[root] += extent[other]
                    total_height[root] += total_height[other]
                extent[root] += links[k]["n_edges"]
                total_height[root] += links[k]["height"]
                k += 1
            for node in range(n_nodes):  # A node that is no longer a root holds a smaller part.
                intensity = total_height[node] - thresholds[level - 1] * extent[node]
                size = intensity if by_intensity else extent[node]
                largest[draw, level - 1] = max(largest[draw, level - 1], size)
    return largest


@compiled
def _largest_tfnbs_scores(
    links: np.ndarray, n_draws: int, n_nodes: int, total_weight: np.ndarray, support: np.ndarray
) -> np.ndarray:
    """``total_weight[level]`` sums thresholdᴴ × step up to there, and ``support`` is extentᴱ.

    All edges of a component gain alike, so a component need only carry its best edge's score. That
    is brought up to date whenever the component grows.
    """
    parent, extent = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64)
    best, updated_at = np.empty(n_nodes), np.empty(n_nodes, np.int64)
    largest, k = np.zeros(n_draws), 0
    for draw in range(n_draws):
        for node in range(n_nodes):
            parent[node], extent[node], best[node], updated_at[node] = node, 0, 0, 0
        while k < len(links) and links[k]["draw"] == draw:
            root, other = _root(parent, links[k]["first"]), _root(parent, links[k]["second"])
            level = int(links[k]["level"])
            _update(root, level, best, updated_at, extent, total_weight, support)
            if other != root:
                _update(other, level, best, updated_at, extent, total_weight, support)
                parent[other], best[root] = root, max(best[root], best[other])
                extent[root] += extent[other]
            extent[root] += links[k]["n_edges"]
            k += 1
        for node in range(n_nodes):
            if parent[node] == node:
                _update(node, 0, best, updated_at, extent, total_weight, support)
                largest[draw] = max(largest[draw], best[node])
    return largest


@inlined
def _update(
    root: int,
    level: int,
    best: np.ndarray,
    updated_at: np.ndarray,
    extent: np.ndarray,
    total_weight: np.ndarray,
    support: np.ndarray,
) -> None:
    """Add what a component has gained above this level, since it last grew."""
    if updated_at[root] != level:
        best[root] += support[extent[root]] * (total_weight[updated_at[root]] - total_weight[level])
        updated_at[root] = level
