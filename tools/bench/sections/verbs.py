"""Soft-RoCE beside perftest, in one boot of the guest."""

import json
import os
import shlex
import sys

from .. import in_guest, perftest
from ..errors import find
from ..options import Options
from ..page import Part
from ..processes import run
from ..tables import COMPARISON_HEAD, TIME, bandwidth, comparison, size_text, table


def measure(options: Options) -> Part:
    command = ["env", f"CORDMA_BENCH_BIN={options.programs}", sys.executable, "-B", "-m"]
    command += [in_guest.__name__, "--dry-run", "--pairs", str(options.pairs)]
    limit = 120 + 60 * options.pairs
    environment = {**os.environ, "CORDMA_GUEST_TIMEOUT": str(limit)}
    # The first use also downloads the guest's kernel.
    output = run(["tools/dev", "guest", shlex.join(command)], environment, limit + 600).stdout
    found = json.loads(find(f"^{in_guest.RESULT_PREFIX}(.*)$", output, "result")[1])

    stream = f"{size_text(in_guest.TRANSFER_SIZE)} at depth {in_guest.DEPTH}"
    rows = [
        comparison(f"{work}, emulated", f"`{program}`", measure, *found[program])
        for work, program, measure in (
            ("64 B ping-pong, one way", "ib_send_lat", TIME),
            (f"Writes of {stream}", "ib_write_bw", bandwidth(in_guest.TRANSFER_SIZE)),
            (f"Reads of {stream}", "ib_read_bw", bandwidth(in_guest.TRANSFER_SIZE)),
        )
    ]
    kernel = find(r"^[\d.]*\d", found["kernel"], "kernel version")[0]
    guest = f"Soft-RoCE of Linux {kernel}, on cores that QEMU emulates"
    return Part([table(COMPARISON_HEAD, rows)], [perftest.version(), guest])
