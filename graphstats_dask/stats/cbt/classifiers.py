"""The classifiers of the classification-based test: our SVM on a kernel, or the user's on graphs.

Each prepares its data once, and then predicts the outer folds' test samples in any runs.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphstats_dask.design.cross_validation import SCORE_TOLERANCE, CVRuns, NestedCV
from graphstats_dask.execution.cost import VIEW, Cost
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.numerics.folds import TEST, inner_splits, outer_splits
from graphstats_dask.numerics.svm import one_vs_one
from graphstats_dask.numerics.svm.prepared import (
    Nuisance,
    PreparedKernel,
    factorized,
    prepare_kernel,
)
from graphstats_dask.numerics.svm.projection import StratumMeans
from graphstats_dask.numerics.svm.svc import BatchedSVC
from graphstats_dask.numerics.svm.threshold import UnitPairs
from graphstats_dask.stats.cbt.costs import Costs, Factorization, Spectrum, fits_per_run, svm_costs
from graphstats_dask.stats.cbt.options import UNEQUAL_RATIO, CBTOptions
from graphstats_dask.stats.model_input import are_all_alike, at_mean_covariates, fitted_copy
from graphstats_dask.stats.results import check_kernel_block

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

COEFFICIENTS_AT_A_TIME = 2**19  # samples × SVMs in one call of the solver
MAX_FACTORIZED = 4  # With more candidates, each batch makes ADMM's matrix anew to save memory.
MOST_IN_ONE_TASK = 1000  # With more samples, that matrix is made in a task of its own.

# What is kept of a run under a permutation.
NULL_RUN = np.dtype([("accuracy", float), ("unconverged_fits", np.int64)])


def blank_predictions(runs: CVRuns, n_groups: int, with_decisions: bool) -> np.ndarray:
    """Return a record of zeros for each run, for a classifier to fill."""
    n_runs, n_outer, n_samples = runs.inner.shape
    fields: list[tuple[object, ...]] = [
        *NULL_RUN.descr,
        ("penalty", float, (n_outer,)),  # the C, or α, that was chosen in each outer fold
        ("candidate", np.int64, (n_outer,)),
        ("predicted", np.int8, (n_samples,)),
    ]
    if with_decisions:  # for each group, or for the second of two
        fields.append(("decision", float, (n_samples, 1 if n_groups == 2 else n_groups)))
    return np.zeros(n_runs, fields)


class Candidates(NamedTuple):
    """The SVM's data."""

    kernels: list[PreparedKernel]
    unit_pairs: UnitPairs | None  # for the centred threshold


@dataclass(frozen=True)
class SVM:
    """Chooses C, and one of the candidate kernels, in the inner folds."""

    C: np.ndarray
    class_weight: str | None  # never "auto"
    n_candidates: int = 1
    # Only the estimate of the cost depends on this.
    spectrum: Spectrum = field(default=Spectrum.NARROW, compare=False)
    nested = True

    @classmethod
    def from_options(
        cls, options: CBTOptions, cv: NestedCV, n_candidates: int, spectrum: Spectrum
    ) -> "SVM":
        class_weight, labels = options.class_weight, cv.design.labels
        if class_weight == "auto":  # The groups' sizes are the same under every permutation.
            sizes = np.bincount(labels if cv.held_out is None else labels[~cv.held_out])
            class_weight = "centred" if sizes.max() > UNEQUAL_RATIO * sizes.min() else None
        return cls(np.array(options.C), class_weight, n_candidates, spectrum)

    def factorization(self, cv: NestedCV) -> Factorization:
        if cv.held_out is not None:  # A hold-out has too few fits to repay the matrix.
            return Factorization.NEVER
        if self.n_candidates > MAX_FACTORIZED:
            return Factorization.IN_EACH_BATCH
        is_large = len(cv.design) > MOST_IN_ONE_TASK
        return Factorization.IN_OWN_TASKS if is_large else Factorization.IN_PREPARE

    def cost(self, cv: NestedCV) -> Costs:
        return svm_costs(cv, self.spectrum, self.n_candidates, self.factorization(cv))

    def prepare(self, kernels: np.ndarray, rows: np.ndarray, cv: NestedCV) -> Candidates:
        """Return the candidates among ``kernels``, for the samples at ``rows``."""
        nuisance, when, candidates = _nuisance(cv), self.factorization(cv), []
        for kernel in kernels.reshape(-1, *kernels.shape[-2:]):
            kernel = check_kernel_block(kernel[np.ix_(rows, rows)])
            prepared = prepare_kernel(kernel, nuisance, allow_admm=when is not Factorization.NEVER)
            if cv.held_out is not None and nuisance.training_strata is not None:
                prepared = _centred_on(~cv.held_out, prepared)
            candidates.append(
                factorized(prepared) if when is Factorization.IN_PREPARE else prepared
            )
        if self.class_weight != "centred":
            return Candidates(candidates, None)
        unit = cv.design.unit
        first, second = np.argwhere(unit[:, None] == unit).T.copy()
        return Candidates(candidates, UnitPairs(first, second))

    def is_constant(self, candidates: Candidates) -> bool:
        return all(kernel.is_constant for kernel in candidates.kernels)

    def predict(
        self, candidates: Candidates, cv: NestedCV, runs: CVRuns, with_decisions: bool
    ) -> np.ndarray:
        """Return `blank_predictions`, with all but the accuracy filled in."""
        n_runs, n_outer, n_samples = runs.inner.shape
        runs_at_a_time = COEFFICIENTS_AT_A_TIME // (min(n_samples, 500) * fits_per_run(cv)) + 1
        predictions = blank_predictions(runs, cv.design.n_groups, with_decisions)
        best_score, C_index = np.full((n_runs, n_outer), -1.0), np.zeros((n_runs, n_outer), int)
        # A constant candidate would win whenever the others do no better than chance.
        varying = [i for i, kernel in enumerate(candidates.kernels) if not kernel.is_constant]
        for index in varying or [0]:
            svc = self._svc(candidates, index, cv)
            for start in range(0, n_runs, runs_at_a_time):
                part = slice(start, start + runs_at_a_time)
                some_runs = CVRuns(*(values[part] for values in runs))
                best = _BestSoFar(best_score[part], C_index[part], predictions[part])
                _update_best_kernel(svc, index, cv, some_runs, best)
        predictions["penalty"] = self.C[C_index]
        if with_decisions:
            for index in np.unique(predictions["candidate"]).tolist():
                is_chosen = predictions["candidate"] == index
                svc = self._svc(candidates, index, cv)
                _write_decisions(svc, runs, is_chosen, C_index, predictions["decision"])
        return predictions

    def _svc(self, candidates: Candidates, index: int, cv: NestedCV) -> BatchedSVC:
        kernel, balanced = candidates.kernels[index], self.class_weight is not None
        return BatchedSVC(kernel, self.C, cv.design.n_groups, balanced, candidates.unit_pairs)


def _nuisance(cv: NestedCV) -> Nuisance:
    """Strata are centred once, which uses no labels, unless held-out samples would take part."""
    design = cv.design
    strata = design.stratum if design.stratum.any() else None
    if cv.held_out is None:
        columns = design.covariate_basis
    else:
        columns = design.linear_terms - design.linear_terms[~cv.held_out].mean(axis=0)
    covariates = np.hstack([np.ones((len(design), 1)), columns]) if columns.size else None
    if cv.held_out is None:
        return Nuisance(strata=strata, covariates=covariates)
    return Nuisance(training_strata=strata, covariates=covariates)


def _centred_on(is_trained: np.ndarray, prepared: PreparedKernel) -> PreparedKernel:
    """Return the kernel whose origin is the mean of the training samples.

    A stratum that has none of those, such as a site that is held out whole, is measured from there.
    """
    means = StratumMeans(np.zeros(len(is_trained), int), is_trained)
    return prepared._replace(kernel=means.out_of_kernel(prepared.kernel))


class _BestSoFar(NamedTuple):
    """The best of the candidates that have been tried, in each ``(run, outer fold)``."""

    score: np.ndarray
    C_index: np.ndarray
    predictions: np.ndarray  # a record for each run


def _update_best_kernel(
    svc: BatchedSVC, candidate: int, cv: NestedCV, runs: CVRuns, best: _BestSoFar
) -> None:
    """Let one candidate take over each outer fold in which it beats the best inner score so far."""
    best_score, best_C, predictions = best
    splits = inner_splits(runs.labels, runs.inner, cv.n_inner)
    problems, unconverged = svc.fit_predict(splits)
    predictions["unconverged_fits"] += unconverged.reshape(len(best_score), -1).sum(axis=1)
    score, C_index = one_vs_one.select_C(
        problems, splits.labels, svc.n_groups, cv.n_inner, SCORE_TOLERANCE
    )
    score, C_index = score.reshape(best_score.shape), C_index.reshape(best_score.shape)

    ties_at_smaller_C = (score > best_score - SCORE_TOLERANCE) & (C_index < best_C)
    is_better = (score > best_score + SCORE_TOLERANCE) | ties_at_smaller_C
    if not is_better.any():
        return
    chosen_C, run_of_fold = C_index[is_better], is_better.nonzero()[0].copy()
    best_score[is_better], best_C[is_better] = score[is_better], chosen_C
    predictions["candidate"][is_better] = candidate

    splits = outer_splits(runs.labels[run_of_fold], runs.inner[is_better])
    problems, unconverged = svc.fit_predict(splits, chosen_C)
    predicted = predictions["predicted"].copy()  # The compiled code wants it contiguous.
    one_vs_one.predict(problems, svc.n_groups, chosen_C, run_of_fold, predicted)
    predictions["predicted"] = predicted
    np.add.at(predictions["unconverged_fits"], run_of_fold, unconverged)


def _write_decisions(
    svc: BatchedSVC, runs: CVRuns, is_chosen: np.ndarray, C_index: np.ndarray, decision: np.ndarray
) -> None:
    """Fit the chosen outer folds again, as the first fits stopped once the signs were clear."""
    run_of_split = is_chosen.nonzero()[0]
    splits = outer_splits(runs.labels[run_of_split], runs.inner[is_chosen])
    distances = svc.distances(splits, C_index[is_chosen])[:, -decision.shape[2] :]
    is_tested = splits.role == TEST
    split, sample = is_tested.nonzero()
    place = is_tested.cumsum(axis=1)[split, sample] - 1
    decision[run_of_split[split], sample] = distances[split, :, place]


@dataclass(frozen=True)
class Estimator:
    """Fits a fresh copy of a scikit-learn classifier in each outer fold."""

    template: "BaseEstimator"
    nested = False

    def cost(self, cv: NestedCV) -> Costs:
        """The user's classifier is unknown, and is taken to need 10 ms for a fit."""
        return Costs(run=cv.n_outer * Cost(calls=5000), prepare=VIEW)

    def prepare(self, graphs: np.ndarray, rows: np.ndarray, cv: NestedCV) -> np.ndarray:
        """Strata only confine the permutations here: centred weights would no longer be graphs."""
        return Batch.of(graphs[rows]).weights()

    def is_constant(self, graphs: np.ndarray) -> bool:
        return are_all_alike(graphs)

    def predict(
        self, graphs: np.ndarray, cv: NestedCV, runs: CVRuns, with_decisions: bool
    ) -> np.ndarray:
        """Return `blank_predictions`, with the predicted groups filled in."""
        n_groups = cv.design.n_groups
        predictions = blank_predictions(runs, n_groups, with_decisions)
        for run, fold in np.ndindex(runs.inner.shape[:2]):
            test = runs.outer[run] == fold
            adjusted = at_mean_covariates(graphs, cv.design, ~test)
            labels = runs.labels[run, ~test].astype(np.int64)
            seeds = cv.seed, runs.permutation[run], runs.repeat[run], fold
            model = fitted_copy(self.template, adjusted[~test], labels, *seeds)
            predictions["predicted"][run, test] = model.predict(adjusted[test])
            if with_decisions:
                predictions["decision"][run, test] = _decisions(model, adjusted[test], n_groups)
        return predictions


def _decisions(model: "BaseEstimator", graphs: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the finest scores that the model has, as ``(sample, group)`` or for the second of two.

    A probability, or else a prediction, is taken less one half.
    """
    n_columns = 1 if n_groups == 2 else n_groups
    if hasattr(model, "decision_function"):
        values = np.reshape(model.decision_function(graphs), (len(graphs), -1))
        if values.shape[1] == n_columns:  # It may have a column for each pair instead.
            return values
    if hasattr(model, "predict_proba"):
        return model.predict_proba(graphs)[:, -n_columns:] - 0.5
    return np.equal.outer(model.predict(graphs), np.arange(n_groups))[:, -n_columns:] - 0.5
