"""The line that says where figures come from."""

import os
import platform
from pathlib import Path

from .errors import find
from .options import Options
from .ours import compiler
from .processes import run


def read_ticks() -> list[int]:
    """The cores' time so far: user, nice, system, idle, iowait, irq, softirq and steal."""
    return [int(word) for word in Path("/proc/stat").read_text(encoding="ascii").split()[1:9]]


def stolen_share(before: list[int], after: list[int]) -> float:
    """Of the time in which the cores had work, the share that a hypervisor gave to others."""
    user, nice, system, _, _, irq, softirq, steal = (b - a for a, b in zip(before, after))
    return steal / max(1, user + nice + system + irq + softirq + steal)


def describe(options: Options, peers: list[str], stolen: float) -> str:
    processors = run(["lscpu"], {**os.environ, "LC_ALL": "C"}).stdout
    model = find(r"Model name:\s*(.+)$", processors, "processor name")[1]
    virtual = ""
    if "Hypervisor vendor" in processors:
        virtual = f", in a virtual machine that lost {stolen:.1%} of its time to its host"
    kernel = find(r"^[\d.]*\d", platform.release(), "kernel version")[0]
    facts = [f"{model}{virtual}", f"Linux {kernel}", compiler(options), *peers]
    return f"Medians of {options.pairs} alternating runs on two pinned cores. {'; '.join(facts)}."
