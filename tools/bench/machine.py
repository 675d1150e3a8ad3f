"""The line that says where figures come from."""

import os
import platform

from .errors import find
from .options import Options
from .ours import compiler
from .processes import run


def describe(options: Options, peers: list[str]) -> str:
    processors = run(["lscpu"], {**os.environ, "LC_ALL": "C"}).stdout
    model = find(r"Model name:\s*(.+)$", processors, "processor name")[1]
    virtual = ", in a virtual machine" if "Hypervisor vendor" in processors else ""
    kernel = find(r"^[\d.]*\d", platform.release(), "kernel version")[0]
    facts = [f"{model}{virtual}", f"Linux {kernel}", compiler(options), *peers]
    return f"Medians of {options.pairs} alternating runs on two pinned cores. {'; '.join(facts)}."
