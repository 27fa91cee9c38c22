"""The median times as an SVG bar chart."""

from benchmark.stack import Json
from benchmark.table import TITLES

WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW = 760, 210, 400, 22
LONGEST_RATIO = 6  # A bar beyond this many times bare bwrap is cut, and marked so.


def render(figures: Json) -> str:
    parts, y = [], 0
    for place, part in sorted(figures.items(), reverse=True):
        y += ROW + 8
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{TITLES[place]}: median time of true</text>')
        for name, row in sorted(part.get("latency", {}).items(), key=lambda item: float(item[1]["p50Ms"])):
            y += ROW
            length = round(BAR_WIDTH * min(row["overBwrap"] / LONGEST_RATIO, 1))
            colour = "#1f6feb" if name.startswith("ours") else "#9aa4ae"
            cut = "» " if row["overBwrap"] > LONGEST_RATIO else ""
            parts += [
                f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{LABEL_WIDTH}" y="{y - 13}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{LABEL_WIDTH + length + 6}" y="{y}">{cut}{row["p50Ms"]:.1f} ms, {row["overBwrap"]:.2f}×</text>',
            ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + ROW}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
