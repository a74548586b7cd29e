"""Records what PyTorch's observers and fake quantization give, as pytorch.json beside this file."""

import json
from pathlib import Path
from typing import Any

import torch
from torch.ao.quantization import observer as obs

SIZE = 20000


def batch(seed: int, spread: float, rectified: bool) -> torch.Tensor:
    """Gives heavy-tailed values by exact arithmetic, which the Go test repeats."""
    values, state = [], seed
    for _ in range(SIZE):
        product = spread
        for offset in (0.4, 0.5, 0.55):
            state = (state * 1664525 + 1013904223) % 2**32
            product *= state / 2**32 - offset
        values.append(max(product, 0.0) if rectified else product)
    return torch.tensor(values, dtype=torch.float32)


def least_squares(x: torch.Tensor, top: int) -> float:
    """Gives the least mean squared error over a grid of scales and every zero point."""
    widest = float(x.max() - x.min()) / top
    zeros = range(top + 1) if x.min() < 0 else [0]
    return min(
        float((torch.fake_quantize_per_tensor_affine(x, widest * i / 100, zero, 0, top) - x).square().mean())
        for i in range(10, 101)
        for zero in zeros
    )


def activations() -> list[dict[str, Any]]:
    cases = []
    for rectified in (False, True):
        for spreads in ([40.0], [40.0, 25.0, 60.0]):
            batches = [batch(i + 1, spread, rectified) for i, spread in enumerate(spreads)]
            everything = torch.cat(batches)
            for bits in (8, 4):
                limits = {"quant_min": 0, "quant_max": 2**bits - 1}
                watchers: dict[str, Any] = {
                    "min_max": obs.MinMaxObserver(**limits),
                    "moving_average": obs.MovingAverageMinMaxObserver(**limits),
                    "histogram": obs.HistogramObserver(**limits),
                    "percentile": obs.MinMaxObserver(**limits),
                }
                # PyTorch searches for 8 bits whatever the limits are.
                watchers["histogram"].dst_nbins = 2**bits
                tails = torch.quantile(everything, torch.tensor([0.01, 0.99]))
                found = {}
                for kind, watcher in watchers.items():
                    for x in [tails] if kind == "percentile" else batches:
                        watcher(x)
                    scale, zero = watcher.calculate_qparams()
                    found[kind] = {"scale": float(scale), "zero": int(zero)}
                error = least_squares(everything, 15) if bits == 4 else 0
                cases.append(
                    {"rectified": rectified, "spreads": spreads, "bits": bits, "found": found, "error": error}
                )
    return cases


def weights() -> dict[str, Any]:
    steps = [batch(7, 3.0, False)[:72].reshape(4, 2, 9), batch(8, 5.0, False)[:72].reshape(4, 2, 9)]
    settings = {"dtype": torch.qint8, "qscheme": torch.per_channel_symmetric, "quant_min": -7, "quant_max": 7}
    plain = obs.PerChannelMinMaxObserver(**settings)
    moving = obs.MovingAveragePerChannelMinMaxObserver(**settings)
    plain(steps[0])
    for step in steps:
        moving(step)
    scales = plain.calculate_qparams()[0].clone().requires_grad_()
    x = steps[1].clone().requires_grad_()
    y = torch._fake_quantize_learnable_per_channel_affine(x, scales, torch.zeros(4), 0, -7, 7, 1.0)
    y.backward(steps[0])
    assert x.grad is not None and scales.grad is not None
    return {
        "min_max": scales.tolist(),
        "moving_average": moving.calculate_qparams()[0].tolist(),
        "y": y.flatten().tolist(),
        "dx": x.grad.flatten().tolist(),
        "dscales": scales.grad.tolist(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    record = {"torch": torch.__version__, "activations": activations(), "weights": weights()}
    Path(__file__).with_suffix(".json").write_text(json.dumps(record) + "\n")
