"""Has a release's qatctl stop some runs part-way, and finish them: record.py QATCTL RELEASE RUN...

The model and the data are written only if they are missing, since the runs of all releases share them.
"""

import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).parent
COMMON = "--epochs 60 --batch 8 --lr 0.003 --threads 1 --resume --json"
RUNS = {
    "split": "model.onnx --data data.npz --val-share 0.25 --keep-best",
    "plain": "model.onnx --data data.npz",
    "tokens": "tokens.onnx --data tokens.npz",
    "table": "PREPARED --data tokens.npz",
}
# As a program does that prepares its model each time that it starts.
PREPARE = "prepare tokens.onnx --calibrate tokens.npz -q -o"


def write_inputs() -> None:
    random = np.random.default_rng(1)
    y = np.arange(32) % 2
    x = random.normal(size=(32, 1, 3, 3)) + y[:, None, None, None] - 0.5
    np.savez(HERE / "data.npz", x=x.astype(np.float32), y=y)
    weights = [numpy_helper.from_array(random.normal(size=(2, 1, 2, 2)).astype(np.float32), "w")]
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], "conv"),
        helper.make_node("GlobalAveragePool", ["c"], ["p"], "pool"),
        helper.make_node("Flatten", ["p"], ["y"], "flatten"),
    ]
    x_info = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, 3, 3])
    y_info = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 2])
    graph = helper.make_graph(nodes, "tiny", [x_info], [y_info], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, HERE / "model.onnx", save_as_external_data=True, location="model.onnx.data", size_threshold=0)


def write_tokens() -> None:
    """A mean of embeddings, with arithmetic on the ids and a mask, as release eb7e470 was the first to take."""
    random = np.random.default_rng(2)
    x = random.integers(0, 12, size=(32, 4))
    np.savez(HERE / "tokens.npz", x=x, y=(x[:, 0] % 6 > 2).astype(np.int64))
    constants = {"table": random.normal(size=(6, 3)).astype(np.float32), "w": random.normal(size=(3, 2)).astype(np.float32),
                 "six": np.array(6), "zero": np.array(0), "last": np.array([2])}
    nodes = [
        helper.make_node("Mod", ["x", "six"], ["ids"]),
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Greater", ["x", "zero"], ["kept"]),
        helper.make_node("Unsqueeze", ["kept", "last"], ["column"]),
        helper.make_node("Cast", ["column"], ["mask"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["rows", "mask"], ["masked"]),
        helper.make_node("ReduceMean", ["masked"], ["mean"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["mean", "w"], ["y"], "head"),
    ]
    x_info = helper.make_tensor_value_info("x", TensorProto.INT64, ["batch", 4])
    y_info = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 2])
    graph = helper.make_graph(nodes, "tokens", [x_info], [y_info], [numpy_helper.from_array(v, k) for k, v in constants.items()])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), HERE / "tokens.onnx")


def record(qatctl: str, name: str, flags: str) -> None:
    line = f"train {flags} {COMMON}".split()
    with tempfile.TemporaryDirectory() as folder:
        command = [qatctl, *(word.replace("PREPARED", f"{folder}/prepared") for word in line)]
        if "PREPARED" in line:
            subprocess.run([qatctl, *PREPARE.split(), f"{folder}/prepared"], cwd=HERE, check=True)
        result = json.loads(subprocess.check_output([*command, "-o", f"{folder}/whole"], cwd=HERE))
        saving = [*command, "--save-every", "1", "-o", f"{name}.safetensors"]
        with subprocess.Popen(saving, cwd=HERE, stderr=subprocess.PIPE, text=True) as child:
            assert child.stderr
            for text in child.stderr:
                if text.startswith("epoch 2/"):
                    child.send_signal(signal.SIGINT)
    assert child.returncode == 1, "the run ended before it was stopped"
    whole = {"line": " ".join(line), "steps": result["steps"], "losses": [round(v, 6) for v in result["losses"][9::10]]}
    (HERE / f"{name}.json").write_text(json.dumps(whole) + "\n")


if __name__ == "__main__":
    if not (HERE / "model.onnx").exists():
        write_inputs()
    if not (HERE / "tokens.onnx").exists():
        write_tokens()
    for kind in sys.argv[3:]:
        record(sys.argv[1], f"{sys.argv[2]}-{kind}", RUNS[kind])
