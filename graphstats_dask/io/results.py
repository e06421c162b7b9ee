"""Saved results: a Zarr group for each, under a root that is written last."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from zarr.storage import MemoryStore

from graphstats_dask.errors import InputError
from graphstats_dask.io.coordinates import open_files, plain_json
from graphstats_dask.io.folders import ROOT, Folder, replacing
from graphstats_dask.runtime.places import Place, StorageOptions
from graphstats_dask.schema import RESULT_FORMAT

RECORD = "graphstats_results"


def save_results(
    results: Mapping[str, xr.Dataset],
    place: Place,
    *,
    overwrite: bool = False,
    record: Mapping[str, Any] | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Save computed results together, as ``graphstats test --out`` does.

    Parameters
    ----------
    results
        By name. ``xarray.open_zarr(place, group=name, consolidated=False)`` opens one.
    place
        A path or an fsspec URL. A failure leaves whatever was there before.
    overwrite
        Replace other results. Nothing else is ever replaced.
    record
        Plain JSON to keep with them, such as the command that made them.
    storage_options
        Passed to fsspec, and never stored.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> test = gs.ktst(gs.kernels.dce(gs.datasets.cohort()), "group").compute()
    >>> save_results({"ktst": test}, "memory://results.zarr", overwrite=True)
    >>> list(open_results("memory://results.zarr"))
    ['ktst']
    """
    target, record = Folder.at(place, storage_options), plain_json(record or {})
    check_replaceable(target, record, overwrite)
    written: dict[str, Any] = {}
    for name, result in results.items():
        result.compute().drop_encoding().to_zarr(
            MemoryStore(written), group=name, consolidated=False
        )
    files = {name: content.to_bytes() for name, content in written.items() if name != ROOT}
    with replacing(target) as draft:
        record |= {"format": RESULT_FORMAT, "names": list(results), "files": draft.create(files)}
        draft.seal(RECORD, record)


def open_results(place: Place, *, storage_options: StorageOptions = None) -> xr.DataTree:
    """Load saved results, after checking every file. The tree's attributes are their record."""
    folder = Folder.at(place, storage_options)
    record = folder.record(RECORD, RESULT_FORMAT, "set of results", "Make one with --out.")
    files = folder.load(record.pop("files"))
    groups = {name: _with_plain_text(open_files(files, name).load()) for name in record["names"]}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=record), **groups})


def _with_plain_text(result: xr.Dataset) -> xr.Dataset:
    """Text as it was saved. Zarr gives NumPy's variable-width type, which pandas cannot convert."""
    text = {name: v.astype(object) for name, v in result.variables.items() if v.dtype.kind == "T"}
    return result.assign({name: (v.dims, v.to_numpy()) for name, v in text.items()})


def check_replaceable(target: Folder, record: Mapping[str, Any], overwrite: bool) -> None:
    """Only the same analysis, with counts no smaller, replaces results without being asked to."""
    old = target.find(RECORD)
    if old is None:
        target.check_empty("a set of results")
        return
    same = "analysis" in record and old.get("analysis") == record["analysis"]
    if not overwrite and not (same and all(map(int.__ge__, record["counts"], old["counts"]))):
        raise InputError(
            f"{target.path} holds the results of another analysis, or of more permutations or "
            "repeats. Choose another name, or ask to overwrite them (--overwrite)."
        )
