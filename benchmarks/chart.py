"""Top 1 against lookups a second, as SVG. It has no background, and colours that read on light and dark ones."""

import math
from collections.abc import Mapping

from benchmarks import figures
from benchmarks.figures import Figures

_WIDTH, _HEIGHT = 640, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 606, 34, 288
_GREY, _BLUE = "#757d88", "#2a7aeb"
_LETTER, _LINE = 7.5, 16


def chart(systems: Mapping[str, Figures]) -> str:
    points = {name: (math.log10(found[figures.BATCH]), 100 * found[figures.TOP_1]) for name, found in systems.items()}
    speeds, shares = [speed for speed, _ in points.values()], [share for _, share in points.values()]
    slow, fast = math.floor(min(speeds) - 0.1), math.ceil(max(speeds) + 0.1)
    step = next(step for step in (1, 2, 5, 10, 20) if 100 - min(shares) <= 6 * step)
    low = max(math.ceil(min(shares) / step - 1.2) * step, 0)

    def x(speed: float) -> float:
        return round(_LEFT + (speed - slow) / (fast - slow) * (_RIGHT - _LEFT), 1)

    def y(share: float) -> float:
        return round(_BOTTOM - (share - low) / (100 - low) * (_BOTTOM - _TOP), 1)

    grid, marks = [], []
    for power in range(slow, fast + 1):
        grid.append(f"M{x(power)} {_TOP}V{_BOTTOM}")
        marks.append(f'<text x="{x(power)}" y="{_BOTTOM + 19}">{10**power:,}</text>')
    for share in range(low, 101, step):
        grid.append(f"M{_LEFT} {y(share)}H{_RIGHT}")
        marks.append(f'<text x="{_LEFT - 8}" y="{y(share) + 4}" text-anchor="end">{share}%</text>')
    dots = {name: (x(speed), y(share)) for name, (speed, share) in points.items()}
    taken = [(across, down, 12.0) for across, down in dots.values()]
    for name, (across, down) in dots.items():
        colour, radius = (_BLUE, 6) if name == "Likewise" else (_GREY, 4.5)
        taken.append(_free_place(across, down, _LETTER * len(name), taken))
        marks.append(f'<circle cx="{across}" cy="{down}" r="{radius}" fill="{colour}"/>')
        place = f'x="{taken[-1][0]:.1f}" y="{taken[-1][1] + 4.5:.1f}"'
        marks.append(f'<text {place} fill="{colour}" font-weight="bold">{name}</text>')
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="13" fill="{_GREY}" text-anchor="middle">',
        "<title>Right at top 1 against lookups a second</title>",
        f'<path d="{"".join(grid)}" stroke="{_GREY}" stroke-opacity="0.25"/>',
        f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 10}">Lookups a second (log scale)</text>',
        f'<text transform="translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)">Right at top 1</text>',
        *marks,
        "</svg>\n",
    ]
    return "\n".join(lines)


def _free_place(
    x: float, y: float, width: float, taken: list[tuple[float, float, float]]
) -> tuple[float, float, float]:
    """The centre and width of a label by this point, where it covers least of the points and labels so far."""

    def clashes(place: tuple[float, float]) -> int:
        outside = not _LEFT < place[0] - width / 2 < _WIDTH - width
        return outside + sum(abs(place[0] - a) < (width + w) / 2 and abs(place[1] - b) < _LINE - 2 for a, b, w in taken)

    aside = width / 2 + 10
    return *min([(x, y - _LINE), (x, y + _LINE), (x + aside, y), (x - aside, y)], key=clashes), width
