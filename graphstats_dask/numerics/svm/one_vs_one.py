"""Each split becomes one SVM for each pair of groups, and their decisions become votes and scores.

A split's test samples are numbered from 0 by their ``place``.
"""

import math
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import TEST, TRAIN, Splits
from graphstats_dask.numerics.jit import compiled, inlined


class BinaryProblems(NamedTuple):
    """One SVM for each split and pair of groups, in that order. A solver fills its decisions.

    Decisions stop changing at small and at large C. So a solver fills them only from ``first_C`` to
    ``last_C``, and those at either end hold for all values beyond it.
    """

    # For each split
    test_samples: np.ndarray  # (split, place)
    n_test: np.ndarray
    # For each problem
    split: np.ndarray
    sign: np.ndarray  # (problem, sample): y for the two groups' training samples, and else 0
    weight: np.ndarray  # (problem, 2): what multiplies C where y is 1, and where it is −1
    C_start: np.ndarray  # the index of the first C at which decisions are wanted
    C_stop: np.ndarray  # and of the one after the last
    shares: np.ndarray  # (problem, sample): ω of `threshold`; no rows if the intercept decides
    own_terms: np.ndarray  # likewise, its o
    decisions: np.ndarray  # (problem, C, place): whether the group with y = 1 wins
    distances: np.ndarray  # (problem, place): NaN until found; no rows if only signs are wanted
    # (problem, 3, sample): ADMM's β, decision values and their errors; no rows unless wanted
    solutions: np.ndarray
    first_C: np.ndarray
    last_C: np.ndarray

    def of_split(self, split: int) -> "BinaryProblems":
        """Return a view of one split's problems, through which their decisions can be filled."""
        n_pairs = len(self.split) // len(self.n_test)
        own = slice(split * n_pairs, (split + 1) * n_pairs)
        return BinaryProblems(self.test_samples, self.n_test, *(values[own] for values in self[2:]))


def make_problems(
    splits: Splits, n_groups: int, C_start: np.ndarray, C_stop: np.ndarray, balanced: bool
) -> BinaryProblems:
    """Return the splits' problems. ``C_start`` and ``C_stop`` have an index for each split."""
    n_splits, n_samples = splits.role.shape
    n_pairs, n_test = math.comb(n_groups, 2), (splits.role == TEST).sum(1, np.int32)
    n_problems = n_splits * n_pairs
    problems = BinaryProblems(
        test_samples=np.empty((n_splits, n_test.max() + 1), np.uint32),
        n_test=n_test,
        split=np.arange(n_splits).repeat(n_pairs),
        sign=np.empty((n_problems, n_samples), np.int8),
        weight=np.ones((n_problems, 2)),
        C_start=C_start.repeat(n_pairs),
        C_stop=C_stop.repeat(n_pairs),
        shares=np.empty((0, 0), np.float32),
        own_terms=np.empty((0, 0), np.float32),
        decisions=np.empty((n_problems, C_stop.max(), n_test.max()), np.bool_),
        distances=np.empty((0, 0)),
        solutions=np.empty((0, 0, 0)),
        first_C=np.zeros(n_problems, np.int64),
        last_C=np.zeros(n_problems, np.int64),
    )
    _fill_problems(splits, problems, np.empty(n_groups), balanced)
    return problems


@compiled
def _fill_problems(
    splits: Splits, problems: BinaryProblems, group_sizes: np.ndarray, balanced: bool
) -> None:
    n_groups, problem = len(group_sizes), 0
    for split in range(len(splits.role)):
        labels, role, place = splits.labels[split], splits.role[split], 0
        # To write every sample, and move on only after a test sample, spares the loop a branch.
        for i in range(len(role)):
            problems.test_samples[split, place] = i
            place += role[i] == TEST
        n_train = _count_training_samples(labels, role, group_sizes)
        for first in range(n_groups):
            for second in range(first + 1, n_groups):
                sign = problems.sign[problem]
                for i in range(len(role)):
                    y = np.int8(labels[i] == first) - np.int8(labels[i] == second)
                    sign[i] = (role[i] == TRAIN) * y
                if balanced:
                    problems.weight[problem, 0] = n_train / (n_groups * group_sizes[first])
                    problems.weight[problem, 1] = n_train / (n_groups * group_sizes[second])
                problem += 1


@inlined
def _count_training_samples(labels: np.ndarray, role: np.ndarray, group_sizes: np.ndarray) -> int:
    """Fill ``group_sizes``, and return their sum."""
    n_train = 0
    for group in range(len(group_sizes)):
        size = 0
        for i in range(len(role)):
            size += (role[i] == TRAIN) & (labels[i] == group)
        group_sizes[group] = size
        n_train += size
    return n_train


@inlined
def _nearest_filled(problems: BinaryProblems, problem: int, C_index: int) -> int:
    """Return the index of the C whose decisions hold at this one."""
    return min(max(C_index, problems.first_C[problem]), problems.last_C[problem])


@inlined
def _vote(
    problems: BinaryProblems, split: int, C_index: int, votes: np.ndarray, predicted: np.ndarray
) -> None:
    """Predict at each place the group with the most wins, and of those the first, like libsvm."""
    n_groups, n_test = len(votes), problems.n_test[split]
    problem = split * n_groups * (n_groups - 1) // 2
    if n_groups == 2:
        first_wins = problems.decisions[problem, _nearest_filled(problems, problem, C_index)]
        for place in range(n_test):
            predicted[place] = not first_wins[place]
        return
    for group in range(n_groups):
        for place in range(n_test):
            votes[group, place] = predicted[place] = 0
    for first in range(n_groups):
        for second in range(first + 1, n_groups):
            first_wins = problems.decisions[problem, _nearest_filled(problems, problem, C_index)]
            for place in range(n_test):
                votes[first, place] += first_wins[place]
                votes[second, place] += not first_wins[place]
            problem += 1
        for place in range(n_test):  # The group `first` has all of its votes now.
            if votes[first, place] > votes[predicted[place], place]:
                predicted[place] = first


@compiled
def predict(
    problems: BinaryProblems, n_groups: int, C_index: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Write each split's predictions, at its own C, into its row of ``out[row, sample]``."""
    n_places = problems.decisions.shape[2]
    votes, predicted = np.empty((n_groups, n_places), np.int64), np.empty(n_places, np.int64)
    for split, row in enumerate(rows):
        _vote(problems, split, C_index[split], votes, predicted)
        for place in range(problems.n_test[split]):
            out[row, problems.test_samples[split, place]] = predicted[place]


class _Scratch(NamedTuple):
    """Room in which to score one split."""

    votes: np.ndarray  # (group, place)
    predicted: np.ndarray  # (place,)
    truth: np.ndarray  # (place,)
    worth: np.ndarray  # (place,): what a right prediction adds to the balanced accuracy
    group_sizes: np.ndarray


@compiled
def select_C(
    problems: BinaryProblems, labels: np.ndarray, n_groups: int, n_folds: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each outer fold's best mean inner score, and the index of the first C that has it.

    Each outer fold has ``n_folds`` inner splits in a row.
    """
    n_outer, (_, n_C, n_places) = len(labels) // n_folds, problems.decisions.shape
    best_score, best_C, totals = np.empty(n_outer), np.empty(n_outer, np.int64), np.empty(n_C)
    scratch = _Scratch(
        votes=np.empty((n_groups, n_places), np.int64),
        predicted=np.empty(n_places, np.int64),
        truth=np.empty(n_places, np.int64),
        worth=np.empty(n_places),
        group_sizes=np.empty(n_groups, np.int64),
    )
    for fold in range(n_outer):
        for C_index in range(n_C):
            totals[C_index] = 0.0
        for split in range(fold * n_folds, (fold + 1) * n_folds):
            _read_truth(problems, split, labels[split], scratch)
            _add_scores(problems, split, scratch, totals)
        best_score[fold] = -1.0
        for C_index in range(n_C):
            if totals[C_index] / n_folds > best_score[fold] + tolerance:
                best_score[fold], best_C[fold] = totals[C_index] / n_folds, C_index
    return best_score, best_C


@inlined
def _read_truth(
    problems: BinaryProblems, split: int, labels: np.ndarray, scratch: _Scratch
) -> None:
    """Fill ``truth`` and ``worth`` for a split's test samples."""
    truth, sizes = scratch.truth, scratch.group_sizes
    for group in range(len(sizes)):
        sizes[group] = 0
    for place in range(problems.n_test[split]):
        truth[place] = labels[problems.test_samples[split, place]]
        sizes[truth[place]] += 1
    for place in range(problems.n_test[split]):
        scratch.worth[place] = 1 / (len(sizes) * sizes[truth[place]])


@inlined
def _add_scores(
    problems: BinaryProblems, split: int, scratch: _Scratch, totals: np.ndarray
) -> None:
    """Add a split's balanced accuracy at each C to ``totals``."""
    n_groups = len(scratch.votes)
    n_pairs, first_C, last_C = n_groups * (n_groups - 1) // 2, len(totals), 0
    for problem in range(split * n_pairs, (split + 1) * n_pairs):
        first_C = min(first_C, problems.first_C[problem])
        last_C = max(last_C, problems.last_C[problem])
    score = 0.0
    for C_index in range(len(totals)):
        if C_index == 0 or first_C < C_index <= last_C:  # Elsewhere the last score still holds.
            _vote(problems, split, C_index, scratch.votes, scratch.predicted)
            score = 0.0
            for place in range(problems.n_test[split]):
                score += scratch.worth[place] * (scratch.predicted[place] == scratch.truth[place])
        totals[C_index] += score
