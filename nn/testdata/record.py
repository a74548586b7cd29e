"""Records PyTorch's float forward pass of every layer in pytorch.json: python record.py.

Inputs and parameters come from a formula that the Go test repeats, so only results are stored.
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Case = tuple[tuple[int, ...], Callable[[Tensor], Tensor]]
SHAPES = {1: (2, 2, 7), 2: (2, 2, 4, 5), 3: (1, 2, 3, 4, 4)}
IMAGE = (2, 2, 3, 3)


def pattern(name: str, shape: tuple[int, ...]) -> Tensor:
    """Gives numbers in [-2, 2] that depend on the name, and positive ones for a variance."""
    i = torch.arange(torch.Size(shape).numel())
    values = ((i * i * 7 + i * 37 + sum(name.encode())) % 257 - 128) / 64
    return (values.abs() + 0.25 if name.endswith("running_var") else values).reshape(shape)


class Fused(nn.Module):
    """A layer, then perhaps a batch norm and a ReLU."""

    def __init__(self, layer: nn.Module, bn: nn.Module | None, relu: bool) -> None:
        super().__init__()
        self.layer, self.bn, self.relu = layer, bn or nn.Identity(), relu

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bn(self.layer(x))
        return y.relu() if self.relu else y


class Excite(nn.Module):
    """A residual block with squeeze-and-excite, which calls its convolution twice."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.gate = nn.Conv2d(2, 2, 3, padding=1), nn.Linear(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        c: Tensor = self.conv(x)
        gate: Tensor = self.gate(c.mean((2, 3))).sigmoid()
        again: Tensor = self.conv(c.relu() * gate[:, :, None, None])
        return again + c


def fill(module: nn.Module) -> None:
    """Sets every parameter. A transposed convolution's pattern is laid out with outputs first."""
    for path, value in module.state_dict().items():
        if not value.is_floating_point():
            continue
        name = path.removeprefix("layer.")
        owner = module.get_submodule(path.rpartition(".")[0])
        if isinstance(owner, nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d) and value.dim() > 1:
            groups, inputs, outputs = owner.groups, value.shape[0] // owner.groups, value.shape[1]
            ours = pattern(name, (groups, outputs, inputs, *value.shape[2:]))
            value.copy_(ours.transpose(1, 2).reshape(value.shape))
        else:
            value.copy_(pattern(name, tuple(value.shape)))


def spatial(rank: int) -> dict[str, Case]:
    """Gives the cases that exist in each rank."""
    kinds = ("Conv", "ConvTranspose", "BatchNorm", "MaxPool", "AvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool")
    conv, transposed, norm, max_pool, avg_pool, global_avg, global_max = (getattr(nn, f"{k}{rank}d") for k in kinds)
    linear = ("linear", "bilinear", "trilinear")[rank - 1]
    uneven = (1, 0, 0, 2, 2, 1)[: 2 * rank]
    layers: dict[str, Callable[[Tensor], Tensor]] = {
        "conv": conv(2, 3, 3),
        "conv_strided": conv(2, 4, 2, stride=2, padding=1, dilation=2, groups=2, bias=False),
        "conv_same": conv(2, 1, 2, padding="same", dilation=3),
        "conv_same_reflect": conv(2, 1, 4, padding="same", padding_mode="reflect"),
        "conv_uneven": padded(conv(2, 1, 3, stride=2), uneven),
        "transposed": transposed(2, 1, 2),
        "transposed_strided": transposed(2, 4, 2, stride=2, padding=2, output_padding=1, groups=2, bias=False),
        "batch_norm": norm(2, eps=0.1),
        "conv_bn_relu": Fused(conv(2, 3, 3, stride=2, padding=1, padding_mode="circular"), norm(3, eps=0.1), True),
        "conv_bn": Fused(conv(2, 3, 3, bias=False), norm(3), False),
        "conv_relu": Fused(conv(2, 3, 3), None, True),
        "max_pool": max_pool(2),
        "max_pool_ceil": max_pool(2, stride=2, padding=1, dilation=2, ceil_mode=True),
        "avg_pool_ceil": avg_pool(3, stride=2, padding=1, ceil_mode=True),
        "avg_pool_uncounted": avg_pool(3, stride=2, padding=1, count_include_pad=False),
        "global_avg_pool": global_avg(1),
        "global_max_pool": global_max(1),
    }
    for mode in ("reflect", "replicate", "circular"):
        layers[f"conv_{mode}"] = conv(2, 1, 3, stride=2, padding=2, padding_mode=mode)
    cases = {name: (SHAPES[rank], layer) for name, layer in layers.items()}
    small = (1, 2, *(2, 2, 3)[-rank:])
    cases["nearest"] = small, nn.Upsample(scale_factor=1.5)
    cases["interpolate"] = small, nn.Upsample(scale_factor=2, mode=linear)
    cases["interpolate_corners"] = small, nn.Upsample(size=(3, 1, 4)[-rank:], mode=linear, align_corners=True)
    return {f"{name}_{rank}d": case for name, case in cases.items()}


def padded(layer: nn.Module, amounts: tuple[int, ...]) -> nn.Module:
    """Has a layer pad its input first, by amounts that start from the last axis."""
    layer.register_forward_pre_hook(lambda _, inputs: F.pad(inputs[0], amounts))
    return layer


def others() -> dict[str, Case]:
    """Gives the cases that do not depend on the rank."""
    on_image: dict[str, Callable[[Tensor], Tensor]] = {
        "conv_rectangular": nn.Conv2d(2, 2, (1, 3), stride=(2, 1), padding=(0, 1)),
        "pool_rectangular": nn.MaxPool2d((3, 1)),
        "prelu": nn.PReLU(2),
        "prelu_shared": nn.PReLU(),
        "dropout": nn.Dropout(0.5),
        "softmax": nn.Softmax(1),
        "log_softmax": nn.LogSoftmax(-1),
        "flatten": nn.Flatten(),
        "flatten_from": nn.Flatten(2),
        "reshape": lambda x: x.reshape(2, 3, -1),
        "transpose": lambda x: x.permute(0, 2, 3, 1),
        "slice": lambda x: x[:, 1:, :, -3:-1],
        "slice_backward": lambda x: x.flip(3)[..., ::2],
        "concat": lambda x: torch.cat([x, x[:, :, :1].relu()], 2),
        "arithmetic": lambda x: (x - x[:, :1]) / (x * x + 0.5),
        "pad_constant": lambda x: F.pad(x, (1, -1, 0, 2), value=1.5),
        "pad_reflect": lambda x: F.pad(x, (2, 0, 0, 1), mode="reflect"),
        "upsample_axes": nn.Upsample(scale_factor=(1, 2)),
        "excite": Excite(),
    }
    activations = {
        "relu": nn.ReLU(),
        "relu6": nn.ReLU6(),
        "clamp": nn.Hardtanh(-1, 2),
        "leaky_relu": nn.LeakyReLU(0.2),
        "hard_sigmoid": nn.Hardsigmoid(),
        "hard_swish": nn.Hardswish(),
        "sigmoid": nn.Sigmoid(),
        "silu": nn.SiLU(),
        "gelu": nn.GELU(),
        "gelu_tanh": nn.GELU("tanh"),
        "tanh": nn.Tanh(),
    }
    cases: dict[str, Case] = {name: (IMAGE, layer) for name, layer in on_image.items()}
    cases |= {name: ((1, 24), widened(f)) for name, f in activations.items()}
    cases["exp"] = (1, 24), torch.exp
    cases["transposed_bn"] = (
        (1, 4, 3),
        Fused(nn.ConvTranspose1d(4, 6, 3, dilation=2, groups=2), nn.BatchNorm1d(6), False),
    )
    cases["pixel_shuffle"] = (1, 8, 2, 3), nn.PixelShuffle(2)
    cases["linear"] = (3, 5), nn.Linear(5, 4)
    cases["linear_unbiased"] = (3, 5), nn.Linear(5, 4, bias=False)
    cases["linear_bn"] = (3, 5), Fused(nn.Linear(5, 4), nn.BatchNorm1d(4), False)
    cases["linear_relu"] = (3, 5), Fused(nn.Linear(5, 4), None, True)
    cases["linear_bn_relu"] = (3, 5), Fused(nn.Linear(5, 4), nn.BatchNorm1d(4), True)
    cases["batch_norm_features"] = (3, 5), nn.BatchNorm1d(5)
    return cases


class Called(nn.Module):
    """A layer that is called in a way of its own."""

    def __init__(self, layer: nn.Module, call: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x: Tensor) -> Tensor:
        return self.call(self.layer, x)


def from_state(layer: nn.Module, x: Tensor) -> Tensor:
    """Starts a two-way LSTM from parts of its input, and gives the last state too."""
    y, (h, c) = layer(x, (x[:, :2, :2].transpose(0, 1).contiguous(), x[:, 1:, 2:].transpose(0, 1).contiguous()))
    return torch.cat([y.flatten(1), h.transpose(0, 1).flatten(1), c.transpose(0, 1).flatten(1)], 1)


def sequences() -> dict[str, Case]:
    """Gives the cases on (N, T, features)."""
    attention = nn.MultiheadAttention(4, 2, batch_first=True)
    layers: dict[str, Callable[[Tensor], Tensor]] = {
        "linear_of_tokens": nn.Linear(4, 5),
        "layer_norm": nn.LayerNorm(4),
        "layer_norm_of_two_axes": nn.LayerNorm([3, 4], 0.1, elementwise_affine=False),
        "group_norm": nn.GroupNorm(1, 3),
        "instance_norm": nn.InstanceNorm1d(3),
        "embedding": Called(nn.Embedding(4, 2), lambda layer, x: layer(x.argmax(2))),
        "lstm": Called(nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True), lambda layer, x: layer(x)[0]),
        "gru": Called(nn.GRU(4, 3, 2, bias=False, batch_first=True), lambda layer, x: layer(x)[0]),
        "lstm_from_state": Called(nn.LSTM(4, 2, batch_first=True, bidirectional=True), from_state),
        "attention": Called(attention, lambda layer, x: layer(x / 4, x / 4, x / 4)[0]),
        "cross_attention": Called(attention, lambda layer, x: layer(x[:, :2] / 4, x / 4, x.relu(), attn_mask=x[0, :2, :3])[0]),
        "elu": nn.ELU(0.5),
        "softplus": nn.Softplus(),
        "mish": nn.Mish(),
        "functions": lambda x: (x.abs() + 1).sqrt().log() + x.sin() * x.cos().erf() + (x.abs() + 1).reciprocal().pow(x),
        "comparisons": lambda x: torch.where(x < 0.5, x.minimum(x * x), x.maximum(x * x)) + (x <= 1) + ~(x == x.amax(1, True)),
        "reductions": lambda x: (x.sum(1, True) + x.amin(2, True) + x.norm(dim=(1, 2), keepdim=True)).cumsum(2).mean(1).expand(3, 2, 4),
    }
    return {name: ((2, 3, 4), layer) for name, layer in layers.items()} | {"pixel_unshuffle": ((1, 2, 4, 2), nn.PixelUnshuffle(2))}


def widened(activation: nn.Module) -> Callable[[Tensor], Tensor]:
    """Stretches the input to [-8, 8], past every knee."""
    return lambda x: activation(x * 4)


def main() -> None:
    lines = []
    for name, (shape, layer) in (spatial(1) | spatial(2) | spatial(3) | others() | sequences()).items():
        if isinstance(layer, nn.Module):
            fill(layer.eval())
        y = layer(pattern("x", shape))
        record = {"input": shape, "shape": y.shape, "values": [float(f"{v:.7g}") for v in y.flatten().tolist()]}
        lines.append(f'"{name}":{json.dumps(record, separators=(",", ":"))}')
    Path(__file__).with_name("pytorch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
