"""Draws speed-ups as an SVG bar chart that reads well on a light and on a dark page."""

import math

ROW, LEFT, WIDTH, TOP = 20, 150, 460, 28
COLOURS = ("#3b82c4", "#d9822b", "#3a9d6e", "#9467bd")
TEXT = 'fill="#808890" font-family="sans-serif" font-size="12"'


def svg(groups: dict[str, dict[str, float]]) -> str:
    """Bars grow from 1 on a logarithmic axis, so a loss points to the left."""
    ratios = [ratio for group in groups.values() for ratio in group.values()]
    low, high = min(0.9, *ratios), max(2, *ratios)

    def x(ratio: float) -> float:
        return round(LEFT + WIDTH * math.log(ratio / low) / math.log(high / low), 1)

    bottom = TOP + ROW * len(ratios)
    parts = [f'<text x="{LEFT}" y="16" {TEXT}>times as fast as the fastest peer</text>']
    for tick in (t for t in (1, 2, 5, 10, 20, 50, 100, 200) if t <= high):
        parts.append(f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="#808890" opacity=".4"/>')
        parts.append(
            f'<text x="{x(tick)}" y="{bottom + 14}" text-anchor="middle" {TEXT}>{tick}</text>'
        )
    y = TOP
    for index, group in enumerate(groups.values()):
        for name, ratio in group.items():
            end, colour = max(x(ratio), x(1)), COLOURS[index % len(COLOURS)]
            parts.append(
                f'<path d="M{x(1)} {y + 10}H{x(ratio)}" stroke="{colour}" stroke-width="14"/>'
            )
            parts.append(
                f'<text x="{LEFT - 6}" y="{y + 14}" text-anchor="end" {TEXT}>{name}</text>'
            )
            parts.append(f'<text x="{end + 4}" y="{y + 14}" {TEXT}>{ratio:.1f}</text>')
            y += ROW
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 20}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>", ""])
