"""Opens a model with Python's safetensors, tests its checksum, and prints its tensors as JSON."""

import json
import sys
import zlib
from pathlib import Path

from safetensors import safe_open


def main(path: Path) -> None:
    content = path.read_bytes()
    with safe_open(path, framework="pt") as file:
        metadata, keys = file.metadata(), file.keys()
        tensors = {key: file.get_tensor(key).double().nan_to_num().flatten().tolist() for key in keys}
    assert metadata["format_version"] == "3"
    assert json.loads(metadata["graph"])["nodes"]
    assert f"{zlib.crc32(content[:34] + b'00000000' + content[42:]):08x}" == metadata["crc32"]
    json.dump(tensors, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
