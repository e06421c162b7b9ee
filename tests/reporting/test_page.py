import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bs4 import BeautifulSoup

import graphstats_dask as gs
from graphstats_dask.reporting import sections
from graphstats_dask.stats.predict import iterative

GRAPHS = gs.datasets.cohort(40, 8, effect=3)
KERNEL = gs.kernels.dce(GRAPHS).compute()
FEW = {"n_permutations": 39}
NAMES = ["<script>alert(1)</script>", r"$\frac$", "=1+1"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def prose(monkeypatch):
    """The page's text. The figures are built, but turning them into pixels is skipped."""
    monkeypatch.setattr(sections.Figure, "of", lambda ax, caption: sections.Figure("", caption))
    return lambda *results, **options: " ".join(page(*results, **options).body.text.split())


@pytest.fixture(scope="module")
def test():
    return gs.ktst(KERNEL, "group", **FEW).compute()


def page(*results, **options):
    return BeautifulSoup(gs.report(*results, **options).read_text("utf-8"), "html.parser")


def test_names_stay_text_in_the_page_and_the_csv(tmp_path):
    graphs = GRAPHS.assign_coords(arm=("sample", np.resize(NAMES, 40)))
    kernel = gs.kernels.dce(graphs)
    results = gs.ktst(kernel, "arm", **FEW), gs.balance(graphs, "arm", **FEW)
    soup = page(results, graphs=graphs, kernel=kernel, title=NAMES[0], command=NAMES[0], csv="t")
    assert all(name in soup.body.text for name in NAMES)
    assert not soup.select("script, link, iframe, [href]")
    assert {image["src"][:22] for image in soup("img")} == {"data:image/png;base64,"}
    assert set(pd.read_csv(tmp_path / "t/balance.csv")["group"]) == {*NAMES[:2], "'=1+1"}


def test_many_tests_are_judged_by_the_corrected_pvalue(prose):
    result = gs.ktst(gs.kernels.dce(GRAPHS, bandwidth=[1, 2]), "group", **FEW).compute()
    result["pvalue"][:], result["pvalue_fwer"][:] = [0.4, 0.03], [0.4, 0.06]
    for given in (result, result.sel(bandwidth=2)):
        text = prose(given, overwrite=True)
        assert re.search(r"(\w+) p = ([\d.]+\d)", text).groups() == ("corrected", "0.060")
        assert "not enough to conclude" in text
        assert not re.search("no (significant )?difference|There is evidence|do not differ", text)


def test_a_design_that_cannot_reach_significance_says_so(prose):
    # Of the 20 ways to split six samples in two, the observed one and its mirror always tie.
    text = prose(gs.ktst(gs.kernels.dce(gs.datasets.cohort(6, 8)), "group"))
    assert "p cannot be below 0.10" in text
    assert "all 20 allowed permutations" in text
    assert "95% Monte Carlo" not in text


def ktst(graphs=GRAPHS, **options):
    return gs.ktst(gs.kernels.dce(graphs), "group", **FEW, **options)


def cbt(kernel=KERNEL, **options):
    return gs.cbt(kernel, "group", **{"n_repeats": 3} | FEW | options)


def stacked():
    scaled = gs.preprocess(GRAPHS, negative="zero", scale="minmax")
    kernels = {
        "a": gs.kernels.wl(scaled, threshold=0.3, iterations=2),
        "b": gs.kernels.sp(GRAPHS, density=0.2),
    }
    return gs.kernels.stack(kernels)


RUNS = {
    "plain": (ktst, ["MMD²ᵤ", "M = 39", "independent", "attainable p was 0.025"], ["FWER", "Holm"]),
    "covariates": (
        lambda: ktst(covariates="age", strata="site", seed=7),
        ["adjusted MMD²", "39 random sign flips", "approximate", "strata of site", "seed 7"],
        ["MMD²ᵤ", "Berrett", "Freedman"],
    ),
    "units": (
        lambda: ktst(GRAPHS.assign_coords(subject=("sample", np.arange(40) % 20))),
        ["20 units by subject", "Labels were permuted within units."],
        ["independent", "exchanged"],
    ),
    "units with one label": (
        lambda: ktst(GRAPHS.assign_coords(subject=("sample", np.arange(40) // 2))),
        ["Labels were exchanged whole between units"],
        ["permuted within"],
    ),
    "a covariate of the person": (
        lambda: gs.localize(
            GRAPHS.assign_coords(subject=("sample", np.arange(40) // 2)),
            "group",
            covariates={"height": np.cos(np.arange(40) // 2)},
            equal_variance=True,
            **FEW,
        ),
        ["(height) were regressed out as linear terms,"],
        ["slope within", "nonlinear"],
    ),
    "stack": (
        lambda: gs.ktst(stacked(), "group", **FEW),
        [
            "For a, negative weights were set to zero, then",
            "weight of 0.3",
            "depth 2",
            "Westfall PH",
        ],
        ["For b,", "Holm"],
    ),
    "part of a stack": (
        lambda: gs.ktst(stacked().sel(kernel="b"), "group", **FEW),
        ["shortest-path", "density of 0.2"],
        ["Weisfeiler", "set to zero"],
    ),
    "by": (lambda: gs.by(GRAPHS, "site", ktst), ["at least one site", "Holm S"], ["Westfall"]),
    "by, over a sweep": (
        lambda: gs.by(
            GRAPHS, "site", lambda g: gs.ktst(gs.kernels.dce(g, bandwidth=[1, 2]), "group", **FEW)
        ),
        ["over the 4 tests", "across the parts (Holm, 1979), on top of step-down max-T"],
        ["Each site (north or south) was tested"],
    ),
    "single null": (
        lambda: cbt(null="single"),
        ["median of 3 repeats", "conservative", "not a confidence"],
        ["mean of 3"],
    ),
    "adaptive null": (
        lambda: cbt(n_repeats=10),
        ["mean of 10 repeats", "up to 10 times", "repeats on average", "allows for this"],
        ["conservative", "median of", "fixed sample"],
    ),
    "adaptive null, no effect": (
        lambda: cbt(
            gs.kernels.dce(gs.datasets.cohort(40, 8, effect=0)), n_repeats=10, n_permutations=99
        ),
        ["was instead ranked in a fixed sample"],
        ["A statistic below"],
    ),
    "unknown origin": (
        lambda: gs.ktst(KERNEL**3, "group", **FEW),
        ["no record of how"],
        ["direct connection", "With dce"],
    ),
    "repeated null": (
        lambda: cbt(null="repeated", covariates="age", C=1, n_permutations=3),
        ["mean of 3 repeats", "C was 1.", "Berrett TB"],
        ["conservative", "inner"],
    ),
    "select": (
        lambda: cbt(stacked(), select="kernel"),
        ["log-spaced values) and kernel"],
        ["FWER"],
    ),
    "hold-out": (
        lambda: cbt(gs.kernels.dce(GRAPHS, bandwidth=1), holdout={"site": "south"}),
        ["20 held-out ones (site south)", "bandwidth 1"],
        ["repeats", "median"],
    ),
    "association": (
        lambda: gs.association(KERNEL, "age", **FEW),
        ["linear term in age"],
        ["groups"],
    ),
    "edges": (
        lambda: gs.localize(GRAPHS, "group", **FEW),
        ["of 28 edges", "lower in the patient group than in the control group", "Benjamini Y"],
        ["kernel"],
    ),
    "pilot": (
        lambda: gs.simulate(KERNEL, n_samples=20, n_datasets=5, method="ktst", **FEW),
        ["5 subsamples", "pilot of 40", "Study size for 80% power"],
        ["nan", "Type I error was"],
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_words_match_the_run(name, prose):
    run, present, absent = RUNS[name]
    text = prose(run())
    assert [words for words in present if words not in text] == []
    assert [words for words in absent if words in text] == []


def test_what_was_left_out_is_named(prose):
    graphs = GRAPHS.copy(deep=True).assign_coords(age=GRAPHS.age.where(GRAPHS.sample != "sub-003"))
    graphs[0, 0, 1] = graphs[0, 1, 0] = np.nan
    with pytest.warns(gs.GraphstatsWarning):
        text = prose(ktst(graphs, covariates="age"), graphs=graphs)
    assert "Lacked a value for age (sub-003)" in text
    assert "We left out 1 that lacked a value for age. We compared 39 networks" in text
    assert "Edges left out for all samples because some sample lacks them: 1 edge." in text


def test_a_huge_sweep_gives_a_small_page_and_a_whole_csv(test, tmp_path):
    names = np.array([f"kernel {i}" for i in range(2000)], object)
    wide = test.expand_dims(kernel=names)
    wide["pvalue_fwer"] = xr.DataArray(np.linspace(1, 0.03, 2000), dims="kernel")
    soup = page(wide, csv="t")
    assert [cell.text for cell in soup.table.select("td:first-child")] == list(names[::-1][:20])
    assert (tmp_path / "report.html").stat().st_size < 200_000
    assert len(pd.read_csv(tmp_path / "t/ktst.csv")) == 2000


def test_only_a_report_is_replaced_unasked(test, prose, tmp_path, no_compute):
    prose(test, csv="t")
    prose(test, csv="t")
    (tmp_path / "t/ktst.csv").write_text("my notes")
    with pytest.raises(gs.InputError, match="other content"):
        prose(test, csv="t")
    (tmp_path / "report.html").write_text("my notes")
    with no_compute(), pytest.raises(gs.InputError, match="not a report"):
        prose(ktst())
    assert {(tmp_path / n).read_text() for n in ("report.html", "t/ktst.csv")} == {"my notes"}
    assert "evidence" in prose(test, csv="t", overwrite=True)


def test_the_default_page_is_replaced_only_by_one_with_all_its_analyses(test, prose, tmp_path):
    other = gs.ktst(KERNEL, "site", **FEW).compute()
    prose(test)
    before = (tmp_path / "report.html").read_bytes()
    for another in (other, ktst(GRAPHS**3), ktst(covariates="age")):
        with pytest.raises(gs.InputError, match="report of another analysis"):
            prose(another)
    assert (tmp_path / "report.html").read_bytes() == before
    assert "M = 79" in prose(gs.ktst(KERNEL, "group", n_permutations=79), other)
    with pytest.raises(gs.InputError, match="report of another analysis"):
        prose(test)
    assert "site" not in prose(test, path="report.html")


def test_a_full_disk_leaves_the_earlier_page_and_tables(test, prose, tmp_path):
    resource = pytest.importorskip("resource")
    other = gs.ktst(KERNEL, "site", **FEW).compute()

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    prose(test, csv="t")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # Room for the table alone.
    try:
        with pytest.raises(OSError, match="too large"):
            prose(other, csv="t", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before


@pytest.mark.parametrize("name", ["report.html", "t/ktst.csv"])
def test_a_file_that_appears_while_the_figures_are_drawn_is_kept(test, name, tmp_path, monkeypatch):
    def draw(ax, caption):
        (tmp_path / name).write_text("my notes")
        return sections.Figure("", caption)

    (tmp_path / "t").mkdir()
    monkeypatch.setattr(sections.Figure, "of", draw)
    with pytest.raises(gs.InputError, match="exists and"):
        gs.report(test, csv="t")
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["my notes"]


def test_the_figures_of_the_data_compute_the_kernel_and_the_means_once(test, prose):
    reads = []

    def counted(array):
        lazy = array.chunk(-1)
        return lazy.copy(data=lazy.data.map_blocks(read, meta=lazy.data._meta))

    def read(block):
        reads.append(block.ndim)
        return block

    assert "mean connectome of" in prose(test, graphs=counted(GRAPHS), kernel=counted(KERNEL))
    assert sorted(reads) == [2, 3, 3, 3]  # The summary and the balance read the graphs too.


def test_analyses_of_different_labels_are_told_apart(test, prose):
    text = prose(test, gs.ktst(KERNEL, "site", **FEW))
    assert "two-sample test (group)" in text
    assert "two-sample test (site)" in text


def test_graphs_of_other_samples_are_refused(test, prose):
    with pytest.raises(gs.InputError, match="samples that were tested"):
        prose(test, graphs=GRAPHS[1:])


@pytest.mark.parametrize(
    ("given", "cause"), [([], "nothing to report"), ("a.html", "path="), (KERNEL, "a DataArray")]
)
def test_what_is_no_result_is_refused(given, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.report(given)


def test_a_part_with_another_statistic_is_named(tmp_path):
    arm = np.where(GRAPHS.site == "north", np.arange(40) // 2 % 2, np.arange(40) // 2 % 3)
    graphs = GRAPHS.assign_coords(arm=("sample", arm))
    result = gs.by(graphs, "site", lambda part: gs.localize(part, "arm", **FEW))
    page = gs.report(result, path=tmp_path / "page.html").read_text(encoding="utf-8")
    assert "For site south, the design called for F with permutations instead." in page


def test_a_left_out_sample_takes_no_regions_from_the_kernel_that_is_drawn(tmp_path):
    graphs = GRAPHS.copy().assign_coords(group=GRAPHS.group.where(GRAPHS["sample"] != "sub-001"))
    graphs[0, :4] = graphs[0, :, :4] = np.nan
    kernel = gs.kernels.dce(graphs)
    with pytest.warns(gs.GraphstatsWarning, match="Left out"):
        result = gs.ktst(kernel, "group", **FEW)
    page = gs.report(result, kernel=kernel, path=tmp_path / "page.html")
    assert "The kernel between samples" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("is_released", [False, True])
def test_the_mean_graphs_are_of_the_band_of_the_strongest_kernel(prose, is_released):
    bands = xr.concat([gs.datasets.cohort(40, 8, effect=0), GRAPHS], "band")
    graphs = bands.assign_coords(band=["a", "b"]).transpose("sample", ...)
    result = gs.ktst(gs.kernels.stack({"x": gs.kernels.dce(graphs)}), "group", **FEW)
    if is_released:  # Only its labels say which band a kernel is of.
        result.attrs.pop("stack", None)
    assert "mean connectome of patient (band b)" in prose(result, graphs=graphs)


def test_a_released_test_of_differences_is_an_interaction_too(test, prose):
    step = (
        "each subject's visit 1 was subtracted from their visit 2 (left out for lack of either: 1)"
    )
    text = prose(test.assign_attrs(preprocessing=[step]))
    assert "interaction group × visit: the change from visit 1 to 2 differs" in text


def test_a_result_from_netcdf_gives_the_same_page(prose):
    result = gs.ktst(stacked(), "group", strata="site", **FEW).compute()
    result.to_netcdf("r.nc")
    assert prose(xr.load_dataset("r.nc"), path="a.html") == prose(result, path="b.html")


def test_a_test_that_the_report_does_not_know_is_described_by_what_it_recorded(prose):
    result = cbt(strata="site", covariates="age")[["statistic", "pvalue", "null_distribution"]]
    result.attrs |= {"method": "neighbours", "statistic_name": "agreement"}
    text = prose(result, kernel=KERNEL)
    for words in ("its statistic was agreement", "only within strata of site.", "link to age"):
        assert words in text
    assert not re.search("KTST|two-sample test \\(|CBT|were removed|regressed", text)
    assert gs.plot.null(result).get_xlabel() == "Agreement"


def test_the_first_screen_and_the_methods_say_that_regions_were_left_out(prose):
    graphs = gs.datasets.cohort(20, 12).copy()
    graphs[0, 3, :] = graphs[0, :, 3] = np.nan
    with pytest.warns(UserWarning, match="Regions left out"):
        result = gs.compute(gs.ktst(gs.kernels.dce(graphs), "group", **FEW))
    text = prose(result)
    assert "some sample lacks them: 1 region." in text.split("Results, for your paper")[0]
    assert "some sample lacks them: 1 region." in text.split("Methods", 1)[1]


def test_the_methods_say_that_the_import_correlated_time_series(prose):
    for number, series in enumerate(np.random.default_rng(0).normal(size=(8, 30, 4))):
        np.save(f"s{number}.npy", series)
    graphs = gs.read("*.npy", timeseries="correlation", axes="time,node")
    graphs["group"] = "sample", list("abababab")
    text = prose(gs.ktst(gs.kernels.dce(graphs), "group", **FEW), graphs=graphs)
    assert "Time series became Pearson correlations" in text.split("Methods", 1)[1]


def test_the_methods_never_call_the_null_of_a_large_ridge_regression_a_full_fit(prose, monkeypatch):
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", 0)
    result = gs.predict(KERNEL, "age", n_repeats=2, **FEW).compute()
    assert "exactly for 128 leading features" in prose(result)
    del result.attrs["n_leading_features"]  # Not every saved result records this.
    text = prose(result, overwrite=True)
    assert "compared a simplified fit on the folds of the first repeat. One in" in text


def test_a_warning_that_holds_under_each_adjustment_is_given_once(prose):
    graphs = GRAPHS.assign_coords(scanner=GRAPHS.group.str.upper())
    designs = {}, {"strata": "site"}
    text = prose([gs.balance(graphs, "group", **design, **FEW) for design in designs])
    assert text.count("Taken for a copy of group") == 1


def test_with_the_graphs_the_page_checks_the_groups_as_the_command_does(prose):
    graphs = GRAPHS + 0.2 * (GRAPHS.group == "patient")
    test = gs.ktst(gs.kernels.dce(graphs), "group", strata="site", **FEW).compute()
    assert "networks differ in total strength" in prose(test, graphs=graphs)
    given = gs.balance(graphs, "group", **FEW)
    assert prose(test, given, graphs=graphs).count("Balance of the groups") == 1
