"""Formats that name their own axes: CIFTI, and what xarray writes."""

from pathlib import Path

import numpy as np
import xarray as xr
import zarr

from graphstats_dask.errors import InputError, listing
from graphstats_dask.io import cells
from graphstats_dask.io.content import Content
from graphstats_dask.io.folders import Folder
from graphstats_dask.io.layout import node_axes
from graphstats_dask.io.options import EDGE, TIME, Options, check_size, choose
from graphstats_dask.io.store import RECORD, open_store
from graphstats_dask.schema import MAX_NODES, NODE, NODE_2, SAMPLE


def read_cifti(path: Path, options: Options) -> Content:
    import nibabel
    from nibabel.cifti2 import BrainModelAxis, Cifti2Image, ParcelsAxis, SeriesAxis

    image = nibabel.load(path, mmap=False)
    if not isinstance(image, Cifti2Image):
        raise InputError("It is an image, not a CIFTI file. Parcellate it first.")
    kinds: dict[type, str] = {ParcelsAxis: NODE, BrainModelAxis: NODE, SeriesAxis: TIME}
    axes = [image.header.get_axis(k) for k in range(image.ndim)]
    if not all(type(axis) in kinds for axis in axes):
        raise InputError("It holds maps, not connectivity (pconn) or time series (ptseries).")
    if any(kinds[type(axis)] == NODE and len(axis) > MAX_NODES for axis in axes):
        raise InputError(f"It is past the limit of {MAX_NODES:,} nodes. Parcellate it first.")
    check_size(8 * int(np.prod(image.shape)))
    return Content(
        np.asarray(image.dataobj),
        tuple(kinds[type(axis)] for axis in axes),
        {k: axis.name.tolist() for k, axis in enumerate(axes) if isinstance(axis, ParcelsAxis)},
    )


def read_xarray(path: Path, options: Options) -> Content:
    notes: list[str] = []
    array = _variable(path, options, notes)
    dims = [str(dim) for dim in array.dims]
    axes = list(options.axes or dims)
    if len(axes) != len(dims):
        return Content(array.to_numpy())
    if not options.axes:
        if options.timeseries and TIME in dims:
            nodes = [dim for dim in dims if dim != TIME and not cells.ID_NAME.fullmatch(dim)][:1]
        elif {NODE, NODE_2} <= set(dims) or EDGE in dims:
            nodes = [NODE, NODE_2]
        else:
            nodes = [dims[k] for k in node_axes(array.to_numpy())]
        others = [dim for dim in dims if dim not in nodes and dim != EDGE]
        samples = [dim for dim in others if cells.ID_NAME.fullmatch(dim)][:1]
        samples = samples or (others if options.alone and len(others) == 1 else [])
        axes = [NODE if dim in nodes else SAMPLE if dim in samples else dim for dim in dims]
    content = Content(array.to_numpy(), tuple(axes), notes=notes)
    for name, coord in array.coords.variables.items():
        along = [dims.index(str(dim)) for dim in coord.dims]
        values = coord.to_numpy()
        values = values.astype(str) if values.dtype.kind == "S" else values
        if not along and SAMPLE not in axes:
            content.coords[str(name)] = ((SAMPLE,), values[None])
        elif name not in dims:
            if along and not any(axes[k] == NODE and k != axes.index(NODE) for k in along):
                content.coords[str(name)] = (tuple(axes[k] for k in along), values)
        elif axes[along[0]] in (NODE, SAMPLE, EDGE):
            content.labels[along[0]] = [str(label) for label in values]
        else:
            content.coords[axes[along[0]]] = ((axes[along[0]],), values)
    return content


def _variable(path: Path, options: Options, notes: list[str]) -> xr.DataArray:
    is_foreign = path.is_dir() and Folder.at(path).find(RECORD) is None
    if is_foreign:
        dataset = xr.open_zarr(path, consolidated=False, chunks=None)
    else:
        dataset = open_store(path).to_dataset() if path.is_dir() else xr.open_dataset(path)
    with dataset:
        # One value per sample, such as the group, is a column of the participant table.
        dataset = dataset.set_coords([name for name in dataset if dataset.variables[name].ndim < 2])
        array = dataset[choose("variable", [str(name) for name in dataset], options.variable)]
        check_size(array.nbytes)
        for name in (array.name, *array.coords) if is_foreign else ():
            _check_chunks(path, str(name), name == array.name, notes)
        return array.load()


def _check_chunks(store: Path, name: str, is_weights: bool, notes: list[str]) -> None:
    """Zarr reads a lost chunk as its fill value, and does not write one that holds only that."""
    array = zarr.open_array(store / name, mode="r")
    grid = [
        -(-n // size) for n, size in zip(array.shape, array.shards or array.chunks, strict=True)
    ]
    keys = [f"{name}/{array.metadata.encode_chunk_key(index)}" for index in np.ndindex(*grid)]
    absent = [key for key in keys if not (store / key).exists()]
    if absent and len(keys) == 1 and not is_weights:
        notes.append(
            f"The coordinate {name!r} has no chunk, so it is {array.fill_value} throughout"
        )
    elif absent:
        raise InputError(
            f"It lacks the chunks {listing(absent)}. Restore them or, if they hold only "
            f"{array.fill_value}, write it again with to_zarr(write_empty_chunks=True)."
        )
