"""The work of `predict`: batches of repeats and of permutations."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from graphstats_dask.design.cross_validation import OBSERVED, NestedCV
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.tasks import DaskRunner, TaskResult, batch_size
from graphstats_dask.numerics import scores
from graphstats_dask.stats.model_input import ModelInput
from graphstats_dask.stats.predict.iterative import IterativeFits, IterativeRidge, lanes_for
from graphstats_dask.stats.predict.jobs import Repeat
from graphstats_dask.stats.predict.options import PredictOptions
from graphstats_dask.stats.predict.outcomes import Outcome, Outcomes, outcome_from_values
from graphstats_dask.stats.predict.panels import kernel_panels
from graphstats_dask.stats.predict.regressors import Fold, Predictions, Regressor
from graphstats_dask.stats.predict.scoring import (
    correlated,
    describe_prediction,
    summarise_predictions,
)

TARGETS_AT_A_TIME = 256  # So many rows stay in the processor's cache, and still multiply quickly.

# The number of an outcome and of an input, its observed records, and its null unless it has a
# hold-out.
Test = tuple[int, int, TaskResult, list[TaskResult]]


def prediction_tests(
    runner: DaskRunner,
    given: ModelInput,
    regressor: Regressor,
    outcomes: Outcomes,
    options: PredictOptions,
) -> TaskResult:
    """Return the task that gives the variables of each outcome's test on each input."""
    n_samples = len(outcomes.everyone.ids)
    if isinstance(regressor, IterativeRidge):
        shared = [_made_on_workers(runner, outcome, outcomes) for outcome in outcomes.each]
        found = _iterative_tests(runner, given, regressor, outcomes, shared, options)
    else:
        shared = list(map(runner.shared, outcomes.each))
        found = _direct_tests(runner, given, regressor, outcomes.each, shared, options)
    tests, n_values = {}, options.n_repeats * n_samples
    describing = Cost(steps=100 * n_values, scratch=64 * n_values, result=16 * n_values)
    for number, position, observed, null in found:
        has_observed_draw = isinstance(regressor, IterativeRidge) and bool(null)
        if not null:
            each, count = Cost(steps=30 * n_samples, result=8), options.n_permutations
            draws: dict[str, Any] = {"count": count, "size": batch_size(each.seconds, count)}
            null = [runner.batches(_held_out_r, observed, shared[number], each=each, **draws)]
        args = observed, null, shared[number], n_samples, has_observed_draw
        tests[number, position] = runner.add(describe_prediction, *args, cost=describing)
    ordered = [tests[key] for key in sorted(tests)]
    cost = len(tests) * Cost(steps=100 * n_values, result=28 * n_values)
    return runner.add(
        summarise_predictions, ordered, shared, options.n_repeats, n_samples, cost=cost
    )


def _made_on_workers(runner: DaskRunner, outcome: Outcome, outcomes: Outcomes) -> TaskResult:
    """Return the outcome, from its values and the design that all outcomes share.

    Each one's own design would take twenty times the room in the graph. It is sent only if it is no
    part of everyone's, as when none of its samples has some category of a covariate.
    """
    values = np.full(len(outcomes.everyone.ids), np.nan)
    values[outcome.places] = outcome.values
    parts = values, outcomes.shared_cv, outcomes.everyone.rows
    if digest(outcome_from_values(*parts)) != digest(outcome):
        return runner.shared(outcome)
    n_bytes = 2 * outcome.cv.design.covariates.nbytes + 20 * values.nbytes
    cost = Cost(steps=500 * len(values), result=n_bytes)
    return runner.add(outcome_from_values, *map(runner.shared, parts), cost=cost)


def _direct_tests(
    runner: DaskRunner,
    given: ModelInput,
    regressor: Regressor,
    outcomes: list[Outcome],
    shared: list[TaskResult],
    options: PredictOptions,
) -> Iterator[Test]:
    """Yield the tests of a model that is set up once in each fold, and then takes any targets."""
    inputs, shared_regressor = given.data_of_each_test(runner), runner.shared(regressor)
    n_repeats, n_draws = options.n_repeats, options.n_permutations
    n_null_runs = len(outcomes) * len(inputs) * options.n_tested_repeats * n_draws
    preparing = Cost(steps=3 * given.array.size, result=8 * given.array.size) * (1 / len(inputs))
    for alike in _with_the_same_samples(outcomes):
        rows, cv = outcomes[alike[0]].rows, outcomes[alike[0]].cv
        targets = runner.shared(np.array([outcomes[number].values for number in alike]))
        set_up, per_target = regressor.cost(cv)
        per_repeat = set_up.work + len(alike) * (per_target + Cost(result=16 * len(rows)))
        repeats: dict[str, Any] = {
            "count": n_repeats,
            "size": batch_size(per_repeat.seconds, len(inputs) * n_repeats),
            "each": per_repeat,
            "once": Cost(scratch=set_up.scratch + set_up.result / cv.n_outer),
        }
        draws: dict[str, Any] = {
            "count": n_draws,
            # A matrix product needs some dozens of rows to reach its speed.
            "size": batch_size(per_target.seconds, n_null_runs, min(set_up.seconds / 20, 1)),
            "each": per_target + Cost(result=8),
            "once": Cost(scratch=80 * TARGETS_AT_A_TIME * len(rows)),
        }
        tested_repeats = range(options.n_tested_repeats if cv.held_out is None else 0)
        for position, data in enumerate(inputs):
            prepared = runner.add(_prepare, shared_regressor, data, rows, cost=preparing)
            model = shared_regressor, prepared, runner.shared(cv)
            observed = runner.batches(_observed_repeats, *model, targets, **repeats)
            folds = [runner.add(_folds_of_repeat, *model, at, cost=set_up) for at in tested_repeats]
            for column, number in enumerate(alike):
                null = [runner.batches(_null_r, each, shared[number], **draws) for each in folds]
                yield number, position, runner.add(_column, observed, column), null


def _iterative_tests(
    runner: DaskRunner,
    given: ModelInput,
    regressor: IterativeRidge,
    outcomes: Outcomes,
    shared: list[TaskResult],
    options: PredictOptions,
) -> Iterator[Test]:
    kernels = kernel_panels(runner, given, outcomes.everyone.rows)
    lanes = lanes_for(kernels, outcomes.each, regressor, options.n_repeats, options.n_permutations)
    for number, outcome in enumerate(outcomes.each):
        # The null's regression has some 40 curves, steps and products for each covariate.
        n_values = len(outcome.rows) * 40 * outcome.cv.design.covariates.shape[1]
        cost = Cost(products=4000 * n_values, scratch=32 * n_values, result=8 * n_values)
        ready = None
        for position in range(given.n_tests):
            fits = IterativeFits(
                runner, lanes, kernels, position, outcome, shared[number], regressor
            )
            observed, null = fits.observed(_score_observed, options.n_repeats), []
            if outcome.cv.held_out is None:
                ready = ready or runner.add(
                    _with_fitted_null, shared[number], lanes.ahead, cost=cost
                )
                fits = replace(fits, shared_question=ready)
                null = [fits.tested(_score_draws, options.n_permutations)]
            yield number, position, observed, null


def _with_fitted_null(outcome: Outcome, waited_for: object) -> Outcome:
    """Return the outcome ready for its draws. That takes memory, so it waits for its turn."""
    return replace(outcome, null=outcome.null.fitted())


def _score_observed(_: Outcome, repeat: Repeat) -> np.ndarray:
    return _records(repeat.found, ("unconverged_fits", np.int64))


def _score_draws(outcome: Outcome, repeat: Repeat) -> np.ndarray:
    values, found = repeat.targets[:, 0], repeat.found
    return scores.pearson(*correlated(outcome.cv, values, found.baseline, found.added))


def _records(found: Predictions, *further_fields: tuple[str, type]) -> np.ndarray:
    """Return the predictions as a record for each target."""
    each_sample, each_fold = found.added.shape[1:], found.alpha.shape[1:]
    fields: list[Any] = [
        ("baseline", float, each_sample),
        ("added", float, each_sample),
        ("alpha", float, each_fold),
        ("candidate", np.int64, each_fold),
        ("is_constant", bool),
        *further_fields,
    ]
    records = np.zeros(len(found.added), fields)
    for name, *_ in fields:
        records[name] = getattr(found, name)
    return records


def cross_validate(
    folds: Iterable[Fold], cv: NestedCV, targets: np.ndarray, permutations: np.ndarray
) -> Predictions:
    """Return the predictions of ``targets``, whose rows are the ``permutations`` of outcomes."""
    found = Predictions.blank(len(targets), cv)
    for number, fold in enumerate(folds):
        train_targets = targets.take(fold.split.train, axis=1)
        tuned = fold.predict(train_targets, permutations)
        found.fill(number, fold.split.test, fold.split.baseline(train_targets), tuned)
        found.is_constant = found.is_constant and fold.is_constant
    return found


def _with_the_same_samples(outcomes: list[Outcome]) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for number, outcome in enumerate(outcomes):
        groups.setdefault(digest(outcome.rows), []).append(number)
    return list(groups.values())


def _prepare(regressor: Regressor, data: np.ndarray, rows: np.ndarray) -> Any:
    return regressor.prepare(data, rows)


def _folds_of_repeat(regressor: Regressor, data: Any, cv: NestedCV, repeat: int) -> list[Fold]:
    return list(regressor.folds(data, cv, repeat))


def _column(records: np.ndarray, column: int) -> np.ndarray:
    return records[:, column].copy()


def _observed_repeats(
    regressor: Regressor, data: Any, cv: NestedCV, targets: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """Return records ``(repeat, outcome)`` of these repeats, with the fields of `Predictions`."""
    draws = np.full(len(targets), OBSERVED)
    by_repeat = (regressor.folds(data, cv, repeat) for repeat in range(start, stop))
    return np.stack([_records(cross_validate(folds, cv, targets, draws)) for folds in by_repeat])


def _in_parts(start: int, stop: int) -> list[np.ndarray]:
    """Return the numbers of these draws, a few at a time. They follow the observed one."""
    numbers = 1 + np.arange(start, stop)
    return np.array_split(numbers, max(len(numbers) // TARGETS_AT_A_TIME, 1))


def _null_r(folds: list[Fold], outcome: Outcome, start: int, stop: int) -> np.ndarray:
    """Return r in one repeat of each of these draws."""
    parts = []
    for numbers in _in_parts(start, stop):
        targets = outcome.null.outcomes(numbers)
        found = cross_validate(folds, outcome.cv, targets, numbers)
        parts.append(scores.pearson(*correlated(outcome.cv, targets, found.baseline, found.added)))
    return np.concatenate(parts)


def _held_out_r(observed: np.ndarray, outcome: Outcome, start: int, stop: int) -> np.ndarray:
    """Return r between the one model's predictions and draws of the held-out outcomes."""
    parts = []
    for numbers in _in_parts(start, stop):
        targets = np.zeros((len(numbers), len(outcome.values)))
        targets[:, outcome.cv.held_out] = outcome.null.outcomes(numbers)
        sides = correlated(outcome.cv, targets, observed["baseline"], observed["added"])
        parts.append(scores.pearson(*sides))
    return np.concatenate(parts)
