"""What the Asio reactor costs over io_uring, and what asio::awaitable costs over our task."""

from functools import partial

from ..options import Options
from ..ours import reference
from ..page import Part
from ..pairs import alternate, times
from ..tables import TIME, Row, spread_text, table

STYLES = {
    "uring-task": "`uring_reactor`, `task`",
    "asio-task": "`asio_reactor`, `task`",
    "asio-awaitable": "`asio_reactor`, `asio::awaitable`",
}
WORKS = {"ping-pong": "64 B ping-pong, one way", "stream": "64 B stream, per message"}
HEAD = ["Work", "Style", "Time", "Ratio to the row above", "Ratio to `uring_reactor`, `task`"]


def measure(options: Options) -> Part:
    rows: list[Row] = []
    for work, title in WORKS.items():
        contenders = [partial(reference, options, work, "--style", style) for style in STYLES]
        found = [times(samples) for samples in alternate(contenders, options.pairs)]
        for index, (style, own) in enumerate(zip(STYLES.values(), found)):
            bases = [found[index - 1], found[0]] if index else []
            ratios = [spread_text(TIME.ratio(own, base)) for base in bases]
            rows.append([title, style, TIME.median_text(own), *ratios])
    return Part([table(HEAD, rows)], [])
