"""Reads the constraints of an exported classifier from its file, and scores it on Fashion-MNIST in ONNX Runtime."""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort


def idx(path: Path, skip: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=skip)


def main(path: Path, data: Path) -> None:
    graph = onnx.load(path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    quantizers = [node for node in graph.node if node.op_type in ("QuantizeLinear", "DequantizeLinear")]
    zeros = [constants[node.input[2]] for node in quantizers if len(node.input) > 2]
    options = ort.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or it saturates on AVX2
    session = ort.InferenceSession(str(path), options)
    images = idx(data / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28).astype("f") / 255
    found = session.run(None, {session.get_inputs()[0].name: images})[0].argmax(1)
    json.dump({
        "Accuracy": float(np.mean(found == idx(data / "t10k-labels-idx1-ubyte.gz", 8))),
        "PerTensor": all(constants[node.input[1]].size == 1 for node in quantizers if node.input[0] not in constants),
        "Symmetric": all(zero.dtype == np.int8 and not zero.any() for zero in zeros),
        "PowerOfTwo": all((np.frexp(constants[node.input[1]])[0] == 0.5).all() for node in quantizers),
    }, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
