"""Writes the small models in float/ and quantized/, each with ONNX Runtime's results stored in it."""

import copy
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from torch import nn
from torch.ao import quantization as ao
from torch.nn import functional

from parity import Array, Arrays, inputs_of, random_feeds, recorded

Models = Iterator[tuple[str, onnx.ModelProto]]

rng = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape).astype(np.float32)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


class Builder:
    """A graph with the input x. An operand is the name of a value, or an array to store."""

    def __init__(self, opset: int, *shape: int | str, element: int = TensorProto.FLOAT) -> None:
        self.opset = opset
        self.graph = helper.make_graph([], "main", [helper.make_tensor_value_info("x", element, shape)], [])

    def __call__(self, op: str, *operands: Any, results: int = 1, **attributes: Any) -> str:
        name = f"{op}{len(self.graph.node)}"
        inputs = []
        for index, operand in enumerate(operands):
            if not isinstance(operand, str | TensorProto):
                operand = numpy_helper.from_array(np.asarray(operand))
            if isinstance(operand, TensorProto):
                operand.name = f"{name}_{index}"
                self.graph.initializer.append(operand)
                operand = operand.name
            inputs.append(operand)
        outputs = [name + "'" * index for index in range(results)]
        self.graph.node.append(helper.make_node(op, inputs, outputs, **attributes))
        return name

    def qdq(self, x: str, scale: float, zero: Any) -> str:
        return self("DequantizeLinear", self("QuantizeLinear", x, np.float32(scale), zero), np.float32(scale), zero)

    def weight(self, *shape: int, axis: int = 0) -> str:
        codes = rng.integers(-128, 128, shape).astype(np.int8)
        scales = rng.uniform(0.001, 0.004, shape[axis]).astype(np.float32)
        return self("DequantizeLinear", codes, scales, axis=axis)

    def model(self, *outputs: str) -> onnx.ModelProto:
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return helper.make_model(self.graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def matrices() -> onnx.ModelProto:
    b = Builder(13, 3, 4)
    return b.model(
        b("Gemm", "x", normal(4, 5)),
        b("Gemm", "x", normal(5, 4), normal(1, 5), transB=1, alpha=0.5, beta=-2.0),
        b("Gemm", "x", normal(3, 5), normal(4, 1), transA=1, beta=3.0),
        b("Gemm", "x", normal(4, 5), floats(2)),
        b("Gemm", "x", normal(4, 4), "x", beta=0.5),
        b("Gemm", normal(4, 2), "x", normal(3), transA=1, transB=1),
        b("MatMul", normal(2, 3), "x"),
        b("Add", normal(5), b("MatMul", b("Reshape", "x", ints(3, 2, 2)), normal(2, 5))),
    )


def windows() -> onnx.ModelProto:
    b = Builder(19, "n", 4, "h", "w")
    return b.model(
        b("Conv", "x", normal(2, 4, 2, 3), auto_pad="SAME_LOWER", strides=[2, 2]),
        b("Conv", "x", normal(2, 2, 3, 3), normal(2), auto_pad="VALID", group=2, dilations=[2, 1]),
        b("ConvTranspose", "x", normal(4, 3, 2, 2), normal(6), group=2, strides=[2, 1], pads=[1, 0, 0, 1]),
        b("ConvTranspose", "x", normal(4, 1, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
        b("MaxPool", "x", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
        b("AveragePool", "x", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], count_include_pad=1),
        b("AveragePool", "x", kernel_shape=[2, 2], dilations=[2, 2], strides=[2, 2]),
        b("GlobalMaxPool", "x"),
        b("ReduceMean", "x", ints(-1, -2), keepdims=0),
        b("ReduceMax", "x", ints(1)),
        b("DepthToSpace", "x", blocksize=2),
    )


def resampling() -> onnx.ModelProto:
    b = Builder(19, "n", 1, "h", "w")
    scales = floats(1, 1, 2, 1.5)
    return b.model(
        b("Resize", "x", "", scales),
        b("Resize", "x", "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        b("Resize", "x", "", scales, mode="linear"),
        b("Resize", "x", "", "", ints(5, 3), axes=[2, 3], mode="linear", coordinate_transformation_mode="align_corners"),
        b("Pad", "x", ints(0, 0, 2, 1, 0, 0, 1, 0), mode="wrap"),
        b("Pad", "x", ints(1, -1), "", ints(-1), mode="reflect"),
        b("Pad", "x", ints(0, 1, -1, 0, 0, 0, 0, 2), np.float32(0.7)),
        b("Slice", "x", ints(-1, 1), ints(-(2**63), 2**63 - 1), ints(2, -1), ints(-2, 3)),
        b("Gather", "x", ints(3, 2, 1, 0), axis=2),
        b("Gather", "x", np.int64(-1), axis=3),
    )


def pointwise() -> onnx.ModelProto:
    b = Builder(18, "n", 4, 3)
    halves = b("Split", "x", axis=1, num_outputs=2, results=2)
    ramp = b("Clip", b("Add", "x", np.float32(3)), np.float32(0), np.float32(6))
    return b.model(
        b("Mul", b("Sigmoid", "x"), "x"),
        b("Mul", "x", b("HardSigmoid", "x", alpha=1 / 6)),
        b("Div", b("Mul", "x", ramp), np.float32(6)),
        b("Mul", ramp, np.float32(1 / 6)),
        b("Exp", b("Neg", b("Tanh", "x"))),
        b("Sub", normal(3), b("Div", "x", b("Sqrt", floats(2, 3, 4)))),
        b("Sum", halves, halves + "'", b("LeakyRelu", halves, alpha=0.2)),
        b("Min", b("Max", np.float32(-0.5), "x"), np.float32(0.25)),
        b("PRelu", "x", normal(4, 1)),
        b("PRelu", b("Dropout", "x"), normal(3)),
        b("LogSoftmax", "x", axis=1),
        b("Concat", b("HardSwish", "x"), b("HardSigmoid", "x"), axis=-1),
        b("BatchNormalization", "x", normal(4), normal(4), normal(4), floats(1, 2, 3, 4)),
    )


def old_opset() -> onnx.ModelProto:
    b = Builder(9, 1, 2, 3, 4)
    return b.model(
        b("Upsample", "x", floats(1, 1, 2, 2)),
        b("Upsample", "x", floats(1, 1, 2, 2), mode="linear"),
        b("Softmax", "x", axis=2),
        b("Clip", "x", min=-0.5),
        b("Slice", "x", starts=[1], ends=[3], axes=[3]),
        b("Flatten", "x", axis=2),
        b("ReduceMean", "x", axes=[2], keepdims=0),
        b("ReduceMax", "x", axes=[1, 2, 3]),
        b("Squeeze", b("ReduceMean", "x", axes=[1]), axes=[1]),
        b("ConvTranspose", "x", normal(2, 1, 3, 3), strides=[2, 2], output_shape=[6, 8]),
    )


def channels_last() -> onnx.ModelProto:
    """What a converter from TensorFlow emits before any clean-up."""
    b = Builder(13, "n", "h", "w", 3)

    def conv(x: str, channels: int) -> str:
        x = b("Pad", x, ints(0, 0, 1, 0, 0, 2, 1, 0))
        x = b("Conv", b("Transpose", x, perm=[0, 3, 1, 2]), normal(4, channels, 3, 3))
        return b("Relu", b("Add", b("Transpose", x, perm=[0, 2, 3, 1]), normal(4)))

    first = conv("x", 3)
    x = b("Concat", first, b("Add", first, conv(first, 4)), axis=3)
    x = b("ReduceMean", x, axes=[1, 2], keepdims=0)
    return b.model(b("Add", b("MatMul", x, normal(8, 2)), normal(2)))


class Sized(nn.Module):
    """Computes with sizes in the ways that PyTorch models do."""

    def __init__(self) -> None:
        super().__init__()
        self.layer1 = nn.Sequential(nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.SiLU()))
        self.norm = nn.BatchNorm2d(4)
        self.gate = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        y = self.norm(self.layer1(x))
        n, c, h, _ = y.shape
        y = y * self.gate(y.mean((2, 3))).view(n, c, 1, 1).expand_as(y)
        left, right = y.chunk(2, 1)
        return (
            functional.interpolate(left, size=x.shape[2:], mode="bilinear"),
            functional.pad(right, (1, 0, 0, 2), mode="replicate")[:, :, : h - 1],
            y.permute(0, 2, 3, 1).reshape(n, -1, 2),
        )


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.quant, self.dequant = ao.QuantStub(), ao.DeQuantStub()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU())
        self.pool, self.conv = nn.MaxPool2d(2), nn.Conv2d(4, 4, 1)
        self.skip = torch.ao.nn.quantized.FloatFunctional()
        self.gap, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(4, 8)
        self.stem[1].get_parameter("weight").data = torch.tensor([1.5, -0.7, 0.3, -2.0])

    def forward(self, x: torch.Tensor) -> Any:
        x = self.pool(self.stem(self.quant(x)))
        x = self.skip.add_relu(x, self.conv(x))
        return self.dequant(self.fc(self.gap(x).flatten(1)))


class Branches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.a, self.b, self.fc = nn.Conv2d(2, 3, 3), nn.Conv2d(2, 3, 3), nn.Linear(6, 4)
        self.a.weight.data += 0.1  # lopsided, so that unsigned weights get a zero point
        self.matrix = nn.Parameter(torch.randn(4, 5))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        a, b = functional.leaky_relu(self.a(x)), self.b(x).sigmoid()
        x = functional.avg_pool2d(torch.cat([a * b, a + b], 1), 2)
        return (self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1)) @ self.matrix).softmax(1)


def exported(module: nn.Module, axes: dict[int, str], **options: Any) -> onnx.ModelProto:
    file: Any = io.BytesIO()
    torch.onnx.export(
        module.eval(), (torch.randn(1, 2, 8, 8),), file,
        dynamo=False, opset_version=17, input_names=["x"], dynamic_axes={"x": axes}, **options,
    )  # fmt: skip
    return onnx.load_from_string(file.getvalue())


def trained_by_pytorch() -> Models:
    model = Residual().train()
    model.qconfig = ao.get_default_qat_qconfig("x86", version=0)
    ao.fuse_modules_qat(model, [["stem.0", "stem.1", "stem.2"]], inplace=True)
    ao.prepare_qat(model, inplace=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for _ in range(20):
        optimizer.zero_grad()
        functional.cross_entropy(model(torch.randn(8, 2, 8, 8)), torch.arange(8)).backward()
        optimizer.step()
    model.eval().apply(ao.disable_observer)
    yield "pytorch_converted", exported(ao.convert(copy.deepcopy(model)), {0: "n"})
    yield "pytorch_fake_quantized", exported(model, {0: "n"})


class Samples(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.left = [{"x": normal(16, 2, 8, 8)}]

    def get_next(self) -> Arrays | None:
        return self.left.pop() if self.left else None


def quantized_by_onnx_runtime() -> Models:
    model = exported(Branches(), {0: "n"})
    signed, unsigned = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
    for name, form, kind, per_channel in (
        ("qdq_signed", quantization.QuantFormat.QDQ, signed, True),
        ("qlinear_unsigned", quantization.QuantFormat.QOperator, unsigned, False),
        ("qlinear_signed", quantization.QuantFormat.QOperator, signed, True),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            onnx.save(model, path)
            quantization.quantize_static(path, path, Samples(), form, per_channel=per_channel, activation_type=kind, weight_type=kind)
            yield name, onnx.load(path)


def integer_forms() -> onnx.ModelProto:
    b = Builder(21, "n", 4, 3, 3)
    x, other = b.qdq("x", 0.02, np.uint8(120)), b.qdq("x", 0.03, np.int8(-3))
    nibbles = helper.make_tensor("", TensorProto.INT4, [2, 4, 1, 1], [-8, 7, 3, -1, 0, 5, -4, 2])
    per_channel = normal(4, 1, 1)
    results = [
        b("MaxPool", b("Relu", b("Conv", x, b.weight(3, 4, 2, 2), normal(3))), kernel_shape=[2, 2]),
        b("Conv", b("Relu", x), b("DequantizeLinear", nibbles, np.float32(0.05))),
        b("ConvTranspose", x, b.weight(4, 2, 2, 2, axis=1), strides=[2, 2]),
        b("BatchNormalization", x, normal(4), normal(4), normal(4), floats(1, 2, 3, 4)),
        b("Sub", b("Mul", x, per_channel), np.float32(0.5)),
        b("PRelu", x, per_channel),
        b("Mul", x, b("Sigmoid", x)),
        b("Sub", x, other),
        b("Mul", x, b.qdq(b("Identity", per_channel), 0.02, np.int8(5))),
        b("Concat", x, other, b("Conv", x, b.weight(1, 4, 1, 1)), axis=1),
        b("Pad", x, ints(0, 0, 1, 0, 0, 0, 0, 1), np.float32(0.73)),
        b("Resize", x, "", floats(1, 1, 2, 2), mode="linear"),
        b("Clip", other, np.float32(-0.5), np.float32(1)),
    ]
    narrow = b("QuantizeLinear", x, np.float32(0.2), output_dtype=TensorProto.INT4)
    return b.model(
        *[b.qdq(y, 0.037, np.uint8(131)) for y in results],
        b("DequantizeLinear", narrow, np.float32(0.2)),
        b("Relu", b("Conv", x, b.weight(2, 4, 3, 3))),
    )


def raw_codes() -> onnx.ModelProto:
    b = Builder(14, "n", 2, 4, 4, element=TensorProto.INT8)
    pooled = b("MaxPool", "x", kernel_shape=[2, 2])
    table = rng.permutation(256).astype(np.int8)
    return b.model(
        b("DequantizeLinear", pooled, np.float32(0.5), np.int8(3)),
        b("DequantizeLinear", "x", np.float32(0.25)),
        b("Clip", pooled, np.int8(-8), np.int8(70)),
        b("Pad", b("Concat", "x", b("Relu", "x"), axis=1), ints(0, 0, 0, 1, 0, 0, 0, 0), np.int8(-100)),
        b("Gather", table, b("Cast", "x", to=TensorProto.INT32)),
        b("Cast", "x", to=TensorProto.FLOAT),
    )


def float_models() -> Models:
    for make in (matrices, windows, resampling, pointwise, old_opset, channels_last):
        yield make.__name__, make()
    yield "pytorch_sizes", exported(Sized(), {0: "n", 2: "h", 3: "w"}, do_constant_folding=False)
    yield "pytorch_gelus", exported(nn.Sequential(nn.GELU(), nn.GELU("tanh")), {0: "n"})


def quantized_models() -> Models:
    for make in (integer_forms, raw_codes):
        yield make.__name__, make()
    yield from trained_by_pytorch()
    yield from quantized_by_onnx_runtime()


def main() -> None:
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    for kind, models in (("float", float_models()), ("quantized", quantized_models())):
        folder = Path(__file__).with_name(kind)
        folder.mkdir(exist_ok=True)
        for name, model in models:
            dynamic = any(dim.dim_param for dim in inputs_of(model)[0].type.tensor_type.shape.dim)
            runs = [random_feeds(model, batch, size) for batch, size in ((1, 8), (2, 6))[: 1 + dynamic]]
            onnx.save(recorded(model, runs), folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
