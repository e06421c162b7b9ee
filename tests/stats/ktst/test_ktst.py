import json
import tracemalloc
from itertools import permutations, product

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics.pairwise import rbf_kernel

import graphstats_dask as gs
from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import Resampler
from graphstats_dask.kernels import blocks
from graphstats_dask.stats.ktst.statistics import adjusted_mmd2, mmd2_unbiased


def gaussian(n, seed=0, shift=0):
    return rbf_kernel(np.random.default_rng(seed).normal(size=(n, 4)) + np.reshape(shift, (-1, 1)))


def mmd(kernel, labels, unit=None):
    unit = np.arange(len(labels)) if unit is None else np.asarray(unit)
    return mmd2_unbiased(kernel, np.asarray(labels), unit)


def test_the_definition_of_mmd_by_hand():
    # With k = xy: the means within are 1·2 and 4·7, and the mean between is 1.5 · 5.5.
    x = np.array([1.0, 2, 4, 7])
    assert mmd(np.outer(x, x), [0, 0, 1, 1]) == 2 + 28 - 2 * 8.25


def hat(*columns):
    design = np.column_stack(columns)
    return design @ np.linalg.pinv(design)


def run(kernel, labels, **options):
    return gs.ktst(gs.as_kernel(kernel), labels, **options).compute(scheduler="sync")


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 2**32))
def test_exact_pvalues_are_scipys(m, n, seed):
    kernel, labels = gaussian(m + n, seed), np.repeat([0, 1], [m, n])
    expected = stats.permutation_test(
        (np.arange(m), np.arange(m, m + n)),
        lambda a, b: mmd(kernel[np.ix_([*a, *b], [*a, *b])], labels),
        alternative="greater",
        n_resamples=np.inf,
    )
    result = run(kernel, labels)
    assert result.exact
    assert result.statistic == pytest.approx(expected.statistic, abs=1e-14)
    np.testing.assert_allclose(
        np.sort(result.null_distribution), np.sort(expected.null_distribution), atol=1e-14
    )
    assert result.pvalue == np.mean(expected.null_distribution >= expected.statistic - 1e-12)
    assert result.pvalue == pytest.approx(expected.pvalue, abs=1e-12)
    assert result.smallest_pvalue == (1 + (m == n)) / len(expected.null_distribution)


def test_a_sampled_pvalue_counts_the_observed_labels():
    labels = np.repeat([0, 1], 20)
    result = run(gaussian(40, shift=5 * labels), labels, n_permutations=99)
    assert (result.pvalue, result.exact, result.sizes["permutation"]) == (0.01, False, 99)
    assert result.pvalue_interval.values == pytest.approx([0, 1 - 0.025 ** (1 / 99)])


def test_paired_data_agree_with_flipping_each_pair():
    labels, unit = np.tile([0, 1], 6), np.repeat(range(6), 2)
    kernel = gaussian(12, shift=unit + 0.7 * labels)
    null = [mmd(kernel, labels ^ np.repeat(flip, 2), unit) for flip in product([0, 1], repeat=6)]
    result = gs.ktst(gs.as_kernel(kernel, subject=unit), labels).compute()
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-14)
    assert result.pvalue == np.mean(np.array(null) >= null[0] - 1e-12)
    assert (result.subject, result.n_units) == ("subject", 6)
    assert gs.ktst(gs.as_kernel(kernel, subject=unit), labels, subject=None).n_units == 12


def test_units_exchange_labels_only_with_units_of_their_size():
    unit, own = np.repeat(range(7), [1, 1, 1, 2, 2, 2, 2]), [0, 1, 1, 0, 0, 1, 1]
    kernel = gaussian(11)
    orders = product(set(permutations(own[:3])), set(permutations(own[3:])))
    null = [mmd(kernel, np.array(a + b)[unit], unit) for a, b in orders]
    result = run(kernel, np.array(own)[unit], subject=unit)
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-14)


def test_strata_confine_the_shuffles_and_centre_the_kernel():
    site, labels = np.repeat([0, 1], [4, 5]), np.array([0, 0, 0, 1, 0, 0, 1, 1, 1])
    kernel, rest = gaussian(9, shift=site), np.eye(9) - hat(site, 1 - site)
    orders = product(set(permutations(labels[:4])), set(permutations(labels[4:])))
    null = [mmd(rest @ kernel @ rest, a + b) for a, b in orders]
    result = run(kernel, labels, strata=site)
    assert result.statistic == pytest.approx(mmd(rest @ kernel @ rest, labels))
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-14)


def test_three_groups_sum_their_pairs_and_get_corrected_follow_ups():
    labels = np.repeat(["a", "b", "c"], [3, 2, 3])
    kernel = gaussian(8, shift=labels == "c")
    result = run(kernel, labels)
    null = [mmd(kernel, order) for order in set(permutations(labels))]
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-14)
    assert result.pair.values.tolist() == ["a vs b", "a vs c", "b vs c"]
    alone = [run(kernel[np.ix_(labels != x, labels != x)], labels[labels != x]) for x in "cba"]
    assert result.pairwise_pvalue.values.tolist() == [each.pvalue for each in alone]
    assert result.pairwise_pvalue_fwer.min() == min(1, 3 * result.pairwise_pvalue.min())


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ("group", {}, (1157, 8996)),
        (np.arange(60) % 3, {}, (324, 8488)),
        ("group", {"strata": "site"}, (1120, 9373)),
        (np.arange(60) % 2, {"subject": np.arange(60) // 2}, (627, 4174)),
        (
            np.arange(60) % 2,
            {"subject": np.arange(60) // 2, "strata": np.arange(60) // 20},
            (610, 3256),
        ),
    ],
)
def test_designs_without_covariates_keep_the_pvalues_of_the_first_release(
    labels, options, expected
):
    result = gs.ktst(gs.kernels.dce(gs.datasets.cohort(effect=0.3)), labels, **options).compute()
    assert (result.pvalue, result.spread_pvalue) == tuple(count / 10_001 for count in expected)


@pytest.mark.parametrize("continuous", [False, True])
def test_the_adjusted_statistic_and_its_sign_flips_follow_their_definition(continuous):
    rng, n = np.random.default_rng(1), 14  # So few people get a slope for age, and no more.
    site, age, kernel = np.arange(n) % 2, rng.normal(size=n), gaussian(n)
    target = stats.zscore(rng.normal(size=n)) if continuous else rng.permutation(n) < 6
    test = gs.association if continuous else gs.ktst
    result = test(gs.as_kernel(kernel), target, strata=site, covariates=age, n_permutations=30)
    nuisance = np.c_[site, 1 - site, age]
    assert result.statistic.values == pytest.approx(adjusted_mmd2(kernel, 1.0 * target, nuisance))

    rest = np.eye(n) - hat(nuisance)
    residual = rest @ target
    indices = Resampler(Design.of(target), np.arange(n), 0).draws(1, 31)
    flipped = np.where(indices < 2 * n, 1, -1) * residual / np.sqrt(rest.diagonal()) @ rest
    flipped *= np.linalg.norm(residual) / np.linalg.norm(flipped, axis=1, keepdims=True)
    expected = [adjusted_mmd2(kernel, each, nuisance) for each in flipped]
    np.testing.assert_allclose(result.null_distribution, expected, atol=1e-10)

    left, explained = rest @ kernel @ rest, hat(nuisance, target) - hat(nuisance)
    assert result.r_squared.values == pytest.approx(np.trace(explained @ left) / np.trace(left))
    assert result.r_squared_chance == 1 / (n - 3)


def test_the_adjusted_mmd_is_zero_on_average_without_an_effect():
    rng, n = np.random.default_rng(0), 40
    age = np.exp(rng.normal(size=n))
    patient, nuisance = 1.0 * (age + rng.normal(size=n) > 2), np.c_[np.ones(n), age]
    # The linear kernel's expectation, for noise whose variance grows with age.
    no_effect = 9 * np.outer(age, age) + np.diag(1 + age)
    assert adjusted_mmd2(no_effect, patient, nuisance) == pytest.approx(0, abs=1e-10)
    effect = adjusted_mmd2(no_effect + 4 * np.outer(patient, patient), patient, nuisance)
    assert 4 * (1 - 4 / n) < effect < 4  # A little of it is taken for the scans' own variance.


def test_with_repeated_scans_the_covariates_are_fitted_to_pairs_of_different_people():
    rng, person = np.random.default_rng(2), np.repeat(range(12), [1, 2, 3] * 4)
    age, patient, n = rng.normal(size=12)[person], (np.arange(12) % 2)[person], len(person)
    kernel, nuisance = gaussian(n, shift=rng.normal(size=12)[person]), np.c_[np.ones(n), age]
    i, j = np.nonzero(person[:, None] != person)
    # Least squares for K[i, j] = z[i] · c[j] + c[i] · z[j], with a free vector c for each scan.
    terms = np.eye(n)[j, :, None] * nuisance[i, None] + np.eye(n)[i, :, None] * nuisance[j, None]
    left = kernel[i, j] - hat(terms.reshape(len(i), -1)) @ kernel[i, j]
    residual = patient - hat(nuisance) @ patient
    expected = np.sum(residual[i] * left * residual[j]) / (residual @ residual) ** 2
    assert run(kernel, patient, subject=person, covariates=age).statistic == pytest.approx(expected)


def test_association_without_covariates_permutes_the_outcome():
    outcome, kernel = stats.zscore([0.0, 1, 3, 4, 9, 40]), gaussian(6)
    null = [adjusted_mmd2(kernel, np.array(y), np.ones((6, 1))) for y in permutations(outcome)]
    result = gs.association(gs.as_kernel(kernel), outcome).compute()
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-11)
    assert (result.statistic_name, result.pvalue) == ("HSIC", np.mean(np.array(null) >= null[0]))


def test_three_visits_flip_each_persons_centred_profile():
    x = np.random.default_rng(5).normal(size=(6, 3, 4))
    profiles, null = x - x.mean(axis=1, keepdims=True), []
    for signs in product([1, -1], repeat=6):
        flipped = (profiles * np.reshape(signs, (6, 1, 1))).reshape(18, 4)
        null.append(mmd(flipped @ flipped.T, np.arange(18) % 3, np.arange(18) // 3))
    x = x.reshape(18, 4)
    result = run(x @ x.T, np.arange(18) % 3, subject=np.arange(18) // 3, pairwise=False)
    # MMD²ᵤ divides by the 6 · 5 pairs of people, and the adjusted form by 6 · 6.
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null) * 5 / 6)
    assert result.pvalue == np.mean(np.array(null) >= null[0] - 1e-12)
    assert result.smallest_pvalue == 2 / 64


@pytest.mark.parametrize("paired", [False, True])
def test_the_chance_level_of_r_squared_counts_people_and_not_scans(paired):
    person = np.arange(40) // 4
    labels = np.arange(40) % 2 if paired else person % 2
    # The expected kernel without an effect is all that R² has to go on.
    result = run(3.0 * np.equal.outer(person, person) + np.eye(40), labels, subject=person)
    expected = (1 if paired else 13) / (9 * 13 + 30)  # Its eigenvalues are 13 and 1.
    assert (result.r_squared, result.r_squared_chance) == pytest.approx((expected, expected))


def test_with_a_linear_kernel_r_squared_and_spread_are_those_of_anova():
    x, labels = np.random.default_rng(2).normal(size=30), np.arange(30) % 2
    result = run(np.outer(x, x), labels)
    assert result.r_squared == pytest.approx(stats.pearsonr(x, labels).statistic ** 2)
    np.testing.assert_allclose(result.spread, [x[labels == g].var(ddof=1) for g in (0, 1)])


def test_the_spread_test_tells_a_wider_group_from_a_shifted_one():
    x, labels = np.random.default_rng(3).normal(size=(60, 30)), np.repeat([0, 1], [45, 15])
    wider, shifted = x * (1 + 0.4 * labels[:, None]), x + 0.6 * labels[:, None]
    wide, shift = (run(rbf_kernel(own), labels) for own in (wider, shifted))
    assert max(wide.pvalue, wide.spread_pvalue, shift.pvalue) < 0.01
    assert shift.spread_pvalue > 0.05


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_rounding_breaks_no_tie_at_any_scale(scale):
    kind, labels = np.array([0, 0, 0, 1, 0, 1, 1, 1, 1, 0]), np.repeat([0, 1], 5)
    result = run((0.1 + 0.7 * np.equal.outer(kind, kind)) * scale, labels)
    assert result.pvalue == pytest.approx(stats.fisher_exact([[4, 1], [1, 4]]).pvalue)


@pytest.mark.parametrize("options", [{}, {"covariates": np.arange(20.0)}])
def test_a_constant_kernel_gives_one_and_a_warning(options):
    with pytest.warns(gs.GraphstatsWarning, match="threshold"):
        (result,) = gs.compute(
            gs.ktst(gs.as_kernel(np.full((20, 20), 0.3)), [0, 1] * 10, **options)
        )
    assert (result.pvalue, result.spread_pvalue, result.constant_kernel) == (1, 1, True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strata": "site", "subject": "unit"},
        {"covariates": "age"},
        {"covariates": "age", "subject": "unit"},
    ],
)
def test_blocks_and_strips_give_the_same_null(monkeypatch, options):
    rng = np.random.default_rng(4)
    unit = rng.permutation(np.arange(600) // 2)
    columns = {
        "sample": rng.permutation(600),
        "site": unit % 3,
        "age": rng.normal(size=600),
    }
    if "subject" in options:
        columns["unit"] = unit
    matrix = gaussian(600)
    whole = gs.ktst(
        gs.as_kernel(matrix, **columns), unit % 2, n_permutations=50, **options
    ).compute()
    monkeypatch.setattr(blocks, "BLOCK", 250)
    parts = gs.ktst(
        gs.as_kernel(matrix, **columns), unit % 2, n_permutations=50, **options
    ).compute()
    xr.testing.assert_allclose(parts, whole, rtol=0, atol=1e-13)
    assert options or whole.statistic == pytest.approx(mmd(matrix, unit % 2), abs=1e-13)


def test_a_sweep_shares_relabellings_and_is_corrected(tmp_path):
    kernel = gs.kernels.wl(gs.datasets.cohort(30), density=[0.1, 0.2], iterations=[1, 2, 3])
    result = gs.ktst(kernel, "group", n_permutations=500).compute()
    place = {"density": 0.2, "iterations": 2}
    alone = gs.ktst(kernel.sel(place), "group", n_permutations=500).compute()
    xr.testing.assert_allclose(result.null_distribution.sel(place), alone.null_distribution)
    assert "pvalue_fwer" not in alone
    assert (result.pvalue_fwer >= result.pvalue).all()
    assert result.pvalue_global == result.pvalue_fwer.min()
    assert json.loads(json.dumps(result.attrs)) == result.attrs
    result.to_zarr(tmp_path / "r.zarr", consolidated=False)
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "r.zarr", consolidated=False).load(), result)


def test_a_kernel_changed_after_its_making_is_checked():
    kernel, labels = gs.as_kernel(gaussian(10)), [0, 1] * 5
    for bad, cause in [
        (kernel.where(kernel < 1), "NaN"),
        (kernel + np.tri(10), "symmetric"),
        (1 - kernel, "eigenvalue"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            gs.ktst(bad, labels).compute()
    with pytest.raises(gs.InputError, match=r"kernels\.dce"):
        gs.ktst(gs.datasets.cohort(10), labels)


def test_one_edited_row_of_a_large_kernel_is_refused():
    kernel = gs.as_kernel(gaussian(300)).compute()
    kernel[1, 2:] = 0
    with pytest.raises(gs.InputError, match="symmetric"):
        gs.ktst(kernel, [0, 1] * 150).compute()


@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_matched_pairs_as_strata_make_no_column_for_each_pair(covariates):
    graphs = gs.datasets.cohort(1200, 6).assign_coords(pair=("sample", np.arange(1200) % 600))
    kernel, peaks = gs.kernels.dce(graphs).compute(), []
    for role in ("subject", "subject", "strata"):  # The first run loads the compiled code.
        tracemalloc.start()
        gs.ktst(
            kernel, "group", covariates=covariates, n_permutations=9, **{role: "pair"}
        ).compute()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
