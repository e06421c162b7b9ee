"""Splits become two-group SVMs, one against one, and their verdicts become scores."""

import math
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import TEST, TRAIN, Splits
from graphstats_dask.numerics.jit import compiled, inlined


class Contests(NamedTuple):
    """One SVM for each split and pair of groups, in that order, and what it decides at each C."""

    sign: np.ndarray  # (contest, sample): 1 and −1 for the two groups' training samples, else 0
    weight: np.ndarray  # (contest, 2): what multiplies C for signs 1 and −1
    tested: np.ndarray  # (split, place): the test samples
    n_tested: np.ndarray
    wins: np.ndarray  # (contest, C, place): whether the first group wins
    span: np.ndarray  # (contest, 2): ``wins`` is filled from one C to the other, constant outside
    split: np.ndarray  # for each contest
    first: np.ndarray  # for each contest, the first C that its verdicts are wanted at
    needed: np.ndarray  # and the one after the last


def pose(
    splits: Splits, n_groups: int, first: np.ndarray, needed: np.ndarray, balanced: bool
) -> Contests:
    """``first`` and ``needed`` have a number for each split."""
    n_splits, n = splits.role.shape
    n_pairs, places = math.comb(n_groups, 2), (splits.role == TEST).sum(1, np.int32)
    count = n_splits * n_pairs
    result = Contests(
        sign=np.empty((count, n), np.int8),
        weight=np.ones((count, 2)),
        tested=np.empty((n_splits, places.max() + 1), np.uint32),
        n_tested=places,
        wins=np.empty((count, needed.max(), places.max()), np.bool_),
        span=np.zeros((count, 2), np.int64),
        split=np.arange(n_splits).repeat(n_pairs),
        first=first.repeat(n_pairs),
        needed=needed.repeat(n_pairs),
    )
    _fill(splits, result, np.empty(n_groups), balanced)
    return result


@compiled
def _fill(splits: Splits, c: Contests, sizes: np.ndarray, balanced: bool) -> None:
    n_groups, contest = len(sizes), 0
    for split in range(len(splits.role)):
        labels, role, place = splits.labels[split], splits.role[split], 0
        for i in range(len(role)):
            c.tested[split, place] = i
            place += role[i] == TEST
        trained = _count(labels, role, TRAIN, sizes)
        for a in range(n_groups):
            for b in range(a + 1, n_groups):
                sign = c.sign[contest]
                for i in range(len(role)):
                    sign[i] = (role[i] == TRAIN) * (
                        np.int8(labels[i] == a) - np.int8(labels[i] == b)
                    )
                if balanced:
                    c.weight[contest, 0] = trained / (n_groups * sizes[a])
                    c.weight[contest, 1] = trained / (n_groups * sizes[b])
                contest += 1


@inlined
def _count(labels: np.ndarray, role: np.ndarray, wanted: int, sizes: np.ndarray) -> int:
    """Fill ``sizes`` with each group's samples in a role, and return their sum."""
    everyone = 0
    for group in range(len(sizes)):
        size = 0
        for i in range(len(role)):
            size += (role[i] == wanted) & (labels[i] == group)
        sizes[group] = size
        everyone += size
    return everyone


@inlined
def _elect(c: Contests, split: int, at: int, votes: np.ndarray, elected: np.ndarray) -> None:
    """The group with the most wins at each place, and of those the first, as libsvm has it."""
    n_groups, places = len(votes), c.n_tested[split]
    contest = split * n_groups * (n_groups - 1) // 2
    if n_groups == 2:
        wins = c.wins[contest, min(max(at, c.span[contest, 0]), c.span[contest, 1])]
        for place in range(places):
            elected[place] = not wins[place]
        return
    for a in range(n_groups):
        for place in range(places):
            votes[a, place] = elected[place] = 0
    for a in range(n_groups):
        for b in range(a + 1, n_groups):
            wins = c.wins[contest, min(max(at, c.span[contest, 0]), c.span[contest, 1])]
            for place in range(places):
                votes[a, place] += wins[place]
                votes[b, place] += not wins[place]
            contest += 1
        for place in range(places):
            if votes[a, place] > votes[elected[place], place]:
                elected[place] = a


@compiled
def predict(c: Contests, n_groups: int, at: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Write what each split predicts ``at`` its C into its row of ``out``."""
    work = np.empty((n_groups + 1, c.wins.shape[2]), np.int64)
    for split, row in enumerate(rows):
        _elect(c, split, at[split], work[:-1], work[-1])
        for place in range(c.n_tested[split]):
            out[row, c.tested[split, place]] = work[-1, place]


@compiled
def tuned(
    c: Contests, labels: np.ndarray, n_groups: int, n_folds: int, tie: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each outer fold, its best mean inner score and the first C that reaches it.

    Each outer fold has ``n_folds`` inner splits in a row.
    """
    n_outer, (_, n_C, width) = len(labels) // n_folds, c.wins.shape
    best, chosen = np.empty(n_outer), np.empty(n_outer, np.int64)
    sums, worth = np.empty(n_C), np.empty(width)
    work = np.empty((n_groups + 2, max(width, n_groups)), np.int64)
    for fold in range(n_outer):
        for at in range(n_C):
            sums[at] = 0.0
        for split in range(fold * n_folds, (fold + 1) * n_folds):
            _add_scores(c, split, labels[split], work[:-2], work[-2], work[-1], worth, sums)
        best[fold] = -1.0
        for at in range(n_C):
            if sums[at] / n_folds > best[fold] + tie:
                best[fold], chosen[fold] = sums[at] / n_folds, at
    return best, chosen


@inlined
def _add_scores(
    c: Contests,
    split: int,
    labels: np.ndarray,
    votes: np.ndarray,
    elected: np.ndarray,
    truth: np.ndarray,
    worth: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a split's balanced accuracy at each C to ``sums``."""
    n_groups, places, sizes = len(votes), c.n_tested[split], elected
    for group in range(n_groups):
        sizes[group] = 0
    for place in range(places):
        truth[place] = labels[c.tested[split, place]]
        sizes[truth[place]] += 1
    for place in range(places):
        worth[place] = 1 / (n_groups * sizes[truth[place]])
    first, last, n_pairs = len(sums), 0, n_groups * (n_groups - 1) // 2
    for contest in range(split * n_pairs, (split + 1) * n_pairs):
        first, last = min(first, c.span[contest, 0]), max(last, c.span[contest, 1])
    score = 0.0
    for at in range(len(sums)):
        if at == 0 or first < at <= last:
            _elect(c, split, at, votes, elected)
            score = 0.0
            for place in range(places):
                score += worth[place] * (elected[place] == truth[place])
        sums[at] += score
