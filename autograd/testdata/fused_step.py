"""Records one training step of a quantized ConvBnReLU2d in PyTorch: `fused_step.py > fused_step.json`.

The case "module" is PyTorch's own fused module with live observers. Its gradient of γ is left out,
since it includes the rounding error of W·k, which qatkit never forms. The other cases spell out
qatkit's design with PyTorch's learnable fake quantization, and autograd gives every gradient.
"""

import json
import warnings
from typing import Any

import torch
from torch.ao import quantization as tq
from torch.ao.nn.intrinsic.qat import ConvBnReLU2d
from torch.nn import functional as F

warnings.filterwarnings("ignore")
Tensors = dict[str, torch.Tensor]
EPSILON = 1e-5
TRAINED = ("x", "weight", "bias", "gamma", "beta")


def given() -> Tensors:
    torch.manual_seed(1)
    return {
        "x": torch.randn(2, 2, 4, 3),
        "weight": torch.randn(3, 2, 3, 3) / 2,
        "bias": torch.randn(3),
        "gamma": torch.tensor([1.5, -0.7, 3.0]),
        "beta": torch.tensor([0.3, 0.5, 2.5]),
        "mean": torch.randn(3) / 2,
        "variance": torch.rand(3) + 2,
        "dy": torch.randn(2, 3, 4, 3),
    }


def module() -> Tensors:
    t = given()
    activation = tq.FakeQuantize.with_args(observer=tq.MovingAverageMinMaxObserver, quant_min=0, quant_max=255)
    weight = tq.FakeQuantize.with_args(
        observer=tq.PerChannelMinMaxObserver,
        quant_min=-127,
        quant_max=127,
        dtype=torch.qint8,
        qscheme=torch.per_channel_symmetric,
    )
    layer: Any = ConvBnReLU2d(2, 3, 3, padding=1, bias=True, qconfig=tq.QConfig(activation, weight))
    layer.weight.data, layer.bias.data = t["weight"], t["bias"]
    layer.bn.weight.data, layer.bn.bias.data = t["gamma"], t["beta"]
    layer.bn.running_mean, layer.bn.running_var = t["mean"], t["variance"]
    x, last = t["x"].requires_grad_(), activation()
    y = last(layer(activation()(x)))
    y.backward(t["dy"])
    assert x.grad is not None
    return {
        "y": y,
        "scale": last.scale,
        "mean": layer.bn.running_mean,
        "variance": layer.bn.running_var,
        "dx": x.grad,
        "dweight": layer.weight.grad,
        "dbeta": layer.bn.bias.grad,
    }


def fake(x: torch.Tensor, scale: torch.Tensor, zero: int, lo: int, hi: int) -> torch.Tensor:
    zeros = torch.full(scale.shape, float(zero))
    if len(scale) == 1:
        return torch._fake_quantize_learnable_per_tensor_affine(x, scale, zeros, lo, hi, 1.0)
    return torch._fake_quantize_learnable_per_channel_affine(x, scale, zeros, 0, lo, hi, 1.0)


def learned(frozen: bool, weight_scales: list[float], output_scale: float) -> Tensors:
    """Four bits and ReLU6, with scales that clamp some inputs and weights."""
    t = given()
    scales = {"sx": torch.tensor([0.21]), "sw": torch.tensor(weight_scales), "sy": torch.tensor([output_scale])}
    leaves = {name: t[name] for name in TRAINED} | scales
    for leaf in leaves.values():
        leaf.requires_grad_()
    x = fake(t["x"], scales["sx"], 7, 0, 15)
    k = t["gamma"] / (t["variance"] + EPSILON).sqrt()
    gain = (k if frozen else k.detach()).view(-1, 1, 1, 1)
    if len(weight_scales) > 1:
        folded, sw = fake(t["weight"], scales["sw"], 0, -7, 7) * gain, scales["sw"] * k.abs()
    else:
        folded, sw = fake(t["weight"] * gain, scales["sw"], 0, -7, 7), scales["sw"]
    if frozen:
        bias, step = (t["bias"] - t["mean"]) * k + t["beta"], scales["sx"] * sw
        z = F.conv2d(x, folded, bias + ((bias / step).round() * step - bias).detach(), padding=1)
    else:
        z = F.conv2d(x, folded / gain, t["bias"], padding=1)
        z = F.batch_norm(z, t["mean"], t["variance"], t["gamma"], t["beta"], True, 0.1, EPSILON)
    y = fake(F.relu6(z), scales["sy"], 0, 0, 15)
    y.backward(t["dy"])
    gradients = {"d" + name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}
    return {"y": y, "mean": t["mean"], "variance": t["variance"]} | scales | gradients


def main() -> None:
    cases = {"given": given(), "module": module()}
    for phase, frozen in (("live", False), ("frozen", True)):
        # The first range ends below 6 and the second above it.
        cases[phase + " per channel"] = learned(frozen, [0.11, 0.13, 0.09], 0.31)
        cases[phase + " per tensor"] = learned(frozen, [0.17], 0.47)
    lines = [
        f'"{case}": ' + json.dumps({name: [float(f"{v:.9g}") for v in t.flatten().tolist()] for name, t in tensors.items()})
        for case, tensors in cases.items()
    ]
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main()
