"""Tables, CSV files and charts. They need only the standard library, as GPU machines are bare."""

import csv
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

Row = dict[str, object]

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]


def markdown(rows: Sequence[Row]) -> str:
    """The first column is text, and the others are numbers."""

    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |\n"

    rule = "|---" + "|---:" * (len(rows[0]) - 1) + "|\n"
    return line(list(rows[0])) + rule + "".join(line(list(row.values())) for row in rows)


def inert(cell: object) -> object:
    """Keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows([inert(cell) for cell in row.values()] for row in rows)


def bar_chart(title: str, series: Sequence[str], groups: Mapping[str, Sequence[float]]) -> str:
    """SVG, with a horizontal bar for each series in each group."""
    left, width, bar, top = 30 + 8 * max(map(len, groups)), 480, 16, 64
    pitch = bar * len(series) + 12
    longest = max(max(values) for values in groups.values())
    parts = [f'<text x="12" y="22" font-weight="bold">{escape(title)}</text>']
    for index, name in enumerate(series):
        x = left + 130 * index
        parts.append(f'<rect x="{x}" y="36" width="12" height="12" fill="{COLOURS[index]}"/>')
        parts.append(f'<text x="{x + 18}" y="47">{escape(name)}</text>')
    for number, (label, values) in enumerate(groups.items()):
        y = top + number * pitch
        middle = y + bar * len(series) // 2 + 4
        parts.append(f'<text x="{left - 8}" y="{middle}" text-anchor="end">{escape(label)}</text>')
        for index, value in enumerate(values):
            length, at = round(width * value / longest), y + index * bar
            shape = f'x="{left}" y="{at}" width="{length}" height="{bar - 2}"'
            parts.append(f'<rect {shape} fill="{COLOURS[index]}"/>')
            parts.append(f'<text x="{left + length + 6}" y="{at + bar - 4}">{value:,.0f}</text>')
    size = f'width="{left + width + 70}" height="{top + pitch * len(groups)}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">\n'
        + '<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
