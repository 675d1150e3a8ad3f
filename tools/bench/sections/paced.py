"""What a message costs where there are too few to spin for."""

import statistics
from functools import partial

from ..options import Options
from ..ours import PING_PONG, Perf
from ..page import Part
from ..pairs import alternate
from ..tables import Row, table, time_text
from .shm import quantile_cells

RATE = 10_000
SPINS: dict[str, list[str]] = {
    "The default": [],
    "`spin = 0`": ["--spin", "0"],
    "Never sleeping": ["--spin", "max"],
}
HEAD = [
    f"{RATE:,} round trips a second",
    "Client's CPU for each",
    "Server's",
    "Median, one way",
    "p99",
    "p99.9",
]


def measure(options: Options) -> Part:
    contenders = [
        partial(Perf(options, seconds=1, flags_of_both=flags).sample, *PING_PONG, "--rate", RATE)
        for flags in SPINS.values()
    ]
    rows: list[Row] = []
    for title, samples in zip(SPINS, alternate(contenders, options.pairs)):
        sides = zip(*(sample.cpu_nanoseconds for sample in samples if sample.cpu_nanoseconds))
        costs = [time_text(statistics.median(side)) for side in sides]
        rows.append([title, *costs, *quantile_cells(samples)])
    return Part([table(HEAD, rows)], [])
