"""Fine-tunes a ResNet-20 on CIFAR-10 for two epochs, in qatkit and in PyTorch, and prints the test accuracies.

docs/results.md says where to get the model and the images.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from PIL import Image
from torch import nn
from torch.ao import quantization as aoq
from torch.ao.quantization import quantize_fx
from torch.nn import functional

EPOCHS, BATCH, CROP = 2, 64, 4
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
RUNS = ["float", "8/8", "8/8/folded", "4/4", "3/3", "2/4", "pytorch"]


def read(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    files = [(file, label) for label, kind in enumerate(sorted(folder.iterdir())) for file in sorted(kind.iterdir())]
    pixels = np.stack([np.asarray(Image.open(file).convert("RGB"), np.float32) for file, _ in files])
    return np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2)), np.array([label for _, label in files])


def qatctl(*arguments: object) -> str:
    return subprocess.run(["qatctl", "--quiet", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def in_qatkit(model: Path, run: str, work: Path) -> float:
    if run.endswith("folded"):
        qatctl("convert", model, "-o", work / "converted")
        qatctl("export", work / "converted", "-o", model := work / "folded.onnx")
    if run != "float":
        weights, activations = run.split("/")[:2]
        qatctl("prepare", model, "--weight-bits", weights, "--act-bits", activations, "-o", model := work / "prepared")
    flags = ("--epochs", EPOCHS, "--crop", CROP, "--flip", "--threads", 1)
    qatctl("train", model, "--data", work / "train.npz", *flags, "-o", work / "trained")
    return float(json.loads(qatctl("eval", work / "trained", "--data", work / "test.npz", "--json"))["accuracy"])


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.added = after - before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, after // before, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(x)))))
        if self.added:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))
        return functional.relu(x + y)


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1, self.linear = nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.Linear(64, 10)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(before, after), Block(after, after), Block(after, after))
            for before, after in ((16, 16), (16, 32), (32, 64))
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.layer3(self.layer2(self.layer1(functional.relu(self.bn1(self.conv1(x))))))
        return self.linear(x.mean((2, 3)))


def widths(bits: int) -> aoq.QConfig:
    limit, fake = 2 ** (bits - 1) - 1, aoq.FusedMovingAvgObsFakeQuantize.with_args
    return aoq.QConfig(
        activation=fake(quant_min=0, quant_max=2**bits - 1),
        weight=fake(observer=aoq.MovingAveragePerChannelMinMaxObserver, quant_min=-limit, quant_max=limit, dtype=torch.qint8,
                    qscheme=torch.per_channel_symmetric),
    )


def augmented(x: torch.Tensor) -> torch.Tensor:
    side, padded = x.shape[-1], functional.pad(x, (CROP,) * 4)
    corners = torch.randint(2 * CROP + 1, (len(x), 2)).tolist()
    crops = torch.stack([image[:, top : top + side, left : left + side] for image, (top, left) in zip(padded, corners, strict=True)])
    return torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, crops.flip(-1), crops)


def in_pytorch(model: Path, work: Path) -> float:
    """W4A4 by torch.ao's graph mode, with 8 bits in the first and the last layer, and qatkit's rate, schedule and freezing."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    x, y, test_x, test_y = (torch.from_numpy(np.load(work / f"{part}.npz")[key]) for part in ("train", "test") for key in "xy")
    float_model = ResNet()
    stored = {t.name: torch.tensor(numpy_helper.to_array(t)) for t in onnx.load(model).graph.initializer}
    float_model.load_state_dict({name: old if "num_batches" in name else stored[name] for name, old in float_model.state_dict().items()})
    mapping = aoq.QConfigMapping().set_global(widths(4))
    for edge in "conv1", "bn1", "linear":
        mapping.set_module_name(edge, widths(8))
    net = quantize_fx.prepare_qat_fx(float_model.train(), mapping, (x[:2],))
    steps = len(x) // BATCH * EPOCHS
    optimizer = torch.optim.Adam(net.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    batches = torch.cat([torch.randperm(len(x))[: steps // EPOCHS * BATCH] for _ in range(EPOCHS)]).view(steps, BATCH)
    for step, batch in enumerate(batches):
        if step == steps * 3 // 4:
            net.apply(aoq.disable_observer).apply(torch.ao.nn.intrinsic.qat.freeze_bn_stats)
        optimizer.zero_grad()
        functional.cross_entropy(net(augmented(x[batch])), y[batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        guesses = torch.cat([net.eval()(part).argmax(1) for part in test_x.split(500)])
    return float((guesses == test_y).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, help="a folder with train and test, each with a folder for each class")
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS, help="the bits of weights and activations")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for part in "train", "test":
            x, y = read(args.images / part)
            np.savez(work / part, x=x, y=y)
        for run in args.only:
            accuracy = in_pytorch(args.model, work) if run == "pytorch" else in_qatkit(args.model, run, work)
            print(f"{run:12}{100 * accuracy:.2f}", flush=True)


if __name__ == "__main__":
    main()
