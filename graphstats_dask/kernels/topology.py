"""What the kernels on a graph's structure share: which weights are edges, and histograms."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphstats_dask.errors import InputError
from graphstats_dask.execution.cost import Cost
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.parameters import check_number
from graphstats_dask.kernels.spec import KernelSpec


class NeighbourList(NamedTuple):
    """A binary graph. Node v is joined to ``neighbours[starts[v]:starts[v + 1]]``."""

    starts: np.ndarray
    neighbours: np.ndarray
    labels: np.ndarray | None


def check_cut(threshold: float | None, density: float | None) -> None:
    """Refuse a threshold or a density that cannot choose edges."""
    check_number("threshold", threshold)
    check_number("density", density, above=0, at_most=1)
    if threshold is not None and density is not None:
        raise InputError("Give threshold or density, not both.")


def neighbour_lists(
    batch: Batch, threshold: float | None, density: float | None
) -> Iterator[NeighbourList]:
    """Yield each graph with the edges that pass the cut. Without one, it must be binary."""
    from graphstats_dask.numerics.edges import EdgeFinder

    finder = EdgeFinder(batch.edges.shape[0])
    for matrix, edges, labels in batch:
        if density is not None:
            yield NeighbourList(*finder.strongest(matrix, edges, density), labels)
            continue
        if threshold is None and ((matrix != 0) & (matrix != 1) & edges).any():
            raise InputError(
                "The graphs are weighted, and this kernel compares binary graphs. Give threshold "
                "(edges are the weights above it) or density (the strongest share of edges), as "
                "in wl(graphs, density=0.2) or --kernel wl:density=0.2."
            )
        yield NeighbourList(*finder.above(matrix, edges, threshold or 0), labels)


def adjacency_matrices(
    batch: Batch, threshold: float | None, density: float | None
) -> Iterator[np.ndarray]:
    """Yield `neighbour_lists` as boolean matrices."""
    for graph in neighbour_lists(batch, threshold, density):
        nodes = np.arange(len(graph.starts) - 1)
        adjacency = np.zeros((len(nodes), len(nodes)), bool)
        adjacency[nodes.repeat(np.diff(graph.starts)), graph.neighbours] = True
        yield adjacency


def networks(batch: Batch, threshold: float | None, density: float | None) -> Iterator[np.ndarray]:
    """Yield each graph's positive weights or, with a threshold or a density, its edges as 1."""
    if threshold is None and density is None:
        return (np.where(edges & (matrix > 0), matrix, np.float64(0)) for matrix, edges, _ in batch)
    return (adjacency.astype(float) for adjacency in adjacency_matrices(batch, threshold, density))


def histograms(counts: list[np.ndarray]) -> np.ndarray:
    """Return an array with one element for each graph: its rows of (key, count)."""
    return np.fromiter(counts, dtype=object, count=len(counts))


def walk_cost(n_nodes: int, passes: float, products: float = 0) -> Cost:
    """Return the work of finding a graph's edges and then walking over them so many times.

    ``products`` counts products of two matrices of the graph's size.
    """
    return Cost(steps=(2 + passes / 4) * n_nodes**2, products=products * n_nodes**3, calls=10)


def histogram_kernel(
    features: Callable[[Batch], np.ndarray],
    labels: str | bool | None,
    per_node: int | None,
    cost: Callable[[int], Cost],
) -> KernelSpec:
    """Return the kernel that is the cosine between features that are `histograms`."""
    from graphstats_dask.numerics.topology import cosine

    return KernelSpec(
        features, cosine, aligned=False, labels=labels, features_per_node=per_node, cost=cost
    )
