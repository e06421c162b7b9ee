import json
import pickle
import zipfile
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import ConnectivityMeasure

import graphstats_dask as gs
from graphstats_dask.io import parsing
from graphstats_dask.io.sources import relative_names


def matrix(seed, size=5):
    upper = np.triu(np.random.default_rng(seed).random((size, size)).round(6), 1)
    return upper + upper.T


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif isinstance(content, pd.DataFrame):
            content.to_csv(path)
        else:
            (np.save if name.endswith("npy") else np.savetxt)(path, content)

    return save


def test_every_kind_of_source_gives_the_same_study(save):
    for k in (1, 2, 10):
        save(f"study/s{k}.txt", matrix(k))
    save("study/README.txt", "Three people")
    save("study/analysis.RData", "A saved workspace")
    save("study/._s1.txt", "A Mac's shadow file")
    save("lists/paths.txt", "../study/s1.txt\n\n../study/s2.txt\r\n../study/s10.txt\n")
    files = ["study/s1.txt", "study/s2.txt", "study/s10.txt"]
    with zipfile.ZipFile("study.zip", "w") as archive:
        for name in files:
            archive.write(name)
    for source in ("study", "study/s*.txt", files, "@lists/paths.txt", "study.zip"):
        graphs = gs.read(source)
        assert graphs["sample"].values.tolist() == ["s1", "s2", "s10"]
        np.testing.assert_array_equal(graphs, [matrix(k) for k in (1, 2, 10)])


def test_a_pipeline_folder_gives_bids_coordinates(save):
    for k, (sub, ses) in enumerate(("1a", "1b", "2a")):
        stem = f"sub-{sub}/ses-{ses}/func/sub-{sub}_ses-{ses}_task-rest_seg-AAL"
        save(f"{stem}_relmat.tsv", matrix(k))
        save(f"{stem}_timeseries.tsv", np.ones((9, 5)))
    graphs = gs.read(".")
    assert graphs["sample"].values.tolist() == ["sub-1_ses-a", "sub-1_ses-b", "sub-2_ses-a"]
    coords = ["".join(graphs[name].values) for name in ("subject", "ses", "task")]
    assert coords == ["112", "aba", "rest" * 3]
    assert graphs.attrs["import"]["passed_over"]["count"] == 3


def test_the_same_id_in_two_group_folders_is_not_one_person(save):
    for k, name in enumerate(
        ("controls/sub-1", "controls/sub-2", "patients/sub-1", "patients/sub-2")
    ):
        save(f"{name}.txt", matrix(k))
    graphs = gs.read(".")
    assert graphs.folder.values.tolist() == ["controls"] * 2 + ["patients"] * 2
    assert len(set(graphs.subject.values)) == 4
    declared = gs.read(".", id_pattern=r"(?P<visit>\w+)/sub-(?P<subject>\d+)")
    assert declared.subject.values.tolist() == list("1212")
    assert declared.visit.values[0] == "controls"


def test_one_sample_in_two_formats_is_refused(save):
    save("s1.txt", matrix(0))
    save("s1.npy", matrix(0))
    with pytest.raises(gs.InputError, match="More than one sample is named s1"):
        gs.read(".")


def test_bad_and_disagreeing_files_are_listed_together_or_skipped_with_a_record(save):
    for k in range(3):
        save(f"good{k}.txt", matrix(k))
    save("cut.txt", matrix(0)[:4])
    save("large.txt", matrix(0, 6))
    save("skew.txt", matrix(0) + np.tri(5))
    with pytest.raises(gs.InputError, match="3 of 6 files") as error:
        gs.read(".")
    for cause in ("cut.txt: It has 4 rows", "skew.txt: It is not symmetric", "skip_bad"):
        assert cause in str(error.value)
    assert "large.txt: It has 6 regions, but good0.txt and 2 more have 5" in str(error.value)
    with pytest.warns(gs.GraphstatsWarning, match="cut.txt"):
        graphs = gs.read(".", skip_bad=True)
    np.testing.assert_array_equal(graphs, [matrix(k) for k in range(3)])
    record = json.loads(json.dumps(graphs.attrs["import"]))
    assert set(record["skipped"]) == {"cut.txt", "large.txt", "skew.txt"}


def test_repairs_are_recorded(save):
    save("a.txt", np.tril(matrix(0)))
    save("b.txt", matrix(0) + 1e-9 * np.tri(5))
    graphs = gs.read(".")
    np.testing.assert_allclose(graphs, [matrix(0)] * 2, atol=1e-8)
    assert graphs.attrs["import"]["file_notes"] == {
        "One triangle was mirrored": 1,
        "Triangles that differ by rounding were averaged": 1,
    }


def test_regions_are_aligned_by_name(save):
    names = list("abcde")
    frame = pd.DataFrame(matrix(0), names, names)
    save("1.csv", frame)
    save("2.csv", frame.iloc[::-1, ::-1].rename(index=str.upper, columns=str.upper))
    save("3.csv", frame.drop(index="c", columns="c"))
    graphs = gs.read(".")
    np.testing.assert_array_equal(graphs[1], frame)
    frame.loc["c"] = frame["c"] = np.nan
    np.testing.assert_array_equal(graphs[2], frame)


@pytest.mark.parametrize(
    ("first", "second"), [("abcde", "vwxyz"), ("aacde", "cdeaa"), ("12345", "1234")]
)
def test_regions_that_cannot_be_aligned_are_refused_unless_declared(save, first, second):
    for k, names in enumerate((first, second), 1):
        save(f"{k}.csv", pd.DataFrame(matrix(k, len(names)), list(names), list(names)))
    with pytest.raises(gs.InputError, match=r"2\.csv: It has .* but 1\.csv has"):
        gs.read(".")
    assert gs.read(".", aligned=False).n_nodes.values.tolist() == [5, len(second)]


def test_edge_lists_share_one_base_and_count(save):
    save("a.txt", "0 1 0.5\n1 2 0.25\n")
    save("b.txt", "1 2 0.75\n3 1 0.1\n2 3 0.2\n")
    graphs = gs.read(".")
    assert graphs.shape == (2, 4, 4)
    assert graphs[:, 1, 2].values.tolist() == [0.25, 0.75]
    assert gs.read(".", n_nodes=6).shape == (2, 6, 6)
    with pytest.raises(gs.InputError, match="index_base"):
        gs.read("b.txt", n_nodes=6)
    with pytest.raises(gs.InputError, match="nodes 0 to 3"):
        gs.read(".", index_base=1)


def test_a_node_table_names_nodes_and_must_fit(save):
    save("m/a.txt", matrix(0, 4))
    save("nodes.csv", "Name,Network\nLeft A,DMN\nB,DMN\nC,Visual\nD,Visual\n")
    graphs = gs.read("m", nodes="nodes.csv")
    assert graphs.Network.sel(node="Left A") == "DMN"
    save("named/a.csv", pd.DataFrame(matrix(0, 4), columns=["D", "C", "B", "Left A"]))
    assert gs.read("named", nodes="nodes.csv").Network.sel(node="D") == "Visual"
    save("lists/a.csv", "source,target\nD,B\n")
    assert gs.read("lists", nodes="nodes.csv")[0].sum("node_2").values.tolist() == [0, 1, 0, 1]
    save("long.txt", "Background\nA\nB\nC\nD\n")
    with pytest.raises(gs.InputError, match="lists 5 nodes, but the matrices have 4"):
        gs.read("m", nodes="long.txt")


def test_an_extra_axis_must_be_named(save):
    for k in range(2):
        save(f"s{k}.npy", np.dstack([matrix(k), 2 * matrix(k)]))
    with pytest.raises(gs.InputError, match="--axes node,node,band"):
        gs.read(".")
    graphs = gs.read(".", axes="node,node,band", levels={"band": ["alpha", "beta"]})
    np.testing.assert_array_equal(graphs.sel(band="beta")[1], 2 * matrix(1))
    stacks = gs.read(".", axes="node,node,sample", folders="groups")
    assert stacks.folder.values.tolist() == ["s0", "s0", "s1", "s1"]
    with pytest.raises(gs.InputError, match="2 distinct labels"):
        gs.read(".", axes="node,node,band", levels={"band": ["alpha"]})


SERIES = np.random.default_rng(0).normal(size=(6, 10))


def test_time_is_found_although_it_is_the_shorter_axis(save):
    expected = np.corrcoef(SERIES.T)
    save("plain/a.txt", SERIES)
    with pytest.raises(gs.InputError, match="which axis is time"):
        gs.read("plain", timeseries="correlation")
    save("nodes.txt", "\n".join("abcdefghij"))
    save("header/a.csv", pd.DataFrame(SERIES, columns=list("abcdefghij")))
    save("index/a.csv", pd.DataFrame(SERIES.T, list("abcdefghij")).add_prefix("V"))
    ways = [{"nodes": "nodes.txt"}, {"axes": "time,node"}, {}, {}]
    for source, way in zip(["plain", "plain", "header", "index"], ways, strict=True):
        np.testing.assert_allclose(gs.read(source, timeseries="correlation", **way)[0], expected)


SMOOTH = np.random.default_rng(0).normal(size=(30, 40)).cumsum(axis=0)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_time_is_the_axis_that_varies_if_the_signal_runs_along_it(save, turn):
    save("a.txt", turn(SMOOTH))
    save("b.txt", turn(SMOOTH[:24]))
    np.testing.assert_allclose(gs.read(".", timeseries="correlation")[0], np.corrcoef(SMOOTH.T))


@pytest.mark.parametrize("series", [SMOOTH, np.diff(SMOOTH, axis=0)])
@pytest.mark.parametrize("regions", [(40, 34), (20, 15)])
def test_differing_numbers_of_regions_are_not_taken_for_time(save, series, regions):
    for count in regions:
        save(f"{count}.txt", series[:, :count])
    with pytest.raises(gs.InputError, match=r"(?s)which axis is time.*--axes time,node"):
        gs.read(".", timeseries="correlation")


@pytest.mark.parametrize("n_times", [25, 200])
def test_ledoit_wolf_correlation_equals_nilearn(save, n_times):
    from nilearn.connectome import ConnectivityMeasure

    rng = np.random.default_rng(0)
    series = rng.normal(size=(n_times, 30)) @ rng.normal(size=(30, 30)) * np.arange(1, 31) + 100
    save("a.txt", series)
    expected = ConnectivityMeasure(kind="correlation").fit_transform([series])
    graphs = gs.read(".", timeseries="ledoit_wolf", axes="time,node")
    np.testing.assert_allclose(graphs, expected, atol=1e-8)
    assert np.linalg.eigvalsh(graphs[0]).min() > 0.01


def test_partial_correlation_equals_nilearn(save):
    mixed = np.random.default_rng(0).normal(size=(60, 6)) @ SERIES
    save("a.txt", mixed)
    scores = (mixed - mixed.mean(axis=0)) / mixed.std(axis=0)
    expected = ConnectivityMeasure(kind="partial correlation").fit_transform([scores])
    np.testing.assert_allclose(gs.read(".", timeseries="partial", axes="time,node"), expected)


def test_a_flat_region_is_missing_and_a_censored_time_is_left_out(save):
    series = np.vstack([SERIES, np.full(10, np.nan)])
    series[:-1, 0] = 0.1
    save("a.txt", series)
    graph = gs.read(".", timeseries="correlation", axes="time,node")[0]
    assert np.isnan(graph[0, 1:]).all()
    np.testing.assert_allclose(graph[1:, 1:], np.corrcoef(SERIES.T[1:]))


@pytest.fixture
def large(save, monkeypatch):
    """A study that counts as too large for memory, in stacks that straddle the chunks."""
    monkeypatch.setattr(parsing, "MEMORY_BYTES", 0)
    monkeypatch.setattr("graphstats_dask.graphs.chunks.CHUNK_BYTES", 2 * 200)
    expected = np.stack([matrix(k) for k in range(9)])
    for k in range(3):
        save(f"study/{k}.npy", expected[3 * k : 3 * k + 3])
    return expected


def test_a_large_study_is_lazy_and_notices_a_changed_file(large, save):
    graphs = gs.read("study", axes="sample,node,node", folders="groups")
    assert graphs.chunks[0] == (2, 2, 2, 2, 1)
    np.testing.assert_array_equal(graphs, large)
    np.testing.assert_array_equal(gs.read("study/1.npy"), large[3:6])
    save("study/1.npy", large[:4])
    with pytest.raises(gs.InputError, match=r"1\.npy has changed"):
        graphs.compute()


def test_a_stack_is_parsed_once_for_all_of_its_chunks(large, monkeypatch):
    graphs, parsed, real = (
        gs.read("study", axes="sample,node,node", folders="groups"),
        [],
        parsing.read_file,
    )
    monkeypatch.setattr(parsing, "read_file", lambda *file: parsed.append(file) or real(*file))
    np.testing.assert_array_equal(graphs, large)
    assert len(parsed) == 3


def test_with_scratch_each_file_is_parsed_once(large, tmp_path):
    graphs = gs.read("study", axes="sample,node,node", folders="groups", scratch=tmp_path)
    (tmp_path / "study").rename("gone")
    np.testing.assert_array_equal(graphs, large)


def test_a_lazy_study_can_be_sent_to_workers(large):
    graphs = gs.read("study", axes="sample,node,node", folders="groups")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(graphs)), large)


@pytest.mark.parametrize(
    ("files", "people"),
    [
        ("sub-con_01 sub-pat_01 sub-pat_02", "abc"),
        ("x/con/sub-1 x/pat/sub-1 y/con/sub-2", "abc"),
        ("post/sub-1_ses-post pre/sub-1_ses-pre pre/sub-2_ses-pre", "aab"),
        ("mean sub-1_ses-1 sub-1_ses-2", "abb"),
        ("P1_Visit1 P1_Visit2 P2_Visit1", "aab"),
        ("s1/post s1/pre s2/pre", "aab"),
        ("g1_pre_ann g1_pre_bob g2_pre_cy", "abc"),
        ("site1_pre_01 site1_pre_02 site2_pre_03", "abc"),
    ],
)
def test_names_tell_which_files_are_one_persons(save, files, people):
    for k, name in enumerate(files.split()):
        save(f"{name}.txt", matrix(k))
    graphs = gs.read(".", folders="groups" if "con/" in files else None)
    found = graphs.coords.get("subject", graphs["sample"]).values
    assert ["abc"[k] for k in pd.factorize(found)[0]] == list(people)


def test_a_node_table_follows_the_numbers_of_the_nodes(save):
    save("m/a.csv", pd.DataFrame(matrix(0, 4), *[["V2", "V1", "V4", "V3"]] * 2))
    save("nodes.txt", "A,B,C,D")
    assert gs.read("m", nodes="nodes.txt").node.values.tolist() == list("BADC")


@pytest.mark.parametrize(
    ("names", "table", "cause"),
    [
        (range(4), "index,name\n3,A\n1,B\n2,C\n4,D\n", "Sort by it"),
        (list("ABCD"), "name\nDD\nC\nB\nA\n", "lacks D"),
    ],
)
def test_a_node_table_in_another_order_is_not_taken_by_position(save, names, table, cause):
    save("m/a.csv", pd.DataFrame(matrix(0, 4), names, names))
    save("nodes.csv", table)
    with pytest.raises(gs.InputError, match=cause):
        gs.read("m", nodes="nodes.csv")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(SERIES).assign(seconds=0.72 * np.arange(6)).add_prefix("r"),
        pd.DataFrame(SERIES, columns=range(2001, 3001, 100)),
        pd.DataFrame(SERIES[:, :8]),
    ],
)
def test_neither_a_clock_nor_a_numeric_header_is_signal(save, frame):
    save("a.csv", frame.to_csv(index=False))
    graph = gs.read(".", timeseries="correlation", axes="time,node")[0]
    np.testing.assert_allclose(graph, np.corrcoef(SERIES.T[: frame.shape[1]]))


def test_a_lost_region_or_numbered_volumes_do_not_swap_time_and_regions(save):
    series = np.random.default_rng(0).normal(size=(60, 40))
    save("lost/a.txt", series)
    save("lost/b.txt", series[:, 1:])
    save("volumes/a.csv", pd.DataFrame(series.T).add_prefix("vol").to_csv(index=False))
    for source in ("lost", "volumes"):
        with pytest.raises(gs.InputError, match="which axis is time"):
            gs.read(source, timeseries="correlation")


def test_an_axis_of_one_needs_no_name(save):
    for k in range(2):
        save(f"s{k}.npy", matrix(k)[None])
    np.testing.assert_array_equal(gs.read("."), [matrix(0), matrix(1)])


def test_edge_lists_without_any_edge_are_refused(save):
    save("a.csv", "source,target,weight\n")
    with pytest.raises(gs.InputError, match="no edges"):
        gs.read(".")


def test_a_list_of_region_numbers_names_the_nodes(save):
    save("m/a.txt", matrix(0))
    save("atlas.txt", "1\n2\n3\n7\n9\n")
    assert gs.read("m", nodes="atlas.txt").node.values.tolist() == list("12379")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("C:/a/ill/x/s1 C:/a/ill/y/s2 D:/well/s1", "ill/x/s1 ill/y/s2 well/s1"),
        ("C:/data/s1 D:/data/s2", "C/s1 D/s2"),
        ("C:/s1 //lab/mri/scans/s2", "C/s1 lab_mri/s2"),
        ("C:/Data/s1 c:/data/s2", "s1 s2"),
    ],
)
def test_sources_may_lie_on_several_windows_drives(paths, names):
    assert relative_names([PureWindowsPath(path) for path in paths.split()]) == names.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"participants": pd.DataFrame({"id": ["x", "y"]})}, "No column"),
        ({"participants": pd.DataFrame({"id": ["s1"]}), "id_column": "code"}, "no column named"),
        ({"participants": pd.DataFrame({"age": [1, 2]}), "by_position": True}, "2 rows for 12"),
        ({"nodes": list("abc")}, "lists 3 nodes"),
        ({"axes": "node,node,band"}, "The first, the middle and the last of 12 files"),
    ],
)
def test_tables_and_options_are_checked_on_three_files(save, monkeypatch, options, message):
    for k in range(12):
        save(f"s{k}.txt", matrix(k))
    parsed, real = [], parsing.read_file
    monkeypatch.setattr(parsing, "read_file", lambda *file: parsed.append(file) or real(*file))
    with pytest.raises(gs.InputError, match=message):
        gs.read(".", **options)
    assert len(parsed) == 3


def test_one_kind_of_fault_is_told_once(save):
    for k in range(40):
        save(f"s{k}.txt", matrix(k) + (k > 0) * (k + 1) * np.tri(5))
    with pytest.raises(gs.InputError, match="39 of 40 files") as error:
        gs.read(".")
    assert str(error.value).count("not symmetric") == 1


@pytest.mark.parametrize(
    ("files", "role", "people"),
    [
        ("before/s1 before/s2 after/s2", "conditions", "aba"),
        ("before/s1 before/s2 after/s2", "groups", "abc"),
        ("drug/sub-1 drug/sub-2 control/sub-1", "conditions", "aab"),
        ("a/s1_pre a/s2_pre b/s1_post", "conditions", "aba"),
        ("ann/pre ann/post bob/pre", "subjects", "aab"),
        ("ill/p1/rest ill/p1/task well/p2/rest well/p2/task", "subjects", "aabb"),
    ],
)
def test_names_that_recur_in_folders_are_asked_about(save, files, role, people):
    for k, name in enumerate(files.split()):
        save(f"{name}.txt", matrix(k))
    with pytest.raises(gs.InputError, match=f"--folders {role}"):
        gs.read(".")
    graphs = gs.read(".", folders=role)
    found = graphs.coords.get("subject", graphs["sample"]).values
    assert "".join("abc"[k] for k in pd.factorize(found)[0]) == people


def test_a_table_that_lists_the_folders_makes_them_subjects(save):
    for k, name in enumerate(("V1/count", "V1/listen", "V2/count", "V2/listen")):
        save(f"{name}.txt", matrix(k))
    graphs = gs.read(".", participants=pd.DataFrame({"id": ["V2", "V1"], "age": [40, 30]}))
    assert graphs.subject.values.tolist() == ["V1", "V1", "V2", "V2"]
    assert graphs.condition.values.tolist() == ["count", "listen"] * 2


def test_stacks_of_unequal_length_are_groups_and_never_pairs(save):
    save("a.npy", np.stack([matrix(k) for k in range(3)]))
    save("b.npy", np.stack([matrix(k) for k in range(3, 7)]))
    with pytest.raises(gs.InputError, match="--folders groups") as error:
        gs.read(".")
    assert "conditions" not in str(error.value)
    assert "subject" not in gs.read(".", axes="sample,node,node").coords
    with pytest.raises(gs.InputError, match="differ in length"):
        gs.read(".", axes="sample,node,node", folders="conditions")


@pytest.mark.parametrize(
    "names",
    [
        ("sub-{}_atlas-A_run-{}_fc", "sub-{}_atlas-AB_run-{}_fc"),
        ("sub-{}_run-{}_space-MNI_fc", "sub-{}_run-{}_space-T1w_fc"),
        ("sub-{}_run-{}_seg-A_relmat", "sub-{}_run-{}_seg-A_desc-300volumes_relmat"),
        ("sub-{}_run-{}_atlas-A_fc", "sub-{}_run-{}_space-MNI_atlas-A_fc"),
        ("sub-{}_run-{}_fc", "sub-{}_run-{}_desc-gsr_fc"),
        ("atlas-A/sub-{}/run-{}", "atlas-B/sub-{}/run-{}"),
    ],
)
def test_each_glob_that_is_offered_selects_one_variant(save, names):
    studies = [[matrix(4 * v + k) for k in range(4)] for v in range(2)]
    for name, study in zip(names, studies, strict=True):
        for scan, weights in zip(("11", "12", "21", "22"), study, strict=True):
            save(name.format(*scan) + ".txt", weights)
    with pytest.raises(gs.InputError, match="more than one atlas") as error:
        gs.read(".")
    found = [gs.read(".", **options).values.tolist() for options in error.value.readings.values()]
    assert sorted(found) == sorted(np.array(studies).tolist())


def test_a_description_may_be_declared_a_visit(save):
    for k, name in enumerate(("sub-1_desc-a", "sub-1_desc-b", "sub-2_desc-a")):
        save(f"{name}.txt", matrix(k))
    graphs = gs.read(".", id_pattern=r"sub-(?P<subject>\d)_desc-(?P<visit>\w)")
    assert graphs.visit.values.tolist() == list("aba")


def test_files_of_any_precision_and_order_share_a_scratch_file(save, tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "MEMORY_BYTES", 0)
    expected = [matrix(k).astype("f4" if k % 3 else "f8", order="CF"[k % 2]) for k in range(40)]
    for k, values in enumerate(expected):
        save(f"study/s{k:02}.npy", values)
    (scratch := tmp_path / "scratch").mkdir()
    graphs = gs.read("study", scratch=scratch)
    (tmp_path / "study").rename("gone")
    np.testing.assert_array_equal(graphs, expected)
    assert len(list(scratch.iterdir())) < 20
