"""A view of a store gives what xarray and NumPy give for the same graphs in memory."""

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import graphstats_dask as gs
from graphstats_dask.execution.arrays import lazy_array
from graphstats_dask.execution.tasks import DaskRunner
from graphstats_dask.graphs import chunks
from graphstats_dask.graphs.views import view_behind
from graphstats_dask.io.store import chunks as store_chunks
from graphstats_dask.io.store import graphs as store_graphs
from graphstats_dask.kernels import samples as kernel_samples
from graphstats_dask.kernels.blocks import spans
from graphstats_dask.numerics.gaps import find_gaps


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Graphs in memory, and their store of several chunks and tiles."""
    rng = np.random.default_rng(0)
    weights = np.triu(rng.uniform(-0.9, 0.9, (16, 2, 12, 12)), 1)
    weights += weights.mT
    weights[3, 1, 5] = weights[3, 1, :, 5] = np.nan
    columns = {"site": np.arange(16) % 2, "age": rng.normal(size=16)}
    graphs = gs.as_connectomes(weights, **columns).rename(dim_1="band")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", 5 * 8 * 2 * 12**2)
        patch.setattr(store_graphs, "TILE", 5)
        return graphs, gs.write_store(graphs, tmp_path_factory.mktemp("views") / "study.zarr")


def fitted_view(graphs):
    runner = DaskRunner()
    view = view_behind(graphs, whole_matrices=True)
    lazy = lazy_array(runner, [view.in_tasks(runner)], [], object, "view")
    return dask.get(dict(lazy.dask), (lazy.name,))


def shuffled_nodes(graphs, rng):
    nodes = rng.permutation(graphs.sizes["node"])[1:]
    return graphs.isel(node=nodes, node_2=nodes)


STEPS = [
    lambda graphs, rng: graphs.drop_isel(sample=[rng.integers(len(graphs))]),
    lambda graphs, rng: graphs.sel(sample=rng.permutation(graphs["sample"].values)),
    lambda graphs, rng: graphs.sortby("age"),
    shuffled_nodes,
    lambda graphs, rng: graphs.isel(
        band=1 if rng.random() < 0.5 else [1, 0], missing_dims="ignore"
    ),
    lambda graphs, rng: gs.preprocess(graphs, negative="abs", transform="log1p", scale="total"),
    lambda graphs, rng: gs.preprocess(graphs, scale="minmax"),
    lambda graphs, rng: gs.preprocess(graphs, transform="binary"),
    lambda graphs, rng: gs.harmonize(graphs, "site", covariates="age"),
]


@settings(max_examples=20)
@given(st.lists(st.integers(0, len(STEPS) - 1), max_size=4, unique=True), st.integers(0, 99))
def test_edges_matrices_and_gaps_follow_any_steps(study, steps, seed):
    expected, lazy = study
    for step in steps:
        expected, lazy = (STEPS[step](own, np.random.default_rng(seed)) for own in (expected, lazy))
    view, weights = fitted_view(lazy), expected.values
    first, second = np.triu_indices(weights.shape[-1], 1)
    by_tile = np.hstack([view.ends(tile) for tile in view.tiles])
    assert sorted(by_tile.T.tolist()) == np.column_stack([first, second]).tolist()

    samples = np.random.default_rng(seed).permutation(len(weights))[:7]
    for layer in np.ndindex(weights.shape[1:-2]):
        edges = view.edges(samples, layer, first, second)
        np.testing.assert_allclose(edges, weights[samples][:, *layer, first, second], atol=1e-12)
    if sizes := view.chunk_sizes:
        ends = np.cumsum(sizes)
        found = np.concatenate(
            [view.matrices(*span) for span in zip(ends - sizes, ends, strict=True)]
        )
        np.testing.assert_allclose(np.triu(found, 1), np.triu(weights, 1), atol=1e-12)
        np.testing.assert_array_equal(found, found.mT)
    assert sorted(view.gaps.nodes.tolist()) == find_gaps(weights).nodes.tolist()


@pytest.mark.parametrize("step", [0, 4, 5, 6, 8])
def test_ranks_come_from_whole_matrices_before_or_after_other_steps(study, step):
    def ranked(graphs, rng):
        return gs.preprocess(graphs, transform="rank", scale="total")

    for steps in ([STEPS[step], ranked], [shuffled_nodes, ranked, STEPS[step]]):
        expected, lazy = study
        for own in steps:
            expected, lazy = (own(each, np.random.default_rng(0)) for each in (expected, lazy))
        view = fitted_view(lazy)
        found = np.concatenate([view.matrices(*span) for span in spans(view.chunk_sizes)])
        np.testing.assert_allclose(np.triu(found, 1), np.triu(expected, 1), atol=1e-12)


def test_ranks_are_among_the_edges_that_there_were_then(study):
    ranks = [gs.preprocess(own, transform="rank") for own in study]
    expected, lazy = (shuffled_nodes(own, np.random.default_rng(0)) for own in ranks)
    np.testing.assert_allclose(gs.kernels.dce(lazy), gs.kernels.dce(expected), rtol=1e-10)


def test_a_kernel_of_ranks_reads_each_sample_once(study, monkeypatch):
    rows, read = [], store_chunks.Stored.samples
    monkeypatch.setattr(kernel_samples, "HOLD_BYTES", 0)
    monkeypatch.setattr(
        store_chunks.Stored, "samples", lambda store, row: rows.append(row) or read(store, row)
    )
    expected, found = (gs.kernels.dce(gs.preprocess(own, transform="rank")) for own in study)
    np.testing.assert_allclose(found.compute(), expected, rtol=1e-10)
    assert sorted(rows) == [0, 1, 2, 3]


def test_other_operations_leave_no_view(study):
    stored = study[1]
    edited = stored.copy()
    edited[0, 0, 1, 2] = 9
    points = xr.DataArray([0, 1], dims="sample")
    for other in (
        2 * stored,
        stored.compute(),
        stored.fillna(0),
        edited,
        stored.isel(sample=[0, 0]),
        stored.isel(node=slice(1, None), node_2=slice(-1)),
        stored.isel(sample=points, band=points),
        stored.transpose("band", ...),
        gs.preprocess(stored, transform="rank"),
    ):
        assert view_behind(other) is None
        assert view_behind(other[:1]) is None or len(other) == 2


def test_a_part_of_a_store_that_lacks_single_edges_is_searched_for_them(study, tmp_path):
    graphs = study[0].fillna(0.5)
    graphs[0, 0, 1, 2] = graphs[0, 0, 2, 1] = np.nan
    stored = gs.write_store(graphs, tmp_path / "study.zarr")
    for rows, n_dropped in [(slice(1, None), [0, 0]), (slice(5), [1, 0])]:
        assert gs.kernels.dce(stored[rows]).dropped_edges.values.tolist() == n_dropped


@pytest.mark.parametrize("step", [0, 1, 3, 5])
def test_dce_reads_no_whole_matrix(study, step, monkeypatch):
    expected, lazy = (STEPS[step](own, np.random.default_rng(0)) for own in study)
    monkeypatch.delattr(store_chunks.Stored, "samples")
    np.testing.assert_allclose(gs.kernels.dce(lazy), gs.kernels.dce(expected), rtol=1e-10)


def test_a_streamed_transform_names_the_sample_that_it_cannot_take(study):
    binary = gs.preprocess(study[1][2:], transform="binary")
    with pytest.raises(gs.InputError, match=r"fisher_z needs .* sample 02 has 1"):
        gs.kernels.dce(gs.preprocess(binary, transform="fisher_z")).compute()
