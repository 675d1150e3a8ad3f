"""Curves over message sizes, as SVG that is the same for the same figures."""

import io
from collections.abc import Mapping, Sequence

from .pairs import Spread
from .tables import size_text


def plot(label: str, sizes: Sequence[int], curves: Mapping[str, Sequence[Spread]]) -> str:
    # Here, so that all else works without it.
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcdefaults()
    matplotlib.rcParams.update({"svg.hashsalt": "cordma", "svg.fonttype": "none"})
    figure = Figure(figsize=(6.4, 3.6), layout="tight")
    axes = figure.subplots()
    for (name, points), marker in zip(curves.items(), "os^"):
        axes.loglog(sizes, [point.median for point in points], marker=marker, label=name)
        lows, highs = [point.low for point in points], [point.high for point in points]
        axes.fill_between(sizes, lows, highs, alpha=0.2)
    axes.set_xticks(sizes, [size_text(size) for size in sizes])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set(xlabel="Message size", ylabel=label)
    axes.grid(alpha=0.3)
    axes.legend(title="median, lowest to highest")
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return svg.getvalue()
