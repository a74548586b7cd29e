"""The benchmark models. `zoo.py DIR [NAME...]` prints their names and writes, for each one that DIR lacks:

NAME.onnx      float, batch norms not folded, dynamic batch
NAME.qdq.onnx  quantized by ONNX Runtime: uint8 activations, per-channel int8 weights
NAME.int8.pt   quantized by PyTorch for its x86 backend, traced and frozen
NAME.npy       eight inputs

Weights are seeded and untrained: these models measure speed and parity, not accuracy.
"""

import copy
import logging
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from onnxruntime import quantization as ortq
from torch import nn
from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

warnings.filterwarnings("ignore")
logging.disable(logging.WARNING)


def block(rank: int, cin: int, cout: int, kernel: int | tuple[int, ...], **conv: Any) -> nn.Sequential:
    """Convolution, batch norm and ReLU over `rank` spatial dimensions."""
    layer, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"BatchNorm{rank}d")
    return nn.Sequential(layer(cin, cout, kernel, bias=False, **conv), norm(cout), nn.ReLU())


def head(rank: int, cin: int, classes: int) -> nn.Sequential:
    return nn.Sequential(getattr(nn, f"AdaptiveAvgPool{rank}d")(1), nn.Flatten(), nn.Linear(cin, classes))


def mnist() -> nn.Module:
    return nn.Sequential(
        block(2, 1, 16, 3, padding=1), nn.MaxPool2d(2),
        block(2, 16, 32, 3, padding=1), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


def dscnn() -> nn.Module:
    """Depthwise-separable keyword spotter, the shape used by MLPerf Tiny."""
    pairs = [nn.Sequential(block(2, 64, 64, 3, padding=1, groups=64), block(2, 64, 64, 1)) for _ in range(4)]
    return nn.Sequential(block(2, 1, 64, (10, 4), stride=2, padding=(5, 1)), *pairs, head(2, 64, 12))


def audio1d() -> nn.Module:
    return nn.Sequential(
        block(1, 1, 64, 80, stride=16), nn.MaxPool1d(4),
        *[block(1, cin, 128, 3, padding=d, dilation=d) for cin, d in ((64, 1), (128, 2), (128, 4), (128, 8))],
        head(1, 128, 35))


def video3d() -> nn.Module:
    return nn.Sequential(
        block(3, 3, 32, 3, padding=1), nn.MaxPool3d((1, 2, 2)),
        block(3, 32, 64, 3, padding=1), nn.MaxPool3d(2),
        block(3, 64, 128, 3, padding=1), head(3, 128, 101))


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "mnist": (mnist, (1, 28, 28)),
    "dscnn": (dscnn, (1, 49, 10)),
    "audio1d": (audio1d, (1, 16000)),
    "video3d": (video3d, (3, 8, 56, 56)),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, (3, 224, 224)),
    "resnet18": (torchvision.models.resnet18, (3, 224, 224)),
    "resnet50": (torchvision.models.resnet50, (3, 224, 224)),
}


def build(name: str) -> tuple[nn.Module, torch.Tensor]:
    """The model in eval mode, its batch norms fitted to the inputs returned with it."""
    torch.manual_seed(0)
    make, shape = MODELS[name]
    model, x = make(), torch.randn(8, *shape)
    for weight in model.parameters():
        if weight.ndim > 1:
            nn.init.kaiming_normal_(weight)  # bell-shaped, as trained weights are
    return settle(model, x), x


def settle(model: nn.Module, x: torch.Tensor) -> nn.Module:
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(x)
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.momentum = 0.1
    return model.eval()


def export(model: nn.Module, x: torch.Tensor, path: Path, fold: bool = False) -> None:
    torch.onnx.export(
        model, (x[:1],), str(path), dynamo=False, opset_version=17, do_constant_folding=fold,
        input_names=["x"], output_names=["y"], dynamic_axes={"x": {0: "n"}, "y": {0: "n"}})


class Samples(ortq.CalibrationDataReader):
    def __init__(self, x: np.ndarray) -> None:
        self.rows = iter(x[:, None])

    def get_next(self) -> dict[str, np.ndarray] | None:
        row = next(self.rows, None)
        return None if row is None else {"x": row}


def quantize(model: nn.Module, x: torch.Tensor, path: Path) -> None:
    folded = path.with_suffix(".tmp")
    export(model, x, folded, fold=True)
    ortq.quant_pre_process(str(folded), str(folded), skip_symbolic_shape=True)
    ortq.quantize_static(
        str(folded), str(path), Samples(x.numpy()), per_channel=True,
        activation_type=ortq.QuantType.QUInt8, weight_type=ortq.QuantType.QInt8)
    folded.unlink()


@torch.no_grad()
def quantize_in_pytorch(model: nn.Module, x: torch.Tensor, path: Path) -> None:
    observed = quantize_fx.prepare_fx(copy.deepcopy(model), get_default_qconfig_mapping("x86"), (x,))
    observed(x)
    torch.jit.freeze(torch.jit.trace(quantize_fx.convert_fx(observed), x[:1])).save(path)


def write(folder: Path, name: str) -> None:
    samples = folder / f"{name}.npy"  # written last, so it marks a finished model
    if samples.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    model, x = build(name)
    export(model, x, folder / f"{name}.onnx")
    quantize(model, x, folder / f"{name}.qdq.onnx")
    quantize_in_pytorch(model, x, folder / f"{name}.int8.pt")
    np.save(samples, x.numpy())


if __name__ == "__main__":
    for wanted in sys.argv[2:] or MODELS:
        if wanted not in MODELS:
            sys.exit(f"{wanted} is not a model; choose from {', '.join(MODELS)}")
        write(Path(sys.argv[1]), wanted)
        print(wanted)
