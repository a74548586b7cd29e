"""Writes the NumPy files in this folder. Unless said, an array counts up in row-major order."""

from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent


def main() -> None:
    counting = np.arange(24).reshape(2, 3, 4)
    arrays: dict[str, Any] = {}
    for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"):
        values = {"u": counting, "i": counting - 12, "f": (counting - 12) / 4}[code[0]]
        arrays[f"{code}-little"] = values.astype("<" + code)
        arrays[f"{code}-big-fortran"] = np.asfortranarray(values.astype(">" + code))
    arrays["b1"] = counting % 3 == 0
    np.savez_compressed(HERE / "types.npz", **arrays)
    for major in (1, 2, 3):
        with (HERE / f"version{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, counting.astype("<f4"), version=(major, 0))
    np.save(HERE / "scalar.npy", np.float64(2.5))
    np.save(HERE / "empty.npy", np.zeros((0, 3)))
    np.save(HERE / "complex.npy", np.zeros(2, np.complex64))
    np.save(HERE / "records.npy", np.zeros(2, [("shape", "<f4")]))
    np.save(HERE / "objects.npy", np.array([[1], [1, 2]], dtype=object))
    images = np.arange(4 * 3 * 2 * 5, dtype=np.float32).reshape(4, 3, 2, 5)
    np.savez(HERE / "labelled.npz", y=np.array([1, 0, 0, 1]), x=images, notes=np.array(["not", "numbers"]))
    np.savez_compressed(HERE / "channels-last.npz", x=np.moveaxis(images, 1, -1))


if __name__ == "__main__":
    main()
