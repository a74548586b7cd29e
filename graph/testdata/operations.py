"""Records what PyTorch gives for every operation.

Run it from this folder: python operations.py
"""

import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms

Shape = tuple[int, ...]
Record = dict[str, Any]
DIVISIONS = ("div", "remainder", "fmod")
POSITIVE = ("sqrt", "log", "reciprocal", "pow")


def wave(shape: Shape, phase: int) -> Tensor:
    """The values that the Go tests make too, so that operands need not be stored."""
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(0.37 * index * index + 1.3 * index + phase + 0.5).float().double().reshape(shape)


def listed(t: Tensor) -> list[float]:
    return [float(f"{x:.6g}") for x in t.flatten().tolist()]


def layer(name: str, op: str, f: Callable[..., Tensor], shapes: list[Shape | None], **attrs: Any) -> Record:
    """One node under a squared error. An operand in slot 0 spans ±4; a divisor or variance is positive."""
    operands: list[Tensor | None] = []
    for slot, shape in enumerate(shapes):
        value = None if shape is None else wave(shape, slot) * (4 if slot == 0 else 1)
        if value is not None and (slot == 6 or (op in DIVISIONS and slot == 1)):
            value = value + 2
        if value is not None and slot == 0 and op in POSITIVE:
            value = value + 5
        if value is not None and op in ("take", "gather_elements", "gather_nd") and slot == 1:
            value = value * 3
        if value is not None and (op, slot) == ("grid_sample", 1):
            value = value * 1.4
        operands.append(None if value is None else value.requires_grad_(slot < 5))
    y = f(*operands)
    # The sum gives zeros to the operands of a function that has no slope.
    (F.mse_loss(y, wave(tuple(y.shape), 9)) + 0 * sum(t.sum() for t in operands[:5] if t is not None)).backward()
    gradients = [None if t is None or t.grad is None else listed(t.grad) for t in operands]
    statistics = [listed(t) for t in operands[5:] if t is not None]
    return {"name": name, "op": op, "attrs": attrs, "shapes": shapes, "y": listed(y), "gradients": gradients, "statistics": statistics}


def normalized(x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, live: bool = True) -> Tensor:
    return F.batch_norm(x, mean, variance, gamma, beta, training=live, momentum=0.1, eps=1e-5)


def suppressed(boxes: Tensor, scores: Tensor) -> Tensor:
    """Up to 4 boxes of each class, with the last row repeated."""
    samples = []
    for b, classes in zip(boxes.detach(), scores.detach(), strict=True):
        corners = torch.cat([torch.minimum(b[:, :2], b[:, 2:]), torch.maximum(b[:, :2], b[:, 2:])], 1)
        rows = [[c, i] for c, s in enumerate(classes) for i in nms(corners, s, 0.1).tolist()[:4] if s[i] > 0.3]
        samples.append(rows + rows[-1:] * (4 * len(classes) - len(rows)))
    return torch.tensor(samples).double()


def ungrouped(w: Tensor, groups: int) -> Tensor:
    """A transposed convolution's weight, from (out, in/groups, ...) to PyTorch's (in, out/groups, ...)."""
    return w.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)


def weighted() -> list[Record]:
    x: Shape = (2, 2, 3, 3)
    norm: list[Shape | None] = [(3,)] * 4
    bn = {"epsilon": 1e-5, "momentum": 0.1}
    relu = {"lo": 0, "hi": 3.4028234e38}
    window = {"size": [2, 2], "before": [1, 0], "after": [1, 0]}
    return [
        layer("conv1d", "conv", lambda x, w, b: F.conv1d(x, w, b, 2, 1, 2), [(2, 2, 8), (3, 2, 3), (3,)],
              groups=1, window={"size": [3], "stride": [2], "dilation": [2], "before": [1], "after": [1]}),
        layer("grouped conv2d", "conv", lambda x, w: F.conv2d(x, w, padding=(1, 0), groups=2),
              [(1, 4, 3, 3), (2, 2, 2, 2)], groups=2, window=window),
        layer("depthwise conv2d", "conv", lambda x, w: F.conv2d(x, w, padding=(1, 0), groups=2),
              [x, (2, 1, 2, 2)], groups=2, window=window),
        layer("conv3d", "conv", F.conv3d, [(1, 2, 3, 2, 3), (2, 2, 2, 1, 2), (2,)], groups=1, window={"size": [2, 1, 2]}),
        layer("grouped transposed conv1d", "conv_transpose", lambda x, w, b: F.conv_transpose1d(x, ungrouped(w, 2), b, 2, 1, 1, 2),
              [(2, 4, 3), (2, 2, 3), (2,)], groups=2, window={"size": [3], "stride": [2], "before": [1], "after": [1], "extra": [1]}),
        layer("transposed conv2d", "conv_transpose", lambda x, w: F.conv_transpose2d(x, ungrouped(w, 1), stride=2),
              [(1, 3, 2, 2), (2, 3, 2, 2)], groups=1, window={"size": [2, 2], "stride": [2, 2]}),
        layer("transposed conv3d", "conv_transpose", lambda x, w: F.conv_transpose3d(x, ungrouped(w, 1)),
              [(1, 2, 2, 1, 2), (2, 2, 2, 2, 1)], groups=1, window={"size": [2, 2, 1]}),
        layer("linear", "linear", F.linear, [(3, 5), (4, 5), (4,)]),
        layer("addmm", "addmm", lambda x, w, b: torch.addmm(b, x, w), [(3, 5), (5, 4), (4,)]),
        layer("linear of positions", "linear", lambda x, w, b: F.conv1d(x, w[..., None], b), [(2, 5, 3), (4, 5), (4,)], rank=1),
        layer("addmm of positions", "addmm", lambda x, w: F.conv2d(x, w.T[..., None, None]), [(2, 5, 1, 3), (5, 4)], rank=2),
        layer("conv bn relu", "conv", lambda x, w, _, *n: normalized(F.conv2d(x, w, padding=(1, 0)), *n).relu(),
              [x, (3, 2, 2, 2), None, *norm], groups=1, window=window, clip=relu, **bn),
        layer("frozen conv bn", "conv", lambda x, w, b, g, o, m, v: normalized(F.conv2d(x, w, b, padding=(1, 0)), g, o, m, v, False),
              [x, (3, 2, 2, 2), (3,), *norm], groups=1, window=window, frozen=True, **bn),
        layer("linear bn", "addmm", lambda x, w, _, *n: normalized(x @ w, *n), [(4, 5), (5, 3), None, *norm], **bn),
        layer("batch norm", "batch_norm", lambda x, _, __, *n: normalized(x, *n), [(2, 3, 2, 2), None, None, *norm], **bn),
        layer("frozen batch norm", "batch_norm", lambda x, _, __, g, o, m, v: normalized(x, g, o, m, v, False),
              [(2, 3, 4), None, None, *norm], frozen=True, **bn),
        layer("affine", "affine", lambda x, w, b: x * w[:, None] + b[:, None], [(2, 3, 4), (3,), (3,)]),
        layer("prelu", "prelu", F.prelu, [(2, 3, 2, 2), (3,)]),
        layer("prelu with one slope", "prelu", F.prelu, [(2, 3, 4), (1,)]),
    ]


def elementwise() -> list[Record]:
    x: Shape = (2, 3, 2, 2)
    unary: dict[str, Callable[[Tensor], Tensor]] = {
        "hard_swish": F.hardswish, "sigmoid": torch.sigmoid, "silu": F.silu, "tanh": torch.tanh, "exp": torch.exp,
        "erf": torch.erf, "gelu": F.gelu, "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
        "softplus": F.softplus, "mish": F.mish, "abs": torch.abs, "sqrt": torch.sqrt, "reciprocal": torch.reciprocal, "log": torch.log,
        "sin": torch.sin, "cos": torch.cos, "round": torch.round, "floor": torch.floor, "ceil": torch.ceil, "sign": torch.sign,
    }
    binary: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}
    pairs: list[tuple[Shape, Shape]] = [(x, x), (x, (2, 3, 1, 1)), ((2, 1, 2, 2), (3, 1, 2)), ((1,), (2, 3))]
    return [
        *(layer(op, op, f, [x]) for op, f in unary.items()),
        layer("clip", "clip", lambda x: x.clamp(0, 3), [x], clip={"lo": 0, "hi": 3}),
        layer("leaky_relu", "leaky_relu", lambda x: F.leaky_relu(x, 0.1), [x], alpha=0.1),
        layer("elu", "elu", lambda x: F.elu(x, 0.5), [x], alpha=0.5),
        layer("dropout of nothing", "dropout", lambda x: F.dropout(x, 0), [x]),
        layer("hard_sigmoid", "hard_sigmoid", F.hardsigmoid, [x], alpha=1 / 6, beta=0.5),
        *(layer(f"{op} {a} {b}", op, f, [a, b]) for op, f in binary.items() for a, b in pairs),
        layer("clipped mul", "mul", lambda a, b: (a * b).clamp(0, 2), [x, (3, 1, 1)], clip={"lo": 0, "hi": 2}),
        layer("softmax of classes", "softmax", lambda x: x.softmax(1), [x], axis=1),
        layer("softmax of the last axis", "softmax", lambda x: x.softmax(-1), [(2, 3, 4)], axis=-1),
        layer("log_softmax", "log_softmax", lambda x: x.log_softmax(1), [(3, 5)], axis=1),
        layer("log_softmax of rows", "log_softmax", lambda x: x.log_softmax(2), [x], axis=2),
    ]


def spatial() -> list[Record]:
    x: Shape = (1, 2, 4, 4)
    small: Shape = (1, 2, 2, 3)
    ragged = {"size": [3, 3], "stride": [2, 2], "before": [1, 1], "after": [1, 1], "ceil": True}
    return [
        layer("max pool", "max_pool", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), [x], window=ragged),
        layer("dilated max pool", "max_pool", lambda x: F.max_pool1d(x, 2, 1, 0, 2), [(2, 2, 6)], window={"size": [2], "dilation": [2]}),
        layer("average pool with padding", "avg_pool", lambda x: F.avg_pool2d(x, 3, 2, 1, True, True), [x], window=ragged, count_pad=True),
        layer("average pool without padding", "avg_pool", lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), [x], window=ragged),
        layer("average pool 3d", "avg_pool", lambda x: F.avg_pool3d(x, 2, 1), [(1, 2, 2, 3, 3)], window={"size": [2, 2, 2]}),
        layer("global max pool", "global_max_pool", lambda x: x.amax((2, 3), True), [(2, 2, 2, 3)]),
        layer("global average pool", "global_avg_pool", lambda x: x.mean((2, 3), True), [(2, 2, 2, 3)]),
        layer("nearest", "resize", lambda x: F.interpolate(x, scale_factor=2), [small],
              resize={"factors": [2], "sampling": "floor", "alignment": "asymmetric"}),
        layer("bilinear", "resize", lambda x: F.interpolate(x, (5, 2), mode="bilinear"), [small],
              resize={"sizes": [5, 2], "sampling": "linear", "alignment": "half_pixel"}),
        layer("trilinear by corners", "resize", lambda x: F.interpolate(x, (3, 2, 4), mode="trilinear", align_corners=True),
              [(1, 2, 2, 2, 2)],
              resize={"sizes": [3, 2, 4], "sampling": "linear", "alignment": "align_corners"}),
        layer("bicubic", "resize", lambda x: F.interpolate(x, (5, 3), mode="bicubic"), [(1, 2, 3, 5)],
              resize={"sizes": [5, 3], "sampling": "cubic", "alignment": "half_pixel", "cubic_a": -0.75}),
        layer("bilinear that keeps a size", "resize", lambda x: F.interpolate(x, scale_factor=1.3, mode="bilinear"), [(1, 1, 3, 4)],
              resize={"factors": [1.3], "sampling": "linear", "alignment": "half_pixel", "copies_equal": True}),
        layer("pixel shuffle", "pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), [(1, 8, 2, 3)], block=2),
        layer("depth to space", "pixel_shuffle", lambda x: x.reshape(2, 2, 2, 2, 1, 2).permute(0, 3, 4, 1, 5, 2).reshape(2, 2, 2, 4),
              [(2, 8, 1, 2)], block=2, blocks_first=True),
    ]


def grid_samples() -> list[Record]:
    samplings = {"bilinear": "linear", "bicubic": "cubic", "nearest": "round_half_even"}
    paddings = {"zeros": "constant", "border": "replicate", "reflection": "reflect"}

    def sampled(mode: str, padding: str, corners: bool, *shapes: Shape) -> Record:
        return layer(f"{mode} grid of {len(shapes[0]) - 2} axes with {padding}, corners {corners}", "grid_sample",
                     partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=corners), list(shapes),
                     resize={"sampling": samplings[mode], "alignment": "align_corners" if corners else "half_pixel"},
                     pad={"mode": paddings[padding]})

    planes = [sampled(m, p, c, (2, 2, 3, 4), (2, 2, 2, 2)) for m in samplings for p in paddings for c in (False, True)]
    return [*planes, sampled("bilinear", "zeros", False, (1, 2, 2, 3, 2), (1, 2, 1, 3, 3))]


def padded(mode: str) -> Record:
    fill = 0.5 if mode == "constant" else 0
    return layer(f"{mode} pad", "pad", lambda x: F.pad(x, (2, 1, 0, 1), mode, fill or None), [(1, 2, 2, 3)],
                 pad={"before": [0, 2], "after": [1, 1], "mode": mode, "fill": fill})


def moves() -> list[Record]:
    x: Shape = (2, 3, 2, 3)
    return [
        layer("concat of channels", "concat", lambda *x: torch.cat(x, 1), [(2, 1, 3), (2, 3, 3), (2, 2, 3)], axis=1),
        layer("concat of columns", "concat", lambda *x: torch.cat(x, -1), [(1, 2, 2, 1), (1, 2, 2, 3)], axis=-1),
        layer("slice", "slice", lambda x: x[:, 1:, :, ::2], [x],
              spans=[{"axis": 1, "start": 1, "end": 9, "step": 1}, {"axis": -1, "start": 0, "end": 9, "step": 2}]),
        layer("backward slice", "slice", lambda x: x.flip(1)[:, :2], [x], spans=[{"axis": 1, "start": -1, "end": 0, "step": -1}]),
        layer("gather", "gather", lambda x: x[:, [2, 0, 0, 1]], [x], axis=1, dims=[2, 0, 0, 1]),
        *(padded(mode) for mode in ("constant", "reflect", "replicate", "circular")),
        layer("pad of channels that crops", "pad", lambda x: F.pad(x, (-1, 1, 1, 0)), [(2, 2, 4)],
              pad={"before": [1, -1], "after": [0, 1], "mode": "constant"}),
        layer("reshape", "reshape", lambda x: x.reshape(2, 2, 9), [x], dims=[0, 2, -1]),
        layer("flatten", "flatten", lambda x: x.flatten(1), [x], axis=1),
        layer("transpose", "transpose", lambda x: x.permute(2, 0, 3, 1), [x], dims=[2, 0, 3, 1]),
    ]


def combinations() -> list[Record]:
    binary: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "pow": torch.pow, "minimum": torch.minimum, "maximum": torch.maximum, "less": lambda a, b: (a < b).double(),
        "less_or_equal": lambda a, b: (a <= b).double(), "equal": lambda a, b: (a == b).double(),
        "remainder": torch.remainder, "fmod": torch.fmod,
    }
    return [
        *(layer(op, op, f, [(2, 3, 1, 2), (3, 2, 1)]) for op, f in binary.items()),
        layer("where", "where", lambda c, a, b: torch.where(c != 0, a, b), [(2, 3, 2), (3, 1), (2, 1, 2)]),
    ]


def along_axes() -> list[Record]:
    x: Shape = (2, 3, 2, 3)
    reductions: dict[str, Any] = {"reduce_sum": torch.sum, "reduce_mean": torch.mean, "reduce_min": torch.amin, "reduce_max": torch.amax}
    return [
        *(layer(op, op, partial(f, dim=(1, 3), keepdim=True), [x], dims=[1, -1]) for op, f in reductions.items()),
        *(layer(f"long {op}", op, partial(f, dim=2), [(1, 2, 35)], dims=[2], drop=True) for op, f in reductions.items()),
        layer("arg_max", "arg_max", lambda x: x.argmax(1).double(), [x], dims=[1], drop=True),
        layer("cum_sum", "cum_sum", lambda x: x.cumsum(-1), [x], axis=-1),
        layer("layer norm", "layer_norm", lambda x: F.layer_norm(x, (2, 3)), [x], dims=[-2, -1], epsilon=1e-5),
        layer("layer norm of channels", "layer_norm", lambda x: F.layer_norm(x.mT, (35,), eps=0.5).mT, [(1, 35, 2)], dims=[1], epsilon=0.5),
        layer("group norm", "group_norm", lambda x: F.group_norm(x, 2), [(2, 4, 3)], groups=2, epsilon=1e-5),
        layer("instance norm", "group_norm", F.instance_norm, [x], epsilon=1e-5),
        layer("matmul", "matmul", torch.matmul, [(2, 1, 5, 3), (2, 3, 2)]),
        layer("take", "take", lambda x, i: x[:, i.long()], [(2, 3, 2), (2, 2)], axis=1),
        layer("gather elements", "gather_elements", lambda x, i: x.gather(1, i.long() % 4), [(2, 4, 3), (2, 5, 3)], axis=-2),
        layer("gather nd", "gather_nd", lambda x, i: x[i.long().unbind(-1)], [(4, 5, 2), (2, 3, 2)]),
        layer("gather nd in batches", "gather_nd", lambda x, i: x[torch.arange(2)[:, None], i.long()[..., 0]],
              [(2, 4, 2), (2, 2, 1)], axis=1),
        layer("top k", "top_k", lambda x: x.topk(5).indices.double(), [(2, 2, 9)], axis=-1, dims=[5]),
        layer("bottom k", "top_k", lambda x: x.topk(2, 1, False).indices.double(), [(2, 4, 3)], axis=1, dims=[2], ascending=True),
        layer("nms", "nms", suppressed, [(2, 9, 4), (2, 2, 9)], dims=[4], alpha=0.1, beta=0.3),
        layer("choose", "choose", lambda _, b: b, [(2, 3), (2, 4)], axis=1),
        layer("expand", "expand", lambda x: x.expand(2, 2, 3, 2), [(2, 1, 2)], dims=[2, 1, 3, 1]),
        layer("pixel unshuffle", "pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 2), [(1, 2, 2, 4)], block=2),
        layer("space to depth", "pixel_unshuffle", lambda x: x.reshape(2, 2, 2, 3).permute(0, 3, 1, 2).reshape(2, 6, 2), [(2, 2, 6)],
              block=3, blocks_first=True),
    ]


def unrolled(step: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def run(x: Tensor, state: Tensor, w: Tensor, b: Tensor) -> Tensor:
        states = [state.expand(len(x), -1)]
        for column in x.unbind(2):
            states.append(step(column, states[-1], w, b))
        return torch.stack(states[1:], 2)

    return run


def lstm_step(x: Tensor, state: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return torch.cat(torch.lstm_cell(x, state.chunk(2, 1), torch.eye(len(w)).double(), w, 0 * b, b), 1)


def gru_step(x: Tensor, h: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return torch.gru_cell(x, h, torch.eye(len(w)).double(), w, 0 * b, b)


def reset_first_step(x: Tensor, h: Tensor, w: Tensor, b: Tensor) -> Tensor:
    reset, update, _ = (x + F.linear(h, w, b)).sigmoid().chunk(3, 1)
    return torch.lerp((x + F.linear(reset * h, w, b)).tanh().chunk(3, 1)[2], h, update)


def recurrent() -> list[Record]:
    return [
        layer("lstm", "lstm", unrolled(lstm_step), [(2, 8, 3), (2, 4), (8, 2), (8,)]),
        layer("gru from one state", "gru", unrolled(gru_step), [(2, 9, 3), (1, 3), (9, 3), (9,)]),
        layer("gru that resets first", "gru", unrolled(reset_first_step), [(2, 6, 3), (2, 2), (6, 2), (6,)], reset_first=True),
    ]


def main() -> None:
    layers = weighted() + elementwise() + spatial() + grid_samples() + moves() + combinations() + along_axes() + recurrent()
    Path("operations.json").write_text("[\n" + ",\n".join(json.dumps(r, separators=(",", ":")) for r in layers) + "\n]\n")


if __name__ == "__main__":
    main()
