"""`engines.py ENGINE MODEL INPUT.npy THREADS SECONDS` prints a peer's batch-1 latency in ms.

One engine to a process: their native libraries clash, and their idle workers spin.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Engine = Callable[[], np.ndarray]


def onnxruntime(path: Path, x: np.ndarray, threads: int, exact: bool = False) -> Engine:
    """`exact` selects ONNX Runtime's slower kernels that cannot saturate on AVX2."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int64), ("dims", ctypes.POINTER(ctypes.c_int64)))


class PartialShape(ctypes.Structure):
    _fields_ = (("words", ctypes.c_int64 * 3),)


def openvino(path: Path, x: np.ndarray, threads: int) -> Engine:
    """OpenVINO through its C API, with the input's shape fixed, which is its fastest case."""
    library = ctypes.CDLL(str(next((Path(sys.prefix).parent / "openvino/lib").glob("libopenvino_c.so.*"))))

    def call(name: str, *args: Any) -> None:
        if status := getattr(library, f"ov_{name}")(*args):
            raise RuntimeError(f"ov_{name} returned {status}")

    def make(name: str, *args: Any, after: tuple[bytes, ...] = ()) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        call(name, *args, ctypes.byref(handle), *after)
        return handle

    def array(tensor: ctypes.c_void_p) -> np.ndarray:
        shape = Shape()
        call("tensor_get_shape", tensor, ctypes.byref(shape))
        data = ctypes.cast(make("tensor_data", tensor), ctypes.POINTER(ctypes.c_float))
        return np.ctypeslib.as_array(data, tuple(shape.dims[: shape.rank]))

    core = make("core_create")
    model = make("core_read_model", core, str(path).encode(), None)
    dims, fixed = (ctypes.c_int64 * x.ndim)(*x.shape), PartialShape()
    call("partial_shape_create_static", ctypes.c_int64(x.ndim), dims, ctypes.byref(fixed))
    call("model_reshape_single_input", model, fixed)
    settings = (b"INFERENCE_NUM_THREADS", str(threads).encode(), b"PERFORMANCE_HINT", b"LATENCY",
                b"INFERENCE_PRECISION_HINT", b"f32", b"ENABLE_CPU_PINNING", b"NO")
    compiled = make("core_compile_model", core, model, b"CPU", ctypes.c_size_t(len(settings)), after=settings)
    request = make("compiled_model_create_infer_request", compiled)
    array(make("infer_request_get_input_tensor", request))[...] = x
    call("infer_request_infer", request)
    output = array(make("infer_request_get_output_tensor_by_index", request, ctypes.c_size_t(0)))

    def run() -> np.ndarray:
        call("infer_request_infer", request)
        return output

    return run


def pytorch(path: Path, x: np.ndarray, threads: int) -> Engine:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model, tensor = torch.jit.load(path), torch.from_numpy(x)
    return lambda: model(tensor).numpy()


def median_ms(run: Callable[[], object], seconds: float) -> float:
    for _ in range(5):
        run()
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < stop:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


ENGINES: dict[str, Callable[[Path, np.ndarray, int], Engine]] = {
    "onnxruntime": onnxruntime,
    "onnxruntime-exact": partial(onnxruntime, exact=True),
    "openvino": openvino,
    "pytorch": pytorch,
}

if __name__ == "__main__":
    engine, model, sample, threads, seconds = sys.argv[1:]
    print(median_ms(ENGINES[engine](Path(model), np.load(sample)[:1], int(threads)), float(seconds)))
