"""What quantization leaves of a sentence encoder's score on the STS benchmark. It needs qatctl on the PATH.

docs/results.md says where to get the model and the data.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np

from pretrained import qatctl


def ranks(values: np.ndarray) -> np.ndarray:
    """Twice the mean rank, so that ties share one."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")


def main(model: Path, checkout: Path, work: Path) -> None:
    train, test = (list(csv.reader((checkout / f"data/stsb-en-{part}.csv").read_text().splitlines())) for part in ("train", "test"))
    (work / "train.txt").write_text("\n".join(row[0] for row in train))
    (work / "test.txt").write_text("\n".join(text for row in test for text in row[:2]))
    similarity, converted = np.array([float(row[2]) for row in test]), work / "converted"

    def measure(name: str, *flags: object) -> int:
        qatctl("convert", model, "--pooling", "mean", "--normalize", *flags, "-o", converted)
        qatctl("run", converted, "--input", work / "test.txt", "-o", work / "vectors.npy")
        vectors, size = np.load(work / "vectors.npy"), converted.stat().st_size
        spearman = np.corrcoef(ranks((vectors[0::2] * vectors[1::2]).sum(1)), ranks(similarity))[0, 1]
        print(f"| {name} | {size / 1e6:.1f} | {100 * spearman:.1f} |", flush=True)
        return size

    print("| Model | MB | Spearman |\n|---|---|---|")
    size = measure("Float")
    measure("Int8", "--calibrate", work / "train.txt")
    measure("An eighth of the size", "--calibrate", work / "train.txt", "--max-size", size // 8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder from a hub")
    parser.add_argument("stsb", type=Path, help="a clone of PhilipMay/stsb-multi-mt")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(args.model, args.stsb, Path(folder))
