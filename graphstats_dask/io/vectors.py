"""From vectors of edges to matrices."""

import math

import numpy as np

from graphstats_dask.errors import InputError
from graphstats_dask.graphs import unfold
from graphstats_dask.io.edge_names import named_pairs, numbered_order
from graphstats_dask.io.options import check_nodes, option

_DESCRIPTIONS = {
    "upper": "the upper triangle row by row (1-2, 1-3, 1-4, ...)",
    "lower": "the lower triangle row by row (2-1, 3-1, 3-2, ...)",
    "upper-diagonal": "the upper triangle row by row, with the diagonal (1-1, 1-2, 1-3, ...)",
    "lower-diagonal": "the lower triangle row by row, with the diagonal (1-1, 2-1, 2-2, ...)",
    "full": "a whole matrix row by row",
}


def side(n_edges: int) -> int | None:
    """The number of nodes that have so many pairs, if any has.

    >>> side(378), side(379)
    (28, None)
    """
    nodes = (1 + math.isqrt(1 + 8 * n_edges)) // 2
    return nodes if n_edges and nodes * (nodes - 1) == 2 * n_edges else None


def from_triangle(vectors: np.ndarray, triangle: str) -> np.ndarray:
    """Matrices from the last axis of ``vectors``, whose length fits the triangle."""
    length, leading = vectors.shape[-1], vectors.shape[:-1]
    if triangle == "full":
        return vectors.reshape(*leading, math.isqrt(length), -1)
    has_diagonal = triangle.endswith("diagonal")
    size = (side(length) or 0) - has_diagonal
    check_nodes(size)
    if triangle.startswith("upper"):
        return unfold(vectors, size, np.triu_indices(size, 1 - has_diagonal))
    return unfold(vectors, size, np.tril_indices(size, has_diagonal - 1))


def has_diagonal(vectors: np.ndarray, order: str) -> bool:
    """Whether the places that a diagonal would take all hold one value."""
    size = (side(vectors.shape[-1]) or 1) - 1
    steps = np.arange(2, size + 1)
    places = np.cumsum([0, *(steps if order == "lower" else steps[::-1])])
    return size > 1 and len(np.unique(np.round(vectors[..., places], 6))) == 1


def matrices(
    vectors: np.ndarray, names: list[str] | None, triangle: str | None, notes: list[str]
) -> tuple[np.ndarray, list[str] | None]:
    """The matrices of edge vectors, and the nodes if the edges' names tell them."""
    length = vectors.shape[-1]
    pairs = named_pairs(tuple(names)) if names and triangle is None else None
    if pairs and len(pairs.edges) == length:
        notes.append("Each edge was placed by the two nodes in its name")
        return unfold(vectors, len(pairs.nodes), pairs.ends), pairs.nodes
    if names and (order := numbered_order(names)) is not None:
        vectors = vectors[..., order]
    triangle = triangle or _usual_triangle(vectors)
    if not (math.isqrt(length) ** 2 == length if triangle == "full" else side(length)):
        raise InputError(
            f"It has {length:,} edges a sample, but no number of nodes gives that many "
            f"for {_DESCRIPTIONS[triangle]}. Is an edge missing, or is another column among them?"
        )
    notes.append(f"Edges were read as {_DESCRIPTIONS[triangle]}; see {option('triangle')}")
    return from_triangle(vectors, triangle), None


def is_undirected(stack: np.ndarray) -> bool:
    """Whether matrices look symmetric, or have one triangle only."""
    filled = np.isfinite(stack) & (stack != 0)
    if not (np.triu(filled, 1).any() and np.tril(filled, -1).any()):
        return True
    each = (stack[index] for index in np.ndindex(stack.shape[:-2]))
    return all(_is_symmetric(np.nan_to_num(matrix, posinf=0, neginf=0)) for matrix in each)


def is_flattened(vectors: np.ndarray) -> bool:
    """Whether the rows are whole symmetric matrices, as FSLNets writes them."""
    size = math.isqrt(vectors.shape[-1])
    fits = size > 1 and size**2 == vectors.shape[-1]
    return fits and all(map(_is_symmetric, vectors.reshape(-1, size, size)))


def _is_symmetric(matrix: np.ndarray) -> bool:
    return np.allclose(matrix, matrix.T, rtol=1e-3, atol=1e-6, equal_nan=True)


def _usual_triangle(vectors: np.ndarray) -> str:
    if is_flattened(vectors):
        return "full"
    for order in ("lower", "upper"):
        # A value that fills the diagonal is rare elsewhere, unlike the zeros of a sparse graph.
        size = side(vectors.shape[-1]) or 0
        if size > 3 and has_diagonal(vectors, order):
            first = vectors.flat[0]
            if np.isclose(vectors, first, equal_nan=True).mean() < 3 / size:
                raise InputError(
                    f"Its vectors seem to include a diagonal of {first:g}. If so, pass "
                    f"{option('triangle', order + '-diagonal')}; if not, name the triangle."
                )
    return "upper"
