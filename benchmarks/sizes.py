"""Prints and draws how many of their answers the pretrained models keep at each size, beside ONNX Runtime's static quantizer.

docs/results.md says where to get the models and the photos.
"""

import tempfile
from pathlib import Path

import numpy as np

import pretrained
import report

TIMES = (6, 8, 10, 12)
PEER, WIDTHS, BUDGET = "ONNX Runtime", "qatkit, one width", "qatkit, --max-size"
Points = dict[tuple[str, str], tuple[float, float]]  # by series and label: how many times smaller, and the percentage kept


def measure(name: str, models: Path, files: list[Path], classes: np.ndarray, work: Path) -> Points:
    model, out = models / pretrained.TASKS[name].file, work / "converted"
    calibration, test, classes = pretrained.draw(pretrained.TASKS[name], files, classes, work)
    expected, size = pretrained.in_onnx_runtime(model, test), model.stat().st_size

    def point(file: Path, found: pretrained.Outputs) -> tuple[float, float]:
        return size / file.stat().st_size, 100 * pretrained.kept(name, list(expected.values()), found, classes)

    def ours(*flags: object) -> tuple[float, float]:
        pretrained.qatctl("convert", model, "--calibrate", work / "calibration.npy", *flags, "--force", "-o", out)
        return point(out, pretrained.in_qatkit(out, test, list(expected)))

    points: Points = {}
    for bits in 8, 4:
        peer = pretrained.quantize_in_onnx_runtime(model, calibration, work / "peer.onnx", bits)
        points[PEER, f"{bits} bits"] = point(peer, list(pretrained.in_onnx_runtime(peer, test).values()))
        points[WIDTHS, f"{bits} bits"] = ours("--weight-bits", bits)
    return points | {(BUDGET, f"1/{times}"): ours("--max-size", size // times) for times in TIMES}


def chart(points: Points) -> str:
    width, height, left, bottom = 640, 400, 56, 350

    def at(smaller: float, kept: float) -> tuple[float, float]:
        return left + (smaller - 1) * 46, bottom - kept * 2.7

    title = "Answers kept against size, the mean of eight models"
    parts = [report.box(0, 0, width, height, "#fff"), report.text(12, 24, title, 'font-size="16" font-weight="bold"')]
    for kept in range(0, 101, 20):
        y = at(1, kept)[1]
        parts += [report.box(left, y, width - left - 20, 1, "#ddd"), report.text(left - 8, y + 4, f"{kept}%", 'text-anchor="end"')]
    parts += [report.text(at(times, 0)[0], bottom + 18, f"{times}×", 'text-anchor="middle"') for times in range(2, 13, 2)]
    parts.append(report.text(width / 2, bottom + 38, "smaller than the float file", 'text-anchor="middle"'))
    for i, (series, color) in enumerate(((BUDGET, report.COLORS[0]), (WIDTHS, report.COLORS[3]), (PEER, report.COLORS[1]))):
        own = {label: at(*point) for (name, label), point in points.items() if name == series}
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in own.values())
        parts += [report.box(12 + 170 * i, 40, 11, 11, color), report.text(28 + 170 * i, 50, series)]
        parts.append(f'<polyline points="{path}" fill="none" stroke="{color}" stroke-width="2"/>')
        for label, (x, y) in own.items():
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{color}"/>')
            if series != BUDGET:
                parts.append(report.text(x - 8, y + 12, label, 'text-anchor="end"'))
    return report.svg(width, height, parts)


def main() -> None:
    parser = pretrained.parser(__doc__)
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    args, table = parser.parse_args(), {}
    files, chosen = pretrained.choose_photos(parser, args)
    for name, classes in chosen.items():
        with tempfile.TemporaryDirectory() as work:
            table[name] = measure(name, args.models, files, classes, Path(work))
    columns = sorted(table[args.only[0]], key=lambda column: [PEER, WIDTHS, BUDGET].index(column[0]))
    means = {column: np.mean([row[column] for row in table.values()], 0) for column in columns}
    table["Mean"] = {column: (float(smaller), float(kept)) for column, (smaller, kept) in means.items()}
    print("| Model |", " | ".join(map(" ".join, columns)), "|\n|---" + "|---" * len(columns) + "|")
    for name, row in table.items():
        print(f"| {name} |", " | ".join(f"{row[column][1]:.1f}" for column in columns), "|")
    print("| Times smaller |", " | ".join(f"{means[column][0]:.1f}" for column in columns), "|")
    if args.chart:
        args.chart.write_text(chart(table["Mean"]))


if __name__ == "__main__":
    main()
