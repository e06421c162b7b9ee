"""Prediction of a score from graphs: cross-validated r against its permutation null."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from graphstats_dask.design.columns import ColumnLike, ColumnsLike, MissingCodes
from graphstats_dask.design.left_out_sites import check_one_way_to_split, with_sites_named
from graphstats_dask.errors import InputError
from graphstats_dask.execution.checkpoint import Checkpoint
from graphstats_dask.execution.tasks import DaskRunner
from graphstats_dask.execution.urls import PathOrURL
from graphstats_dask.kernels.for_tests import kernel_for_test
from graphstats_dask.schema import FOLD, PERMUTATION, REPEAT, SAMPLE, check_count
from graphstats_dask.stats.model_input import (
    ModelInput,
    dimension_names,
    graph_input,
    holdout_attrs,
    kernel_input,
    unfitted_copy,
)
from graphstats_dask.stats.predict.iterative import IterativeRidge, ridge_for, solver_attrs
from graphstats_dask.stats.predict.options import (
    MAX_PREDICTIONS,
    MAX_SAMPLES,
    MAX_SAMPLES_OF_ESTIMATOR,
    PredictOptions,
)
from graphstats_dask.stats.predict.outcomes import OUTCOME, Outcomes, resolve_outcomes
from graphstats_dask.stats.predict.regressors import Estimator, Regressor, Ridge
from graphstats_dask.stats.predict.scoring import is_partial
from graphstats_dask.stats.predict.tasks import prediction_tests
from graphstats_dask.stats.results import (
    BOUND,
    COMMON,
    Layout,
    build_result,
    check_permutations,
    validate_test_kernel,
    variable_specs,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def predict(
    kernel: xr.DataArray,
    outcome: ColumnsLike,
    *,
    n_repeats: int = PredictOptions.n_repeats,
    n_permutations: int = PredictOptions.n_permutations,
    n_folds: int = PredictOptions.n_folds,
    alpha: float | Sequence[float] | None = PredictOptions.alpha,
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
    seed: int = 0,
    checkpoint: PathOrURL | None = None,
) -> xr.Dataset:
    """Predict a score from the graphs, and test whether that goes better than by chance.

    The model is kernel ridge regression, whose intercept and covariates are not penalised. Each
    training set chooses its own penalty, and does so again under every permutation.

    Above 3,000 samples the model is solved by conjugate gradients, on a kernel that is spread over
    the workers. Inner folds then always choose the penalty, and the test compares simplified fits
    of the first repeat, for the outcome as for each permutation.

    Parameters
    ----------
    kernel : xarray.DataArray
        ``(..., sample, sample_2)``, or graphs when there is an ``estimator``. Each position in the
        other dimensions is one test, and all tests share their permutations and folds.
    outcome : str, array_like or list of them
        The score: a sample coordinate's name, or one value for each sample. A list, a dict or a
        DataFrame of scores adds the dimension ``outcome``. Each is predicted in the samples that
        have it, and they are corrected together.
    n_repeats : int, default 100
        How many times the outcome is cross-validated, each time on new folds. The test uses the
        first 10 repeats, of the outcome and of each permutation.
    n_permutations : int, default 10,000
        The size of the null distribution. The smallest p-value is 1 / (1 + ``n_permutations``).
    n_folds : int, default 5
        The number of outer folds, and of inner folds where there are any.
    alpha : float or list of float, optional
        The penalties to choose from, as in scikit-learn's ``KernelRidge``. By default, 11 values
        from 0.001 to 100 times the mean eigenvalue of the centred training kernel. Generalised
        cross-validation chooses, or inner folds do if there are relatives, repeated scans or
        ``folds``.
    select : str or list of str, optional
        Dimensions of the kernel that are chosen along with the penalty.
    folds : str or array_like, optional
        A column, such as site, each of whose values is left out in turn. The inner folds are its
        values too, and r is taken and outcomes are permuted within each. ``n_repeats`` then has
        no effect.
    holdout : dict, optional
        Such as ``{"site": "UMich"}``: tune and train on the other samples, score once on these,
        and permute only their outcomes. ``n_repeats`` then has no effect.
    estimator : scikit-learn regressor, optional
        Takes the place of ridge regression. It gets ``(n, V, V)`` arrays, and every
        ``random_state`` in it derives from ``seed``.
    modes : str or list of str, optional
        Middle dimensions of the graphs that the estimator gets whole, as ``(n, ..., V, V)``.
    subject : str, array_like or None, default "auto"
        The person whom each scan is of. A person's scans stay in one fold. ``"auto"`` takes the
        coordinate ``subject`` if there is one, and None declares that each scan is of another
        person.
    family : str or array_like, optional
        Groups of relatives, such as twins. A family stays in one fold, and exchanges its outcomes
        only with families of the same make-up.
    strata : str, array_like or list of them, optional
        Columns, such as site, within which outcomes are permuted and r is taken. Each stratum has
        an intercept of its own, and the folds are balanced over them.
    covariates : str, array_like or list of them, optional
        Columns, such as age, that are fitted in each training set. The null keeps the outcome's
        link to them, also where that is not a straight line.
    missing : scalar or list, optional
        Codes, such as −9999, that mean a missing value. Samples with one are left out.
    seed : int, default 0
        Fixes the permutations and the folds.
    checkpoint : path or fsspec URL, optional
        Where finished work is kept, so that an interrupted or extended run goes on from it.

    Returns
    -------
    xarray.Dataset
        A lazy result. ``statistic`` is Pearson's r between ``observed`` and ``prediction``, as the
        mean of ``r_per_repeat``, and ``statistic_interval`` is its 95% confidence interval. With
        covariates or strata, r is taken after ``baseline_prediction``, which uses those alone, is
        subtracted from both. ``r_squared`` and the mean absolute error ``mae`` score the whole
        model, ``baseline_r_squared`` and ``baseline_mae`` the baseline, and ``r_squared_gain`` is
        what the graphs add. ``pvalue`` ranks ``tested_statistic`` in ``null_distribution``, whose
        mean is ``chance``. Several tests add ``pvalue_fwer`` and ``pvalue_global``. Each repeat
        has its ``outer_fold`` and ``selected_alpha``, and ``folds`` adds each site's
        ``fold_statistic`` with its ``fold_interval``, ``fold_r_squared`` and ``fold_mae``, and
        ``pooled_r``, in which differences between the sites count too.

    References
    ----------
    He T, Kong R, Holmes AJ, et al. (2020). Deep neural networks and kernel regression achieve
    comparable accuracies for functional connectivity prediction of behavior and demographics.

    Golub GH, Heath M, Wahba G (1979). Generalized cross-validation as a method for choosing a good
    ridge parameter.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> kernel = gs.kernels.dce(gs.datasets.cohort(200))
    >>> result = gs.predict(kernel, "age", n_repeats=5, n_permutations=999).compute()
    >>> bool(result.statistic > 0.2), float(result.pvalue)
    (True, 0.001)
    """
    options = PredictOptions(n_permutations, n_repeats, n_folds, alpha)
    check_one_way_to_split(holdout, folds)
    if holdout is not None or folds is not None:
        options = replace(options, n_repeats=1)
    seed = check_count("seed", seed, 0, 2**63 - 1)
    select, modes = dimension_names(select), dimension_names(modes)
    if estimator is None:
        kernel = validate_test_kernel(kernel)
    elif select or alpha is not None:
        raise InputError(
            "select and alpha are for the built-in ridge regression. Wrap the estimator in "
            "GridSearchCV to tune it."
        )
    else:
        given = graph_input(kernel, estimator, modes)
        kernel = given.array
    design = {"subject": subject, "family": family, "strata": strata, "covariates": covariates}
    outcomes = resolve_outcomes(
        kernel, outcome, design, missing, folds, holdout, options.n_folds, seed
    )
    study = outcomes.everyone
    most = MAX_SAMPLES if estimator is None else MAX_SAMPLES_OF_ESTIMATOR
    check_count("For predict, the number of samples", len(study.ids), 4, most)

    regressor: Regressor
    if estimator is None:
        kernel = kernel_for_test(kernel, study.rows, Checkpoint.at(checkpoint))
        given = kernel_input(kernel, select, modes)
        alphas = None if options.alpha is None else tuple(np.ravel(options.alpha).tolist())
        regressor = ridge_for(len(study.ids), alphas, given.n_candidates)
    else:
        regressor = Estimator(unfitted_copy(estimator))
    n_tests = given.n_tests * len(outcomes.each)
    check_permutations(options.n_permutations, seed, n_tests * options.n_tested_repeats)
    n_predictions = n_tests * options.n_repeats * len(study.ids)
    check_count("Samples × tests × repeats", n_predictions, 1, MAX_PREDICTIONS)

    runner = DaskRunner(Checkpoint.at(checkpoint))
    summary = prediction_tests(runner, given, regressor, outcomes, options)
    n_outer = outcomes.each[0].cv.n_outer
    result = build_result(
        runner,
        summary,
        _variables(given, regressor, outcomes),
        source=given.array,
        tests=outcomes.dimension | given.tests,
        sizes={PERMUTATION: options.n_permutations, REPEAT: options.n_repeats, FOLD: n_outer},
        study=study,
        attrs=_attrs(given, regressor, outcomes, options) | holdout_attrs(holdout) | given.attrs,
    )
    result = outcomes.named(given.with_selected_values(result))
    return with_sites_named(result, given.array, study, outcomes.sites)


def _variables(given: ModelInput, regressor: Regressor, outcomes: Outcomes) -> Layout:
    """Return the layout of the result. The folds differ between outcomes, not between kernels."""
    per_outcome = tuple(outcomes.dimension)
    layout = variable_specs(*COMMON, "tested_statistic", "chance", "r_squared", "constant_kernel")
    for name in ("mae", "baseline_r_squared", "baseline_mae", "r_squared_gain"):
        layout[name] = (...,), float
    layout |= {
        "statistic_interval": ((..., BOUND), float),
        "r_per_repeat": ((..., REPEAT), float),
        "prediction": ((..., REPEAT, SAMPLE), float),
        "baseline_prediction": ((..., REPEAT, SAMPLE), float),
        "observed": ((*per_outcome, SAMPLE), float),
        "outer_fold": ((*per_outcome, REPEAT, SAMPLE), np.int16),
    }
    if isinstance(regressor, Ridge):
        layout["selected_alpha"] = (..., REPEAT, FOLD), float
    if any(regressor.uses_inner_folds(outcome.cv) for outcome in outcomes.each):
        layout["inner_fold"] = (*per_outcome, REPEAT, FOLD, SAMPLE), np.int16
    if isinstance(regressor, IterativeRidge):
        layout |= variable_specs("unconverged_fits")
    if given.candidates:
        layout |= variable_specs("selected_candidate")
    if outcomes.sites is not None:
        layout["pooled_r"] = (...,), float
        layout["fold_interval"] = (..., FOLD, BOUND), float
        for name in ("fold_statistic", "fold_r_squared", "fold_mae"):
            layout[name] = (..., FOLD), float
    if clash := {OUTCOME, *layout} & set(given.array.dims):
        raise InputError(f"The result needs the name {clash.pop()!r}. Rename that dimension.")
    return layout


def _attrs(
    given: ModelInput, regressor: Regressor, outcomes: Outcomes, options: PredictOptions
) -> dict[str, Any]:
    each, cv = outcomes.each, outcomes.each[0].cv
    smallest_pvalue = max(outcome.null.smallest_pvalue for outcome in each)
    attrs = {
        "method": "predict",
        "seed": cv.seed,
        "statistic_name": "partial r" if any(is_partial(own.cv) for own in each) else "r",
        "n_permutations": options.n_permutations,
        "resampling": " and ".join(sorted({outcome.null.method for outcome in each})),
        "exact": False,
        "smallest_pvalue": max(smallest_pvalue, 1 / (1 + options.n_permutations)),
        "n_repeats": options.n_repeats,
        "n_tested_repeats": options.n_tested_repeats,
        "n_folds": options.n_folds,
    }
    if isinstance(regressor, Ridge):
        attrs["alpha"] = None if regressor.alphas is None else list(regressor.alphas)
        attrs["tuning"] = "generalised cross-validation" if regressor.has_choice else None
        if any(regressor.uses_inner_folds(outcome.cv) for outcome in each):
            attrs["tuning"] = "inner folds"
        attrs |= solver_attrs(regressor)
    if cv.held_out is not None:
        attrs["n_held_out"] = len(each[0].null.everyone)
    return attrs
