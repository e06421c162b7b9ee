"""The sentences on how it was tested: the statistic, the null, the design and the correction."""

from collections.abc import Iterator

import xarray as xr

from graphstats_dask.reporting.family import Family
from graphstats_dask.reporting.methods.settings import alternatives, parts_dimension, recorded, span
from graphstats_dask.reporting.statements import family_noun
from graphstats_dask.reporting.text import joined, p_text

PSEUDO_F = "the pseudo-F (explained over residual variation in the kernel's space)"
MAX_T = "step-down max-T on shared relabellings (Westfall and Young, 1993)"


def procedure(tests: Family) -> Iterator[str]:
    statistic = {"cbt": _classifier, "localize": _parts}.get(tests.attrs["method"], _kernel_test)
    yield from statistic(tests)
    yield from _null(tests.result)
    yield from _design(tests.result)
    yield from _corrections(tests)


def _corrections(tests: Family) -> Iterator[str]:
    attrs, parts = tests.attrs, parts_dimension(tests.result)
    swept = [dim for dim, size in tests.sizes.items() if size > 1 and dim != parts]
    for dim in swept:
        if dim not in (tests.twin, f"{tests.twin}_2", "node"):
            yield f"Each {dim} ({alternatives(tests.result[dim])}) was tested."
    nested = f", on top of {MAX_T} within each" * bool(swept)
    if tests.corrected:
        count = len(tests.rows)
        family = f"the {count:,} {family_noun(tests)}" if count > 1 else "the sweep that it is from"
        how = MAX_T if "by" not in attrs else f"Holm's method across the parts (Holm, 1979){nested}"
        yield f"The family-wise error rate (FWER) over {family} was controlled by {how}."
    if "pvalue_fdr" in tests.result:
        within = f" within each {attrs['by']}" if "by" in attrs else ""
        yield (
            f"P-values adjusted for the false discovery rate (FDR){within} are also given "
            "(Benjamini and Hochberg, 1995)."
        )
    if "pairwise_pvalue" in tests.result:
        yield (
            "Pairs of groups were then tested on their own samples, and these follow-ups were "
            f"corrected by Holm's method (Holm, 1979){nested}."
        )


def _kernel_test(tests: Family) -> Iterator[str]:
    attrs = tests.attrs
    if attrs["method"] == "association":
        yield f"The statistic was {PSEUDO_F} for a linear term in {attrs['labels']}."
    else:
        yield (
            "The kernel two-sample test (KTST; Gretton et al., 2012; Olivetti et al., 2015) used "
            f"{_statistic(tests)}."
        )
        yield "The groups' spread, their variance in the kernel's space, was compared likewise."


def _statistic(tests: Family) -> str:
    if tests.attrs["statistic_name"] == "pseudo-F":
        return PSEUDO_F
    pairs = ", as a weighted mean over pairs of groups" * (tests.result.sizes["group"] > 2)
    return f"the unbiased squared maximum mean discrepancy (MMD²ᵤ){pairs}"


def _parts(tests: Family) -> Iterator[str]:
    level = tests.attrs["level"]
    if level == "edge":
        kind = "a two-sided t" if tests.attrs["statistic_name"] == "t" else "an F"
        yield f"Each edge was tested with {kind} statistic."
    else:
        part = "each node" if level == "node" else f"each {level}, and between each two,"
        yield (
            f"The edges of {part} had a kernel two-sample test (Gretton et al., 2012) of their "
            f"own, with a Gaussian kernel of median bandwidth and {_statistic(tests)}."
        )


def _classifier(tests: Family) -> Iterator[str]:
    attrs = tests.attrs
    folds, repeats = f"stratified {attrs['n_folds']}-fold cross-validation", attrs["n_repeats"]
    weighted = ", with errors weighted inversely to group size" * bool(attrs.get("class_weight"))
    model = " ".join(attrs.get("estimator", f"a support vector machine{weighted}").split())
    yield f"The classification-based test (CBT; Olivetti et al., 2015) used {model}."
    if attrs["holdout"]:
        held = joined(f"{name} {alternatives(value)}" for name, value in attrs["holdout"].items())
        count = int((tests.result["outer_fold"] == 0).sum())
        yield (
            f"It was trained on the other samples, and its balanced accuracy was taken once on "
            f"the {count:,} held-out ones ({held}). Only their labels were shuffled."
        )
    else:
        average = "mean" if attrs["null"] == "repeated" else "median"
        over = f", as the {average} of {repeats:,} repeats on new folds" * (repeats > 1)
        yield f"The statistic was the balanced accuracy of a {folds}{over}."
    if "C" in attrs:
        grid, chosen = attrs["C"], list(attrs["select"])
        if len(grid) > 1:
            chosen.insert(0, f"C ({alternatives(grid)})")
        else:
            yield f"C was {grid[0]:g}."
        if chosen:
            yield f"An inner {folds} of the training samples chose {joined(chosen)}."
    if not attrs["holdout"]:
        if repeats == 1:
            how = ""
        elif attrs["null"] == "repeated":
            how = f" {repeats:,} times, so that both sides are means of as many repeats"
        else:
            how = ", in one run. Comparing a median with single runs makes the test conservative"
        yield f"Each relabelling had new folds, and all fitting and tuning were done again{how}."


def _null(result: xr.Dataset) -> Iterator[str]:
    exact, counts = recorded(result, "exact").astype(bool), recorded(result, "n_permutations")
    where = "In some parts, the" if exact.any() and not exact.all() else "The"
    if exact.any():
        yield (
            f"{where} null distribution held all {span(counts[exact])} allowed relabellings, so "
            "p-values have no Monte Carlo error."
        )
    if not exact.all():
        yield (
            f"{where} null distribution came from M = {span(counts[~exact])} random relabellings "
            f"(seed {result.attrs['seed']}), and p = (1 + b) / (1 + M), where b of them reach the "
            "observed statistic (Phipson and Smyth, 2010)."
        )
    least = recorded(result, "smallest_pvalue")
    ends = dict.fromkeys(map(p_text, (least.min(), least.max())))
    yield f"The smallest attainable p was {' to '.join(ends)}."


def _design(result: xr.Dataset) -> Iterator[str]:
    attrs, classifier = result.attrs, result.attrs["method"] == "cbt"
    units = recorded(result, "n_units")
    if (units < recorded(result, "n_samples")).any():
        folds = ", and no unit was split between folds" * classifier
        pairs = ", and MMD²ᵤ left out pairs within a unit" * (attrs["statistic_name"] == "MMD²ᵤ")
        runs = ", keeping a condition's runs together," * attrs["runs_kept_together"]
        yield (
            f"The samples formed {span(units)} units by {attrs['subject']}. Labels were shuffled "
            f"within units{runs} and exchanged whole between units "
            f"of equal size{folds}{pairs}."
        )
        if attrs.get("level") == "edge":
            yield (
                "The linear model had a mean for each unit if most samples came from units with "
                "several labels, and was fitted to the units' means if none did."
            )
        if attrs["covariates"]:
            yield "A covariate that varied both within and between units had a slope for each."
    else:
        yield "Samples were treated as independent."
    if attrs["strata"]:
        means = "training means" if attrs.get("holdout") else "means"
        removed = "" if "estimator" in attrs else f", whose {means} were removed"
        yield f"Labels were shuffled only within strata of {joined(attrs['strata'])}{removed}."
    if attrs["covariates"]:
        how = (
            " in each training set, and relabellings kept the labels' link to them (Berrett et "
            "al., 2020)"
            if classifier
            else ", and the residuals were permuted (Freedman and Lane, 1983)"
        )
        yield (
            f"Covariates ({joined(attrs['covariates'])}) were regressed out{how}, which makes the "
            "test approximate."
        )
