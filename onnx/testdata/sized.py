"""Makes models that compute with their sizes, with ONNX Runtime's results at odd sizes stored in them.

    sized.py              writes the models in sizes/
    sized.py DIR COUNT    writes so many random networks, the same ones every time
    sized.py --again FILE...    stores in each FILE.again.onnx its results on the inputs that are stored in FILE.onnx
"""

import argparse
import contextlib
import io
import random
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from fixtures import Builder, floats, ints, normal
from parity import Arrays, recorded, run

Shape = tuple[int, ...]
Step = Callable[[Tensor], Tensor]
WIDTH = 4
FREE = {0: "n", 2: "h", 3: "w"}
ODD = [(1, WIDTH, 9, 11), (3, WIDTH, 8, 7)]


class Net(nn.Module):
    """A function of an input and some layers."""

    def __init__(self, f: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.f, self.layers = f, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Any:
        return self.f(x, *self.layers)


def exported(net: nn.Module, shape: Shape, axes: dict[int, str], opset: int = 17, dynamo: bool = False) -> onnx.ModelProto:
    file: Any = io.BytesIO()
    example, free = (torch.randn(shape),), {"x": axes}
    if dynamo:
        sizes = [dict.fromkeys(axes, torch.export.Dim.AUTO)]
        program = torch.onnx.export(net.eval(), example, input_names=["x"], dynamic_shapes=sizes, verbose=False)
        assert program is not None
        model: onnx.ModelProto = program.model_proto
        return model
    torch.onnx.export(net.eval(), example, file, dynamo=False, opset_version=opset, input_names=["x"], dynamic_axes=free)
    return onnx.load_from_string(file.getvalue())


def at(model: onnx.ModelProto, *shapes: Shape) -> onnx.ModelProto:
    return recorded(model, [{"x": normal(*shape)} for shape in shapes])


def expecting(model: onnx.ModelProto, *runs: tuple[Arrays, list[Any]]) -> onnx.ModelProto:
    """Stores results that ONNX Runtime does not give, since it refuses the size."""
    for index, (feeds, results) in enumerate(runs):
        for side, arrays in (("in", feeds), ("out", dict(zip([out.name for out in model.graph.output], results, strict=True)))):
            model.graph.initializer.extend(numpy_helper.from_array(a, f"test/{index}/{side}/{name}") for name, a in arrays.items())
    return model


def as_pytorch(net: nn.Module, fixed: Shape, *shapes: Shape, dynamo: bool = False) -> onnx.ModelProto:
    inputs = [normal(*shape) for shape in shapes]
    return expecting(exported(net, fixed, {}, dynamo=dynamo), *(({"x": x}, [net(torch.from_numpy(x)).detach().numpy()]) for x in inputs))


def by_sample(model: onnx.ModelProto, shape: Shape) -> onnx.ModelProto:
    x = normal(2, *shape[1:])
    alone = [run(model, {"x": sample[None]}).values() for sample in x]
    return expecting(model, ({"x": x}, [np.concatenate([np.atleast_1d(y) for y in each]) for each in zip(*alone, strict=True)]))


def conv(kernel: int = 1, stride: int = 1, padding: int = 0, inputs: int = WIDTH) -> nn.Module:
    return nn.Conv2d(inputs, WIDTH, kernel, stride, padding)


def skip(x: Tensor, up: nn.Module, join: nn.Module) -> Any:
    y = up(F.max_pool2d(x, 2))
    return join(torch.cat([x, F.pad(y, [0, x.size(3) - y.size(3), 0, x.size(2) - y.size(2)])], 1))


def on_tokens(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *layers: f(x.flatten(2).transpose(1, 2), *layers).transpose(1, 2).reshape(x.shape)


def attend(x: Tensor, qkv: nn.Module) -> Tensor:
    n, t, _ = x.shape
    q, k, v = qkv(x).reshape(n, t, 3, 2, WIDTH // 2).permute(2, 0, 3, 1, 4).unbind(0)
    scores = (q @ k.transpose(-1, -2) / t**0.5).masked_fill(torch.arange(t)[:, None] < torch.arange(t), float("-inf"))
    return (scores.softmax(-1) @ v).transpose(1, 2).reshape(n, t, WIDTH)


def assigned(x: Tensor) -> Tensor:
    y = x.clone()
    y[:, 1:3] = x[:, :2] * 2
    return y


def unet() -> Net:
    return Net(skip, nn.ConvTranspose2d(WIDTH, WIDTH, 2, 2), conv(inputs=2 * WIDTH))


def odd_pad() -> Net:
    return Net(lambda x, c: c(F.pad(x, [1, 1 + x.size(3) % 2, 1, 1 + x.size(2) % 2])), conv(3, 2))


def resized(stride: int, mode: str) -> Net:
    return Net(lambda x, c: F.interpolate(c(x), size=x.shape[2:], mode=mode), conv(3, stride, 1))


# Each keeps the rank and the channels, and takes every size from 2 on.
BLOCKS: list[Callable[[], nn.Module]] = [
    unet, odd_pad, lambda: resized(2, "nearest"), lambda: resized(3, "bilinear"),
    lambda: conv(3, 2, 2), lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True), lambda: nn.AvgPool2d(2, 1, 1),
    lambda: nn.Upsample(scale_factor=1.3), lambda: nn.GroupNorm(2, WIDTH, 0.1), lambda: nn.InstanceNorm2d(WIDTH, 0.1, affine=True),
    nn.ELU, nn.Mish, nn.Softplus, nn.GELU,
    lambda: Net(lambda x, norm, fc: fc(norm(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2), nn.LayerNorm(WIDTH, 0.1), nn.Linear(WIDTH, WIDTH)),
    lambda: Net(on_tokens(attend), nn.Linear(WIDTH, 3 * WIDTH)),
    lambda: Net(on_tokens(lambda x, rnn: rnn(x)[0]), nn.LSTM(WIDTH, WIDTH // 2, 2, batch_first=True, bidirectional=True)),
    lambda: Net(on_tokens(lambda x, rnn: rnn(x.transpose(0, 1))[0].transpose(0, 1)), nn.GRU(WIDTH, WIDTH)),
    lambda: Net(lambda x: x.view(x.size(0), 2, WIDTH // 2, x.size(2), x.size(3)).transpose(1, 2).reshape(x.shape)),
    lambda: Net(lambda x: torch.cat([x[:, :, x.size(2) // 2 :], x[:, :, : x.size(2) // 2].flip(3)], 2)),
    lambda: Net(lambda x: x - x.mean(3, True) + x.amax((1, 2), True) / x.size(2)),
    lambda: Net(lambda x: x.cumsum(3) / torch.arange(1, x.size(3) + 1)),
    lambda: Net(lambda x: x.repeat(1, 1, 2, 1)[:, :, 1:]),
    lambda: Net(lambda x: F.normalize(x + 1, dim=1) * (x.abs() + 1).log().sqrt().cos()),
    lambda: Net(lambda x: torch.minimum(x, x[:, :, -1:].expand_as(x)).transpose(2, 3)),
    lambda: Net(lambda x, c: x * c(x.mean((2, 3), True)).sigmoid(), conv()),
    lambda: Net(lambda x: F.pad(x, [x.size(3) // 3, 0, 0, 1], "replicate")),
    lambda: Net(lambda x, c: c(F.pixel_unshuffle(F.pad(x, [0, x.size(3) % 2, 2, x.size(2) % 2]), 2)), conv(inputs=4 * WIDTH)),
]  # fmt: skip


def branch(op: str, x: str, *more: str) -> onnx.GraphProto:
    return helper.make_graph([helper.make_node(op, [x, *more], [op])], op, [], [helper.make_tensor_value_info(op, TensorProto.FLOAT, None)])


def branches() -> onnx.ModelProto:
    """A size, a constant and an input each decide an If, and a function of the model's own is called twice."""
    b = Builder(18, "n", 2, "t")
    b.graph.input.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
    long = b("Greater", b("Gather", b("Shape", "x"), np.int64(2)), np.int64(4))
    by_size = b("If", long, then_branch=branch("GlobalAveragePool", "x"), else_branch=branch("Tanh", "x"))
    by_constant = b("If", np.bool_(False), then_branch=branch("Exp", "x"), else_branch=branch("Abs", "x"))
    by_input = b("If", "flag", then_branch=branch("Sin", "x"), else_branch=branch("Cos", "x"))
    model = b.model(by_size, by_constant, by_input, b("Leak", b("Leak", "x", domain="own", slope=0.5), domain="own"))
    leak = helper.make_node("LeakyRelu", ["a"], ["b"])
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    leak.attribute[0].ref_attr_name = "slope"
    body, default = [leak, helper.make_node("Neg", ["b"], ["c"])], [helper.make_attribute("slope", 0.25)]
    model.functions.append(helper.make_function("own", "Leak", ["a"], ["c"], body, model.opset_import, attribute_protos=default))
    model.opset_import.append(helper.make_opsetid("own", 1))
    return recorded(model, [{"x": normal(2, 2, t), "flag": np.array(t > 3)} for t in (3, 5)])


def tokens() -> onnx.ModelProto:
    b = Builder(18, "n", "t", element=TensorProto.INT64)
    words = b("Mul", b("Gather", normal(4, 3), "x"), b("Unsqueeze", b("Cast", b("Not", b("Equal", "x", np.int64(0))), to=1), ints(2)))
    scores = b("MatMul", words, normal(3, 5))
    model = b.model(scores, b("ArgMax", scores, axis=2), b("Less", "x", np.int64(2)))
    return recorded(model, [{"x": ints(3, 0, 1, -1, 2, 0).reshape(2, 3)}])


def one_sample() -> onnx.ModelProto:
    b = Builder(13, 1, 2, 3)
    rows = b("Reshape", "x", ints(2, -1))
    picked = b("Gather", rows, b("ArgMax", rows, axis=1, keepdims=0), axis=1)
    joined = b("Softmax", b("Concat", rows, normal(1, 3), axis=0), axis=0)
    model = b.model(b("Transpose", rows), picked, joined, b("Add", rows, normal(2, 3)), b("ReduceSum", "x", keepdims=0))
    return by_sample(model, (1, 2, 3))


def nearest() -> onnx.ModelProto:
    b = Builder(13, "n", 1, "t")
    mode: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    sizes = b("Concat", b("Slice", b("Shape", "x"), ints(0), ints(2)), ints(18), axis=0)
    ways = [b("Resize", "x", "", floats(1, 1, factor), **mode) for factor in (1 / 3, 0.7)] + [b("Resize", "x", "", "", sizes, **mode)]
    return recorded(b.model(*ways), [{"x": np.arange(t, dtype=np.float32)[None, None]} for t in (15, 10, 14)])


def uneven_average() -> onnx.ModelProto:
    b = Builder(17, "n", 2, "h", "w")
    y = b("AveragePool", b("Conv", "x", normal(2, 2, 1, 1)), kernel_shape=[3, 2], pads=[2, 0, 0, 1], strides=[2, 1], count_include_pad=1)
    return at(b.model(b("Conv", y, normal(2, 2, 1, 1))), (1, 2, 5, 4))


def cases() -> Iterator[tuple[str, onnx.ModelProto]]:
    usual, odd = (1, WIDTH, 16, 16), (1, WIDTH, 17, 9)
    yield "pad_by_parity", at(exported(odd_pad(), usual, FREE), odd, (2, WIDTH, 4, 6))
    yield "pad_to_skip", at(exported(unet(), usual, FREE), odd)
    yield "resize_to_input", at(exported(resized(8, "bilinear"), usual, FREE), odd)
    yield "fixed_mean", as_pytorch(Net(lambda x: x.mean(3, keepdim=True)), (1, 2, 2, 10), (2, 2, 2, 20))
    pooled = Net(lambda x, fc: fc(x.flatten(2).transpose(1, 2)).mean(1), nn.Linear(WIDTH, 3))
    yield "fixed_tokens", as_pytorch(pooled, (1, WIDTH, 4, 4), (2, WIDTH, 8, 6))
    yield "fixed_tokens_dynamo", as_pytorch(pooled, (1, WIDTH, 4, 4), (2, WIDTH, 8, 6), dynamo=True)
    yield "fixed_assignment", as_pytorch(Net(assigned), (1, WIDTH, 2, 3), (2, WIDTH, 2, 3))
    squeezing = Net(lambda x, fc: fc(F.adaptive_avg_pool2d(x, 1).squeeze()), nn.Linear(WIDTH, 3))
    yield "squeeze", at(exported(squeezing, (2, WIDTH, 4, 4), FREE), (1, WIDTH, 3, 3), (4, WIDTH, 2, 3))
    yield "sequences", at(exported(nn.Sequential(*(make() for make in BLOCKS[14:18])), usual, FREE, 14), (2, WIDTH, 3, 2))
    for make in (branches, tokens, one_sample, nearest, uneven_average):
        yield make.__name__, make()


def random_network(seed: int) -> onnx.ModelProto:
    """Every block is in some network. Some are for one sample, and a few come from the dynamo exporter."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    blocks = [BLOCKS[seed % len(BLOCKS)], *chance.choices(BLOCKS, k=2)]
    net = nn.Sequential(*(make() for make in chance.sample(blocks, 3)))
    if seed % 4 == 3:
        return by_sample(exported(net, ODD[0], {}), ODD[0])
    if seed % 5 == 0 and not any(isinstance(m, nn.RNNBase) for m in net.modules()):  # whose length it fixes
        with contextlib.suppress(torch.onnx.OnnxExporterError):  # which it raises for some layouts
            return at(exported(net, (2, WIDTH, 16, 16), FREE, dynamo=True), *ODD)
    return at(exported(net, (2, WIDTH, 16, 16), FREE, chance.choice([13, 17, 18])), *ODD)


def run_again(path: Path) -> None:
    runs: dict[str, Arrays] = {}
    for stored in onnx.load(path).graph.initializer:
        if (parts := stored.name.split("/", 3))[0] == "test" and parts[2] == "in":
            runs.setdefault(parts[1], {})[parts[3]] = numpy_helper.to_array(stored)
    again = path.with_suffix(".again.onnx")
    model = onnx.load(again)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(recorded(model, list(runs.values())), again)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("count", type=int, nargs="?", default=0)
    parser.add_argument("--again", type=Path, nargs="+", default=[])
    args = parser.parse_args()
    warnings.filterwarnings("ignore")
    torch.manual_seed(0)
    for path in args.again:
        print(path, flush=True)
        run_again(path)
    for seed in range(args.count):
        print("seed", seed, flush=True)
        onnx.save(random_network(seed), args.folder / f"{seed}.onnx")
    for name, model in () if args.folder or args.again else cases():
        for node in model.graph.node:
            del node.metadata_props[:]  # which names the files of the exporter
        onnx.save(model, Path(__file__).with_name("sizes") / f"{name}.onnx")


if __name__ == "__main__":
    main()
