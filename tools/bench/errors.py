"""The failure that needs no traceback, and reading a program's output without guessing."""

import re


class BenchError(Exception):
    pass


def find(pattern: str, output: str, what: str) -> re.Match[str]:
    match = re.search(pattern, output, re.MULTILINE)
    if match is None:
        raise BenchError(f"found no {what} in this output:\n{output}")
    return match
