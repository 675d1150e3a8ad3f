"""Checks that each relative link of the manual leads to a file, and to a heading in it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import Page, read_manual, read_page


def anchors_of(page: Page) -> set[str]:
    """As GitHub makes them from the headings."""
    anchors: set[str] = set()
    for heading in re.findall(r"^#+ (.*)", page.prose, re.MULTILINE):
        plain = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchor, repeats = plain, 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{plain}-{repeats}"
        anchors.add(anchor)
    return anchors


def links_of(page: Page) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(page.prose.splitlines(), 1):
        outside_code = re.sub(r"`[^`]*`", "", line)
        for target in re.findall(r"(?:\]\(|^\[[^\]]+\]: *)([^)\s]+)", outside_code):
            if not re.match(r"[a-z]+:", target):
                yield number, target


def find_faults(pages: list[Page]) -> Iterator[str]:
    linked: set[Path] = set()
    for page in pages:
        for number, target in links_of(page):
            name, _, anchor = target.partition("#")
            file = page.path.parent / name if name else page.path
            if not file.exists():
                yield f"{page.path}:{number}: there is no {name}"
            elif anchor and anchor not in anchors_of(read_page(file)):
                yield f"{page.path}:{number}: {file} has no heading #{anchor}"
            if page.path == Path("README.md"):
                linked.add(file)
    for page in pages:
        if page.path not in linked | {Path("README.md")}:
            yield f"{page.path}: the README has no link to this page"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(read_manual())) or None)
