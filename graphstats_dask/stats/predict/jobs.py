"""What a job of `stats.predict.iterative` is asked, and how its solutions become scores."""

from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphstats_dask.design.cross_validation import NestedCV
from graphstats_dask.execution.checkpoint import NUMERICS_VERSION, Checkpoint
from graphstats_dask.execution.digest import digest
from graphstats_dask.numerics import ridge
from graphstats_dask.stats.predict.regressors import Predictions


class Question(Protocol):
    """What is to be predicted: an outcome, or the indicators of groups."""

    @property
    def cv(self) -> NestedCV: ...

    @property
    def places(self) -> np.ndarray:
        """Where its samples lie among those of the panels."""

    @property
    def n_outputs(self) -> int: ...

    def targets(self, numbers: np.ndarray) -> np.ndarray:
        """Return the values ``(draw, output, sample)`` of the draws with these numbers."""


class Job(NamedTuple):
    """The cross-validations of some draws, in some repeats. Both are given by their numbers."""

    repeats: range
    draws: range


class Repeat(NamedTuple):
    """One cross-validation of some draws."""

    number: int
    draws: np.ndarray
    targets: np.ndarray  # (draw, output, sample)
    found: Predictions


Score = Callable[[Any, Repeat], np.ndarray]  # For a question, it gives a row for each draw.


def n_covariate_terms(question: Question) -> int:
    """Return about how many columns the covariates take in a model: a slope and three curves."""
    return 4 * int(question.cv.design.covariates.shape[1])


def job_targets(
    question: Question, job: Job, saved: np.ndarray | None, waited_for: object
) -> np.ndarray | None:
    """Return the job's targets, which all its other tasks need.

    A job whose scores were saved has none, and so does no work.
    """
    return question.targets(np.array(job.draws)) if saved is None else None


def score_job(
    score: Score,
    question: Question,
    job: Job,
    targets: np.ndarray | None,
    solved: list[list[list[ridge.Solution]]],
    saved: np.ndarray | None,
) -> np.ndarray | None:
    """Return the scores, from the solutions of each candidate, group of folds and fold."""
    if targets is None:
        return saved
    draws, scores = np.array(job.draws), []
    # Each entry is one outer fold's solution on every candidate. The repeats follow one another.
    by_fold = zip(*map(chain.from_iterable, solved), strict=True)
    for repeat in job.repeats:
        found = Predictions.blank(len(draws) * question.n_outputs, question.cv)
        for fold, solutions in enumerate(islice(by_fold, question.cv.n_outer)):
            compared = ridge.worth_comparing([solution.is_constant for solution in solutions])
            tuned = ridge.best_of((at, solutions[at].tuned, solutions[at].error) for at in compared)
            found.fill(fold, solutions[0].test, solutions[0].baseline, tuned)
            found.is_constant &= all(solution.is_constant for solution in solutions)
            found.unconverged_fits += sum(not solution.is_converged for solution in solutions)
        scores.append(score(question, Repeat(repeat, draws, targets, found)))
    return np.concatenate(scores)


def checkpoint_folder(
    score: Score, question: str, alphas: Sequence[float] | None, panels: list[str]
) -> str:
    """Return where a checkpoint keeps the jobs of this question on these panels."""
    return f"ridge-job-{digest(NUMERICS_VERSION, score.__name__, question, alphas, panels)}"


def saved_scores(checkpoint: Checkpoint, folder: str, job: Job) -> np.ndarray | None:
    """Return the job's scores, if the checkpoint has them."""
    return checkpoint.read(f"{folder}/{_file_name(job)}")


def save_scores(
    checkpoint: Checkpoint, folder: str, job: Job, scores: np.ndarray, saved: np.ndarray | None
) -> np.ndarray:
    """Return the job's scores, once the checkpoint has them."""
    if saved is None:
        checkpoint.write(f"{folder}/{_file_name(job)}", scores)
    return scores


def _file_name(job: Job) -> str:
    return digest(list(job.repeats), list(job.draws))
