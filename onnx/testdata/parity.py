"""Records what ONNX Runtime makes of models, for the Go tests to compare with.

    parity.py [--check] DIR MODEL...

For the Nth model it writes DIR/N.onnx: the model, with inputs and results stored as unused
initializers named test/RUN/in/NAME and test/RUN/out/NAME. For a quantized one it also writes
DIR/N.layers.onnx, which is cut apart at every tensor of codes, so that each layer is given the
input that it had in ONNX Runtime.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
Arrays = dict[str, Array]

BATCH = 2
LARGEST_INPUT = 1 << 22
SMALL_SIZE = 40


def run(model: onnx.ModelProto, feeds: Arrays) -> Arrays:
    """Runs the graph as it is written: the fused int8 kernels saturate on some CPUs."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def copied(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.load_from_string(model.SerializeToString())


def recorded(model: onnx.ModelProto, runs: list[Arrays]) -> onnx.ModelProto:
    """Gives the model with each run's inputs and results stored in it."""
    result = copied(model)
    for index, feeds in enumerate(runs):
        for side, arrays in (("in", feeds), ("out", run(model, feeds))):
            for name, array in arrays.items():
                result.graph.initializer.append(numpy_helper.from_array(array, f"test/{index}/{side}/{name}"))
    return result


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def random_feeds(model: onnx.ModelProto, batch: int, size: int) -> Arrays:
    """Gives seeded inputs, with the given sizes for dynamic axes."""
    rng = np.random.default_rng(batch)
    feeds: Arrays = {}
    for value in inputs_of(model):
        tensor = value.type.tensor_type
        shape = [max(dim.dim_value, 0) or (size if axis else batch) for axis, dim in enumerate(tensor.shape.dim)]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 256 if dtype.itemsize == 1 else 2, shape)
        feeds[value.name] = np.asarray(values).astype(dtype)
    if "sr" in feeds:  # Silero VAD, which takes a chunk of sound and a state
        chunk, state = rng.standard_normal((batch, 576), np.float32), rng.standard_normal((2, batch, 128), np.float32)
        feeds = {"input": chunk, "state": state, "sr": np.array(16000)}
    return feeds


def computed_codes(model: onnx.ModelProto) -> list[str]:
    """Lists the computed tensors of codes that a layer reads."""
    computed = {value.name for value in inputs_of(model)}
    given = computed | {value.name for value in model.graph.output}
    codes: list[str] = []
    for node in model.graph.node:
        operands = [name for name in node.input if name in computed]
        if operands:
            computed.update(node.output)
        if node.op_type.startswith(("DequantizeLinear", "QLinear", "QGemm")):
            codes += operands
    return [name for name in dict.fromkeys(codes) if name not in given]


def channel_grids(model: onnx.ModelProto) -> dict[str, list[str]]:
    """Gives the scales and zero points of the tensors that have one for each channel."""
    lists = {tensor.name for tensor in model.graph.initializer if np.prod(tensor.dims) > 1}
    return {n.input[0]: n.input[1:] for n in model.graph.node if n.op_type == "DequantizeLinear" and n.input[1] in lists}


def cut_apart(model: onnx.ModelProto, feeds: Arrays) -> tuple[onnx.ModelProto, Arrays]:
    """Makes each tensor of codes an output, and has its readers take a new input instead.

    qatkit's inputs and outputs have one scale, so codes with one for each channel cross the cut as floats.
    """
    result, codes, grids = copied(model), computed_codes(model), channel_grids(model)
    cuts = {name: f"{name}/floats" if name in grids else name for name in codes}
    for node in result.graph.node:
        node.input[:] = [f"given/{name}" if name in cuts else name for name in node.input]
    whole = copied(model)
    for name in filter(grids.__contains__, codes):
        result.graph.node.insert(0, helper.make_node("QuantizeLinear", [f"given/{cuts[name]}", *grids[name]], [f"given/{name}"]))
        for graph in (whole.graph, result.graph):
            graph.node.append(helper.make_node("DequantizeLinear", [name, *grids[name]], [cuts[name]]))
    for graph in (whole.graph, result.graph):
        graph.output.extend(onnx.ValueInfoProto(name=cut) for cut in cuts.values())
    values = run(whole, feeds)
    for cut in cuts.values():
        element = helper.np_dtype_to_tensor_dtype(values[cut].dtype)
        result.graph.input.append(helper.make_tensor_value_info(f"given/{cut}", element, values[cut].shape))
    return result, feeds | {f"given/{cut}": values[cut] for cut in cuts.values()}


def fix_sizes(model: onnx.ModelProto) -> None:
    """Fixes the batch, and gives an exported model its nominal sizes and a huge one small sizes."""
    notes = json.loads({entry.key: entry.value for entry in model.metadata_props}.get("qatkit.export", "{}"))
    for value in inputs_of(model):
        dims = value.type.tensor_type.shape.dim
        for dim, size in zip(dims[1:], notes.get("shapes", {}).get(value.name, [])[1:], strict=False):
            dim.dim_value = size
        if dims:
            dims[0].dim_value = dims[0].dim_value or BATCH
        if np.prod([dim.dim_value or 1 for dim in dims]) > LARGEST_INPUT:
            for dim in dims[2:]:
                dim.dim_value = SMALL_SIZE
            for output in model.graph.output:
                output.type.tensor_type.ClearField("shape")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="also run ONNX's full checker, and ONNX Runtime with its default rewrites")
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    for index, path in enumerate(args.models):
        print(path, flush=True)
        model = onnx.load(path)
        if args.check:
            onnx.checker.check_model(model, full_check=True)
        fix_sizes(model)
        feeds = random_feeds(model, BATCH, SMALL_SIZE)
        if args.check:
            ort.set_default_logger_severity(3)
            ort.InferenceSession(model.SerializeToString()).run(None, feeds)
        onnx.save(recorded(model, [feeds]), args.folder / f"{index}.onnx")
        if computed_codes(model):
            layers, feeds = cut_apart(model, feeds)
            onnx.save(recorded(layers, [feeds]), args.folder / f"{index}.layers.onnx")


if __name__ == "__main__":
    main()
