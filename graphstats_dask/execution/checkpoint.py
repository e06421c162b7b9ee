"""Finished work on disk, filed under a digest of everything that it depends on.

``v1/<work>-<digest>/<start>-<stop>.npz`` holds those items of a work that comes in batches, and
``v1/kernel-<digest>/<digest>.npz`` a step of a kernel. Each digest takes in ``NUMERICS_VERSION``.
Any run writes the same values under the same name, so tasks may repeat and runs may overlap. The
archive's checksum exposes a damaged file, whose values are then computed again.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from fsspec.implementations.local import LocalFileSystem

from graphstats_dask.execution.atomic import write_files
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.urls import PathOrURL, make_folder, resolve_url

FORMAT_VERSION = 1
# Raise this whenever a kernel, a fold or a null changes its values. tests/recorded notices that.
NUMERICS_VERSION = 3


@dataclass(frozen=True)
class Checkpoint:
    """Arrays by name. The file system may hold credentials, so it is neither shown nor digested."""

    fs: Any = field(repr=False, compare=False)
    protocol: Any
    root: str

    @classmethod
    def at(cls, place: PathOrURL | None) -> "Checkpoint | None":
        if place is None:
            return None
        fs, root = resolve_url("checkpoint", place)
        return cls(fs, fs.protocol, root)

    def batch_cache(self, name: str, *content: Any) -> "BatchCache":
        """Return the cache of the work of this name, whose inputs have these digests."""
        folder = f"{name}-{digest(NUMERICS_VERSION, *content)}"
        found = [re.search(r"/(\d+)-(\d+)$", name) for name in self.names(folder)]
        spans = sorted((int(match[1]), int(match[2])) for match in found if match)
        return BatchCache(self, folder, np.array(spans, np.int64).reshape(-1, 2))

    def names(self, folder: str) -> set[str]:
        """Return the names that this folder holds, whole or not."""
        with self._explained("read"):
            self.fs.invalidate_cache(self._path(folder))
            files = [path.rpartition("/")[2] for path in self.fs.find(self._path(folder))]
        return {f"{folder}/{file[:-4]}" for file in files if file.endswith(".npz")}

    def read(self, name: str) -> np.ndarray | None:
        try:
            with zipfile.ZipFile(io.BytesIO(self.fs.cat_file(f"{self._path(name)}.npz"))) as file:
                return np.load(io.BytesIO(file.read("items.npy")), allow_pickle=False)
        except Exception:  # Missing or damaged in whatever way: it is computed again.
            return None

    def write(self, name: str, values: Any) -> None:
        """A reader sees the whole file or none: by a rename on a disk, and anyway in a bucket."""
        path, content = f"{self._path(name)}.npz", io.BytesIO()
        np.savez(content, items=values)
        with self._explained("save to"):
            if isinstance(self.fs, LocalFileSystem):
                write_files({Path(path): content.getvalue()})
            else:
                make_folder(self.fs, posixpath.dirname(path))
                self.fs.pipe_file(path, content.getvalue())

    def _path(self, name: str) -> str:
        return f"{self.root}/v{FORMAT_VERSION}/{name}"

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each storage library has errors of its own.
            cause = getattr(error, "strerror", None) or error
            raise OSError(
                f"Could not {action} the checkpoint {self.root}: {cause}. "
                "What was saved is kept: fix that, and run the same call again."
            ) from error


@dataclass(frozen=True)
class BatchCache:
    """The folder of one piece of work, and the spans of items that it held when the run began."""

    checkpoint: Checkpoint
    folder: str
    spans: np.ndarray

    def fetch(self, compute: Callable[[int, int], np.ndarray], start: int, stop: int) -> np.ndarray:
        """Return these items: read where they are saved, and else computed and saved."""
        parts = []
        overlapping = self.spans[(self.spans[:, 0] < stop) & (self.spans[:, 1] > start)]
        for first, last in overlapping.tolist():
            if min(last, stop) > start and (saved := self._read(first, last)) is not None:
                if first > start:
                    parts.append(self._write(compute(start, first), start, first))
                parts.append(saved[max(start - first, 0) : stop - first])
                start = min(last, stop)
        if start < stop:
            # A worker that has died since the run began may have saved this very batch.
            saved = self._read(start, stop)
            parts.append(self._write(compute(start, stop), start, stop) if saved is None else saved)
        return np.concatenate(parts)

    def arrays(
        self, compute: Callable[[int, int], tuple[np.ndarray, ...]], start: int, stop: int
    ) -> tuple[np.ndarray, ...]:
        """Return arrays of any shapes for just this span: read, or else computed and saved."""
        name = f"{self.folder}/{start}-{stop}"
        if (saved := self.checkpoint.read(name)) is not None:
            return tuple(saved[field][0] for field in saved.dtype.names or ())
        arrays = compute(start, stop)
        fields = [(f"array_{k}", array.dtype, array.shape) for k, array in enumerate(arrays)]
        self.checkpoint.write(name, np.array([tuple(arrays)], fields))
        return arrays

    def _read(self, start: int, stop: int) -> np.ndarray | None:
        values = self.checkpoint.read(f"{self.folder}/{start}-{stop}")
        return values if values is not None and len(values) == stop - start else None

    def _write(self, values: np.ndarray, start: int, stop: int) -> np.ndarray:
        self.checkpoint.write(f"{self.folder}/{start}-{stop}", values)
        return values
