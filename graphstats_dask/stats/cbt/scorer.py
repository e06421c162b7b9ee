"""One kernel, or one set of graphs, made ready to be cross-validated under any permutation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphstats_dask.design.cross_validation import NestedCV
from graphstats_dask.execution.cost import FREE, Cost
from graphstats_dask.execution.tasks import Deferred, Runner
from graphstats_dask.numerics.sized import Sized
from graphstats_dask.numerics.svm import prepared
from graphstats_dask.stats.cbt.classifiers import SVM, Estimator
from graphstats_dask.stats.cbt.costs import Factorization, Spectrum, step_matrix_cost
from graphstats_dask.stats.cbt.ridge import RidgeClassifier

Classifier = SVM | RidgeClassifier | Estimator


@dataclass(frozen=True)
class Scorer(Sized):
    classifier: Classifier
    cv: NestedCV
    prepared: Any  # whatever the classifier's ``prepare`` returned

    def cross_validate(
        self, permutations: ArrayLike, repeats: ArrayLike, with_decisions: bool = False
    ) -> np.ndarray:
        """Return a record for each run, with the fields of `classifiers.blank_predictions`."""
        runs = self.cv.runs(permutations, repeats)
        records = self.classifier.predict(self.prepared, self.cv, runs, with_decisions)
        records["accuracy"] = self.cv.accuracy(runs.labels, runs.outer, records["predicted"])
        return records

    @property
    def is_constant(self) -> bool:
        """Whether the data cannot tell any two samples apart."""
        return self.classifier.is_constant(self.prepared)


def add_scorers(
    runner: Runner,
    inputs: Sequence[Deferred[np.ndarray]],
    rows: np.ndarray,
    classifier: Classifier,
    cv: NestedCV,
) -> list[Any]:
    """Return the `Scorer` of each input, or the last of the tasks that make it."""
    cost, shared = classifier.cost(cv).prepare, (runner.shared(classifier), runner.shared(cv))
    scorers = [runner.add(prepare_scorer, data, rows, *shared, cost=cost) for data in inputs]
    if (
        not isinstance(classifier, SVM)
        or classifier.factorization(cv) != Factorization.IN_OWN_TASKS
    ):
        return scorers
    each = FREE if classifier.spectrum is Spectrum.LOW_RANK else step_matrix_cost(len(rows))
    whole = Cost(result=cost.result + classifier.n_candidates * each.result)

    def add_matrices(scorer: Deferred[Scorer]) -> Any:
        matrices = [
            runner.add(_step_matrix, scorer, kernel, cost=each)
            for kernel in range(classifier.n_candidates)
        ]
        return runner.add(_with_matrices, scorer, matrices, cost=whole)

    return [add_matrices(scorer) for scorer in scorers]


def prepare_scorer(
    data: np.ndarray, rows: np.ndarray, classifier: Classifier, cv: NestedCV
) -> Scorer:
    """Return the scorer of the samples at ``rows`` of the data."""
    return Scorer(classifier, cv, classifier.prepare(data, rows, cv))


def _step_matrix(scorer: Scorer, candidate: int) -> np.ndarray | None:
    return prepared.step_matrix(scorer.prepared.kernels[candidate])


def _with_matrices(scorer: Scorer, matrices: list[np.ndarray | None]) -> Scorer:
    kernels = list(map(prepared.with_matrix, scorer.prepared.kernels, matrices))
    return replace(scorer, prepared=scorer.prepared._replace(kernels=kernels))
