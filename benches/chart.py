"""The README's chart."""

from __future__ import annotations

LEFT, UNIT, LINE, TOP = 90, 90, 19, 44


def bars(ratios: dict[str, float]) -> str:
    """A bar for each job, with a line where the peer stands and one at the goal."""
    bottom, width = TOP + LINE * len(ratios), max(480, LEFT + round(UNIT * max(ratios.values())) + 50)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 8}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="8" y="17" font-weight="bold">Speed as a multiple of the faster of DuckDB and Polars</text>',
    ]
    for mark, label in (1, "the peer"), (2, "twice"):
        x = LEFT + UNIT * mark
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#999" stroke-dasharray="3 2"/>')
        parts.append(f'<text x="{x}" y="{TOP - 8}" text-anchor="middle" fill="#666">{label}</text>')
    for line, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda it: -it[1])):
        y, length = TOP + LINE * line, round(UNIT * ratio)
        parts.append(f'<text x="{LEFT - 6}" y="{y + 12}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{LINE - 4}" fill="#2b6cb0"/>')
        parts.append(f'<text x="{LEFT + length - 4}" y="{y + 12}" text-anchor="end" fill="#fff">{ratio:.2f}</text>')
    return "\n".join([*parts, "</svg>\n"])
