"""The sentences on a cross-validated model: CBT's classifier, or the regression of `predict`."""

from collections.abc import Iterator

from graphstats_dask.numerics.scores import CROSS_VALIDATED_VARIANCE
from graphstats_dask.reporting.models import shared_with_left_out
from graphstats_dask.reporting.settings import ModelSettings
from graphstats_dask.reporting.text import joined, listed, span
from graphstats_dask.reporting.view import ResultView

CLASS_WEIGHTS = {
    None: "",
    "balanced": ", with errors weighted inversely to group size",
    "centred": ", with errors weighted inversely to group size and a threshold halfway between the "
    "groups",
}


def cross_validated_model(tests: ResultView, model: ModelSettings) -> Iterator[str]:
    """Yield which model was fitted, how it was tuned and scored, and what its null repeats."""
    if tests.settings.method == "cbt":
        classifier = _classifier(model)
        yield f"The classification-based test (CBT; Olivetti et al., 2015) used {classifier}."
    else:
        yield f"The prediction used {_regressor(model)}."
    yield from _scoring(tests, model)
    if "statistic_interval" in tests.result:
        yield _intervals(tests, model)
    yield from _tuning(tests, model)
    if model.solver_tolerance:
        yield (
            "The regressions were solved on the whole kernel by conjugate gradients (Hestenes and "
            f"Stiefel, 1952), to a relative residual of {model.solver_tolerance:g}."
        )
    if not model.holdout:
        yield _null(tests, model)
    yield from shared_with_left_out(model)


def _classifier(model: ModelSettings) -> str:
    if model.estimator:
        return " ".join(model.estimator.split())
    if model.classifier == "ridge":
        return "kernel ridge regression (Saunders et al., 1998) on the groups' indicators"
    return f"a support vector machine{CLASS_WEIGHTS[model.class_weight]}"


def _regressor(model: ModelSettings) -> str:
    if model.estimator:
        return " ".join(model.estimator.split())
    return "kernel ridge regression (Saunders et al., 1998), whose intercept was not penalised"


def _folds(tests: ResultView, model: ModelSettings) -> str:
    if model.leave_out:
        return f"cross-validation that left out each {model.leave_out} in turn"
    stratified = "stratified " if tests.settings.has_groups and model.classifier == "svm" else ""
    return f"{stratified}{model.n_folds}-fold cross-validation"


def _scoring(tests: ResultView, model: ModelSettings) -> Iterator[str]:
    name = tests.settings.statistic_name
    score = "the balanced accuracy" if name == "balanced accuracy" else "Pearson's r"
    if model.holdout:
        held = joined(f"{column} {listed(own)}" for column, own in model.holdout.items())
        n_held = (tests.result["outer_fold"] == 0).sum("sample").max().item()
        yield (
            f"It was trained on the other samples, and {score} was taken once on the {n_held:,} "
            f"held-out ones ({held}). Only their labels were permuted."
        )
    elif model.n_repeats == 1:
        yield f"The statistic was {score} of a {_folds(tests, model)}."
    else:
        average = "median" if model.null == "single" else "mean"
        yield (
            f"The statistic was {score} of a {_folds(tests, model)}, as the {average} of "
            f"{model.n_repeats:,} repeats on new folds."
        )
    if model.fold_sizes:
        sizes = span(list(model.fold_sizes.values()))
        yield (
            f"Its {len(model.fold_sizes)} values had {sizes} samples, and labels were permuted "
            "within each."
        )
    if model.leave_out and tests.settings.method == "predict":
        yield f"The correlation was taken within each {model.leave_out}."
    elif model.leave_out:
        yield f"Each {model.leave_out} was scored on its own, and had equal weight in the mean."
    if name == "partial r" and tests.settings.adjusted_for:
        yield (
            "Before r was taken, the prediction of a model without the networks was subtracted "
            "from both the observed and the predicted values."
        )


def _intervals(tests: ResultView, model: ModelSettings) -> str:
    unit = "family" if tests.settings.family else "subject"
    form = "as Wilson intervals" if tests.settings.method == "cbt" else "on Fisher's z scale"
    text = f"The 95% confidence intervals came from each {unit}'s influence on the score, {form}."
    if model.holdout:
        return text
    return (
        f"{text} Their variance was multiplied by {CROSS_VALIDATED_VARIANCE:g}, because the folds "
        "share training data, and their upper ends allow for training on only a part of the study."
    )


def _tuning(tests: ResultView, model: ModelSettings) -> Iterator[str]:
    if model.estimator:
        return
    is_svm = tests.settings.method == "cbt" and model.classifier == "svm"
    name, penalties = ("C", model.C) if is_svm else ("The penalty", model.alpha)
    tuned = list(model.select)
    if len(penalties) == 1:
        yield f"{name} was {penalties[0]:g}."
    else:
        among = f" (from {listed(penalties)})" if penalties else ""
        tuned.insert(0, f"{'C' if is_svm else 'the penalty'}{among}")
    if not tuned:
        return
    if model.tuning == "generalised cross-validation":
        chooser = "generalised cross-validation (Golub et al., 1979)"
    else:
        chooser = f"an inner {_folds(tests, model)}"
    yield f"Within each training set, {chooser} chose {joined(tuned)}."


def _simplified_null(model: ModelSettings) -> str:
    """Describe the test of a large ridge regression, as far as its result records that."""
    fit = "The test compared a simplified fit on the folds of the first repeat"
    if model.n_leading_features:
        fit += (
            f", which solved the regression exactly for {model.n_leading_features} leading "
            "features of the kernel and gave all others one weight"
        )
    tuned = " One in five of the inner folds chose its penalty." if model.tuning else ""
    return (
        f"{fit}.{tuned} All of it was done alike for the observed values and under each "
        "permutation."
    )


def _null(tests: ResultView, model: ModelSettings) -> str:
    if model.solver_tolerance:
        return _simplified_null(model)
    draw = "sign flip" if tests.settings.flips_signs else "permutation"
    refitted = f"Under each {draw}, all fitting and tuning were done again"
    if model.n_repeats == 1:
        return f"{refitted}."
    is_ridge = tests.settings.method == "predict" or model.classifier == "ridge"
    if is_ridge and model.null != "single":
        which = "all" if model.n_tested_repeats == model.n_repeats else "the first"
        return (
            f"{refitted} on the same folds, and the test compared the mean score of {which} "
            f"{model.n_tested_repeats} repeats."
        )
    if model.null == "single":
        return (
            f"{refitted}, in one run. Comparing a median with single runs makes the "
            "test conservative."
        )
    if tests.mean_null_repeats is not None:
        return (
            f"{refitted} on new folds, up to {model.n_repeats:,} times. That stopped once an "
            "interval around the running mean showed that it could not change the p-value "
            f"({tests.mean_null_repeats:.1f} repeats on average). The observed labels were scored "
            "by the same rule, so the test keeps its level."
        )
    return (
        f"{refitted} {model.n_repeats:,} times on new folds, so that both sides are means of as "
        "many repeats."
    )
