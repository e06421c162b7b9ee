"""Each file's part of a study: read and checked in one Dask graph, and gathered in another."""

import math
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef

from graphstats_dask.errors import InputError
from graphstats_dask.graphs import chunk_sizes, from_chunks
from graphstats_dask.io import cells
from graphstats_dask.io.formats import read_file
from graphstats_dask.io.layout import arrange
from graphstats_dask.io.options import Options
from graphstats_dask.numerics.symmetry import symmetric
from graphstats_dask.runtime.progress import compute
from graphstats_dask.schema import SAMPLE

# A study up to this size stays in memory.
MEMORY_BYTES = 2**26
_FILES_PER_TASK = 16
# So many files are read too soon to need a progress bar.
_QUIET_FILES = 200


@dataclass(frozen=True)
class Part:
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
    notes: list[str]
    # The matrices, the scratch file that holds them, or None if they must be read again.
    values: np.ndarray | Path | None


def survey(
    files: Sequence[Path], names: Sequence[str], options: Options, scratch: Path | None
) -> tuple[list[Part], dict[str, str]]:
    """Read every file. Return the parts, and what is wrong with each file that gave none."""
    allowance = math.inf if options.alone else MEMORY_BYTES / len(files)
    step = min(_FILES_PER_TASK, math.ceil(len(files) / _FILES_PER_TASK))
    task = dask.delayed(_survey, pure=False, traverse=False)
    named = [(str(path), name) for path, name in zip(files, names, strict=True)]
    batches = compute(
        *(
            task(named[k : k + step], options, allowance, scratch)
            for k in range(0, len(files), step)
        ),
        progress=None if len(files) > _QUIET_FILES else False,
    )
    results = list(zip(names, (result for batch in batches for result in batch), strict=True))
    faults = {name: result for name, result in results if isinstance(result, str)}
    return [part for _, part in results if isinstance(part, Part)], faults


def _survey(
    files: list[tuple[str, str]], options: Options, allowance: float, scratch: Path | None
) -> list[Part | str]:
    results: list[Part | str] = []
    for path, name in files:
        try:
            part, values = _read_part(Path(path), name, options)
        except InputError as error:
            results.append(str(error).removeprefix(f"{name}: "))
            continue
        if values.nbytes <= allowance:
            part = replace(part, values=values)
        elif scratch:
            np.save(copy := scratch / f"{uuid.uuid4().hex}.npy", values)
            part = replace(part, values=copy)
        results.append(part)
    return results


def _read_part(path: Path, name: str, options: Options) -> tuple[Part, np.ndarray]:
    with cells.blaming(name):
        status = path.stat()
        content = arrange(read_file(path, options), options)
        axes, labels, coords = content.axes or (), content.labels, dict(content.coords)
        is_stack = axes[0] == SAMPLE
        given = content.values if is_stack else content.values[None]
        if not given.size and not content.omits_isolated:
            raise InputError("It is empty.")
        ids = labels.get(0) if is_stack else None
        if ids and "" in ids:
            raise InputError(f"Sample number {ids.index('') + 1} has no ID.")
        called = [f"Its sample {id_}" for id_ in ids or range(1, len(given) + 1)]
        values = symmetric(given, called if is_stack else ["It"], options.symmetrize)
    levels: dict[str, list[object] | int] = {}
    for k in range(is_stack, len(axes) - 2):
        found = coords.pop(axes[k])[1].tolist() if axes[k] in coords else labels.get(k)
        levels[axes[k]] = list(found) if found else content.values.shape[k]
    nodes = labels.get(len(axes) - 2)
    part = Part(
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
        levels=levels,
        coords=coords,
        omits_isolated=content.omits_isolated,
        notes=content.notes + ([] if values is given else [_repair(given, options)]),
        values=None,
    )
    return part, values


def _repair(given: np.ndarray, options: Options) -> str:
    """What the symmetry rule did to matrices that it changed."""
    if options.symmetrize:
        return f"The triangles were combined by {options.symmetrize!r}"
    filled = (given > 0) | (given < 0)
    if not (np.triu(filled, 1).any(axis=(-2, -1)) & np.tril(filled, -1).any(axis=(-2, -1))).all():
        return "One triangle was mirrored"
    if (np.triu(np.isnan(given), 1) | np.tril(np.isnan(given), -1)).any():
        return "Some weights are missing"
    return "Triangles that differ by rounding were averaged"


def _values(part: Part, options: Options) -> np.ndarray:
    if isinstance(part.values, np.ndarray):
        return part.values
    if part.values:
        return np.load(part.values, mmap_mode="r" if part.is_stack else None)
    again, values = _read_part(part.path, part.name, options)
    if again.stamp != part.stamp:
        raise InputError(f"{part.name} has changed since it was read. Read it again.")
    return values


def _loaded(part: Part, options: Options) -> Part:
    return replace(part, values=_values(part, options))


def gather(
    parts: Sequence[Part],
    places: Sequence[np.ndarray | None],
    shape: tuple[int, ...],
    options: Options,
) -> np.ndarray | da.Array:
    """The study's array: in memory if it is small, and otherwise lazy, in the store's chunks."""
    dtype = np.result_type(*{part.dtype for part in parts})
    if 8 * math.prod(shape) <= MEMORY_BYTES:
        whole = [(part, slice(None), place) for part, place in zip(parts, places, strict=True)]
        return _fill(whole, shape, dtype, options)
    # Files can change under one path, so no two reads share a name.
    name, sizes = f"read-{uuid.uuid4().hex}", chunk_sizes(shape)
    chunks: list[list[List]] = [[] for _ in sizes]
    shared: list[Task] = []
    done = 0
    for part, place in zip(parts, places, strict=True):
        rows = range(done // sizes[0], (done + part.count - 1) // sizes[0] + 1)
        source: DataNode | TaskRef = DataNode(None, part)
        if part.values is None and len(rows) > 1:  # Or each chunk would parse all of this stack.
            shared.append(Task((f"file-{name}", len(shared)), _loaded, source, options))
            source = TaskRef(shared[-1].key)
        for row in rows:
            start = row * sizes[0] - done
            samples = slice(max(start, 0), start + sizes[0])
            if isinstance(part.values, np.ndarray):  # A task carries only its own samples.
                own = replace(part, values=part.values[samples])
                source, samples = DataNode(None, own), slice(None)
            chunks[row].append(List(source, samples, place))
        done += part.count
    tasks = [
        Task(None, _fill, List(*pieces), (size, *shape[1:]), dtype, options)
        for pieces, size in zip(chunks, sizes, strict=True)
    ]
    return from_chunks(name, tasks, sizes, shape, dtype, shared)


def _fill(
    pieces: Sequence[tuple[Part, slice, np.ndarray | None]],
    shape: tuple[int, ...],
    dtype: np.dtype,
    options: Options,
) -> np.ndarray:
    """Some samples of each part, with the places of its nodes among the study's."""
    result = np.zeros(shape, dtype)
    start = 0
    for part, samples, places in pieces:
        values = _values(part, options)[samples]
        target = result[start : start + len(values)]
        start += len(values)
        if places is None:
            target[..., : part.size, : part.size] = values
        else:
            target[...] = 0 if part.omits_isolated else np.nan
            target[..., places[:, None], places] = values
    return result
