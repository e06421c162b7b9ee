"""A study's files, parsed and checked in one Dask graph, and gathered into an array in another."""

import copy
import math
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np

from graphstats_dask.errors import InputError
from graphstats_dask.execution.progress import compute
from graphstats_dask.execution.tasks import DaskRunner, TaskResult
from graphstats_dask.graphs.chunks import chunk_sizes, lazy_samples
from graphstats_dask.io import cells
from graphstats_dask.io.layout import arrange
from graphstats_dask.io.options import ChoiceError, Options
from graphstats_dask.io.producers import read_file
from graphstats_dask.io.screening import Scan, examine, with_silent_regions_missing
from graphstats_dask.numerics.symmetry import AntisymmetryError, AsymmetryError, symmetric
from graphstats_dask.schema import N_NODES, SAMPLE

# A study up to this size stays in memory.
MEMORY_BYTES = 2**26
_FILES_PER_TASK = 16
# So many files are read too soon to need a progress bar.
_QUIET_FILES = 200


@dataclass(frozen=True)
class _Saved:
    """Where matrices lie in a scratch file, which they share with those of other files."""

    path: Path
    offset: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ParsedFile:
    """What one file holds: ``count`` symmetric matrices of ``size`` nodes for each level."""

    path: Path
    name: str
    stamp: tuple[int, int]
    count: int
    size: int
    dtype: np.dtype
    is_stack: bool
    ids: list[str] | None
    nodes: tuple[str, ...] | None
    # The further axes, each with its labels or else its length.
    levels: dict[str, list[object] | int]
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]]
    omits_isolated: bool
    producer: str | None
    triangle: str | None
    scans: list[Scan]
    notes: list[str]
    # The matrices, the scratch file that holds them, or None if they must be read again.
    values: np.ndarray | _Saved | None


def parse_files(
    paths: Mapping[str, Path], options: Options, allowance: float, scratch: Path | None
) -> dict[str, ParsedFile | InputError]:
    """Return each file parsed, or what is wrong with it, by the file's name.

    The matrices of a file stay in memory if they take no more bytes than ``allowance``.
    """
    step = min(_FILES_PER_TASK, math.ceil(len(paths) / _FILES_PER_TASK)) or 1
    named = [(str(path), name) for name, path in paths.items()]
    # As a task's arguments, every name and option would be searched for Dask collections.
    calls = [
        partial(_parse_some, named[k : k + step], options, allowance, scratch)
        for k in range(0, len(paths), step)
    ]
    batches = compute(
        *(dask.delayed(call, pure=False)() for call in calls),
        progress=None if len(paths) > _QUIET_FILES else False,
    )
    return dict(zip(paths, (result for batch in batches for result in batch), strict=True))


def _parse_some(
    paths: list[tuple[str, str]], options: Options, allowance: float, scratch: Path | None
) -> list[ParsedFile | InputError]:
    results: list[ParsedFile | InputError] = []
    saved = scratch and scratch / uuid.uuid4().hex
    for path, name in paths:
        try:
            file, values = parse_file(Path(path), name, options)
        except InputError as error:
            # A copy has no traceback, which would keep the whole file in memory.
            results.append(copy.copy(error))
            continue
        if values.nbytes <= allowance:
            file = replace(file, values=values)
        elif saved:
            with saved.open("ab") as stream:
                file = replace(file, values=_Saved(saved, stream.tell(), values.shape))
                stream.write(np.ascontiguousarray(values).data)
        results.append(file)
    return results


def parse_file(path: Path, name: str, options: Options) -> tuple[ParsedFile, np.ndarray]:
    """Return what a file holds, and its matrices."""
    with cells.with_filename(name):
        status = path.stat()
        content = arrange(read_file(path, name, options), options)
        axes, labels = content.axes or (), content.labels
        is_stack = axes[0] == SAMPLE
        given = content.values if is_stack else content.values[None]
        if not given.size and not content.omits_isolated:
            raise InputError("It is empty.")
        ids = [str(id_) for id_ in labels[0]] if is_stack and 0 in labels else None
        if ids and "" in ids:
            raise InputError(f"Sample number {ids.index('') + 1} has no ID.")
        called = [f"Its sample {id_}" for id_ in ids or range(1, len(given) + 1)]
        values = _symmetric(given, called if is_stack else ["It"], options, content.notes)
    nodes = labels.get(len(axes) - 2)
    # In a list of edges or a set of graphs, a node without edges is nothing unusual.
    is_graph_set = N_NODES in content.coords
    zeros_count = options.keep_zeros or content.omits_isolated or is_graph_set
    if not zeros_count:
        values = with_silent_regions_missing(values, content.notes)
    file = ParsedFile(
        path=path,
        name=name,
        stamp=(status.st_size, status.st_mtime_ns),
        count=len(values),
        size=values.shape[-1],
        dtype=values.dtype,
        is_stack=is_stack,
        ids=ids,
        # Thousands of files name the same regions.
        nodes=None if nodes is None else tuple(map(sys.intern, nodes)),
        levels={
            axes[k]: labels.get(k) or content.values.shape[k]
            for k in range(1 if is_stack else 0, len(axes) - 2)
        },
        coords=content.coords,
        omits_isolated=content.omits_isolated,
        producer=content.producer,
        triangle=content.triangle,
        scans=[
            Scan() if is_graph_set else examine(sample, zeros_count, content.omits_isolated, nodes)
            for sample in values
        ],
        notes=content.notes,
        values=None,
    )
    return file, values


def _symmetric(
    given: np.ndarray, called: list[str], options: Options, notes: list[str]
) -> np.ndarray:
    """Return the matrices under the symmetry rule, with a note of what it changed."""
    try:
        values = symmetric(given, called, options.symmetrize)
    except AntisymmetryError as error:
        readings = {"To use the size of each weight, without its sign": {"symmetrize": "magnitude"}}
        raise ChoiceError(str(error), readings) from None
    except AsymmetryError as error:
        readings = {
            "If the weights are directed, to take their mean": {"symmetrize": "mean"},
            "To take the larger of the two": {"symmetrize": "max"},
        }
        raise ChoiceError(str(error), readings) from None
    if values is given:
        return values
    filled = (given > 0) | (given < 0)
    has_both = np.triu(filled, 1).any(axis=(-2, -1)) & np.tril(filled, -1).any(axis=(-2, -1))
    if options.symmetrize:
        notes.append(f"The triangles were combined by {options.symmetrize!r}")
    elif np.isnan(given[..., ~np.eye(given.shape[-1], dtype=bool)]).any() and has_both.any():
        notes.append("Some weights are missing")
    elif has_both.all():
        notes.append("Triangles that differ by rounding were averaged")
    else:
        notes.append("One triangle was mirrored")
    return values


def _values(file: ParsedFile, options: Options) -> np.ndarray:
    if isinstance(file.values, np.ndarray):
        return file.values
    if file.values:
        return np.memmap(file.values.path, file.dtype, "r", file.values.offset, file.values.shape)
    again, values = parse_file(file.path, file.name, options)
    if again.stamp != file.stamp:
        raise InputError(f"{file.name} has changed since it was read. Read it again.")
    return values


def _loaded(file: ParsedFile, options: Options) -> ParsedFile:
    return replace(file, values=_values(file, options))


def gather(
    files: Sequence[ParsedFile],
    places: Sequence[np.ndarray | None],
    shape: tuple[int, ...],
    options: Options,
) -> np.ndarray | da.Array:
    """Return the study's weights: in memory if they are few, and else lazy, in a store's chunks.

    ``places`` gives for each file where its nodes lie among the study's, or None for in order.
    """
    dtype = np.result_type(*{file.dtype for file in files})
    if 8 * math.prod(shape) <= MEMORY_BYTES:
        pieces = [_Piece(file, slice(None), own) for file, own in zip(files, places, strict=True)]
        return _fill(pieces, shape, dtype, options)

    runner, sizes = DaskRunner(), chunk_sizes(shape)

    def shared(value: object) -> TaskResult:
        # Files can change under one path, so no two readings share a name.
        return runner.shared(value, token=uuid.uuid4().hex)

    pieces_of_chunk: list[list[_Piece]] = [[] for _ in sizes]
    stacks_of_chunk: list[list[TaskResult]] = [[] for _ in sizes]
    first_sample, per_chunk = 0, sizes[0]
    for file, own_places in zip(files, places, strict=True):
        last_sample = first_sample + file.count - 1
        chunks = range(first_sample // per_chunk, last_sample // per_chunk + 1)
        for chunk in chunks:
            start = chunk * per_chunk - first_sample
            samples = slice(max(start, 0), start + per_chunk)
            pieces_of_chunk[chunk].append(_Piece(file, samples, own_places).trimmed())
        if file.values is None and len(chunks) > 1:  # Or each chunk would parse all of this stack.
            stack = runner.add(_loaded, shared(file), options)
            for chunk in chunks:
                stacks_of_chunk[chunk].append(stack)
        first_sample += file.count
    filled = [
        runner.add(_fill, shared(pieces), (size, *shape[1:]), dtype, options, stacks)
        for pieces, stacks, size in zip(pieces_of_chunk, stacks_of_chunk, sizes, strict=True)
    ]
    return lazy_samples(runner, filled, sizes, shape, dtype, "read")


@dataclass(frozen=True)
class _Piece:
    """Some samples of one file, and the places of its nodes among the study's."""

    file: ParsedFile
    samples: slice
    places: np.ndarray | None

    def trimmed(self) -> "_Piece":
        """Return the piece without the weights of other samples, which its task need not carry."""
        if not isinstance(self.file.values, np.ndarray):
            return self
        own = replace(self.file, values=self.file.values[self.samples])
        return _Piece(own, slice(None), self.places)


def _fill(
    pieces: Sequence[_Piece],
    shape: tuple[int, ...],
    dtype: np.dtype,
    options: Options,
    stacks: Sequence[ParsedFile] = (),
) -> np.ndarray:
    """Return the pieces' samples as one array. ``stacks`` are files that another task parsed."""
    parsed = {stack.name: stack for stack in stacks}
    result = np.zeros(shape, dtype)
    start = 0
    for piece in pieces:
        file, places = parsed.get(piece.file.name, piece.file), piece.places
        values = _values(file, options)[piece.samples]
        target = result[start : start + len(values)]
        start += len(values)
        if places is None:
            target[..., : file.size, : file.size] = values
        else:
            target[...] = 0 if file.omits_isolated else np.nan
            target[..., places[:, None], places] = values
    return result
