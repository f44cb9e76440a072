"""The benchmark's ratios as an SVG bar chart."""

import math
from collections.abc import Sequence
from html import escape

LABELS, BARS, ROW = 520, 330, 26
LEAST, MOST = 0.25, 1000


def plot(rows: Sequence[tuple[str, float, float | None]]) -> str:
    """Each row is a label, its ratio and its target. The scale is logarithmic."""

    def x(ratio: float) -> float:
        return LABELS + BARS * math.log(min(max(ratio, LEAST), MOST) / LEAST) / math.log(MOST / LEAST)

    bottom = ROW * len(rows) + 36
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LABELS + BARS + 60} {bottom + 28}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="20" font-weight="bold">Ratio to the peer in the same run, on a simulated card. Black marks are the targets.</text>',
    ]
    for tick in (1, 10, 100, 1000):
        parts.append(f'<path d="M{x(tick):.0f} 32V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x(tick):.0f}" y="{bottom + 16}" text-anchor="middle">{tick}×</text>')
    for index, (label, ratio, target) in enumerate(rows):
        top = 38 + ROW * index
        colour = "#3b7dd8" if target is None or ratio >= target else "#d9822b"
        parts.append(f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(label.replace("`", ""))}</text>')
        parts.append(f'<rect x="{LABELS}" y="{top}" width="{x(ratio) - LABELS:.0f}" height="18" fill="{colour}"/>')
        parts.append(f'<text x="{max(x(ratio), x(target or 0)) + 6:.0f}" y="{top + 13}">{ratio:.3g}×</text>')
        if target is not None:
            parts.append(f'<path d="M{x(target):.0f} {top - 2}v22" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])
