"""The targets on shared memory."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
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


def _sleeping(options: Options, where: str, target: Target | None) -> tuple[Row, list[Row]]:
    contenders: list[Contender] = [
        partial(Perf(options, flags_of_both=["--spin", "0"]).sample, *PING_PONG, "--size", 64),
        ucx.contender(options, "tag_lat", 64, "-I", "-E", "sleep"),
    ]
    ours, theirs = alternate(contenders, options.pairs)
    work, peer = f"64 B ping-pong, `spin = 0`, {where}", "UCX `tag_lat -I -E sleep`"
    row = comparison(work, peer, SPEED, times(ours), times(theirs), target)
    return row, [_switches(f"cordma, {where}", ours), _switches(f"UCX, {where}", theirs)]


def measure(options: Options) -> Part:
    rows = _messages(options) + _writes(options)
    apart, switches_apart = _sleeping(options, "two cores", Target("at least", 0.9))
    # On two cores an answer can come before a side is asleep. On one, both must sleep.
    one_core = replace(options, cores=(options.cores[1], options.cores[1]))
    together, switches_together = _sleeping(one_core, "one core", None)
    targets = table(COMPARISON_HEAD + TARGET_HEAD, [*rows, apart, together])
    head = ["Voluntary context switches per sleeping round trip", "Client", "Server"]
    switches = table(head, switches_apart + switches_together)
    return Part([targets, switches], [ucx.version()])
