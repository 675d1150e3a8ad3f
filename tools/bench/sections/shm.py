"""The targets on shared memory."""

import statistics
from collections.abc import Sequence
from functools import partial

from .. import ucx
from ..options import Options
from ..ours import PING_PONG, STREAM, WRITES, Perf, reference
from ..page import Part
from ..pairs import Contender, Sample, alternate, times
from ..tables import COMPARISON_HEAD, RATE, SPEED, TARGET_HEAD, TIME
from ..tables import Row, Target, bandwidth, comparison, table

MIB = 1 << 20


def _messages(options: Options) -> list[Row]:
    rows = []
    for work, flags, test, size, measure, target in (
        ("64 B ping-pong, one way", PING_PONG, "tag_lat", 64, TIME, Target("at most", 0.85)),
        ("64 B stream", STREAM, "tag_bw", 64, RATE, Target("at least", 2.5)),
        ("4 KiB stream", STREAM, "tag_bw", 4096, RATE, Target("at least", 1.25)),
    ):
        own: Contender = partial(Perf(options).sample, *flags, "--size", size)
        ours, theirs = alternate([own, ucx.contender(options, test, size)], options.pairs)
        rows.append(comparison(work, f"UCX `{test}`", measure, times(ours), times(theirs), target))
    return rows


def _writes(options: Options) -> list[Row]:
    # Ours is in the middle, and so next to both.
    contenders: list[Contender] = [
        ucx.contender(options, "ucp_put_bw", MIB),
        partial(Perf(options).sample, *WRITES, "--size", MIB),
        partial(reference, options, "memcpy", one_core=True),
    ]
    puts, ours, copies = map(times, alternate(contenders, options.pairs))
    work, measure = "1 MiB write", bandwidth(MIB)
    return [
        comparison(work, "UCX `ucp_put_bw`", measure, ours, puts, Target("at least", 0.95)),
        comparison(work, "`memcpy`", measure, ours, copies),
    ]


def _switches(name: str, samples: Sequence[Sample]) -> Row:
    sides = zip(*(sample.switches for sample in samples if sample.switches))
    return [name, *(f"{statistics.median(side):.3f}" for side in sides)]


def _sleeping(options: Options) -> tuple[Row, str]:
    contenders: list[Contender] = [
        partial(Perf(options, flags_of_both=["--spin", "0"]).sample, *PING_PONG, "--size", 64),
        ucx.contender(options, "tag_lat", 64, "-I", "-E", "sleep"),
    ]
    ours, theirs = alternate(contenders, options.pairs)
    work, peer = "64 B ping-pong, `spin = 0`", "UCX `tag_lat -I -E sleep`"
    row = comparison(work, peer, SPEED, times(ours), times(theirs), Target("at least", 0.9))
    head = ["Voluntary context switches per round trip", "Client", "Server"]
    return row, table(head, [_switches("cordma, `spin = 0`", ours), _switches(peer, theirs)])


def measure(options: Options) -> Part:
    rows = _messages(options) + _writes(options)
    sleeping, switches = _sleeping(options)
    targets = table(COMPARISON_HEAD + TARGET_HEAD, [*rows, sleeping])
    return Part([targets, switches], [ucx.version()])
