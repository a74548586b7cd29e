"""Has release eb7e470 convert and run a model that computes on integers: record.py QATCTL."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
main (int64[n, 4] ids) => (int64[n, 4] hashed, int64[n] best, bool[n, 4] small, float[n, 4, 2] rows, int64[1] count)
<int64 prime = {31337}, int64 modulus = {1000}, int64 one = {1}, int64 three = {3}, float[3, 2] table = {1, 2, 3, 4, 5, 6}> {
    product = Mul(ids, prime)
    hashed = Mod(product, modulus)
    best = ArgMax<axis = 1, keepdims = 0>(hashed)
    small = Less(ids, modulus)
    wrapped = Mod(ids, three)
    index = Where(small, wrapped, one)
    rows = Gather(table, index)
    count = Shape<end = 1>(ids)
}
"""

if __name__ == "__main__":
    here = Path(__file__).parent
    np.save(here / "ids.npy", np.array([[5, 1001, 20001, 30521], [0, 2, 999, 7]]))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(MODEL), f"{folder}/model.onnx")
        for line in (f"convert {folder}/model.onnx -o model.safetensors", "run model.safetensors -i ids.npy -o outputs.npz"):
            subprocess.run([sys.argv[1], *line.split()], cwd=here, check=True)
