"""Writes the models in corners/ that have the operators of published encoders, with ONNX Runtime's results stored in them."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from corners import HERE, microsoft, on
from fixtures import Builder, Models, floats, ints, normal, rng


def attention() -> Models:
    b = Builder(23, "n", "t", 16)
    keys, values = (b("MatMul", "x", normal(16, 8) / 4) for _ in range(2))
    keep = b("Unsqueeze", b("Less", b("Gather", "x", np.int64(0), axis=2), floats(1)), ints(1, 2))
    keep = b("And", keep, b("Transpose", b("Equal", keep, keep), perm=[0, 1, 3, 2]))
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    model = b.model(
        b("Attention", "x", keys, values, keep, **heads),
        b("Attention", "x", keys, values, is_causal=1, scale=0.3, **heads),
        b("Attention", "x", keys, values, softcap=0.5, **heads),
    )
    yield "attention", on(model, normal(2, 5, 16), normal(1, 7, 16))


def quantized() -> Models:
    b = Builder(13, 1, 2, 4, 4)
    codes = b("DynamicQuantizeLinear", "x", results=3)

    def layer(op: str, scales: np.ndarray, zeros: np.ndarray, *shape: int, **attributes: Any) -> str:
        sums = b(op, codes, rng.integers(0, 256, shape).astype(np.uint8), codes + "''", zeros, **attributes)
        return b("Mul", b("Cast", sums, to=TensorProto.FLOAT), b("Mul", codes + "'", scales))

    model = b.model(
        layer("MatMulInteger", floats(0.01, 0.02, 0.04), np.array([100, 128, 140], np.uint8), 4, 3),
        layer("ConvInteger", np.array(0.01, np.float32), np.array(120, np.uint8), 3, 2, 3, 3, pads=[1] * 4),
    )
    on_the_grid = np.concatenate([[-100, 155], rng.integers(-100, 156, 30)]).astype(np.float32).reshape(1, 2, 4, 4)
    yield "dynamic_quantization", on(model, on_the_grid)

    b = Builder(13, 1, 8)
    grids = [(np.float32(scale), np.uint8(zero)) for scale, zero in ((0.03, 128), (0.07, 100), (0.05, 120))]
    first, second = b("QuantizeLinear", "x", *grids[0]), b("QuantizeLinear", b("Neg", "x"), *grids[1])
    y = b("QLinearWhere", b("Less", "x", floats(0)), first, *grids[0], second, *grids[1], *grids[2], domain="com.microsoft")
    yield "qlinear_where", on(microsoft(b.model(b("DequantizeLinear", y, *grids[2]))), normal(1, 8))


if __name__ == "__main__":
    for name, written in (*attention(), *quantized()):
        onnx.save(written, HERE / "corners" / f"{name}.onnx")
