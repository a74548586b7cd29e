"""Records what PyTorch gives for every loss, optimizer and schedule.

Run it from this folder: python reference.py
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Shape = tuple[int, ...]
Record = dict[str, Any]


def wave(shape: Shape, phase: int) -> Tensor:
    """The values that the Go tests make too, so that operands need not be stored."""
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(0.37 * index * index + 1.3 * index + phase + 0.5).float().double().reshape(shape)


def listed(t: Tensor) -> list[float]:
    return [float(f"{x:.6g}") for x in t.flatten().tolist()]


def dice(p: Tensor, wanted: Tensor) -> Tensor:
    return 1 - ((2 * (p * wanted).sum((0, 2)) + 1) / ((p + wanted).sum((0, 2)) + 1)).mean()


def losses() -> dict[str, Record]:
    labels = torch.tensor([[2, 0], [-100, 1]])
    other = wave((2, 3, 2), 1)
    weights = torch.tensor([0.5, 1, 3]).double()
    hot, kept = F.one_hot(labels.clamp(0)).movedim(-1, 1).double(), (labels >= 0)[:, None]
    functions: dict[str, Callable[[Tensor], Tensor]] = {
        "labels": lambda y: F.cross_entropy(y, labels),
        "huge logits": lambda y: F.cross_entropy(y * 100, labels),
        "probabilities": lambda y: F.cross_entropy(y, other.abs()),
        "teacher": lambda y: 9 * F.kl_div((y / 3).log_softmax(1), (other / 3).softmax(1), reduction="sum") / 4,
        "absolute": lambda y: F.l1_loss(y, other),
        "shaped labels": lambda y: F.cross_entropy(y, labels, weights, label_smoothing=0.2),
        "shaped probabilities": lambda y: F.cross_entropy(y, other.abs(), weights, label_smoothing=0.2),
        "binary": lambda y: F.binary_cross_entropy_with_logits(y, other.abs()),
        "binary sigmoid": lambda y: F.binary_cross_entropy(y.sigmoid(), other.abs()),
        "shaped binary": lambda y: F.binary_cross_entropy_with_logits(y, other.abs() * 0.8 + 0.1, pos_weight=weights[:, None]),
        "binary labels": lambda y: (F.binary_cross_entropy_with_logits(y, hot, reduction="none") * kept).sum() / 9,
        "dice": lambda y: dice(y.softmax(1) * kept, hot * kept),
        "dice sigmoid": lambda y: dice(y.sigmoid(), other.abs()),
        "sum": lambda y: F.cross_entropy(y, labels, weights) + 2 * dice(y.softmax(1) * kept, hot * kept),
    }
    records = {}
    for name, f in functions.items():
        y = (4 * wave((2, 3, 2), 0)).requires_grad_()
        loss = f(y)
        records[name] = {"loss": loss.item(), "gradient": listed(torch.autograd.grad(loss, y)[0])}
    return records


def optimizers() -> dict[str, list[float]]:
    """Six steps toward a moving target, the last case with its gradient clipped."""
    makers: dict[str, Callable[[list[Tensor]], torch.optim.Optimizer]] = {
        "sgd": lambda w: torch.optim.SGD(w, 0.1, momentum=0.9, weight_decay=0.05),
        "adam": lambda w: torch.optim.Adam(w, 0.1, weight_decay=0.05),
        "adamw": lambda w: torch.optim.AdamW(w, 0.1, weight_decay=0.05),
        "clipped": lambda w: torch.optim.SGD(w, 0.1),
    }
    records = {}
    for name, make in makers.items():
        w = wave((1, 19), 0).requires_grad_()
        optimizer = make([w])
        for step in range(6):
            optimizer.zero_grad()
            F.mse_loss(w, wave((1, 19), 1 + step)).backward()
            if name == "clipped":
                torch.nn.utils.clip_grad_norm_([w], 0.4)
            optimizer.step()
        records[name] = listed(w)
    return records


def schedules() -> dict[str, list[float]]:
    makers: dict[str, Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]] = {
        "cosine": lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 10),
        "step": lambda o: torch.optim.lr_scheduler.StepLR(o, 4, 0.3),
    }
    records: dict[str, list[float]] = {}
    for name, make in makers.items():
        optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
        schedule = make(optimizer)
        records[name] = []
        for _ in range(10):
            records[name].append(float(schedule.get_last_lr()[0]))
            optimizer.step()
            schedule.step()
    return records


def main() -> None:
    rest = {"losses": losses(), "optimizers": optimizers(), "schedules": schedules()}
    Path("descent.json").write_text("{\n" + ",\n".join(f'"{key}":{json.dumps(value)}' for key, value in rest.items()) + "\n}\n")


if __name__ == "__main__":
    main()
