"""Measurements as Markdown tables and an SVG chart."""

import math
import statistics
from dataclasses import dataclass
from xml.sax.saxutils import escape

OURS = "qatkit"


@dataclass
class Table:
    """Milliseconds, by model and engine."""

    title: str
    rivals: list[str]
    rows: dict[str, dict[str, float]]

    def speedup(self, model: str, engine: str = OURS) -> float:
        """The fastest rival's time over the engine's."""
        return min(self.rows[model][rival] for rival in self.rivals) / self.rows[model][engine]

    def mean_speedup(self) -> float:
        return statistics.geometric_mean(self.speedup(model) for model in self.rows)

    def engines(self) -> list[str]:
        return list(next(iter(self.rows.values())))

    def markdown(self) -> str:
        rows = [[model, *map(figure, times.values()), f"{self.speedup(model):.2f}"] for model, times in self.rows.items()]
        rows.append(["geometric mean", *[""] * len(self.engines()), f"**{self.mean_speedup():.2f}**"])
        return markdown(f"{self.title} (ms)", ["Model", *self.engines(), "Speedup"], rows)


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def markdown(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


COLORS = ["#0b6bcb", "#e69f00", "#f2d492", "#009e73", "#8c8c8c"]  # told apart without red and green
LABELS, PANEL, LONGEST, TOP, BAR, GAP = 110, 390, 330, 110, 11, 14  # pixels


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{color}"/>'


def chart(tables: list[Table], cpu: str) -> str:
    """A panel for each table, all on one scale that starts at zero. The tables have the same models and engines."""
    models, engines = list(tables[0].rows), tables[0].engines()
    group = len(engines) * BAR + GAP
    width, height = LABELS + PANEL * max(len(tables), 2), TOP + group * len(models)
    unit = LONGEST / max(table.speedup(model, engine) for table in tables for model in models for engine in engines)
    parts = [
        box(0, 0, width, height, "#fff"),
        text(12, 24, "Speed relative to the fastest peer (longer is faster)", 'font-size="16" font-weight="bold"'),
        text(12, 43, cpu, 'fill="#555"'),
    ]
    for e, engine in enumerate(engines):
        parts += [box(12 + 170 * e, 57, BAR, BAR, COLORS[e]), text(28 + 170 * e, 67, engine)]
    parts += [text(LABELS - 8, TOP + group * (m + 0.5) - 3, model, 'text-anchor="end"') for m, model in enumerate(models)]
    for t, table in enumerate(tables):
        left = LABELS + PANEL * t
        parts += [text(left, TOP - 12, table.title, 'font-weight="bold"'), box(left + unit, TOP - 4, 1, height - TOP, "#bbb")]
        for m, model in enumerate(models):
            for e, engine in enumerate(engines):
                y, speed = TOP + group * m + BAR * e, table.speedup(model, engine)
                parts.append(box(left, y, unit * speed, BAR - 1, COLORS[e]))
                if engine == OURS:
                    parts.append(text(left + unit * speed + 4, y + BAR - 2, f"{speed:.2f}×", 'font-weight="bold"'))
    return svg(width, height, parts)


def svg(width: int, height: int, parts: list[str]) -> str:
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
