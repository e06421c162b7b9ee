"""From what a user calls a place to its file system and path."""

import os
from typing import Any, TypeAlias

import fsspec

from graphstats_dask.errors import InputError

Place: TypeAlias = str | os.PathLike[str] | fsspec.FSMap
StorageOptions = dict[str, Any] | None


def locate(
    what: str, place: Place, storage_options: StorageOptions = None
) -> tuple[fsspec.AbstractFileSystem, str]:
    """A path, an fsspec URL, or an fsspec mapper, which carries its own storage options."""
    if isinstance(place, fsspec.FSMap):
        return place.fs, place.root
    try:
        return fsspec.url_to_fs(os.fspath(place), **storage_options or {})
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(f"{what} must be a path or an fsspec URL: {error}") from error
