"""Prints how many of their answers pretrained models keep under qatkit's defaults and ONNX Runtime's static quantizer.

docs/results.md says where to get the models and the photos.
"""

import argparse
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime.quantization as ortq
from PIL import Image, ImageOps

Outputs = list[np.ndarray]


def f1(expected: np.ndarray, found: np.ndarray) -> float:
    """Of the entries that are not 0, which count as hits where they are equal."""
    return 2 * np.count_nonzero((expected == found) * expected) / (np.count_nonzero(expected) + np.count_nonzero(found))


def box_overlap(a: np.ndarray, b: np.ndarray) -> float:
    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.prod(np.maximum(high - low, 0), axis=-1)

    both = area(np.maximum(a, b)[:, :2], np.minimum(a, b)[:, 2:])
    return float(np.mean(both / (area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - both)))


class Task(NamedTuple):
    """The network takes (pixel - offset) / divisor, in the layout and with the colours that `axes` spells."""

    file: str
    width: int
    height: int
    axes: str
    offset: float
    divisor: float
    # What the model answers, as an array in which 0 is "nothing here". Features have no such answer.
    answers: Callable[[Outputs], np.ndarray] | None
    photos: tuple[int, int] = (96, 64)  # to calibrate on, and to test on


ANIMALS = 398  # the first classes, whose faces are not wanted
PORTRAITS = (40, 64)
TASKS = {
    "MobileNetV3": Task("mobilenet-v3/small.onnx", 224, 224, "rgb,h,w", 0, 255, lambda y: y[0].argmax(1), (96, 600)),
    "YOLOX": Task("yolox/nano.onnx", 416, 416, "bgr,h,w", 0, 1, lambda y: y[0][:, :, 5:] * y[0][:, :, [4]] > 0.3),
    "FastestDet": Task("fastestdet/model.onnx", 352, 352, "bgr,h,w", 0, 255, lambda y: y[0][:, 5:] ** 0.4 * y[0][:, [0]] ** 0.6 > 0.65),
    "UltraFace": Task("ultraface/slim-320.onnx", 320, 240, "rgb,h,w", 127, 128, lambda y: y[0][:, :, 1] > 0.7, PORTRAITS),
    "BlazeFace": Task("blazeface/model.onnx", 128, 128, "h,w,rgb", 127.5, 127.5, lambda y: np.hstack(y[:2]) > 0, PORTRAITS),
    "Selfie": Task("selfie/model.onnx", 256, 144, "h,w,rgb", 0, 255, lambda y: y[0] > 0.5, PORTRAITS),
    "DeepLabV3": Task("deeplab/model.onnx", 257, 257, "h,w,rgb", 127.5, 127.5, lambda y: y[0].argmax(3), (96, 48)),
    "NanoTrack": Task("nanotrack/backbone.onnx", 255, 255, "bgr,h,w", 0, 1, None),
}


def kept(name: str, expected: Outputs, found: Outputs, classes: np.ndarray) -> float:
    answers, found = TASKS[name].answers, [y.reshape(like.shape) for y, like in zip(found, expected, strict=True)]
    if answers is None:
        return float(1 - np.linalg.norm(expected[0] - found[0]) / np.linalg.norm(expected[0]))
    if name == "MobileNetV3":  # whose class 0 is the background
        return np.count_nonzero(answers(found) == classes + 1) / np.count_nonzero(answers(expected) == classes + 1)
    share = f1(answers(expected), answers(found))
    return min(share, box_overlap(expected[1][answers(expected)], found[1][answers(expected)])) if name == "UltraFace" else share


def load(task: Task, files: list[Path]) -> np.ndarray:
    x = np.stack([ImageOps.fit(Image.open(file).convert("RGB"), (task.width, task.height), Image.Resampling.BILINEAR) for file in files])
    x = x[..., ::-1] if "bgr" in task.axes else x
    x = x if task.axes.startswith("h") else np.moveaxis(x, 3, 1)
    return (np.ascontiguousarray(x, np.float32) - np.float32(task.offset)) / np.float32(task.divisor)


def in_onnx_runtime(model: Path, x: np.ndarray) -> dict[str, np.ndarray]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL  # its fused int8 kernels saturate on AVX2
    session = ort.InferenceSession(model, options)
    results = [session.run(None, {session.get_inputs()[0].name: one}) for one in x[:, None]]
    return {port.name: np.concatenate([result[i] for result in results]) for i, port in enumerate(session.get_outputs())}


class Feed(ortq.CalibrationDataReader):
    def __init__(self, name: str, x: np.ndarray) -> None:
        self.rest = ({name: one} for one in x[:, None])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.rest, None)


def quantize_in_onnx_runtime(model: Path, x: np.ndarray, out: Path, bits: int = 8) -> Path:
    proto = onnx.load(model)
    opset, weights = (13, ortq.QuantType.QInt8) if bits == 8 else (21, ortq.QuantType.QInt4)  # what scales by channel need, or four bits
    if max(entry.version for entry in proto.opset_import if entry.domain == "") < opset:
        proto = onnx.version_converter.convert_version(proto, opset)
    proto.ir_version = max(proto.ir_version, 7 if bits == 8 else 10)
    constants = {tensor.name for tensor in proto.graph.initializer}
    inputs = [port for port in proto.graph.input if port.name not in constants]
    proto.graph.ClearField("input")
    proto.graph.input.extend(inputs)
    onnx.save(proto, out)
    ortq.quant_pre_process(out, out, skip_symbolic_shape=True)
    ortq.quantize_static(out, out, Feed(inputs[0].name, x), per_channel=True, activation_type=ortq.QuantType.QUInt8, weight_type=weights)
    return out


def qatctl(*arguments: object) -> str:
    return subprocess.run(["qatctl", "--quiet", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def in_qatkit(model: Path, x: np.ndarray, names: list[str]) -> Outputs:
    results = []
    for one in x[:, None]:  # since some files fix their batch
        np.save(model.parent / "x.npy", one)
        qatctl("run", model, "--input", model.parent / "x.npy", "-o", model.parent / "y.npz")
        results.append(dict(np.load(model.parent / "y.npz")))
    return [np.concatenate([result[name] for result in results]) for name in names]


def draw(task: Task, files: list[Path], classes: np.ndarray, work: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The photos to calibrate on, which it also saves, those to test on, and the classes of the latter."""
    seen, unseen = task.photos
    classes = np.random.default_rng(0).permutation(classes)[: seen + unseen]
    calibration, test = np.split(load(task, [files[i] for i in classes]), [seen])
    np.save(work / "calibration.npy", calibration)
    return calibration, test, classes[seen:]


def write(name: str, models: Path, files: list[Path], classes: np.ndarray, work: Path) -> None:
    """What compare.py times: the float file, ONNX Runtime's quantized one, and the samples."""
    model = models / TASKS[name].file
    work.mkdir()
    calibration, test, _ = draw(TASKS[name], files, classes, work)
    np.save(work / "x.npy", test[:1])
    shutil.copy(model, work / "float.onnx")
    quantize_in_onnx_runtime(model, calibration[:8], work / "qdq.onnx")


def measure(name: str, models: Path, files: list[Path], classes: np.ndarray, work: Path) -> dict[str, float]:
    model = models / TASKS[name].file
    calibration, test, classes = draw(TASKS[name], files, classes, work)
    expected = in_onnx_runtime(model, test)

    def percent(found: Outputs) -> float:
        return 100 * kept(name, list(expected.values()), found, classes)

    converted, exported = work / "converted", work / "exported.onnx"
    row = {"ONNX Runtime": percent(list(in_onnx_runtime(quantize_in_onnx_runtime(model, calibration, work / "peer.onnx"), test).values()))}
    qatctl("convert", model, "--calibrate", work / "calibration.npy", "-o", converted)
    row["qatkit"] = percent(in_qatkit(converted, test, list(expected)))
    qatctl("convert", model, "--calibrate", work / "calibration.npy", "--target", "onnxruntime", "-o", converted)
    qatctl("export", converted, "-o", exported)
    found = in_onnx_runtime(exported, test)
    return row | {"Its export, in ONNX Runtime": percent([found[name] for name in expected])}


def parser(description: str) -> argparse.ArgumentParser:
    words = argparse.ArgumentParser(description=description)
    words.add_argument("models", type=Path, help="the folder of the models")
    words.add_argument("photos", type=Path, help="the folder of one ImageNet photo for each class")
    words.add_argument("--only", nargs="+", choices=list(TASKS), default=list(TASKS))
    ort.set_default_logger_severity(3)
    logging.disable(logging.WARNING)
    return words


def choose_photos(words: argparse.ArgumentParser, args: argparse.Namespace) -> tuple[list[Path], dict[str, np.ndarray]]:
    """All the photos, and those that suit each model."""
    files, faces = sorted(args.photos.glob("n*.JPEG")), TASKS["UltraFace"]
    if len(files) != 1000:
        words.error(f"{args.photos} has {len(files)} photos named n*.JPEG, and not one for each of 1,000 classes")
    scores = next(iter(in_onnx_runtime(args.models / faces.file, load(faces, files[ANIMALS:])).values()))
    portraits = ANIMALS + np.flatnonzero(scores[:, :, 1].max(1) > 0.9)
    return files, {name: portraits if TASKS[name].photos == PORTRAITS else np.arange(len(files)) for name in args.only}


def main() -> None:
    words = parser(__doc__)
    words.add_argument("--write", type=Path, help="only write the files of each model to a new folder in this one")
    args = words.parse_args()
    files, chosen = choose_photos(words, args)
    if args.write:
        for name, classes in chosen.items():
            write(name, args.models, files, classes, args.write / name)
        print(*chosen)
        return
    table = {}
    for name, classes in chosen.items():
        with tempfile.TemporaryDirectory() as work:
            table[name] = measure(name, args.models, files, classes, Path(work))
    columns = list(table[args.only[0]])
    table["Mean"] = {column: float(np.mean([row[column] for row in table.values()])) for column in columns}
    print("| Model |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for name, row in table.items():
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in row.values()), "|")


if __name__ == "__main__":
    main()
