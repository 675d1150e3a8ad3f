"""What idle connections cost."""

import statistics
from functools import partial

from ..options import Options
from ..ours import PING_PONG, STREAM, Perf
from ..page import Part
from ..pairs import alternate, paired_ratio, times
from ..tables import RATE, SPEED, TARGET_HEAD, Row, Target, number, spread_text, table, time_text
from .shm import TAIL_HEAD, quantile_cells

FEW, MANY = 100, 1000
RATIO = "Ratio (lowest to highest)"
COSTS = {
    "set_up_seconds": "Set-up time",
    "client_pss_bytes": "Client's PSS",
    "server_pss_bytes": "Server's PSS",
    "client_rss_bytes": "Client's RSS",
    "server_rss_bytes": "Server's RSS",
    "untouched_shared_bytes": "Shared memory allocated but not touched, both ends",
}


def _busy_beside_idle(options: Options) -> str:
    rows: list[Row] = []
    tails: list[Row] = []
    for work, flags, measure in (
        ("64 B ping-pong, one way", PING_PONG, SPEED),
        ("64 B stream", STREAM, RATE),
    ):
        busy = partial(Perf(options).sample, *flags, "--size", 64)
        samples = alternate([partial(busy, "--idle", MANY), busy], options.pairs)
        beside, alone = map(times, samples)
        if flags == PING_PONG:
            tails.append([f"64 B ping-pong, beside {MANY:,} idle", *quantile_cells(samples[0])])
        ratio = measure.ratio(beside, alone)
        figures = [measure.median_text(beside), measure.median_text(alone)]
        verdict = Target("at least", 0.9).cells(ratio)
        rows.append([work, *figures, f"{measure.noun} {spread_text(ratio)}", *verdict])
    head = ["One busy connection", f"Beside {MANY:,} idle ones", "Alone", RATIO, *TARGET_HEAD]
    return f"{table(head, rows)}\n\n{table(TAIL_HEAD, tails)}"


def _cost_of_one(options: Options, count: int) -> dict[str, float]:
    report, _ = Perf(options, seconds=0.001).report("--idle", count)
    return dict(report["per_idle_connection"])


def _cost_text(key: str, values: list[float]) -> str:
    median = statistics.median(values)
    return time_text(median * 1e9) if key.endswith("seconds") else f"{number(median / 1024)} KiB"


def _cost_per_connection(options: Options) -> str:
    runs = alternate([partial(_cost_of_one, options, n) for n in (FEW, MANY)], options.pairs)
    rows: list[Row] = []
    for key, title in COSTS.items():
        few, many = ([cost[key] for cost in costs] for costs in runs)
        ratio = spread_text(paired_ratio(many, few)) if min(few) > 0 else "none"
        rows.append([title, _cost_text(key, few), _cost_text(key, many), ratio])
    return table(["Per idle connection", f"At {FEW:,}", f"At {MANY:,}", RATIO], rows)


def measure(options: Options) -> Part:
    return Part([_busy_beside_idle(options), _cost_per_connection(options)], [])
