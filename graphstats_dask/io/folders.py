"""Folders of checksummed files that are replaced whole or not at all: stores and saved results."""

import json
import os
import posixpath
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from tlz import partition_all
from xxhash import xxh3_64_hexdigest as checksum

from graphstats_dask.errors import InputError, listing
from graphstats_dask.runtime.digest import digest
from graphstats_dask.runtime.places import Place, StorageOptions, locate

ROOT = "zarr.json"


@dataclass(frozen=True)
class Folder:
    """A store's place. It is named by its path alone, because a URL may hold credentials."""

    fs: AbstractFileSystem = field(repr=False)
    path: str

    @classmethod
    def at(cls, place: Place, storage_options: StorageOptions = None) -> "Folder":
        fs, path = locate("A store", place, storage_options)
        if isinstance(fs, LocalFileSystem):
            return cls(fs, os.path.realpath(path))
        if set(path) & set("*?["):  # fsspec would copy and remove whatever matches the pattern.
            raise InputError(f"A store's URL cannot hold *, ? or [; got the path {path}.")
        return cls(fs, path.rstrip("/"))

    def create(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """``write``, after making the folders."""
        for parent in {posixpath.dirname(name) for name in files}:
            self.fs.makedirs(f"{self.path}/{parent}", exist_ok=True)
        return self.write(files)

    def write(self, files: Mapping[str, bytes | bytearray]) -> dict[str, str]:
        self.fs.pipe({f"{self.path}/{name}": content for name, content in files.items()})
        return {name: checksum(content) for name, content in files.items()}

    def fetch(self, checksums: Mapping[str, str]) -> Iterator[tuple[str, bytes | None]]:
        """Each file's content, or None if it is missing or not what was written."""
        for batch in partition_all(16, checksums):
            paths = [f"{self.path}/{name}" for name in batch]
            # Unlike cat, cat_ranges takes no path for a glob.
            ends: list[Any] = [None] * len(paths)
            contents = self.fs.cat_ranges(paths, ends, ends, on_error="return")
            for name, content in zip(batch, contents, strict=True):
                if isinstance(content, FileNotFoundError):
                    yield name, None
                elif isinstance(content, Exception):
                    raise content
                else:
                    yield name, content if checksum(content) == checksums[name] else None

    def read(self, checksums: Mapping[str, str]) -> Iterator[bytes]:
        for name, content in self.fetch(checksums):
            if content is None:
                raise self.damaged([name])
            yield content

    def stream(self, checksums: Mapping[str, str], size: int) -> Iterator[bytes | bytearray]:
        """``read``, for files of one size. Each content is valid only until the next is taken.

        Local files share a buffer, because Dask's workers get fresh pages for each allocation.
        """
        if not isinstance(self.fs, LocalFileSystem):
            yield from self.read(checksums)
            return
        content = bytearray(size)
        for name, expected in checksums.items():
            try:
                with self.fs.open(f"{self.path}/{name}") as file:
                    whole = file.readinto(content) == size and not file.read(1)
            except FileNotFoundError:
                whole = False
            if not whole or checksum(content) != expected:
                raise self.damaged([name])
            yield content

    def load(self, checksums: Mapping[str, str]) -> dict[str, bytes]:
        """These files, under a root that makes them a Zarr group."""
        return dict(zip(checksums, self.read(checksums), strict=True)) | {ROOT: _root_file({})}

    def seal(self, kind: str, record: dict[str, Any]) -> None:
        """Write the root file, which makes the folder complete."""
        self.write({ROOT: _root_file({kind: record | {"digest": digest(record)}})})

    def find(self, kind: str) -> dict[str, Any] | None:
        """The record of a complete folder of this kind, unchecked."""
        self.fs.invalidate_cache()
        try:
            return dict(json.loads(self.fs.cat_file(f"{self.path}/{ROOT}"))["attributes"][kind])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        except Exception as error:  # Each object store's client has errors of its own.
            raise OSError(f"Could not reach {self.path}: {error}") from error

    def record(self, kind: str, version: int, what: str, way_out: str) -> dict[str, Any]:
        record = self.find(kind)
        if record is None:
            cause = f"is not a complete {what}" if self.fs.exists(self.path) else "does not exist"
            raise InputError(f"{self.path} {cause}. {way_out}")
        if record.get("format") != version:
            raise InputError(
                f"The {what} {self.path} has format {record.get('format')}, but this version of "
                f"graphstats_dask reads format {version}. Upgrade it."
            )
        if record.pop("digest", None) != digest(record):
            raise self.damaged([ROOT])
        return record

    def check_empty(self, what: str) -> None:
        if self.fs.exists(self.path) and (not self.fs.isdir(self.path) or self.fs.ls(self.path)):
            raise InputError(
                f"{self.path} exists and is not {what}, so it is never overwritten. "
                "Choose another name, or remove it yourself."
            )

    def damaged(self, names: list[str]) -> InputError:
        return InputError(
            f"The store {self.path} has missing or damaged files: {listing(names)}. "
            "If it was rewritten, open it again; otherwise restore it or write it again."
        )


def _root_file(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


@contextmanager
def replacing(target: Folder) -> Iterator[Folder]:
    """A draft to fill and seal, which then takes the target's place. The old one goes last."""
    draft, old = _beside(target, "partial"), _beside(target, "replaced")
    try:
        yield draft
        if target.fs.exists(target.path):
            _move(target, old)
        try:
            _move(draft, target)
        except BaseException:
            if old.fs.exists(old.path):
                _move(old, target)
            elif not target.fs.exists(f"{target.path}/{ROOT}"):
                _remove(target)
            raise
        _remove(old)
    finally:
        _remove(draft)


def _beside(folder: Folder, purpose: str) -> Folder:
    return Folder(folder.fs, f"{folder.path}.{purpose}-{uuid.uuid4().hex[:8]}")


def _move(source: Folder, target: Folder) -> None:
    fs = source.fs
    if isinstance(fs, LocalFileSystem):
        os.rename(source.path, target.path)  # noqa: PTH104
        return
    # Without an atomic rename, the root file is the last to come and the first to go.
    paths = fs.find(source.path)
    root = [path for path in paths if path == f"{source.path}/{ROOT}"]
    for group in filter(None, ([path for path in paths if path not in root], root)):
        fs.copy(group, [target.path + path.removeprefix(source.path) for path in group])
    for path in root:
        fs.rm_file(path)
    _remove(source)


def _remove(folder: Folder) -> None:
    # A task that is still writing can fill a folder while it is being emptied.
    for _ in range(5):
        folder.fs.invalidate_cache()
        if folder.fs.exists(folder.path):
            with suppress(OSError):
                folder.fs.rm(folder.path, recursive=True)
