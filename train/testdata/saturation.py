"""Records what PyTorch gives at the bounds of a clip, and after a saturated sigmoid.

Run it from this folder: python saturation.py
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from reference import Record, listed, wave
from torch import Tensor


def clips() -> dict[str, Record]:
    """The gradient of the bias of a layer whose weights are zeros, so that its result is its bias."""
    functions: dict[str, Callable[[Tensor], Tensor]] = {
        "clamp(0, 1)": lambda x: x.clamp(0, 1),
        "clamp(-1, 0)": lambda x: x.clamp(-1, 0),
        "clamp(max=0)": lambda x: x.clamp(max=0),
        "relu": F.relu,
        "relu6": F.relu6,
    }
    biases = {"zeros": [0.0] * 6, "bounds": [-2.0, -1.0, 0.0, 0.5, 1.0, 6.0]}
    records: dict[str, Record] = {name: {} for name in functions}
    for name, f in functions.items():
        for start, values in biases.items():
            bias = torch.tensor(values, requires_grad=True)
            loss = F.mse_loss(F.linear(f(bias.expand(4, 6)), wave((2, 6), 0).float()), wave((4, 2), 1).float())
            records[name][start] = {"bias": values, "loss": loss.item(), "gradient": listed(torch.autograd.grad(loss, bias)[0])}
    return records


def sigmoids() -> list[Record]:
    """Binary cross-entropy in float32, where a sigmoid rounds to 0 and to 1."""
    records = []
    for value in [-200.0, -80.0, -40.0, -20.0, -10.0, 10.0, 20.0, 200.0]:
        for target in [0.0, 0.25, 1.0]:
            logit = torch.tensor([value], requires_grad=True)
            loss = F.binary_cross_entropy(logit.sigmoid(), torch.tensor([target]))
            (gradient,) = listed(torch.autograd.grad(loss, logit)[0])
            records.append({"logit": value, "target": target, "loss": listed(loss)[0], "gradient": gradient})
    return records


def main() -> None:
    parts = {"clips": clips(), "sigmoids": sigmoids()}
    Path("saturation.json").write_text("{\n" + ",\n".join(f'"{key}":{json.dumps(value)}' for key, value in parts.items()) + "\n}\n")


if __name__ == "__main__":
    main()
