"""The generated parts of a Markdown page, which lie between marker comments."""

from dataclasses import dataclass, field

from .errors import BenchError


@dataclass(frozen=True)
class Part:
    paragraphs: list[str]
    peers: list[str]  # with their versions
    plots: dict[str, str] = field(default_factory=dict)  # SVG, by its path beside the page


def replace_part(page: str, name: str, text: str) -> str:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    if page.count(begin) != 1 or page.count(end) != 1 or page.index(begin) > page.index(end):
        raise BenchError(f"the page must have {begin} and then {end}, once each")
    return f"{page[: page.index(begin)]}{begin}\n\n{text}\n\n{page[page.index(end) :]}"
