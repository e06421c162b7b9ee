"""The ridge classifier of a large study, which `stats.predict.iterative` solves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphstats_dask.design.cross_validation import OBSERVED, NestedCV
from graphstats_dask.execution.tasks import DaskRunner, Deferred, TaskResult
from graphstats_dask.stats.cbt import ridge, tasks
from graphstats_dask.stats.cbt.classifiers import NULL_RUN, blank_predictions
from graphstats_dask.stats.cbt.options import CBTOptions
from graphstats_dask.stats.model_input import ModelInput
from graphstats_dask.stats.predict.iterative import IterativeFits, lanes_for
from graphstats_dask.stats.predict.jobs import Repeat
from graphstats_dask.stats.predict.panels import kernel_panels
from graphstats_dask.stats.predict.regressors import Ridge


@dataclass(frozen=True)
class Groups:
    """The groups' indicators, as the question for ridge regression to answer."""

    labelled: NestedCV

    @cached_property
    def cv(self) -> NestedCV:
        blind = self.labelled.without_labels()
        return NestedCV(blind.design, blind.n_folds, blind.seed, blind.held_out, blind.site)

    @property
    def places(self) -> np.ndarray:
        return np.arange(len(self.labelled.design))

    @property
    def n_outputs(self) -> int:
        return len(ridge.fitted_groups(self.labelled.design.n_groups))

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        """Return the labels ``(draw, sample)`` of the draws with these numbers."""
        if not numbers.any():
            return self.labelled.design.labels[None]
        design = self.labelled.permuted_design
        return design.labels[design.permute(self.labelled.seed, numbers)]

    def targets(self, numbers: np.ndarray) -> np.ndarray:
        return ridge.indicators(self.labels(numbers), self.labelled.design.n_groups)


def iterative_tests(
    runner: DaskRunner,
    given: ModelInput,
    rows: np.ndarray,
    regressor: Ridge,
    cv: NestedCV,
    options: CBTOptions,
) -> TaskResult:
    """Return the task that gives the variables of each test, as `classification_tests` does."""
    kernels, groups, tests = kernel_panels(runner, given, rows), Groups(cv), []
    shared_groups, shared_cv = runner.shared(groups), runner.shared(cv)
    lanes = lanes_for(kernels, [groups], regressor, options.n_repeats, options.n_permutations)
    for position in range(given.n_tests):
        fits = IterativeFits(runner, lanes, kernels, position, groups, shared_groups, regressor)
        observed = fits.observed(_observed_run, options.n_repeats)
        draws: Deferred[np.ndarray]
        if cv.held_out is None:
            draws = fits.tested(_drawn_runs, options.n_permutations)
        else:
            (draws,) = tasks.held_out_null(
                runner, observed, shared_cv, len(rows), options.n_permutations
            )
        tests.append(runner.add(_describe_ridge, observed, draws, shared_cv, options.null))
    p_values = runner.add(tasks.plain_significance, tests, 1)
    return runner.add(tasks.summarise_cbt, tests, p_values, shared_cv, options.n_repeats)


def _decisions(cv: NestedCV, outer: np.ndarray, repeat: Repeat) -> np.ndarray:
    """Return the decisions ``(draw, group, sample)``. A sample that no fold tests has 0."""
    targets = repeat.targets
    decisions, added = np.zeros(targets.shape), repeat.found.added.reshape(targets.shape)
    for fold in range(cv.n_outer):
        test = outer == fold
        decisions[..., test] = added[..., test] / ridge.shares(targets[..., ~test])
    return decisions


def _observed_run(groups: Groups, repeat: Repeat) -> np.ndarray:
    """Return one record with the fields of `blank_predictions`, and ``is_constant``."""
    cv, found = groups.labelled, repeat.found
    run = cv.runs([OBSERVED], repeat.number)
    fields = blank_predictions(run, cv.design.n_groups, with_decisions=True).dtype.descr
    record = np.zeros(1, [*fields, ("is_constant", bool)])
    decisions = _decisions(cv, run.outer[0], repeat)
    record["decision"], record["predicted"] = decisions.mT, ridge.predicted_groups(decisions)
    record["penalty"], record["candidate"] = found.alpha[0], found.candidate[0]
    record["accuracy"] = cv.accuracy(run.labels, run.outer, record["predicted"])
    record["is_constant"], record["unconverged_fits"] = found.is_constant, found.unconverged_fits
    return record


def _drawn_runs(groups: Groups, repeat: Repeat) -> np.ndarray:
    cv, labels = groups.labelled, groups.labels(repeat.draws)
    outer = groups.cv.runs([OBSERVED], repeat.number).outer[0]
    predicted = ridge.predicted_groups(_decisions(cv, outer, repeat))
    records = np.zeros(len(labels), NULL_RUN)
    records["accuracy"] = cv.accuracy(labels, np.broadcast_to(outer, labels.shape), predicted)
    return records


def _describe_ridge(
    observed: np.ndarray, draws: np.ndarray, cv: NestedCV, null_name: str
) -> tasks.Variables:
    """Return one test's variables. Without a hold-out, the first of ``draws`` is the tested one."""
    is_constant = bool(observed["is_constant"].all())
    if cv.held_out is not None:
        return tasks.describe_test(observed, [draws], is_constant, cv, null_name)
    variables = tasks.describe_test(observed, [draws[1:]], is_constant, cv, null_name)
    return variables | {"compared": draws["accuracy"]}
