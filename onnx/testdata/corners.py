"""Writes the models in corners/ and integers/exact/, with their results stored in them as parity.py does.

ONNX Runtime gives the results in corners/. It lacks kernels for many integer types, so those come from Python's own integers.
"""

import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from fixtures import Builder, Models, floats, ints, normal
from parity import Array, recorded, run
from sized import by_sample, expecting

HERE = Path(__file__).parent
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def on(model: onnx.ModelProto, *inputs: Array) -> onnx.ModelProto:
    return recorded(model, [{"x": x} for x in inputs])


def microsoft(model: onnx.ModelProto) -> onnx.ModelProto:
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def quantizers() -> Models:
    b = Builder(19, 1, 2, 2)
    grid = floats(0.1, 1), np.zeros(2, np.uint8)
    codes = b("QuantizeLinear", b("Transpose", "x", perm=[0, 2, 1]), *grid, axis=1)
    yield "transposed_channels", on(b.model(b("DequantizeLinear", codes, *grid, axis=1)), np.full((1, 2, 2), 0.3, np.float32))

    b = Builder(19, "n", 2, element=TensorProto.INT64)
    rows = [b("Gather", np.arange(-120, 120, 20, dtype=np.int8).reshape(4, 3), "x") for _ in range(2)]
    whole = b("DequantizeLinear", rows[0], np.float32(0.5), np.int8(-3))
    by_column = b("DequantizeLinear", rows[1], floats(1, 2, 4), np.array([0, 1, -1], np.int8), axis=-1)
    yield "int8_table", on(b.model(whole, by_column), ints(3, -4)[None])

    b = Builder(13, 1, 2, 4)
    zero = np.uint8(0)
    codes = b("QuantizeLinear", "x", np.float32(0.1), zero)
    y = b("QLinearSoftmax", codes, np.float32(0.1), zero, np.float32(1 / 256), zero, opset=11, domain="com.microsoft")
    yield "qlinear_softmax", on(microsoft(b.model(b("DequantizeLinear", y, np.float32(1 / 256), zero))), abs(normal(1, 2, 4)))


def arithmetic() -> Models:
    b = Builder(19, 1, 3)
    yield "float_mod", on(b.model(b("Mod", "x", floats(0.1, 7, math.inf), fmod=1)), floats(1, 1e8, 5.5)[None])

    b = Builder(19, 2, 2)
    yield "tiny_norm", on(b.model(b("LpNormalization", "x")), floats(1e-25, 0, 3, 4).reshape(2, 2))

    b = Builder(19, 1, 2)
    product = b("Cast", b("ReduceProd", ints(2, 3), noop_with_empty_axes=1), to=TensorProto.FLOAT)
    yield "unused_operands", on(b.model(b("Mul", "x", product), b("Gemm", "x", normal(2, 2), floats(math.inf, 1), beta=0.0)), normal(1, 2))

    b = Builder(19, "n", 3)
    yield "scalar_outputs", on(b.model(b("Size", "x"), b("Gather", b("Shape", "x"), np.int64(1))), normal(2, 3))

    b = Builder(19, 1, 2)
    listed = [helper.make_tensor("", element, [2], [3, 4_000_000_000]) for element in (TensorProto.UINT32, TensorProto.UINT64)]
    yield "listed_unsigned", on(b.model(*(b("Mul", "x", b("Cast", t, to=TensorProto.FLOAT)) for t in listed)), normal(1, 2))

    b = Builder(19, 1, 2)
    model = b.model(b("Twice", "x", domain="own"))
    body = [helper.make_node("Add", ["a", "a"], ["b"])]
    model.functions.append(helper.make_function("own", "Twice", ["a"], ["b"], body, model.opset_import))
    model.opset_import[0].domain, model.opset_import[0].version = "own", 1
    yield "opset_of_a_function", on(model, normal(1, 2))


def spatial() -> Models:
    b = Builder(18, 1, 1, 3, 2)
    y = b("AveragePool", "x", kernel_shape=[3, 1], pads=[1, 0, 1, 0], count_include_pad=1)
    yield "padding_of_one_axis", on(b.model(y), np.ones((1, 1, 3, 2), np.float32))

    b = Builder(19, "n", 1, "w")
    pools = [b(op, "x", kernel_shape=[size], strides=[stride], auto_pad=mode) for op in ("MaxPool", "AveragePool")
             for size, stride in ((1, 3), (1, 5), (2, 6)) for mode in ("SAME_UPPER", "SAME_LOWER")]
    yield "strides_past_the_window", on(b.model(*pools), *(np.arange(w, dtype=np.float32)[None, None] for w in (6, 10, 14, 17)))

    b = Builder(19, "n", 1, "h", "w")
    yield "resize_to_the_same_size", on(b.model(b("Resize", "x", "", floats(1, 1, 1.05, 1.05), mode="linear")),
                                        normal(1, 1, 10, 7), normal(1, 1, 21, 3))

    b = Builder(19, "n", 2, "h", "w")
    size = b("Concat", ints(1, 2), b("Shape", "x", start=2), axis=0)
    positions = b("Resize", normal(1, 2, 4, 4), "", "", size, mode="cubic")  # as DINOv2 fits its position table to an image
    yield "cubic_positions", on(b.model(b("Conv", b("Add", "x", positions), normal(2, 2, 1, 1))), normal(2, 2, 7, 3), normal(1, 2, 4, 4))

    b = Builder(19, "n", 2, 3, 3)
    settings: dict[str, list[float]] = {
        "Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3], "Clip": [-1.0, 0.5], "HardSigmoid": [0.1, 0.4],
    }
    fused = [b("FusedConv", "x", normal(2, 2, 1, 1), normal(2), activation=name, activation_params=params or None, domain="com.microsoft")
             for name, params in settings.items()]
    fused.append(b("FusedConv", "x", normal(2, 2, 3, 3), "", "x", activation="Relu", pads=[1] * 4, domain="com.microsoft"))
    fused.append(b("FusedGemm", b("Flatten", "x"), normal(18, 2), activation="LeakyRelu", activation_alpha=0.2, domain="com.microsoft"))
    yield "fused", on(microsoft(b.model(*fused)), normal(2, 2, 3, 3))


def detector(batch: int | str) -> onnx.ModelProto:
    """The heads of RT-DETR and the end-to-end YOLOs in small: sampling at learned points, and the best rows."""
    b = Builder(19, batch, 2, 4, 3)
    grid = b("Transpose", b("Tanh", b("Conv", "x", normal(2, 2, 1, 1))), perm=[0, 2, 3, 1])
    rows = b("Reshape", b("Conv", b("GridSample", "x", grid), normal(3, 2, 1, 1)), ints(0, 3, 12))
    best = b("TopK", b("ReduceMax", b("Reshape", "x", ints(0, 2, 12)), ints(1)), ints(4), results=2)
    columns = b("GatherElements", rows, best + "'", axis=2)
    picked = b("GatherND", b("Transpose", rows, perm=[0, 2, 1]), b("Transpose", best + "'", perm=[0, 2, 1]), batch_dims=1)
    outputs = [best, best + "'", columns, picked]
    if batch == 1:  # which is then indexed as any other axis is
        outputs.append(b("GatherND", b("Reshape", rows, ints(12, 3)), b("Reshape", best + "'", ints(1, 4, 1))))
    return b.model(*outputs)


def suppression(batch: int | str, centred: int) -> onnx.ModelProto:
    """NonMaxSuppression, and the boxes that it picks. Each sample's rows are filled up as qatkit does, and the last has none."""
    b = Builder(19, batch, 6, 12)
    boxes = b("Transpose", b("Abs", b("Slice", "x", ints(0), ints(4), ints(1))), perm=[0, 2, 1])
    scores = b("Slice", "x", ints(4), ints(6), ints(1))
    rows = b("NonMaxSuppression", boxes, scores, ints(5), floats(0.1), floats(0.2), center_point_box=centred)
    model = b.model(rows, b("GatherND", boxes, b("Gather", rows, ints(0, 2), axis=1)))
    x = normal(3, 6, 12)
    x[2, 4:] = 0
    filled: list[list[Array]] = []
    for i, sample in enumerate(x):
        found, picked = run(model, {"x": sample[None]}).values()
        if len(found) == 0:
            found, picked = ints(0, -1, -1)[None], abs(sample[None, :4, -1])
        order = np.minimum(np.arange(10), len(found) - 1)
        filled.append([found[order] + ints(i, 0, 0), picked[order]])
    count = 1 if batch == 1 else 3
    return expecting(model, ({"x": x[:count]}, [np.concatenate(column) for column in zip(*filled[:count], strict=True)]))


def wrapped(values: list[int], dtype: str) -> Array:
    return np.array([v % 2**64 for v in values], np.uint64).astype(dtype)


def toward_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integers(dtype: str, stored: bool) -> onnx.ModelProto:
    """Every operator at the ends of a type's range. With stored, all operands are constants."""
    info = np.iinfo(dtype)
    x = wrapped([info.max, info.min, info.max // 3, -7, 100, 1], dtype)
    y = wrapped([info.max - 2, -1, 31337, 3, 100, info.min + 5], dtype)
    small = wrapped([0, 1, 2, 3, 5, 7], dtype)
    b = Builder(19, 1, 6, element=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    a, results = b("Identity", x[None]) if stored else "x", {}

    def each(op: str, f: Callable[..., Any], *others: Array, to: str = dtype, **attributes: Any) -> None:
        results[b(op, a, *others, **attributes)] = wrapped([f(*map(int, v)) for v in zip(x, *others, strict=True)], to)[None]

    functions: dict[str, Callable[[int, int], int]] = {
        "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": toward_zero, "Mod": operator.mod, "Min": min, "Max": max,
        "BitwiseAnd": operator.and_, "BitwiseOr": operator.or_, "BitwiseXor": operator.xor,
    }
    for op, f in functions.items():
        each(op, f, y)
    for op, f in {"Equal": operator.eq, "Less": operator.lt, "GreaterOrEqual": operator.ge}.items():
        each(op, f, y, to="bool")
    each("Mod", lambda u, v: u - v * toward_zero(u, v), y, fmod=1)
    each("Pow", operator.pow, small)
    each("Abs", abs)
    each("Sign", lambda u: (u > 0) - (u < 0))
    each("BitwiseNot", operator.invert)
    if info.min == 0:
        each("BitShift", operator.lshift, small, direction="LEFT")
        each("BitShift", operator.rshift, small, direction="RIGHT")
    else:
        each("Neg", operator.neg)
    for to in ("int8", "uint16", "int64"):
        each("Cast", int, to=to)
        b.graph.node[-1].attribute.append(helper.make_attribute("to", helper.np_dtype_to_tensor_dtype(np.dtype(to))))
    values = [int(v) for v in x]
    results |= {
        b("Where", b("Less", a, y), a, y): np.minimum(x, y)[None],
        b("Clip", a, x[5], x[2]): x.clip(x[5], x[2])[None],
        b("ReduceSum", a): wrapped([sum(values)], dtype)[None],
        b("ReduceMax", a): x.max().reshape(1, 1),
        b("CumSum", a, np.int64(1)): wrapped([sum(values[:i + 1]) for i in range(6)], dtype)[None],
        b("MatMul", a, y[:, None]): wrapped([sum(int(u) * int(v) for u, v in zip(x, y, strict=True))], dtype)[None],
        b("ArgMin", a, axis=1): ints(values.index(min(values)))[None],
        b("TopK", a, ints(3), results=2): np.sort(x)[:-4:-1][None],
        b("Pad", a, ints(0, 1, 0, -2), x[0]): np.concatenate([x[:1], x[:4]])[None],
        b("Reshape", b("Transpose", b("Reshape", a, ints(2, 3))), ints(1, 6)): x.reshape(2, 3).T.reshape(1, 6),
    }
    return expecting(b.model(*results), ({"x": x[None]}, list(results.values())))


def hashes() -> onnx.ModelProto:
    b = Builder(19, "n", 5, element=TensorProto.INT64)
    constant = b("Constant", value_ints=[3_000_000_000])
    x = ints(5, 1001, 20001, 30521, 2**24 + 1)[None]
    return on(b.model(b("Mod", b("Mul", "x", np.int64(31337)), np.int64(1000)), b("Identity", "x"), b("Add", "x", constant)), x)


def main() -> None:
    corners = [*quantizers(), *arithmetic(), *spatial(), ("detector", on(detector("n"), normal(2, 2, 4, 3))),
               ("detector_of_one_sample", by_sample(detector(1), (1, 2, 4, 3))),
               ("suppression", suppression("n", 0)), ("suppression_of_centres", suppression(1, 1))]
    exact = [(dtype + "_stored" * stored, integers(dtype, stored)) for dtype in INTEGERS for stored in (False, True)]
    for folder, models in (("corners", corners), ("integers/exact", [*exact, ("hashes", hashes())])):
        (HERE / folder).mkdir(parents=True, exist_ok=True)
        for name, model in models:
            onnx.save(model, HERE / folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
