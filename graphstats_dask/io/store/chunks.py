"""The chunk files of a store: tiles of the matrices, each checked against its checksum.

A chunk is uncompressed little-endian floats, which is Zarr's plainest encoding. Reading the files
directly lets a lost chunk be an error, where Zarr would return its fill value.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from graphstats_dask.graphs.views import Place, as_slice
from graphstats_dask.graphs.weights import LayerWeights, Measurement, Weights, measure_chunk
from graphstats_dask.io.store.folders import Checksums, Folder
from graphstats_dask.numerics.gaps import Gaps, find_gaps
from graphstats_dask.schema import CONNECTIVITY

# A tile of 2,500 samples is at most 82 MB: wide enough for BLAS, small enough for any worker.
TILE = 64


@dataclass(frozen=True)
class Layout:
    """How graphs of this shape are cut into chunk files.

    A file holds ``rows`` samples, one layer (a position in the middle dimensions), and a tile of
    ``tile`` × ``tile`` nodes. All the files of the same samples make up one row of chunks.
    """

    shape: tuple[int, ...]
    dtype: str
    rows: int
    tile: int

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return (self.rows, *(1 for _ in self.shape[1:-2]), self.tile, self.tile)

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunk_shape) * np.dtype(self.dtype).itemsize

    @property
    def n_tiles(self) -> int:
        """The number of tiles along one side of a matrix."""
        return math.ceil(self.shape[-1] / self.tile)

    def span(self, tile: int) -> slice:
        """Return the nodes that a tile covers along one side."""
        return slice(tile * self.tile, min((tile + 1) * self.tile, self.shape[-1]))

    def file_name(self, row: int, layer: tuple[int, ...], tile: tuple[int, int]) -> str:
        position = ".".join(map(str, (row, *layer, *tile)))
        return f"{CONNECTIVITY}/c.{position}"

    def files(self, row: int) -> dict[str, tuple[int | slice, ...]]:
        """Return the files of one row of chunks, each with its index into that row's samples."""
        tiles = range(self.n_tiles)
        return {
            self.file_name(row, layer, (i, j)): (slice(None), *layer, self.span(i), self.span(j))
            for layer, i, j in itertools.product(np.ndindex(self.shape[1:-2]), tiles, tiles)
        }

    def encode(self, part: np.ndarray) -> bytearray:
        """Return a file's content. A part at the edge of the array is padded with zeros."""
        content = bytearray(self.chunk_bytes)
        _corner(self.decode(content), part.shape)[...] = part
        return content

    def decode(self, content: bytes | bytearray) -> np.ndarray:
        """Return a view of a file's content as ``(sample, node, node)``, with its padding."""
        return np.frombuffer(content, self.dtype).reshape(self.rows, self.tile, self.tile)


@dataclass(frozen=True)
class WrittenRow:
    """What a store records of one row of chunks."""

    checksums: Checksums
    gaps: Gaps
    measurement: Measurement
    survey: Measurement | None  # That of its `surveyed_samples`, if it has any.


def write_row(
    samples: np.ndarray, folder: Folder, layout: Layout, row: int, is_surveyed: np.ndarray
) -> WrittenRow:
    """Write the files of one row of chunks, and return what the store records of them."""
    files = ((name, layout.encode(samples[index])) for name, index in layout.files(row).items())
    gaps = find_gaps(samples, row * layout.rows)
    measurement = measure_chunk(samples)
    survey: Measurement | None = measurement
    if not is_surveyed.all():
        survey = measure_chunk(samples[is_surveyed]) if is_surveyed.any() else None
    return WrittenRow(folder.write_in_turn(files), gaps, measurement, survey)


@dataclass(frozen=True)
class Stored:
    """What a task needs to read a store. The weights are known to be symmetric and not infinite."""

    folder: Folder
    layout: Layout
    checksums: Checksums = field(repr=False)
    gaps: Gaps = field(repr=False)
    weights: Weights = field(repr=False)
    layer_weights: list[LayerWeights] | None = field(repr=False)  # A store need not record them.

    def samples(self, row: int) -> np.ndarray:
        """Return the whole matrices of one row of chunks."""
        layout, files = self.layout, self.layout.files(row)
        n_samples = min(layout.rows, layout.shape[0] - row * layout.rows)
        result = np.empty((n_samples, *layout.shape[1:]), layout.dtype)
        for index, chunk in zip(files.values(), self._chunks(list(files)), strict=True):
            result[index] = _corner(chunk, result[index].shape)
        return result

    def read_edges(self, place: Place, out: np.ndarray) -> None:
        """Write the weights of these edges into ``out``, as ``(sample, edge)``."""
        layout = self.layout
        tile_of_edge = place.first // layout.tile * layout.n_tiles + place.second // layout.tile
        for number in np.unique(tile_of_edge):
            edges = as_slice(np.flatnonzero(tile_of_edge == number))
            own = place._replace(first=place.first[edges], second=place.second[edges])
            part = out[:, edges]
            self._read_tile(divmod(number, layout.n_tiles), own, part)
            if not isinstance(edges, slice):  # Then the part is a copy.
                out[:, edges] = part

    def _read_tile(self, tile: tuple[int, int], place: Place, out: np.ndarray) -> None:
        layout = self.layout
        columns = as_slice(place.first % layout.tile * layout.tile + place.second % layout.tile)
        in_order = np.argsort(place.samples)
        rows, starts = np.unique(place.samples[in_order] // layout.rows, return_index=True)
        chunks = self._chunks([layout.file_name(row, place.layer, tile) for row in rows])
        for own, chunk in zip(np.split(in_order, starts[1:]), chunks, strict=True):
            part = chunk.reshape(layout.rows, -1)[as_slice(place.samples[own] % layout.rows)]
            part = part[:, columns] if isinstance(columns, slice) else part.take(columns, axis=1)
            out[as_slice(own)] = part

    def _chunks(self, names: list[str]) -> Iterator[np.ndarray]:
        wanted = {name: self.checksums[name] for name in names}
        return map(self.layout.decode, self.folder.stream(wanted, self.layout.chunk_bytes))


def _corner(chunk: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a view of a chunk without its padding."""
    return chunk[tuple(slice(size) for size in shape)]
