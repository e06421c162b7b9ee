"""A kernel in panels, which are spread over the workers and multiplied by vectors where they lie.

A panel is a few of the blocks on and above the diagonal. It is kept in single precision, which
halves its memory, but every product is taken in double precision. Before it is rounded, one
sample's features are subtracted from everyone's. That changes no model with an intercept, and
leaves values as large as the differences between the samples, however large their mean is.
"""

from collections.abc import Sequence
from itertools import chain, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from graphstats_dask.execution.arrays import as_dask_array
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import DaskRunner, Deferred, TaskResult
from graphstats_dask.kernels.blocks import block_spans
from graphstats_dask.stats.model_input import ModelInput
from graphstats_dask.stats.results import check_kernel_block

BLOCKS_IN_PANEL = 10  # at most 262 MB, and all of a kernel of up to 10,240 samples
ROWS_AT_A_TIME = 512  # that are turned into double precision


class Block(NamedTuple):
    """A rectangle of the kernel. Off the diagonal, it stands for its mirror image too."""

    rows: np.ndarray  # the samples' places in the study
    columns: np.ndarray
    values: np.ndarray  # in units of `Origin.negligible`
    is_diagonal: bool


Panel = list[Block]


class Origin(NamedTuple):
    """The sample whose features are subtracted."""

    column: np.ndarray  # its kernel with each sample of the study
    negligible: float  # An eigenvalue below this is rounding.


class PanelKernel(NamedTuple):
    """One kernel, or the tasks that give it."""

    panels: Sequence[Deferred[Panel]]
    origin: Deferred[Origin]


class PanelSize(NamedTuple):
    n_stored: int  # values
    n_entries: int  # of the kernel that those stand for, with the mirror images
    n_touched: int  # samples among its rows and columns
    side: int  # of its largest block

    def product_cost(self, n_vectors: int) -> Cost:
        """Return the cost of `panel_product`."""
        return Cost(
            products=n_vectors * self.n_entries,
            steps=self.n_stored * (0.4 + 10 * n_vectors / self.side),
            scratch=8 * self.side * (ROWS_AT_A_TIME + 3 * n_vectors),
            result=8 * n_vectors * self.n_touched,
        )

    def partial_product_cost(self, n_vectors: int, share: float) -> Cost:
        """Return the cost of `partial_product`, if this share of the samples is wanted."""
        n_read = share * self.n_entries
        return Cost(
            products=n_vectors * n_read,
            steps=3 * n_read + 2 * n_vectors * self.n_entries / self.side,
            scratch=self.side * (12 * share * self.side + 16 * n_vectors),
            result=8 * n_vectors * share * self.n_touched,
        )


class PanelKernels(NamedTuple):
    """The candidate kernels of each test, which all have panels of the same sizes."""

    of_each_test: list[list[PanelKernel]]
    sizes: list[PanelSize]
    n_samples: int


def kernel_panels(runner: DaskRunner, given: ModelInput, rows: np.ndarray) -> PanelKernels:
    """Return the kernels of the study whose samples lie at ``rows`` of them.

    A *side* is a run of the kernel's samples, and each pair of sides has a block.
    """
    values, spans = as_dask_array(given.array.data), block_spans(given.array.shape[-1])
    lengths = tuple(stop - start for start, stop in spans)
    values = values.rechunk((1,) * (values.ndim - 2) + (lengths, lengths), method="tasks")
    grids = runner.chunks_of(values).reshape(given.n_tests, -1, len(spans), len(spans))

    place = np.full(values.shape[-1], -1)  # A sample that the study leaves out has none.
    place[rows] = np.arange(len(rows))
    places = [runner.shared(place[start:stop]) for start, stop in spans]
    n_kept = [int(np.sum(place[start:stop] >= 0)) for start, stop in spans]
    sides = [side for side, count in enumerate(n_kept) if count]
    origin_side = next(side for side in sides if rows[0] < spans[side][1])
    layout = _layout(sides)

    def origin_of(grid: np.ndarray) -> TaskResult:
        pieces = []
        for side in sides:
            chunk = grid[min(side, origin_side), max(side, origin_side)]
            args = chunk, places[side], places[origin_side], side > origin_side
            pieces.append(runner.add(_origin_piece, *args))
        negligible = runner.add(_negligible, grid[origin_side, origin_side], places[origin_side])
        return runner.add(_origin, pieces, negligible, places)

    def panel_of(grid: np.ndarray, origin: TaskResult, pairs: list[tuple[int, int]]) -> TaskResult:
        blocks = []
        for i, j in pairs:
            args = grid[i, j], places[i], places[j], i == j, origin
            cost = n_kept[i] * n_kept[j] * Cost(steps=6, scratch=16, result=4)
            blocks.append(runner.add(_block, *args, cost=cost))
        return runner.add(_panel, blocks, cost=Cost(result=4 * _size(pairs, n_kept).n_stored))

    def kernel_of(grid: np.ndarray) -> PanelKernel:
        origin = origin_of(grid)
        return PanelKernel([panel_of(grid, origin, pairs) for pairs in layout], origin)

    sizes = [_size(pairs, n_kept) for pairs in layout]
    return PanelKernels([list(map(kernel_of, test)) for test in grids], sizes, len(rows))


def _layout(sides: list[int]) -> list[list[tuple[int, int]]]:
    """Return each panel's blocks, as pairs of sides.

    They are taken column by column from bands of four rows. So a panel has few sides, which keeps
    its share of a product small.
    """
    upper = list(combinations_with_replacement(sides, 2))
    upper.sort(key=lambda pair: (pair[0] // 4, pair[1], pair[0]))
    return [upper[at : at + BLOCKS_IN_PANEL] for at in range(0, len(upper), BLOCKS_IN_PANEL)]


def _size(pairs: list[tuple[int, int]], n_kept: list[int]) -> PanelSize:
    n_stored = sum(n_kept[i] * n_kept[j] for i, j in pairs)
    n_mirrored = sum(n_kept[i] * n_kept[j] for i, j in pairs if i != j)
    lengths = [n_kept[side] for side in set(chain.from_iterable(pairs))]
    return PanelSize(n_stored, n_stored + n_mirrored, sum(lengths), max(lengths))


def _matrix(chunk: np.ndarray) -> np.ndarray:
    return chunk.reshape(chunk.shape[-2:])


def _origin_piece(
    chunk: np.ndarray, places: np.ndarray, origin_places: np.ndarray, is_mirrored: bool
) -> np.ndarray:
    """Return the kernel of the samples at ``places`` with the study's first."""
    matrix = _matrix(chunk).T if is_mirrored else _matrix(chunk)
    return matrix[places >= 0, np.flatnonzero(origin_places == 0)[0]].astype(float)


def _negligible(chunk: np.ndarray, places: np.ndarray) -> float:
    """Return the rounding of the kernel, or of its panels, from a block on the diagonal."""
    matrix, origin = _matrix(chunk), np.flatnonzero(places == 0)[0]
    squared_distances = matrix.diagonal() - 2 * matrix[origin] + matrix[origin, origin]
    size = np.abs(matrix.diagonal()[places >= 0]).mean() or 1.0
    rounding = max(1e-13 * size, 1e-7 * squared_distances[places >= 0].mean())
    # A division by a power of two is exact, so it does not matter which block this came from.
    return float(2 ** np.ceil(np.log2(rounding)))


def _origin(pieces: list[np.ndarray], negligible: float, places: list[np.ndarray]) -> Origin:
    """Return the origin, with the pieces of its column put in the order of the study."""
    place = np.concatenate(places)
    return Origin(np.concatenate(pieces)[np.argsort(place[place >= 0])], negligible)


def _block(
    chunk: np.ndarray, rows: np.ndarray, columns: np.ndarray, is_diagonal: bool, origin: Origin
) -> Block:
    """Return k(i, j) − k(i, 0) − k(0, j) + k(0, 0) for the chunk's samples that take part."""
    values = _matrix(chunk).compress(rows >= 0, axis=0).compress(columns >= 0, axis=1)
    values = check_kernel_block(values, is_diagonal)
    rows, columns = rows[rows >= 0], columns[columns >= 0]
    values -= origin.column[rows, None]
    values -= origin.column[columns] - origin.column[0]
    # Single precision has a narrow range, so the values are kept in units of their own rounding.
    values /= origin.negligible
    return Block(rows, columns, values.astype(np.float32), is_diagonal)


def _panel(blocks: list[Block]) -> Panel:
    return blocks


class Share(NamedTuple):
    """What one panel adds to a product of the kernel with some vectors."""

    places: np.ndarray  # of the samples that it adds to, in ascending order
    values: np.ndarray  # (sample, vector)


def panel_product(panel: Panel, vectors: np.ndarray) -> Share:
    """Return this panel's share of the kernel times each row of ``vectors``."""
    if not len(vectors):
        return Share(np.empty(0, int), np.empty((0, 0)))
    places = _places_of(panel)
    product = np.zeros((len(places), len(vectors)))
    for block in panel:
        rows, columns = places.searchsorted(block.rows), places.searchsorted(block.columns)
        at_columns = vectors.take(block.columns, axis=1).T
        mirrored = np.zeros((len(columns), len(vectors)))
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            some = slice(start, start + ROWS_AT_A_TIME)
            values = block.values[some].astype(float)
            product[rows[some]] += values @ at_columns
            if not block.is_diagonal:
                mirrored += values.T @ vectors.take(block.rows[some], axis=1).T
        product[columns] += mirrored
    return Share(places, product)


def partial_product(panel: Panel, vectors: np.ndarray, wanted: np.ndarray) -> Share:
    """Return `panel_product` at the ``wanted`` places alone, which takes only their rows."""
    places = np.intersect1d(_places_of(panel), wanted)
    product, by_sample = np.zeros((len(places), len(vectors))), np.ascontiguousarray(vectors.T)
    for block in panel:
        own = np.flatnonzero(np.isin(block.rows, places))
        values = block.values.take(own, axis=0).astype(float)
        product[places.searchsorted(block.rows[own])] += values @ by_sample[block.columns]
        if not block.is_diagonal:
            own = np.flatnonzero(np.isin(block.columns, places))
            values = block.values.take(own, axis=1).astype(float).T
            product[places.searchsorted(block.columns[own])] += values @ by_sample[block.rows]
    return Share(places, product)


def _places_of(panel: Panel) -> np.ndarray:
    return np.unique(np.concatenate([side for own in panel for side in (own.rows, own.columns)]))


def whole_product(
    shares: Sequence[Share], origin: Origin, places: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return the product ``(vector, sample)`` that the shares add up to, at these places."""
    product = np.zeros((len(origin.column), shares[0].values.shape[1]))
    for share in shares:
        product[share.places] += share.values
    return np.multiply(product[places].T, origin.negligible, order="C")


def on_all_samples(vectors: np.ndarray, places: np.ndarray, origin: Origin) -> np.ndarray:
    """Return the rows along all samples of the kernel, with zeros outside their ``places``."""
    placed = np.zeros((len(vectors), len(origin.column)))
    placed[:, places] = vectors
    return placed


def panel_trace(panel: Panel, origin: Origin) -> float:
    """Return this panel's share of the kernel's trace."""
    traces = [block.values.trace(dtype=float) for block in panel if block.is_diagonal]
    return float(origin.negligible * sum(traces))
