"""Prints docs/performance.svg, a chart of the first table in docs/performance.md."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
WIDTH, ROW_HEIGHT, TOP = 850, 22, 52
# Ratios lie on a logarithmic scale: where 1 is, and how far a doubling goes.
PARITY, DOUBLING = 395, 110
MET, MISSED = "#2b6cb0", "#dd6b20"


@dataclass(frozen=True)
class Row:
    name: str
    ratio: float
    target: float


def read_rows() -> Iterator[Row]:
    table = next(block for block in PAGE.read_text().split("\n\n") if block.startswith("|"))
    for line in table.splitlines()[2:]:
        name, *_, ratio, target = (cell.strip() for cell in line.strip("|").split("|"))
        if target:
            yield Row(name.replace("`", ""), float(ratio.split()[0]), float(target.split(":")[0]))


def position(ratio: float) -> int:
    return round(PARITY + DOUBLING * math.log2(ratio))


def text(x: int, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'


def draw(rows: list[Row]) -> Iterator[str]:
    height = TOP + ROW_HEIGHT * len(rows) + 8
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="12">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    title = "Times as fast as the peer. A black tick is the target; orange bars miss it."
    yield text(WIDTH // 2, 18, title, "middle")
    for ratio in (1, 2, 4, 8):
        yield f'<path d="M{position(ratio)} {TOP - 6}V{height - 8}" stroke="#ccc"/>'
        yield text(position(ratio), TOP - 11, f"{ratio}x", "middle")
    for index, row in enumerate(rows):
        y, end, goal = TOP + ROW_HEIGHT * index, position(row.ratio), position(row.target)
        colour = MET if row.ratio >= row.target else MISSED
        yield text(PARITY - 68, y + 13, row.name, "end")
        yield f'<path d="M{PARITY} {y + 9}H{end}" stroke="{colour}" stroke-width="14"/>'
        yield f'<path d="M{goal} {y}v18" stroke="black" stroke-width="2"/>'
        yield text(max(end, goal, PARITY) + 6, y + 13, f"{row.ratio:.2f}")
    yield "</svg>"


if __name__ == "__main__":
    print("\n".join(draw(list(read_rows()))))
