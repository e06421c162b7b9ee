"""What every benchmark shares: a timer and a row of the table."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Row:
    """A measured figure beside its target, which is a floor unless ``at_most``."""

    work: str
    baseline: str
    value: float
    target: float
    detail: str = ""
    unit: str = "×"
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.value <= self.target if self.at_most else self.value >= self.target

    def __str__(self) -> str:
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        target = f"{'≤' if self.at_most else '≥'} {self.target:,g}{self.unit}"
        cells = [self.work, self.baseline, value + self.unit, target, "yes" if self.met else "no"]
        return f"| {' | '.join([*cells, self.detail])} |"


def seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The best wall time of a few calls, after one that compiles."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def speedup(work: str, baseline: str, ours: float, theirs: float, target: float) -> Row:
    return Row(work, baseline, theirs / ours, target, f"{ours:.3g} s against {theirs:.3g} s")
