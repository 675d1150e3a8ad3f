"""Runs taken in turns, and their ratios.

The distance between two cores can change from second to second, so a run is compared only with the
one next to it.
"""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    nanoseconds: float  # the mean of the whole run, per operation or half round trip
    quantiles: tuple[float, float, float] | None = None  # the median, p99 and p99.9
    # The client's and the server's, per operation or round trip.
    cpu_nanoseconds: tuple[float, float] | None = None


Contender = Callable[[], Sample]


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float


def alternate(contenders: Sequence[Callable[[], T]], rounds: int) -> list[list[T]]:
    """Gives each contender's results. Every second round goes in reverse."""
    results: list[list[T]] = [[] for _ in contenders]
    turns = list(zip(contenders, results))
    for _ in range(rounds):
        for contender, own in turns:
            own.append(contender())
        turns.reverse()
    return results


def spread(values: Iterable[float]) -> Spread:
    ordered = sorted(values)
    return Spread(statistics.median(ordered), ordered[0], ordered[-1])


def paired_ratio(above: Iterable[float], below: Iterable[float]) -> Spread:
    return spread(top / bottom for top, bottom in zip(above, below, strict=True))


def times(samples: Iterable[Sample]) -> list[float]:
    return [sample.nanoseconds for sample in samples]
