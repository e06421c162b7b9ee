"""Folders of checksummed files that are replaced whole or not at all: stores and saved results."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from tlz import merge, partition_all
from xxhash import xxh3_64_hexdigest as checksum

from graphstats_dask.errors import InputError, format_list
from graphstats_dask.execution import atomic
from graphstats_dask.execution.atomic import ROOT
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.urls import (
    PathOrURL,
    StorageOptions,
    check_bucket,
    has_protocol,
    make_folder,
    resolve_url,
)

Checksums: TypeAlias = dict[str, str]  # by each file's path within its folder

# What file browsers and network disks leave in a folder. It is nobody's work.
_LITTER = re.compile(r"\.DS_Store|\._.*|\.nfs[0-9a-f]+|Thumbs\.db|desktop\.ini")


@dataclass(frozen=True)
class Folder:
    """The place of a store or of results. It is named by its path alone.

    A URL may hold credentials, so neither it nor the file system appears in a message.
    """

    fs: AbstractFileSystem = field(repr=False)
    path: str

    @classmethod
    def at(cls, place: PathOrURL, storage_options: StorageOptions = None) -> "Folder":
        """Return the folder at a path or URL, whether or not it exists."""
        fs, path = resolve_url("A store", place, storage_options)
        if isinstance(fs, LocalFileSystem):
            return cls(fs, Path(os.path.realpath(path)).as_posix())
        if set(path) & set("*?["):  # fsspec would copy and remove whatever matches the pattern.
            raise InputError(f"A store's URL cannot hold *, ? or [; got the path {path}.")
        return cls(fs, path.rstrip("/"))

    @contextmanager
    def replacing(self, check: atomic.Check) -> Iterator["Folder"]:
        """Yield a draft to fill and seal, which takes this place if ``check`` then allows it."""
        with atomic.replacing(self.fs, [self.path], check) as (draft,):
            yield Folder(self.fs, draft)

    def create(self, files: Mapping[str, bytes]) -> Checksums:
        """Make the folders that these files need, write them, and return their checksums."""
        for parent in {posixpath.dirname(name) for name in files}:
            make_folder(self.fs, f"{self.path}/{parent}")
        return self.write(files)

    def write(self, files: Mapping[str, bytes | bytearray]) -> Checksums:
        """Write files into folders that exist, and return their checksums."""
        self.fs.pipe({f"{self.path}/{name}": content for name, content in files.items()})
        return {name: checksum(content) for name, content in files.items()}

    def write_in_turn(self, files: Iterable[tuple[str, bytearray]]) -> Checksums:
        """Do as `write` does, with files that are made only when they are needed.

        A local file's memory then serves the next one. Remote files are sent together.
        """
        batches = ([file] for file in files) if isinstance(self.fs, LocalFileSystem) else [files]
        return merge(self.write(dict(batch)) for batch in batches)

    def fetch(self, checksums: Mapping[str, str]) -> Iterator[tuple[str, bytes | None]]:
        """Yield each file's name and content, or None for one that is missing or damaged."""
        # A web server decodes a URL, so it would look for "a b" when asked for the file "a%20b".
        on_web = has_protocol(self.fs, {"http", "https"})
        for batch in partition_all(16, checksums):
            paths = [f"{self.path}/{quote(name) if on_web else name}" for name in batch]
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
        """Yield each file's content. One that is missing or damaged is an error."""
        for name, content in self.fetch(checksums):
            if content is None:
                raise self.damaged([name])
            yield content

    def stream(self, checksums: Mapping[str, str], size: int) -> Iterator[bytes | bytearray]:
        """Yield what `read` does, for files of one size. Each is valid until the next is taken.

        Local files share a buffer, because Dask's workers get fresh pages for each allocation.
        """
        if not isinstance(self.fs, LocalFileSystem):
            yield from self.read(checksums)
            return
        content = bytearray(size)
        for name, expected in checksums.items():
            try:
                with self.fs.open(f"{self.path}/{name}") as file:
                    has_size = file.readinto(content) == size and not file.read(1)
            except FileNotFoundError:
                has_size = False
            if not has_size or checksum(content) != expected:
                raise self.damaged([name])
            yield content

    def load(self, checksums: Mapping[str, str]) -> dict[str, bytes]:
        """Return these files, under a root that makes them a Zarr group."""
        return dict(zip(checksums, self.read(checksums), strict=True)) | {ROOT: _root_file({})}

    def seal(self, kind: str, record: dict[str, Any]) -> None:
        """Write the root file, which makes the folder complete."""
        self.write({ROOT: _root_file({kind: record | {"digest": digest(record)}})})

    def find(self, kind: str) -> dict[str, Any] | None:
        """Return the unchecked record of a complete folder of this kind, or else None."""
        self.fs.invalidate_cache()
        try:
            return dict(json.loads(self.fs.cat_file(f"{self.path}/{ROOT}"))["attributes"][kind])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        except Exception as error:  # Each object store's client has errors of its own.
            raise OSError(f"Could not reach {self.path}: {error}") from error

    def record(self, kind: str, version: int, what: str, way_out: str) -> dict[str, Any]:
        """Return the checked record. ``what`` and ``way_out`` are words for the error."""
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
        """Refuse a place that holds anything, or whose bucket is missing."""
        check_bucket(self.fs, posixpath.dirname(self.path))
        if not self.fs.exists(self.path):
            return
        if not self.fs.isdir(self.path) or self._names(self.fs.ls(self.path, detail=False)):
            raise InputError(
                f"{self.path} exists and is not {what}, so it is never overwritten. "
                "Choose another name, or remove it yourself."
            )

    def check_holds_only(self, own: Collection[str], what: str) -> None:
        """Refuse a folder with other files than its own, which would be deleted with it."""
        added = self._names(self.fs.find(self.path)) - {ROOT, *own}
        if not added:
            return
        own_folders = {name.partition("/")[0] for name in own}
        shown = set()
        for name in added:
            # A folder that the user added is named once, and not by each file in it.
            top_folder = name.partition("/")[0]
            shown.add(name if top_folder in own_folders else top_folder)
        raise InputError(
            f"{self.path} also holds {format_list(sorted(shown))}, which replacing {what} would "
            "delete. Move that out of the folder, or choose another name."
        )

    def _names(self, paths: list[str]) -> set[str]:
        """Return the paths relative to this folder, without litter or object stores' markers."""
        inside = (path for path in paths if path != self.path and not path.endswith("/"))
        return {
            path.removeprefix(f"{self.path}/")
            for path in inside
            if not _LITTER.fullmatch(posixpath.basename(path))
        }

    def damaged(self, names: list[str]) -> InputError:
        """Return the error for files that are not what was written."""
        return InputError(
            f"The store {self.path} has missing or damaged files: {format_list(names)}. "
            "If it was rewritten, open it again; otherwise restore it or write it again."
        )


def _root_file(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()
