"""Decodes random outputs as each model's own repository does, for an input of 32 by 64.

Run it from this folder: python layouts.py
"""

import json
from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

HEIGHT, WIDTH, CELLS, CLASSES = 32, 64, 42, 3
SCORE, OVERLAP = 0.25, 0.45


def uniform(*shape: int, lo: float = 0, hi: float = 1) -> Tensor:
    return (lo + (hi - lo) * torch.rand(1, *shape, dtype=torch.float64)).round(decimals=3)


def centred(count: int) -> Tensor:
    return torch.cat([uniform(count, 2, hi=HEIGHT), uniform(count, 2, lo=15, hi=30)], 2).round(decimals=1)


def chosen(corners: Tensor, scores: Tensor) -> Tensor:
    best, classes = scores.max(1)
    rows = torch.cat([corners, best[:, None], classes[:, None]], 1)[best >= SCORE]
    kept = batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], OVERLAP)
    assert 2 < len(kept) < len(rows) < len(scores)
    return rows[kept]


def yolov5(y: Tensor) -> Tensor:
    return chosen(box_convert(y[:, :4], "cxcywh", "xyxy"), y[:, 4:5] * y[:, 5:])


def yolox(y: Tensor) -> Tensor:
    cells = torch.tensor([(x, row, s) for s in (8, 16, 32) for row in range(HEIGHT // s) for x in range(WIDTH // s)])
    return yolov5(torch.cat([(y[:, :2] + cells[:, :2]) * cells[:, 2:], y[:, 2:4].exp() * cells[:, 2:], y[:, 4:]], 1))


def yolov8(y: Tensor) -> Tensor:
    return chosen(box_convert(y[:4].T, "cxcywh", "xyxy"), y[4:].T)


def ssd(scores: Tensor, boxes: Tensor) -> Tensor:
    return chosen(boxes * torch.tensor([WIDTH, HEIGHT] * 2), scores[:, 1:])


def end2end(y: Tensor) -> Tensor:
    y = y[y[:, 4].argsort(descending=True, stable=True)]
    return y[y[:, 4] >= SCORE]


def corners(count: int) -> Tensor:
    return box_convert(centred(count), "cxcywh", "xyxy")


def main() -> None:
    torch.manual_seed(1)
    outputs = {
        yolox: [torch.cat([uniform(CELLS, 4, lo=0.5, hi=1.5), uniform(CELLS, 1 + CLASSES)], 2)],
        yolov5: [torch.cat([centred(3 * CELLS), uniform(3 * CELLS, 1, hi=0.5), uniform(3 * CELLS, CLASSES)], 2)],
        yolov8: [torch.cat([centred(CELLS), uniform(CELLS, CLASSES, hi=0.4)], 2).transpose(1, 2)],
        ssd: [uniform(30, CLASSES, hi=0.5), (corners(30) / WIDTH).round(decimals=3)],
        end2end: [torch.cat([corners(20), uniform(20, 1), uniform(20, 1, hi=CLASSES).floor()], 2)],
    }
    lines = []
    for decode, tensors in outputs.items():
        rows = decode(*(t[0] for t in tensors))  # type: ignore[operator]
        listed = [{"shape": t.shape, "floats": t.flatten().round(decimals=3).tolist()} for t in tensors]
        case = {"layout": decode.__name__, "outputs": listed, "boxes": rows.round(decimals=4).tolist()}
        lines.append(json.dumps(case, separators=(",", ":")))
    Path("layouts.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
