"""Measures qatkit beside ONNX Runtime, OpenVINO and PyTorch, and prints Markdown tables.

Each measurement is a process of its own. Engines take turns over several rounds and each keeps its
best round's median, so that a noisy machine treats all alike. Speedup is the fastest peer's time
over qatkit's. Inference is at batch 1, from float input to float output.
"""

# This process imports no peer: on Linux a child's peak memory starts from its parent's.
import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import report
from report import OURS, Table

HERE = Path(__file__).parent
PARTS = ["pretrained", "int8", "float", "training", "memory"]
BATCHES = {"mnist": 64, "dscnn": 64, "audio1d": 16, "video3d": 2, "mobilenet_v2": 4, "resnet18": 4}
LAYOUTS = ["channels-first", "channels-last"]
MEMORY_BATCH = 32

# For each column, the engine's name in engines.py and the ending of its file in the zoo.
PEERS = {
    "int8": {
        "ONNX Runtime": ("onnxruntime", "qdq.onnx"),
        "ORT non-saturating": ("onnxruntime-exact", "qdq.onnx"),
        "OpenVINO": ("openvino", "qdq.onnx"),
        "PyTorch": ("pytorch", "int8.pt"),
    },
    "float": {"ONNX Runtime": ("onnxruntime", "onnx"), "OpenVINO": ("openvino", "onnx")},
}

# What each library calls the instruction set that QAT_ISA names. FBGEMM has no AVX-VNNI kernels.
ISA_VARIABLES = ["ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY", "FBGEMM_ENABLE_INSTRUCTIONS", "MKL_ENABLE_INSTRUCTIONS"]
ISAS = {
    "avx2": ["AVX2", "avx2", "AVX2", "AVX2"],
    "avxvnni": ["AVX2_VNNI", "avx2", "AVX2", "AVX2_E1"],
    "avx512vnni": ["AVX512_CORE_VNNI", "avx512", "AVX512_E1", "AVX512_E1"],
}


def execute(*command: object) -> tuple[str, float]:
    """The command's output, and its peak resident memory in MiB."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(words)}")
    return output, usage.ru_maxrss / 1024


def script(name: str, *args: object) -> tuple[str, float]:
    return execute(sys.executable, "-B", HERE / name, *args)


def script_ms(name: str, *args: object) -> float:
    return float(script(name, *args)[0])


def on(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


class Comparison:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.models = script("zoo.py", args.zoo, *args.models)[0].split()

    def bench(self, model: Path, threads: int, seconds: float, *flags: object) -> tuple[dict[str, Any], float]:
        output, peak = execute(self.args.qatctl, "bench", model, "--threads", threads, "--duration", f"{seconds:f}s", "--json", *flags)
        return json.loads(output), peak

    def ours_ms(self, model: Path, threads: int, seconds: float, *flags: object) -> float:
        return float(self.bench(model, threads, seconds, *flags)[0]["median_ms"])

    def prepared(self, name: str) -> Path:
        path = self.scratch / f"{name}.safetensors"
        if not path.exists():
            execute(self.args.qatctl, "prepare", self.args.zoo / f"{name}.onnx", "-o", path, "--quiet")
        return path

    def take_turns(self, label: str, engines: dict[str, Callable[[], float]]) -> dict[str, float]:
        best = dict.fromkeys(engines, math.inf)
        for _ in range(self.args.rounds):
            best = {engine: min(best[engine], measure()) for engine, measure in engines.items()}
        print(f"{label}:", ", ".join(f"{engine} {report.figure(ms)}" for engine, ms in best.items()), file=sys.stderr)
        return best

    def inference(self, dtype: str, threads: int) -> Table:
        zoo, seconds, peers = self.args.zoo, self.args.seconds, PEERS[dtype]
        rows = {}
        for name in self.models:
            engines: dict[str, Callable[[], float]] = {
                OURS: partial(self.ours_ms, zoo / f"{name}.{peers['ONNX Runtime'][1]}", threads, seconds),
            }
            for column, (engine, ending) in peers.items():
                engines[column] = partial(script_ms, "engines.py", engine, zoo / f"{name}.{ending}", zoo / f"{name}.npy", threads, seconds)
            rows[name] = self.take_turns(name, engines)
        return Table(f"{dtype} inference, {on(threads)}", [column for column in peers if column != "ORT non-saturating"], rows)

    @cached_property
    def calibrated(self) -> list[Path]:
        """The folder of each pretrained model, with the model as qatctl converts it by default."""
        folders = [self.scratch / name for name in script("pretrained.py", *self.args.pretrained, "--write", self.scratch)[0].split()]
        for folder in folders:
            execute(self.args.qatctl, "convert", folder / "float.onnx", "--calibrate", folder / "calibration.npy", "-qo", folder / "int8")
        return folders

    def pretrained(self, threads: int) -> Table:
        """Each peer takes the faster of the float file and the quantized one, however inaccurate that is."""
        seconds, rows = self.args.seconds, {}

        def peer_ms(engine: str, folder: Path) -> float:
            command = [sys.executable, "-B", str(HERE / "engines.py"), engine]
            runs = [subprocess.run([*command, file, "x.npy", str(threads), str(seconds)], cwd=folder, stdout=subprocess.PIPE, check=must)
                    for file, must in (("float.onnx", True), ("qdq.onnx", False))]  # OpenVINO refuses some quantized files
            return min(float(run.stdout) for run in runs if run.returncode == 0)

        for folder in self.calibrated:
            rows[folder.name] = self.take_turns(folder.name, {
                OURS: partial(self.ours_ms, folder / "int8", threads, seconds, "--input", folder / "x.npy"),
                **{column: partial(peer_ms, engine, folder) for column, (engine, _) in PEERS["float"].items()},
            })
        return Table(f"Pretrained models, {on(threads)}", list(PEERS["float"]), rows)

    def table(self, part: str, threads: int) -> Table:
        measure = {"pretrained": self.pretrained, "training": self.training}.get(part)
        return measure(threads) if measure else self.inference(part, threads)

    def training(self, threads: int) -> Table:
        seconds, rows = 2 * self.args.seconds, {}
        for name in filter(BATCHES.__contains__, self.models):
            batch = BATCHES[name]
            rows[f"{name}, batch {batch}"] = self.take_turns(name, {
                OURS: partial(self.ours_ms, self.prepared(name), threads, seconds, "--train", "--batch", batch),
                "PyTorch QAT": partial(script_ms, "steps.py", name, "qat", batch, threads, seconds, *LAYOUTS),
                "PyTorch float": partial(script_ms, "steps.py", name, "float", batch, threads, seconds, *LAYOUTS),
            })
        return Table(f"Training step, {on(threads)}", ["PyTorch QAT"], rows)

    def memory(self, name: str, threads: int) -> str:
        """Whole processes. PyTorch takes ten steps in its leaner layout, and qatkit trains for as long."""
        script("zoo.py", self.args.zoo, name)
        idle = execute(sys.executable, "-c", "import torch, torchvision, onnxruntime.quantization")[1]
        runs = [script("steps.py", name, "qat", MEMORY_BATCH, threads, 0, layout) for layout in LAYOUTS]
        step_ms, theirs = min(runs, key=lambda run: run[1])
        ours = self.bench(self.prepared(name), threads, 10 * float(step_ms) / 1000, "--train", "--batch", MEMORY_BATCH)[1]
        return report.markdown(
            f"Peak memory in training, {on(threads)} (MiB)",
            ["Model", OURS, "PyTorch QAT", "of which Python's imports", f"{OURS} / PyTorch"],
            [[f"{name}, batch {MEMORY_BATCH}", f"{ours:.0f}", f"{theirs:.0f}", f"{idle:.0f}", f"{ours / theirs:.2f}"]])

    def machine(self) -> str:
        cpu = dict(re.findall(r"^\s*(.+?):\s*(.*)", execute("env", "LC_ALL=C", "lscpu")[0], re.MULTILINE))
        name = cpu.get("Model name", "Unknown CPU")
        if "CPU family" in cpu:  # the name on a virtual machine often leaves out the generation
            name += f" (family {cpu['CPU family']}, model {cpu['Model']})"
        isa = self.bench(self.args.zoo / f"{self.models[0]}.qdq.onnx", 1, 0.001)[0]["isa"]
        return f"{name}, {len(os.sched_getaffinity(0))} logical cores, {isa} kernels"


def version(package: str) -> str:
    """From the records of the environments that benchmarks/setup makes."""
    return str(json.loads(next(Path(sys.prefix).parent.glob(f"*/conda-meta/{package}-[0-9]*.json")).read_text())["version"])


def arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser("benchmarks/run", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--qatctl", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=PARTS, help="what to measure; none means all that can be")
    parser.add_argument("--pretrained", nargs=2, type=Path, metavar=("MODELS", "PHOTOS"), help="the folders that docs/results.md lists")
    parser.add_argument("--models", nargs="+", default=[], help="models of zoo.py; none means all")
    parser.add_argument("--memory-model", default="resnet18", help="the model whose memory is measured")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="a table for each")
    parser.add_argument("--isa", choices=ISAS, help="hold qatkit, OpenVINO and PyTorch to this set; ONNX Runtime has no such switch")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each engine")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a turn; twice this in training")
    parser.add_argument("--zoo", type=Path, default=cache / "qat-zoo", help="folder for the models; filled on first use")
    parser.add_argument("--chart", type=Path, default=HERE.parent / "docs/performance.svg", help="where to draw the first int8 tables")
    args = parser.parse_args()
    if min(args.rounds, args.seconds, *args.threads) <= 0:
        parser.error("--rounds, --seconds and --threads must be positive")
    args.only = args.only or [part for part in PARTS if args.pretrained or part != "pretrained"]
    if "pretrained" in args.only and not args.pretrained:
        parser.error("--only pretrained needs --pretrained MODELS PHOTOS")
    if not args.chart.parent.is_dir():
        parser.error(f"--chart: {args.chart.parent} is not a folder")
    return args


def main(args: argparse.Namespace, scratch: Path) -> None:
    if args.isa:
        os.environ.update(zip(ISA_VARIABLES, ISAS[args.isa], strict=True), QAT_ISA=args.isa)
    comparison = Comparison(args, scratch)
    machine = comparison.machine()
    print(f"{machine}. ONNX Runtime {version('onnxruntime')}, OpenVINO {version('libopenvino')}, PyTorch {version('pytorch')}.")
    if args.isa:
        print(f"OpenVINO and PyTorch are held to {args.isa}. ONNX Runtime has no such switch, and uses all that the CPU has.")
    print(f"Each time is the best median of {args.rounds} rounds. Speedup is the fastest peer's time over {OURS}'s.\n", flush=True)
    for part in args.only:
        if part == "memory":
            print(comparison.memory(args.memory_model, max(args.threads)), flush=True)
            continue
        tables = []
        for threads in args.threads:
            tables.append(comparison.table(part, threads))
            if tables[-1].rows:
                print(tables[-1].markdown(), flush=True)
        if part == ("pretrained" if "pretrained" in args.only else "int8"):
            args.chart.write_text(report.chart(tables, machine), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(), Path(folder))
