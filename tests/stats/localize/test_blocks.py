"""A table that is cut into blocks gives what the whole table does, which the other tests pin."""

import dask
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st

import graphstats_dask as gs
from graphstats_dask.io.store import graphs as stores
from graphstats_dask.kernels import blocks
from graphstats_dask.stats.localize import part_kernels, pieces, reading, table

SCAN = np.arange(36)
CASES = {
    "edges": {"labels": "group", "strata": "site", "covariates": "age"},
    "one tail": {"labels": SCAN < 12, "tail": "less"},
    "three groups": {"labels": SCAN % 3, "level": "tfnbs", "step": 0.3},
    "outcome": {
        "outcome": "age",
        "level": "component",
        "threshold": [1, 2],
        "measure": "intensity",
    },
    "interaction": {"labels": "group", "interaction": "age"},
    "paired": {"labels": SCAN % 2, "subject": SCAN // 2, "level": "component", "threshold": 1.5},
    "nodes": {"labels": "group", "level": "node"},
    "networks": {"outcome": "age", "level": "network"},
}


@pytest.fixture(scope="module")
def graphs():
    """Two bands, of which one has counts, with a missing region and a missing and a fixed edge."""
    cohort = gs.datasets.cohort(36, 11, effect=1).drop_vars("subject", errors="ignore")
    graphs = xr.concat([cohort, np.exp(9 * cohort).round()], "band").transpose("sample", ...)
    graphs[3, 0, 4, :] = graphs[3, 0, :, 4] = graphs[5, 1, 1, 9] = graphs[5, 1, 9, 1] = np.nan
    graphs[..., 0, 2] = graphs[..., 2, 0] = 1
    return graphs


@pytest.fixture(scope="module")
def stored(graphs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stores, "TILE", 4)
        return gs.write_store(graphs, "memory://blocks.zarr", overwrite=True)


@pytest.fixture
def small_blocks(monkeypatch):
    def cut():
        monkeypatch.setattr(table, "BLOCK_WEIGHTS", 36 * 2 * 12)
        monkeypatch.setattr(reading, "TILE", 5)

    return cut


def check(result, expected):
    xr.testing.assert_allclose(result, expected, rtol=1e-9)
    pvalues = [name for name in expected if name.startswith("pvalue")]
    xr.testing.assert_equal(result[pvalues], expected[pvalues])


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_blocks_change_nothing(graphs, stored, small_blocks, options):
    def result(source):
        return gs.localize(source, n_permutations=70, **options).compute(scheduler="sync")

    whole = result(graphs)
    assert (whole.dropped_nodes, whole.dropped_edges, whole.constant_edges) == (1, 1, 2)
    small_blocks()
    check(result(stored), whole)
    check(result(graphs.chunk(sample=7)), whole)


@pytest.mark.parametrize("most_edges", [0, 100], ids=["kept", "made again"])
@pytest.mark.parametrize(
    "options",
    [
        {"labels": SCAN % 3, "level": "network", "strata": "site"},
        {"labels": "group", "level": "node", "covariates": "age", "family": SCAN // 2},
        {"outcome": "age", "level": "network"},
    ],
    ids=["groups", "covariates", "outcome"],
)
def test_a_kernel_in_blocks_changes_nothing(graphs, small_blocks, monkeypatch, options, most_edges):
    def result():
        return gs.localize(graphs[:, 1:], n_permutations=70, **options).compute(scheduler="sync")

    whole = result()
    small_blocks()
    monkeypatch.setattr(blocks, "BLOCK", 13)
    monkeypatch.setattr(part_kernels, "MOST_REMADE_EDGES", most_edges)
    check(result(), whole)


def test_one_part_is_finished_before_the_next_is_read(stored, small_blocks):
    n_held = []

    def count(key, graph, state):
        n_held.append(sum("whole-kernel" in str(held) for held in state["cache"]))

    small_blocks()
    result = gs.localize(stored, "group", level="node", covariates="age", n_permutations=20)
    with Callback(pretask=count):
        result.compute(scheduler="sync", optimize_graph=False)
    assert 1 <= max(n_held) <= 2  # of 22


@given(st.lists(st.integers(-1, 3), min_size=2, max_size=25), st.integers(1, 300))
def test_the_pieces_hold_each_edge_of_a_pair_of_networks_once(codes, most_edges):
    network = np.array(codes)
    atlas = table.Atlas(1, len(network), network)
    cuts = pieces.cut_for_parts(atlas, table.BLOCK_WEIGHTS // most_edges)
    ends = np.sort(network[np.array(np.triu_indices(len(network), 1))], axis=0)
    pairs = np.transpose(np.triu_indices(network.max() + 1))
    for pair, own in zip(pairs, pieces.pieces_of_parts(atlas, cuts), strict=True):
        edges = [piece.edges.numbers(len(network)) for piece in own]
        assert sorted(np.concatenate(edges)) == list(np.flatnonzero((pair == ends.T).all(axis=1)))
        for piece, numbers in zip(own, edges, strict=True):
            assert set(numbers) <= set(cuts[piece.block].numbers(len(network)))


def test_a_store_s_record_of_missing_regions_spares_a_pass(graphs, monkeypatch):
    def result(source):
        labels = np.where(SCAN == 7, np.nan, SCAN % 2)  # Its missing region does not count.
        with pytest.warns(gs.GraphstatsWarning):
            return gs.localize(source, labels, n_permutations=20).compute()

    graphs = graphs[:, 0].copy()
    graphs[7, 8, :] = graphs[7, :, 8] = np.nan
    whole = result(graphs)
    assert whole.dropped_nodes == 1
    monkeypatch.delattr(reading, "_find_gaps")
    check(result(gs.write_store(graphs, "memory://regions.zarr", overwrite=True)), whole)


def test_a_changed_selection_of_a_store_is_read_by_blocks(
    graphs, stored, small_blocks, monkeypatch
):
    def result(source):
        nodes = [10, 2, 7, 0, 5, 6]
        chosen = source.isel(sample=SCAN[:4:-1], band=0, node=nodes, node_2=nodes)
        changed = gs.harmonize(gs.preprocess(chosen, negative="abs"), "site")
        return gs.omnibus(changed, "group", strata="site", n_permutations=70).compute()

    whole = result(graphs)
    small_blocks()
    monkeypatch.setattr(table, "BLOCK_WEIGHTS", 150)
    monkeypatch.delattr(reading, "_transposed_blocks")
    check(result(stored), whole)


@pytest.mark.parametrize("level", ["edge", "tfnbs"])
def test_saved_blocks_serve_other_ranges_of_draws(stored, small_blocks, tmp_path, level):
    def result(n_permutations, checkpoint=tmp_path):
        options = {"level": level, "n_permutations": n_permutations, "checkpoint": checkpoint}
        return gs.localize(stored[:, 0], "group", covariates="age", **options).compute()

    whole = result(1100, None)
    small_blocks()
    result(500)
    saved = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.npz")}
    with dask.config.set({"graphstats.batch-seconds": 1e-4}):
        check(result(1100), whole)
    assert len(list(tmp_path.rglob("*.npz"))) == 3 * len(saved) > 3
    assert saved == {file: file.stat().st_mtime_ns for file in saved}


@given(
    st.integers(2, 40), st.integers(1, 9), st.integers(1, 900), st.randoms(use_true_random=False)
)
def test_the_blocks_hold_each_edge_once(n_nodes, tile, most_edges, random):
    nodes = np.array(random.sample(range(n_nodes), n_nodes))
    tiles = np.split(nodes, np.arange(tile, n_nodes, tile))
    cuts = table.cut_into_blocks(tiles, table.BLOCK_WEIGHTS // most_edges, n_layers=1)
    numbers = [block.numbers(n_nodes) for block in cuts]
    assert [len(own) for own in numbers] == [block.n_edges for block in cuts]
    assert max(map(len, numbers)) <= max(most_edges, tile)
    ends = table.ends_of(np.sort(np.concatenate(numbers)), n_nodes)
    np.testing.assert_array_equal(ends, np.triu_indices(n_nodes, 1))


def test_too_many_tests_are_refused_with_what_would_fit():
    weights = dask.array.zeros((30, 5, 5_000, 5_000), chunks=(1, -1, -1, -1))
    graphs = xr.DataArray(weights, dims=("sample", "band", "node", "node_2"))
    with pytest.raises(gs.InputError, match="4,472 nodes, or with these nodes 4 for"):
        gs.localize(graphs, np.arange(30) % 2)


def test_too_many_samples_for_a_kernel_are_refused():
    graphs = gs.as_connectomes(dask.array.zeros((50_001, 3)))
    with pytest.raises(gs.InputError, match="at most 50,000 samples"):
        gs.localize(graphs, np.arange(50_001) % 2, level="node")


@pytest.mark.parametrize("level", ["edge", "component", "node"])
@pytest.mark.parametrize("strata", [[0, 0, 1, 1], [0, 1, 2, 3], [0, 1, 0, 2]])
def test_a_tiny_stratified_design_is_refused(level, strata):
    graphs = gs.as_connectomes(np.random.default_rng(0).normal(size=(4, 6)))
    with pytest.raises(gs.InputError):
        gs.localize(graphs, [0, 0, 1, 1], strata=strata, level=level).compute()
