"""Turns the operator examples that come with the onnx package into models for the Go tests.

    specification.py DIR OPERATOR...

Each example that uses only these operators is written twice, with its expected results stored as
parity.py stores them. In NAME.onnx its first input is the model's and the others are weights. In
NAME.constant.onnx all are weights, and each result is cast to float and added to an input of 0.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

EXAMPLES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
# An example states the opset in which its operator last changed, which for Not is the first.
OLDEST_OPSET = 6


def named(tensor: TensorProto, name: str) -> TensorProto:
    result = TensorProto()
    result.CopyFrom(tensor)
    result.name = name
    return result


def with_weights(path: Path, live: int) -> tuple[onnx.ModelProto, list[TensorProto]]:
    """Gives the example with all inputs after the first few stored in it, and its results."""
    model, data = onnx.load(path), path.parent / "test_data_set_0"
    for opset in model.opset_import:
        opset.version = max(opset.version, OLDEST_OPSET)
    for index, value in enumerate(model.graph.input):
        name = f"test/0/in/{value.name}" if index < live else value.name
        model.graph.initializer.append(named(onnx.load_tensor(data / f"input_{index}.pb"), name))
    del model.graph.input[live:]
    results = [onnx.load_tensor(data / f"output_{index}.pb") for index in range(len(model.graph.output))]
    return model, results


def computed(path: Path) -> onnx.ModelProto:
    model, results = with_weights(path, 1)
    for value, result in zip(model.graph.output, results, strict=True):
        model.graph.initializer.append(named(result, f"test/0/out/{value.name}"))
    return model


def constant(path: Path) -> onnx.ModelProto:
    model, results = with_weights(path, 0)
    if model.graph.node[0].op_type == "NonMaxSuppression":  # other nodes read it here, so qatkit repeats its last row
        scores, most = (numpy_helper.to_array(onnx.load_tensor(path.parent / f"test_data_set_0/input_{index}.pb")) for index in (1, 2))
        rows = numpy_helper.to_array(results[0])
        missing = scores[..., :most.item()].size - len(rows)
        results = [numpy_helper.from_array(np.pad(rows, ((0, missing), (0, 0)), "edge"))]
    graph, zero = model.graph, np.zeros(1, np.float32)
    graph.input.append(helper.make_tensor_value_info("zero", TensorProto.FLOAT, [1]))
    graph.initializer.append(numpy_helper.from_array(zero, "test/0/in/zero"))
    for value, result in zip(graph.output, results, strict=True):
        graph.node.append(helper.make_node("Cast", [value.name], [f"{value.name}/float"], to=TensorProto.FLOAT))
        graph.node.append(helper.make_node("Add", ["zero", f"{value.name}/float"], [f"{value.name}/sum"]))
        value.name += "/sum"
        expected = numpy_helper.to_array(result).astype(np.float32) + zero
        graph.initializer.append(numpy_helper.from_array(expected, f"test/0/out/{value.name}"))
    return model


def is_runnable(path: Path) -> bool:
    """Reports whether the first input is one that a model takes: not empty, and without NaN."""
    first = path.parent / "test_data_set_0" / "input_0.pb"
    if not first.exists():
        return False
    values = numpy_helper.to_array(onnx.load_tensor(first))
    return values.size > 0 and bool(np.all(values == values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("operators", nargs="+")
    args = parser.parse_args()
    np.seterr(over="ignore")
    for path in sorted(EXAMPLES.glob("*/model.onnx")):
        graph, name = onnx.load(path).graph, path.parent.name.removeprefix("test_")
        supported = all(node.op_type in args.operators for node in graph.node)
        if supported and all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            if is_runnable(path):
                onnx.save(computed(path), args.folder / f"{name}.onnx")
            onnx.save(constant(path), args.folder / f"{name}.constant.onnx")


if __name__ == "__main__":
    main()
