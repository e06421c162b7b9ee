"""The classification-based test: cross-validated accuracy against its permutation null."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from graphstats_dask.design.columns import ColumnLike, ColumnsLike, MissingCodes
from graphstats_dask.design.cross_validation import NestedCV
from graphstats_dask.design.design import Design
from graphstats_dask.design.holdout import held_out, marked
from graphstats_dask.design.left_out_sites import (
    check_one_way_to_split,
    sites_of,
    with_known_sites,
    with_sites_named,
)
from graphstats_dask.design.permutations import permutation_method
from graphstats_dask.design.resolve import Study, resolve
from graphstats_dask.errors import InputError
from graphstats_dask.execution.checkpoint import Checkpoint
from graphstats_dask.execution.tasks import DaskRunner, EagerRunner
from graphstats_dask.execution.urls import PathOrURL
from graphstats_dask.kernels.for_tests import kernel_for_test
from graphstats_dask.kernels.origin import origin_of
from graphstats_dask.schema import FOLD, PERMUTATION, REPEAT, SAMPLE, check_count
from graphstats_dask.stats.cbt.classifiers import SVM, Estimator
from graphstats_dask.stats.cbt.costs import Spectrum
from graphstats_dask.stats.cbt.iterative_ridge import iterative_tests
from graphstats_dask.stats.cbt.options import MAX_SAMPLES, CBTOptions
from graphstats_dask.stats.cbt.ridge import BlindCV, RidgeClassifier
from graphstats_dask.stats.cbt.scorer import Classifier
from graphstats_dask.stats.cbt.tasks import classification_tests
from graphstats_dask.stats.model_input import (
    ModelInput,
    dimension_names,
    graph_input,
    holdout_attrs,
    kernel_input,
    unfitted_copy,
)
from graphstats_dask.stats.pairwise import with_follow_ups
from graphstats_dask.stats.predict import options as predict_options
from graphstats_dask.stats.predict.iterative import IterativeRidge, ridge_for, solver_attrs
from graphstats_dask.stats.predict.regressors import Ridge
from graphstats_dask.stats.results import (
    BOUND,
    COMMON,
    GROUP,
    Layout,
    build_result,
    check_permutations,
    validate_test_kernel,
    variable_specs,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

PREDICTED_GROUP = "predicted_group"


def cbt(
    kernel: xr.DataArray,
    labels: ColumnLike,
    *,
    n_repeats: int = CBTOptions.n_repeats,
    n_permutations: int = CBTOptions.n_permutations,
    n_folds: int = CBTOptions.n_folds,
    C: float | Sequence[float] = CBTOptions.C,
    null: str = CBTOptions.null,
    class_weight: str | None = CBTOptions.class_weight,
    classifier: str = CBTOptions.classifier,
    select: str | Sequence[str] = (),
    folds: ColumnLike | None = None,
    holdout: Mapping[str, Any] | None = None,
    estimator: "BaseEstimator | None" = None,
    modes: str | Sequence[str] = (),
    subject: ColumnLike | None = "auto",
    family: ColumnLike | None = None,
    strata: ColumnsLike = None,
    covariates: ColumnsLike = (),
    missing: MissingCodes = (),
    pairwise: bool = False,
    seed: int = 0,
    checkpoint: PathOrURL | None = None,
) -> xr.Dataset:
    """Test whether a classifier tells the groups apart better than it does permuted labels.

    This is the classification-based test (CBT). The classifier is a support vector machine (SVM),
    and its score is the balanced accuracy of a nested cross-validation. Every permutation gets new
    folds and a new choice of C.

    Parameters
    ----------
    kernel : xarray.DataArray
        ``(..., sample, sample_2)``, or graphs when there is an ``estimator``. Each position in the
        other dimensions is one test, and all tests share their permutations and folds.
    labels : str or array_like
        The groups: a sample coordinate's name, or one value for each sample. The design options
        ``subject``, ``family``, ``strata`` and ``covariates`` are given in the same way.
    n_repeats : int, default 100
        How many times the labels are cross-validated, each time on new folds.
    n_permutations : int, default 10,000
        The size of the null distribution. The smallest p-value is 1 / (1 + ``n_permutations``).
    n_folds : int, default 5
        The number of outer folds, and of inner folds in each.
    C : float or list of float, default 25 values from 1e-5 to 1e5
        The SVM's penalties for the inner folds to choose from. A tie takes the smallest.
    null : {"adaptive", "repeated", "single"}, default "adaptive"
        ``"repeated"`` compares the mean of ``n_repeats`` with the same mean under each
        permutation, which is exact. ``"adaptive"`` is exact too and nearly as powerful, but stops
        repeating a permutation once it cannot change the p-value, which saves about nine tenths of
        the work, and more if the effect is clear. ``"single"`` compares the median of the repeats
        with one cross-validation per permutation, as the paper did. That is the least work, and
        misses more effects.
    class_weight : {"auto", "centred", "balanced", None}, default "auto"
        How the SVM allows for unequal groups. None does not. ``"balanced"`` weighs each group's
        errors inversely to its size in the training set. ``"centred"`` also puts the threshold
        halfway between the groups, without which a kernel of many edges predicts the larger group
        for everyone. ``"auto"`` is ``"centred"`` if a group is over 1.2 times another, else None.
    classifier : {"svm", "ridge"}, default "svm"
        ``"ridge"`` is the kernel ridge regression of `predict`, on the groups' indicators. It is
        far quicker in a large study, and takes 50,000 samples where the SVM takes 10,000. Its
        adaptive null compares the means of the first 10 repeats. Above 3,000 samples every null
        compares simplified fits of the first repeat, as that of `predict` does.
    select : str or list of str, optional
        Dimensions of the kernel that are chosen along with C, in the inner folds.
    folds : str or array_like, optional
        A column, such as site, each of whose values is left out in turn. The inner folds are its
        values too, and labels are permuted within each. ``n_repeats`` and ``null`` then have no
        effect, and the result has each site's score as ``fold_statistic``, with its 95%
        ``fold_interval``.
    holdout : dict, optional
        Such as ``{"site": "UMich"}``: tune and train on the other samples, score once on these,
        and permute only their labels. ``n_repeats`` and ``null`` then have no effect.
    estimator : scikit-learn classifier, optional
        Takes the place of the SVM. It gets ``(n, V, V)`` arrays and the groups' codes, and every
        ``random_state`` in it derives from ``seed``.
    modes : str or list of str, optional
        Middle dimensions of the graphs that the estimator gets whole, as ``(n, ..., V, V)``.
    subject : str, array_like or None, default "auto"
        The person whom each scan is of. A person's scans stay in one fold. ``"auto"`` takes the
        coordinate ``subject`` if there is one, and None declares that each scan is of another
        person.
    family : str or array_like, optional
        Groups of relatives, such as twins. A family stays in one fold, and exchanges its labels
        only with families of the same make-up.
    strata : str, array_like or list of them, optional
        Columns, such as site, within which labels are permuted and the kernel is centred. The
        folds are balanced over them.
    covariates : str, array_like or list of them, optional
        Columns, such as age, that are regressed out in each training set. The permuted labels keep
        their link to them.
    missing : scalar or list, optional
        Codes, such as −9999, that mean a missing value. Samples with one are left out.
    pairwise : bool, default False
        With three or more groups, whether each pair is tested too.
    seed : int, default 0
        Fixes the permutations and the folds.
    checkpoint : path or fsspec URL, optional
        Where finished work is kept, so that an interrupted or extended run goes on from it.

    Returns
    -------
    xarray.Dataset
        A lazy result. ``statistic`` is the balanced accuracy over all repeats, and ``chance`` what
        permuted labels reach on average. ``pvalue``, with its Monte Carlo ``pvalue_interval``,
        comes from ``null_distribution``, and several tests add ``pvalue_fwer`` and
        ``pvalue_global``. Each repeat has its ``accuracy``, ``pvalue_per_repeat``, ``selected_C``,
        ``outer_fold`` and ``inner_fold``, and every sample's ``prediction`` and ``decision``. Like
        ``observed``, a prediction is a position along ``group``. A decision is positive for the
        second of two groups, and has the dimension ``group`` if there are more. From these come
        ``auc``, each group's ``sensitivity``, the ``confusion`` matrix, and the 95%
        ``statistic_interval`` and ``auc_interval``.

        The adaptive null adds ``null_repeats``, the number of
        repeats behind each null value, and ``tested_statistic``, the value that was ranked among
        them, which is ``statistic`` or close to it.

    References
    ----------
    Olivetti E, Vega-Pons S, Avesani P (2015). The kernel two-sample test for brain networks.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> kernel = gs.kernels.dce(gs.datasets.cohort(effect=2))
    >>> result = gs.cbt(kernel, "group", n_permutations=999).compute()
    >>> bool(result.statistic > 0.7), float(result.pvalue)
    (True, 0.001)
    """
    options = CBTOptions(n_permutations, n_repeats, n_folds, C, null, class_weight, classifier)
    check_one_way_to_split(holdout, folds)
    if holdout is not None:
        options = replace(options, n_repeats=1, null="single")
    elif folds is not None:
        options = replace(options, n_repeats=1, null="repeated")
    select, modes = dimension_names(select), dimension_names(modes)
    if estimator is None:
        kernel = validate_test_kernel(kernel)
    elif select or class_weight not in ("auto", None) or classifier != "svm":
        raise InputError(
            "select, class_weight and classifier are for the built-in classifiers. Give the "
            "estimator its own class_weight, and wrap it in GridSearchCV to tune it."
        )
    else:
        given = graph_input(kernel, estimator, modes)
        kernel = given.array
    mask = None if holdout is None else marked(kernel, holdout)
    study = resolve(kernel, labels, subject, family, strata, covariates, missing, held_out=mask)
    if folds is not None:
        study = with_known_sites(kernel, study, folds, missing)
    if estimator is None:
        kernel = kernel_for_test(kernel, study.rows, Checkpoint.at(checkpoint))
        given = kernel_input(kernel, select, modes)
    values_per_permutation = given.n_tests * options.kept_per_permutation
    _, seed = check_permutations(options.n_permutations, seed, values_per_permutation)
    n_predictions = given.n_tests * options.n_repeats * len(study.ids)
    check_count("Samples × tests × repeats", n_predictions, 1, predict_options.MAX_PREDICTIONS)

    def test(part: Study) -> xr.Dataset:
        _check_size(len(part.ids), options)
        held = None if holdout is None else held_out(given.array, part, holdout)
        sites = None if folds is None else sites_of(given.array, part, folds, missing)
        site_codes = sites.codes if sites else None
        cv = cv_type(options)(part.design, options.n_folds, seed, held, site_codes)
        model: Classifier
        if options.classifier == "ridge":
            model = RidgeClassifier(ridge_for(len(part.ids), None, given.n_candidates))
        elif estimator is None:
            model = _built_in(options, cv, given.n_candidates, Spectrum.of(origin_of(kernel)))
        else:
            model = Estimator(unfitted_copy(estimator))
        cv.check(part, model.nested)
        place = Checkpoint.at(checkpoint)
        result = _lazy_test(given, model, part, cv, options, holdout, place)
        return with_sites_named(
            result, given.array, part, sites, centres_strata=isinstance(model, SVM)
        )

    return with_follow_ups(test, study) if pairwise else test(study)


def _check_size(n_samples: int, options: CBTOptions) -> None:
    if options.classifier == "ridge":
        check_count("For cbt, the number of samples", n_samples, 4, predict_options.MAX_SAMPLES)
    else:
        name = 'For cbt without classifier="ridge", the number of samples'
        check_count(name, n_samples, 4, MAX_SAMPLES)


def cv_type(options: CBTOptions) -> type[NestedCV]:
    """Return the kind of cross-validation that the classifier needs."""
    return BlindCV if options.classifier == "ridge" else NestedCV


def _built_in(
    options: CBTOptions, cv: NestedCV, n_candidates: int = 1, spectrum: Spectrum = Spectrum.NARROW
) -> Classifier:
    if options.classifier == "ridge":
        return RidgeClassifier(Ridge(None, n_candidates))
    return SVM.from_options(options, cv, n_candidates, spectrum)


def cbt_now(
    kernels: np.ndarray,
    design: Design,
    seed: int = 0,
    runner: EagerRunner | None = None,
    spectrum: Spectrum = Spectrum.NARROW,
    **settings: Any,
) -> dict[str, np.ndarray]:
    """Return the variables of `cbt` for plain kernels ``(test, ..., N, N)``, computed on the spot.

    Middle axes hold candidates to select from, and ``settings`` are the fields of `CBTOptions`.
    The design must be large enough for the folds. A `CountingRunner` only lists the costs,
    which alone depend on the ``spectrum``.
    """
    options = CBTOptions(**settings)
    cv, rows = cv_type(options)(design, options.n_folds, seed), np.arange(len(design))
    classifier = _built_in(options, cv, kernels[0, ..., 0, 0].size, spectrum)
    return classification_tests(
        runner or EagerRunner(), list(kernels), rows, classifier, cv, options
    )


def _lazy_test(
    given: ModelInput,
    classifier: Classifier,
    study: Study,
    cv: NestedCV,
    options: CBTOptions,
    holdout: Mapping[str, Any] | None,
    checkpoint: Checkpoint | None,
) -> xr.Dataset:
    runner = DaskRunner(checkpoint)
    if isinstance(classifier, RidgeClassifier) and isinstance(classifier.regressor, IterativeRidge):
        summary = iterative_tests(runner, given, study.rows, classifier.regressor, cv, options)
    else:
        inputs = given.data_of_each_test(runner)
        summary = classification_tests(runner, inputs, study.rows, classifier, cv, options)
    attrs = {
        "method": "cbt",
        "seed": cv.seed,
        "statistic_name": "balanced accuracy",
        "n_permutations": options.n_permutations,
        "resampling": permutation_method(cv.permuted_design),
        "exact": False,
        "smallest_pvalue": max(
            cv.permuted_design.smallest_pvalue, 1 / (1 + options.n_permutations)
        ),
        "n_repeats": options.n_repeats,
        "n_folds": options.n_folds,
        "null": options.null,
        **holdout_attrs(holdout),
    }
    if isinstance(classifier, SVM):
        attrs |= {
            "classifier": "svm",
            "C": classifier.C.tolist(),
            "class_weight": classifier.class_weight,
        }
    if isinstance(classifier, RidgeClassifier):
        attrs |= {
            "classifier": "ridge",
            "tuning": "inner folds"
            if classifier.regressor.uses_inner_folds(cv)
            else "generalised cross-validation",
        }
        if options.null != "single":
            attrs["n_tested_repeats"] = options.kept_per_permutation
        attrs |= solver_attrs(classifier.regressor)
    if cv.held_out is not None:
        attrs["held_out_sizes"] = study.take(cv.held_out).attrs["group_sizes"]
    sizes = {PERMUTATION: options.n_permutations, REPEAT: options.n_repeats}
    result = build_result(
        runner,
        summary,
        _variables(given, classifier, cv, options),
        source=given.array,
        tests=given.tests,
        sizes=sizes | {FOLD: cv.n_outer, PREDICTED_GROUP: len(study.groups)},
        study=study,
        attrs=attrs | given.attrs,
    )
    result.coords[PREDICTED_GROUP] = result[GROUP].to_numpy()
    return given.with_selected_values(result)


def _variables(
    given: ModelInput, classifier: Classifier, cv: NestedCV, options: CBTOptions
) -> Layout:
    """Return the layout of the result."""
    names = [*COMMON, "chance", "accuracy", "pvalue_per_repeat", "constant_kernel", "outer_fold"]
    if isinstance(classifier, SVM):
        names += ["inner_fold", "selected_C", "unconverged_fits"]
    if options.null == "adaptive":
        names += ["tested_statistic", "null_repeats"]
    if given.candidates:
        names.append("selected_candidate")
    of_each_group = (GROUP,) if cv.design.n_groups > 2 else ()
    layout = variable_specs(*names) | {
        "statistic_interval": ((..., BOUND), float),
        "auc": ((...,), float),
        "auc_interval": ((..., BOUND), float),
        "sensitivity": ((..., GROUP), float),
        "confusion": ((..., GROUP, PREDICTED_GROUP), float),
        "observed": ((SAMPLE,), np.int8),
        "prediction": ((..., REPEAT, SAMPLE), np.int8),
        "decision": ((..., REPEAT, SAMPLE, *of_each_group), float),
    }
    if isinstance(classifier, RidgeClassifier):
        layout["selected_alpha"] = (..., REPEAT, FOLD), float
        if classifier.regressor.uses_inner_folds(cv):
            layout |= variable_specs("inner_fold")
        if isinstance(classifier.regressor, IterativeRidge):
            layout |= variable_specs("tested_statistic", "unconverged_fits")
    if cv.site is not None:
        layout |= dict.fromkeys(("fold_statistic", "fold_auc"), ((..., FOLD), float))
        layout["fold_interval"] = (..., FOLD, BOUND), float
    if clash := {PREDICTED_GROUP, *layout} & set(given.array.dims):
        raise InputError(f"The result needs the name {clash.pop()!r}. Rename that dimension.")
    return layout
