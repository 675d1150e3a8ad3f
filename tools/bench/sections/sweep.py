"""Latency and bandwidth over message sizes, beside UCX."""

from collections.abc import Callable, Sequence
from functools import partial

from .. import ucx
from ..options import Options
from ..ours import PING_PONG, STREAM, Perf
from ..page import Part
from ..pairs import Contender, alternate, spread, times
from ..plots import plot
from ..tables import TIME, Row, bandwidth, size_text, spread_text, table

# Few, as each run of UCX takes most of a second to start.
SIZES = [16, 256, 4 << 10, 64 << 10, 1 << 20]
RUN_SECONDS = 0.1
LATENCY_PLOT, BANDWIDTH_PLOT = "performance/latency.svg", "performance/bandwidth.svg"
HEAD = ["Size", "One way", "UCX", "Ratio of times", "Stream", "UCX", "Ratio of bandwidths"]

# For each size, our times and UCX's.
Sweep = dict[int, list[list[float]]]


def _sweep(options: Options, flags: Sequence[str], test: str) -> Sweep:
    perf = Perf(options, seconds=RUN_SECONDS)
    found = {}
    for size in SIZES:
        own: Contender = partial(perf.sample, *flags, "--size", size)
        peer = ucx.contender(options, test, size, seconds=RUN_SECONDS)
        found[size] = [times(samples) for samples in alternate([own, peer], options.pairs)]
    return found


def _plot(label: str, peer: str, sweep: Sweep, height: Callable[[int, float], float]) -> str:
    curves = {
        name: [spread(height(size, time) for time in sweep[size][side]) for size in SIZES]
        for side, name in enumerate(["cordma", peer])
    }
    return plot(label, SIZES, curves)


def _row(size: int, ping_pong: Sweep, stream: Sweep) -> Row:
    cells = [size_text(size)]
    for measure, (ours, theirs) in (TIME, ping_pong[size]), (bandwidth(size), stream[size]):
        ratio = spread_text(measure.ratio(ours, theirs))
        cells += [measure.median_text(ours), measure.median_text(theirs), ratio]
    return cells


def measure(options: Options) -> Part:
    ping_pong = _sweep(options, PING_PONG, "tag_lat")
    stream = _sweep(options, STREAM, "tag_bw")
    plots = {
        LATENCY_PLOT: _plot("One way, us", "UCX tag_lat", ping_pong, lambda _, time: time / 1e3),
        BANDWIDTH_PLOT: _plot("Stream, GB/s", "UCX tag_bw", stream, lambda size, time: size / time),
    }
    paragraphs = [
        f"![Latency over message size, beside UCX]({LATENCY_PLOT})",
        f"![Bandwidth over message size, beside UCX]({BANDWIDTH_PLOT})",
        table(HEAD, [_row(size, ping_pong, stream) for size in SIZES]),
    ]
    return Part(paragraphs, [ucx.version()], plots)
