"""Draws docs/images/rates.svg from the photo job's table in docs/performance.md."""

from __future__ import annotations

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
LABELS, BARS, ROW = 390, 330, 26


def main() -> None:
    table = re.search(
        r"^\| Photo job .*\n(\|.*\n)+", (DOCS / "performance.md").read_text(encoding="utf-8"), re.M
    )
    cells = [line.replace("`", "").split("|")[1:3] for line in table.group().splitlines()[2:]]
    rates = {name.strip(): int(rate.replace(",", "")) for name, rate in cells}
    width, height = LABELS + BARS + 80, ROW * (len(rates) + 1) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">ImageNet photos/s on an H100 with a fast host</text>',
    ]
    for row, (name, rate) in enumerate(rates.items(), 1):
        top, length = row * ROW + 8, round(BARS * rate / max(rates.values()))
        colour = "#1f6feb" if name.startswith("recio") else "#8c959f"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length}" height="{ROW - 7}" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6}" y="{top + 14}">{rate:,}</text>',
        ]
    (DOCS / "images/rates.svg").write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
