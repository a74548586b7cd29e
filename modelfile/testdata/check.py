"""Reads a model as docs/formats.md says, tests its checksum, and prints its tensors as JSON."""

import io
import json
import math
import struct
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

SECTIONS = ["scales F32", "zeros U8", "zeros I8", "classes U8"] + [f"values {kind}" for kind in ("I32", "I64", "F32", "BF16", "F16", "U8")]
TYPES = {"F32": "<f4", "U8": "u1", "I8": "i1", "I32": "<i4", "I64": "<i8", "BF16": "<u2", "F16": "<f2"}


def varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(stream)


def joined(planes: bytes, dtype: str) -> io.BytesIO:
    kind = np.dtype(TYPES[dtype])
    words = np.frombuffer(planes, "u1").reshape(kind.itemsize, -1).T.copy().view(f"<u{kind.itemsize}")
    return io.BytesIO((words >> 1 ^ -(words & 1) if dtype in ("I32", "I64") else words).tobytes())


def slots(kind: int, bits: int) -> list[tuple[int, int, int]]:
    """The code, its frequency and its start, for each remainder of the state."""
    mean = math.sqrt(2.0 ** (kind - 16))
    ratio = mean / (mean + 1.375 + 6.5 / (1 + 4 * mean))
    codes = range(max(-(2 ** (bits - 1)), -127), 2 ** (bits - 1))
    running = np.cumsum([ratio ** abs(code) / (1 + ratio ** abs(code)) ** 2 for code in codes])
    table = [(-128, 1, 0)]
    for code, share in zip(codes, running / running[-1], strict=True):
        start, end = len(table), 1 + math.floor(share * 2047 + 0.5)
        table += [(code, end - start, start)] * (end - start)
    return table


def decoded(stream: io.BytesIO, rows: list[int], columns: list[int], bits: int) -> list[int]:
    lanes = 2 if len(rows) * len(columns) < 32768 else 32
    states, codes, tables = list(struct.unpack(f"<{lanes}I", stream.read(4 * lanes))), [], [slots(kind, bits) for kind in range(32)]
    for row in rows:
        for i, column in enumerate(columns):
            state = states[i % lanes]
            code, frequency, start = tables[(row + column) % 32][state % 2048]
            state = frequency * (state >> 11) + state % 2048 - start
            states[i % lanes] = state if state >= 65536 else state << 16 | struct.unpack("<H", stream.read(2))[0]
            codes.append(code)
    escaped = np.frombuffer(stream.read(), "i1").tolist()
    return [escaped.pop() if code == -128 else code for code in codes]


def unfolded(index: io.BytesIO, weights: io.BytesIO) -> dict[str, Any]:
    lengths = [varint(index) for _ in range(1 + len(SECTIONS))]
    inflated = io.BytesIO(zlib.decompress(index.read(), -15))
    graph = json.loads(inflated.read(lengths[0]))
    sections = {name: joined(inflated.read(length), name.split()[1]) for name, length in zip(SECTIONS, lengths[1:], strict=True)}
    sections["values I8"] = weights

    def take(key: str) -> Any:
        role, dtype, *shape = key.split()
        kind = np.dtype(TYPES[dtype])
        return np.frombuffer(sections[f"{role} {dtype}"].read(math.prod(map(int, shape)) * kind.itemsize), kind).tolist()

    tensors = {}
    for node in graph["nodes"]:
        name, value = node["name"], node.get("value", {})
        if "stream" in value:
            rows, *rest = value["packed_shape"]
            classes = take(f"classes U8 {rows + math.prod(rest)}")
            tensors[name] = decoded(io.BytesIO(weights.read(value["stream"])), classes[:rows], classes[rows:], value["bits"])
        elif value:
            tensors[name] = take(value["tensor"])
        for role in "scales", "zeros":
            if role in value:
                tensors[f"{name}:{role}"] = take(value[role])
    return tensors


def main(path: Path) -> None:
    content = path.read_bytes()
    with safe_open(path, framework="pt") as file:
        metadata, keys = file.metadata(), file.keys()
        tensors = {key: file.get_tensor(key).double().nan_to_num().flatten().tolist() for key in keys}
    assert metadata["format_version"] == "3"
    assert f"{zlib.crc32(content[:34] + b'00000000' + content[42:]):08x}" == metadata["crc32"]
    if "graph" in metadata:
        assert json.loads(metadata["graph"])["nodes"]
    else:
        index, weights = (io.BytesIO(bytes(map(int, tensors[key]))) for key in ("index", "weights"))
        tensors = unfolded(index, weights)
    json.dump(tensors, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
