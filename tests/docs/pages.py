"""Splits the manual's pages into prose and fenced blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"[\s>]*(`{3,}|~{3,})\s*([^`]*)")


@dataclass
class Block:
    page: Path
    line: int  # of the opening fence, from 1
    language: str
    notes: list[str]  # the HTML comments on the lines just above it
    text: str = ""

    @property
    def place(self) -> str:
        return f"{self.page}:{self.line}"


@dataclass
class Page:
    path: Path
    prose: str  # with an empty line for each line of a block, so that line numbers hold
    blocks: list[Block]


def notes_above(lines: list[str]) -> list[str]:
    notes: list[str] = []
    for line in reversed(lines):
        note = re.fullmatch(r"\s*<!-- (.*) -->", line)
        if not note:
            break
        notes.insert(0, note[1])
    return notes


def read_page(path: Path) -> Page:
    prose: list[str] = []
    blocks: list[Block] = []
    opening = ""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        fence = FENCE.fullmatch(line)
        if not opening and not fence:
            prose.append(line)
            continue
        if fence and not opening:
            opening = fence[1]
            blocks.append(Block(path, number, fence[2].strip(), notes_above(prose)))
        elif fence and fence[1].startswith(opening) and not fence[2]:
            opening = ""
        else:
            blocks[-1].text += line + "\n"
        prose.append("")
    if opening:
        raise SystemExit(f"{blocks[-1].place}: this block is never closed")
    return Page(path, "\n".join(prose), blocks)


def read_manual() -> list[Page]:
    """The pages of the project in the current directory."""
    paths = sorted([*Path().glob("*.md"), *Path("docs").rglob("*.md")])
    if not paths:
        raise SystemExit("there is no page here; run this from the project's root")
    return [read_page(path) for path in paths]
